package eviction

import "time"

// Garbage is the unused images and dead containers on a disk. Removing it costs no pod, so it is the first remedy.

var reclaimPlan = Plan{Decision: Reclaim, Reason: "unused images and dead containers go first", Reclaim: true}

// reclaiming reports whether garbage is to be removed now, and notes in the memory since when that has been so.
func (a *assessment) reclaiming() bool {
	f := a.facts
	if !f.Settings.Reclaim || a.garbage().Size <= 0 || a.garbageIsStale() {
		a.memory.ReclaimingSince = time.Time{}
		return false
	}
	if a.memory.ReclaimingSince.IsZero() {
		a.memory.ReclaimingSince = f.Now
	}
	return true
}

// garbage returns the last count of the garbage, however old. No pod is evicted for that much space, even if
// Settings.Reclaim is off: the kubelet then removes the garbage before it evicts.
func (a *assessment) garbage() Garbage {
	if a.disk.Garbage == nil {
		return Garbage{}
	}
	return *a.disk.Garbage
}

// garbageIsStale reports whether the disk has garbage whose count is missing or too old.
func (a *assessment) garbageIsStale() bool {
	return a.disk.Garbage != nil && whyUnusable(a.facts, a.disk.Garbage.Time, time.Time{}, time.Time{}) != ""
}
