package history

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/records"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file has an incident while the Recorder (recorder.go) still adds to it. What it adds are signs, which are the
// evidence of trouble at one moment (signs.go), eviction decisions and lost pods.

// The most that one incident keeps.
const (
	maxNotes, maxDecisions = 100, 100
	maxLost                = 500
	maxRecords             = 20
	maxTextBytes           = 1024
)

// openIncident is an incident that can still change. It is in one of three states:
//
//   - It goes on: Ended is zero.
//   - It has ended, and is kept for rejoinWithin in case the trouble comes back.
//   - It is Interrupted: an earlier agent left it unfinished, and this agent has not seen its trouble yet. Ended is zero then too.
type openIncident struct {
	api.Incident
	// reasons has the reason of each sign at the last look. A sign gets a note only when its reason is not among them.
	reasons map[string]bool
	// hasNews means that something has happened since savedAt that should be saved at once.
	hasNews bool
	savedAt time.Time
	// quietSince is when the agent first saw no sign of an incident that an earlier agent left.
	quietSince time.Time
}

// An incident that only goes on is saved again after a twentieth of its age, within these bounds. An old one changes slowly, and
// each save is a write to a disk that may be in trouble.
const minSaveGap, maxSaveGap = 5 * time.Second, 5 * time.Minute

// isDue reports whether the incident should be saved now. final is true when the agent is stopping.
func (s *openIncident) isDue(now time.Time, final bool) bool {
	// News is saved at once. An interrupted incident without news is still as the earlier agent saved it.
	if s.hasNews || s.Interrupted {
		return s.hasNews
	}
	// An incident of disk pressure goes on collecting samples of its disks after its end, until it is closed.
	changes := s.Ended.IsZero() || s.Kind == api.IncidentDiskPressure
	return final || changes && now.Sub(s.savedAt) >= min(max(now.Sub(s.Began)/20, minSaveGap), maxSaveGap)
}

// seeNoSign notes that the trouble is known not to be there.
func (s *openIncident) seeNoSign(now time.Time) {
	s.reasons = nil
	switch {
	case s.Interrupted:
		s.quietSince = cmp.Or(s.quietSince, now)
	case s.Ended.IsZero():
		s.Ended, s.hasNews = latest(now, s.LastSeen), true
	}
}

func oneLine(s string) string { return text.Truncate(text.Line(s), maxTextBytes) }

// seeTrouble notes that the trouble is there at a time. An incident that had ended, or was interrupted, goes on again.
func (s *openIncident) seeTrouble(now time.Time) {
	if s.Interrupted {
		s.note(now, "The agent came back, after "+text.Duration(now.Sub(s.LastSeen))+" of which nothing is known.")
		// The kubelet may have evicted pods while no agent was looking.
		s.LossesUnseen = s.Kind == api.IncidentDiskPressure
	}
	s.hasNews = s.hasNews || !s.Ended.IsZero()
	s.Interrupted, s.Ended = false, time.Time{}
	if now.After(s.LastSeen) {
		s.LastSeen = now
	}
}

// see takes the signs of one moment.
func (s *openIncident) see(signs []sign, now time.Time) {
	reasons := map[string]bool{}
	for _, sign := range signs {
		reasons[sign.reason] = true
		if !s.reasons[sign.reason] {
			s.note(now, sign.note)
		}
		// The cause is often gone a moment before the volume is, so a sign with no known cause does not replace the earlier details.
		hasStuckVolume := s.Kind == api.IncidentStuckVolume && s.Details.Volume != nil
		if v := sign.volume; hasStuckVolume && v != nil && cmp.Or(v.Cause, api.CauseUnknown) == api.CauseUnknown {
			continue
		}
		s.Details.Volume, s.Details.SlowDisk = sign.volume, sign.slowDisk
		// A condition outlasts the fault, and then no longer names what failed: "a filesystem failed: /data" becomes
		// "a filesystem failed". So a summary that is only the start of the present one does not replace it.
		if summary := oneLine(sign.summary); !strings.HasPrefix(s.Summary, summary) {
			s.Summary = summary
		}
	}
	s.reasons = reasons
}

// add appends to one of an incident's lists, or counts the item as omitted.
func add[T api.Note | api.IncidentDecision | api.LostPod](s *openIncident, list *[]T, item T, most int) {
	if len(*list) >= most {
		s.Details.Omitted++
		return
	}
	*list, s.hasNews = append(*list, item), true
}

func (s *openIncident) note(now time.Time, words string) {
	add(s, &s.Details.Notes, api.Note{Time: now, Text: oneLine(words)}, maxNotes)
}

