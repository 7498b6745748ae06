package diskio

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// pauseAllowed is how long a verdict outlasts the last look that confirmed it, so that a pause between two bursts
	// does not end it.
	pauseAllowed = 6 * time.Second
	// lastingAfter is how long pods must suffer for an incident and for Events. A checkpoint or a pull is over sooner.
	lastingAfter = 30 * time.Second
	// repeatAfter is the least time between two Events on one pod in one spell. The API server keeps an Event that long.
	repeatAfter = time.Hour
)

// spell follows one disk's verdict from look to look, so that it does not flicker. A verdict goes through these steps:
//
//   - It is given when two looks in a row find the same cause and culprit.
//   - It becomes Lasting when its victims have suffered for lastingAfter. That brings Events and an incident.
//   - It ends when no look has confirmed it for pauseAllowed, or when another verdict is given.
type spell struct {
	// verdict is the one in force, and was last confirmed at confirmedAt. lastFound is what the last look found. Either
	// may be nil.
	verdict, lastFound *api.IOVerdict
	confirmedAt        time.Time
	// sufferedAt is the last look at which a victim waited for sufferShare of the time or more. sufferingSince is when
	// that stretch began. It starts anew after a pause, and when the cause or the culprit changes.
	sufferingSince, sufferedAt time.Time
	// told is when each pod got its Event.
	told map[string]time.Time
}

func agree(a, b *api.IOVerdict) bool {
	return a != nil && b != nil && a.Cause == b.Cause && a.Culprit == b.Culprit
}

// next takes what a look has found, or nil, and returns the verdict that is then in force. hasSufferer is true if one
// of the victims waits for sufferShare of the time or more.
func (s *spell) next(found *api.IOVerdict, hasSufferer bool, now time.Time) *api.IOVerdict {
	switch {
	case agree(found, s.verdict) || agree(found, s.lastFound):
		found.Since = now
		if s.verdict != nil {
			found.Since = s.verdict.Since
		}
		if !agree(found, s.verdict) || now.Sub(s.sufferedAt) > pauseAllowed {
			s.sufferingSince = now
		}
		if hasSufferer {
			s.sufferedAt = now
		}
		found.Lasting = len(found.Victims) > 0 && now.Sub(s.sufferingSince) >= lastingAfter
		s.verdict, s.confirmedAt = found, now
	case now.Sub(s.confirmedAt) > pauseAllowed:
		s.verdict, s.told = nil, nil
	}
	s.lastFound = found
	return s.verdict
}

// announce posts an Event on the culprit and on each victim of a lasting spell. A pod's Events are read by its own
// team, who may have no right to know of other namespaces, so an Event names no other pod.
func (w *Watcher) announce(n *node, s *spell, now time.Time) {
	v := s.verdict
	if v == nil || !v.Lasting {
		return
	}
	if s.told == nil {
		s.told = map[string]time.Time{}
	}
	for _, pod := range n.Cluster.Pods {
		name := pod.Namespace + "/" + pod.Name
		event := kube.Event{Object: kube.PodReference(pod), Warning: true}
		switch {
		case now.Sub(s.told[name]) < repeatAfter:
			continue
		case v.Culprit == api.IOParty{Kind: api.IOPod, Name: name}:
			event.Reason, event.Message = "CrowdingDisk", "This pod does most of the I/O on a disk of its node, and other pods wait for that."
			if v.Cause == api.CauseRereading {
				event.Message += " It rereads its files, because its memory limit is too low to cache them."
			}
		case slices.Contains(v.Victims, name):
			event.Reason, event.Message = "SlowDisk", "This pod waits for a disk of its node, which another user keeps busy."
			if v.Cause == api.CauseDiskAtCeiling {
				event.Message = "This pod waits for a disk of its node, which has reached the most that it can do."
			}
		default:
			continue
		}
		event.Message += fmt.Sprintf(" For more: %s", text.Shell("kubectl", "plimsoll", "io", "pod/"+name))
		s.told[name] = now
		w.emit(event)
	}
}
