package eviction

import (
	"slices"
	"time"
)

// A pod that is evicted on old numbers may be the wrong pod, or one too many. So every sample, of a disk or of a pod,
// must pass the checks in this file before a plan uses it.

// whyUnusable is the freshness gate. It says why a sample that was begun at sampled may not be used, or returns "" when
// it may. newest is the time of the newest sample from the same source, and freedAt is when the last victim's space
// came back. A zero time for either skips that check.
func whyUnusable(f *Facts, sampled, newest, freedAt time.Time) string {
	switch {
	case sampled.IsZero():
		return "is missing"
	case f.Now.Sub(sampled) > f.Settings.MaxSampleAge:
		return "is too old"
	case sampled.Before(freedAt):
		return "was begun before the last victim's space was freed"
	case sampled.Before(newest):
		return "came out of order"
	}
	return ""
}

// aLeavingPodHasGone reports whether a pod that was leaving at the last plan is no longer in the facts. An older sample of its disk
// would show its space as the host's.
func (m memory) aLeavingPodHasGone(f *Facts) bool {
	for _, disk := range m.Disks {
		for uid, pod := range disk.Pods {
			// An empty list proves nothing, because the caller may leave the pods out while no disk is Near.
			if pod.WasLeaving && len(f.Pods) > 0 && !slices.ContainsFunc(f.Pods, func(p Pod) bool { return p.UID == uid }) {
				return true
			}
		}
	}
	return false
}

// forgetGonePods drops from the memory the pods that are no longer in the facts. checkPodSamples does that too, but it
// is not called for a disk whose own sample was refused.
func (a *assessment) forgetGonePods() {
	before := a.memory.Pods
	a.memory.Pods = map[string]podMemory{}
	for _, pod := range a.facts.Pods {
		if remembered, found := before[pod.UID]; found {
			a.memory.Pods[pod.UID] = remembered
		}
	}
}

// checkPodSamples fills a.pods with the pods on the disk, each with its first verdict. What remains of the disk's size
// and growth is the host's. A pod whose sample is refused keeps its last size, so what it has added since counts as the
// host's.
func (a *assessment) checkPodSamples(before map[string]podMemory, freedAt time.Time) {
	f := a.facts
	a.memory.Pods = make(map[string]podMemory, len(f.Pods))
	a.pods = make([]Standing, 0, len(f.Pods))
	a.hostSize, a.hostGrowth = a.disk.Used, a.disk.Growth
	for i := range f.Pods {
		s, present := f.Pods[i].on(a.disk)
		if !present {
			continue
		}
		newest := before[s.UID]
		if whyUnusable(f, s.Time, newest.Newest, freedAt) != "" {
			a.rejected = append(a.rejected, Rejection{Device: a.disk.Device, UID: s.UID, Time: s.Time})
		}
		// A sample that is missing or out of order is replaced by the newest that was seen before it.
		if s.Time.Before(newest.Newest) {
			s.Time, s.Size, s.Growth, s.lastingGrowth = newest.Newest, newest.Size, newest.Growth, newest.LastingGrowth
			s.added, s.lasting = newest.Added, newest.Lasting
		}
		a.memory.Pods[s.UID] = podMemory{s.Time, s.Size, s.Growth, s.lastingGrowth, s.added, s.lasting, !s.pod.GoneBy.IsZero()}
		s.Verdict, s.stopsIn = a.verdictOf(s, freedAt)
		if s.Verdict == Unmeasured {
			s.Growth, s.lastingGrowth = 0, 0
		}
		a.pods = append(a.pods, s)
		a.hostSize, a.hostGrowth = a.hostSize-s.Size, a.hostGrowth-s.Growth
	}
	// There are two estimates of the host's growth, and each can be too high, so the lower is taken. The disk's growth
	// less the pods' is too high just after a pod's burst, and the caller's HostGrowth while a pod's samples lag.
	a.hostGrowth = max(min(a.hostGrowth, a.disk.HostGrowth), 0)
}

// verdictOf returns a pod's verdict before any choice is made. NotReached means that it can be chosen. For a pod that
// is leaving, stopsIn is how long it has yet to run.
func (a *assessment) verdictOf(s Standing, freedAt time.Time) (_ Verdict, stopsIn time.Duration) {
	f := a.facts
	switch {
	case whyUnusable(f, s.Time, time.Time{}, freedAt) != "":
		return Unmeasured, 0
	// The API server may not show yet that the last victim is leaving.
	case a.awaited != nil && a.awaited.UID == s.UID:
		return Leaving, a.awaited.At.Add(a.awaited.Grace).Sub(f.Now)
	case s.pod.GoneBy.After(f.Now):
		// GoneBy is the end of the grace period, plus ReclaimTimeout for the files to be deleted.
		return Leaving, s.pod.GoneBy.Sub(f.Now) - f.Settings.ReclaimTimeout
	case !s.pod.GoneBy.IsZero():
		return Overdue, 0
	case s.pod.Protected != "":
		return Protected, 0
	}
	return NotReached, 0
}

// rejections returns the refused samples that mattered: the disk's own, or its pods' under pressure.
func (a *assessment) rejections() []Rejection {
	if a.unusable != "" {
		return []Rejection{{Device: a.disk.Device, Time: a.disk.Time}}
	}
	if a.pressure == nil {
		return nil
	}
	return a.rejected
}