func (s *openIncident) addLostPod(pod api.LostPod) {
	pod.Why = oneLine(pod.Why)
	s.PodsLost++
	add(s, &s.Details.Lost, pod, maxLost)
}

// noteWorkloads looks up the workloads of the pods that the incident has touched, while those are still on the node.
func (s *openIncident) noteWorkloads(pods []api.Pod) {
	touched := podsIn(s.Incident)
	for _, pod := range pods {
		if name := pod.Namespace + "/" + pod.Name; slices.Contains(touched, name) {
			s.noteWorkload(name, pod.Workload)
		}
	}
}

func (s *openIncident) noteWorkload(pod string, workload api.Workload) {
	if s.Details.Workloads == nil {
		s.Details.Workloads = map[string]api.Workload{}
	}
	if workload != "" && len(s.Details.Workloads) < maxLost {
		s.Details.Workloads[pod] = workload
	}
}

// addDecision adds an eviction decision to the incident, and its victim to the lost pods if it was evicted. The same
// record comes again when more is known of what followed, and then replaces the earlier copy. Each decision keeps a
// summary. Its full record is large, and is dropped if there are too many.
func (s *openIncident) addDecision(record records.Record) {
	plan := record.Plan
	if record.Time.Before(s.Began) {
		return // It is in the incident before this one.
	}
	d := api.IncidentDecision{
		Time: record.Time, Mode: record.Mode, Decision: string(plan.Decision), Evicted: record.Evicted,
		Summary: records.Summary(plan, record.Facts.Now),
	}
	if p := plan.Pressure; p != nil {
		diskOf(&s.Details, p.Disk.Mountpoint).Short = true
		d.SharePerSecond = p.Disk.Growth / float64(max(p.Disk.Free+p.Disk.Used, 1))
	}
	if len(plan.Victims) > 0 {
		d.Victim = plan.Victims[0].Name
		s.noteWorkload(d.Victim, api.Workload(record.Workload))
	}
	if len(record.Lifted) > 0 {
		d.Decision, d.Summary = "CapLifted", "the writes of "+text.Some(record.Lifted, 3)+" were allowed again"
	} else if record.Failure != "" {
		d.Summary = record.Failure + "; " + d.Summary
	}
	d.Summary = oneLine(d.Summary)
	d.Record, _ = json.Marshal(record) // A record that cannot be encoded is left out.

	list := &s.Details.Decisions
	i := slices.IndexFunc(*list, func(old api.IncidentDecision) bool { return old.Time.Equal(d.Time) && old.Decision == d.Decision })
	wasKnownEvicted := i >= 0 && (*list)[i].Evicted
	if d.Evicted && len(plan.Victims) > 0 && !wasKnownEvicted {
		s.addLostPod(api.LostPod{Time: record.Time, Pod: d.Victim, By: "plimsoll", Why: records.Sentence(plan.Pressure, plan.Victims[0])})
	}
	if i < 0 {
		add(s, list, d, maxDecisions)
	} else {
		(*list)[i], s.hasNews = d, true
	}
	for tooManyRecords(*list) {
		(*list)[leastUsefulRecord(*list)].Record = nil
	}
}

func tooManyRecords(decisions []api.IncidentDecision) bool {
	count, size := 0, 0
	for _, d := range decisions {
		if d.Record != nil {
			count, size = count+1, size+len(d.Record)
		}
	}
	return count > maxRecords || size > maxUnpacked
}

// snapshot returns a copy that shares nothing that the incident will change.
func (s *openIncident) snapshot() api.Incident {
	incident, d := s.Incident, s.Details
	d.Notes, d.Decisions, d.Lost, d.Disks = slices.Clone(d.Notes), slices.Clone(d.Decisions), slices.Clone(d.Lost), slices.Clone(d.Disks)
	for i := range d.Disks {
		d.Disks[i].Samples = slices.Clone(d.Disks[i].Samples)
	}
	slices.SortStableFunc(d.Disks, func(a, b api.DiskHistory) int { return cmp.Compare(rank(b), rank(a)) })
	d.Workloads = maps.Clone(d.Workloads)
	incident.Details = d
	switch {
	case s.Kind == api.IncidentDiskPressure:
		incident.Summary = oneLine(pressureSummary(d.Disks))
	case s.Kind == api.IncidentLimitExceeded && len(d.Lost) > 0:
		var pods []string
		for _, lost := range d.Lost {
			pods = append(pods, lost.Pod)
		}
		incident.Summary = oneLine(text.Some(pods, 2) + " went over a storage limit")
	}
	return incident
}
