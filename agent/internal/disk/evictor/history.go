package evictor

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file remembers recent evictions, across restarts of the agent too. They limit further ones in two ways: by
// --eviction-limit, and by a back-off for a controller whose pods keep coming back to fill the disk.
//
// The back-off counts rounds. If a ReplicaSet has pods a and b on the node, evicting either is round 1. Evicting c,
// which replaced a, is round 2. Evicting c's replacement is round 3, which waits 2 minutes. Round 4 waits 4 minutes.

const (
	// limitWindow is the time over which --eviction-limit counts.
	limitWindow = 10 * time.Minute
	// Evicting pods that their controller keeps putting back cures nothing. So after freeRounds (the first
	// pods and their first replacements), the next waits firstBackOff, and each later one twice as long.
	freeRounds   = 2
	firstBackOff = 2 * time.Minute
	maxBackOff   = 30 * time.Minute
	// historySpan is how long an eviction is remembered.
	historySpan = 2 * time.Hour
)

// history is the recent evictions, oldest first. It is never modified in place.
type history []pastEviction

type pastEviction struct {
	// Owner is from ownerOf. It is empty for an eviction that was refused.
	Owner string    `json:"owner"`
	At    time.Time `json:"at"`
	// Siblings are the UIDs of all the owner's pods on the node at the time. The victim is among them, so one that is
	// evicted again while it terminates does not count as its own replacement.
	Siblings []string `json:"siblings,omitempty"`
	// Round is 1 for an owner's first pods, and one more for each generation of replacements.
	Round int `json:"round"`
}

// ownerOf names whatever would replace a pod. A bare pod can only be made again under its name.
func ownerOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind + " " + pod.Namespace + "/" + owner.Name
	}
	return "Pod " + pod.Namespace + "/" + pod.Name
}

// roundOf returns the round in which a pod would go, and when the round before it ended. A pod that
// was there when its sibling went is no replacement, and shares that sibling's round.
func (h history) roundOf(pod *corev1.Pod, now time.Time) (round int, since time.Time) {
	owner := ownerOf(pod)
	for _, past := range slices.Backward(h) {
		if past.Owner == owner && now.Sub(past.At) < historySpan && !slices.Contains(past.Siblings, string(pod.UID)) {
			return past.Round + 1, past.At
		}
	}
	return 1, since
}

// with returns the history after a pod's eviction.
func (h history) with(victim *corev1.Pod, others []*corev1.Pod, now time.Time) history {
	entry := pastEviction{Owner: ownerOf(victim), At: now}
	entry.Round, _ = h.roundOf(victim, now)
	for _, pod := range others {
		if ownerOf(pod) == entry.Owner {
			entry.Siblings = append(entry.Siblings, string(pod.UID))
		}
	}
	expired := func(past pastEviction) bool { return now.Sub(past.At) >= historySpan }
	return append(slices.DeleteFunc(slices.Clone(h), expired), entry)
}

// withRefusal returns the history after an eviction that the API server refused. It counts against the limit, since a webhook
// that refuses one can still act on it.
func (h history) withRefusal(now time.Time) history {
	return append(slices.Clip(h), pastEviction{At: now})
}

// overLimit says why no eviction may be asked for now, or returns "". With a limit of 10, that is while the tenth
// latest eviction is within limitWindow.
func (h history) overLimit(limit int, now time.Time) string {
	if len(h) >= limit && now.Sub(h[len(h)-limit].At) < limitWindow {
		return fmt.Sprintf("--eviction-limit allows %d in %s", limit, text.Duration(limitWindow))
	}
	return ""
}

// backOff says why a pod that replaces earlier victims should not be evicted yet. One that can be capped waits for as long as
// they are remembered, since the cap costs no pod.
func (h history) backOff(pod *corev1.Pod, cappable bool, now time.Time) string {
	round, since := h.roundOf(pod, now)
	if round > 1 && cappable {
		return "it replaces a pod of " + ownerOf(pod) + " that was evicted, and another would replace it"
	}
	if round > freeRounds {
		doublings := min(round-freeRounds-1, 10) // Ten are far past maxBackOff, and the limit keeps the shift from overflowing.
		if wait := min(firstBackOff<<doublings, maxBackOff); now.Sub(since) < wait {
			return fmt.Sprintf("the pods of %s keep coming back, and the last went less than %s ago", ownerOf(pod), text.Duration(wait))
		}
	}
	return ""
}

// saved is written before each eviction is asked for, so that an agent killed at any point after
// that still waits for the victim's space.
type saved struct {
	Memory  eviction.Memory `json:"memory"`
	History history         `json:"history"`
}

// load returns what the last agent saved.
func load(options Options) saved {
	last, err := store.Load[saved](options.Store, formats.Evictions)
	if err != nil {
		options.Log.Warn("Starting without the history of evictions", "error", err)
	}
	// This puts each time on the monotonic clock, and none in the future.
	now := time.Now()
	for i, past := range last.History {
		last.History[i].At = now.Add(-max(now.Sub(past.At), 0))
	}
	return last
}

// save only logs a failure. A restarted agent would still see that the victim is terminating, and wait for its space.
func (a *actor) save(s saved) {
	if err := store.Save(a.options.Store, formats.Evictions, s); err != nil {
		a.options.Log.Warn("This eviction will not be remembered after a restart", "error", err)
	}
}
