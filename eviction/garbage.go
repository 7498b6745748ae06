package eviction

import "time"

var reclaimPlan = Plan{Decision: Reclaim, Reason: "unused images and dead containers go first", Reclaim: true}

// reclaiming reports whether garbage is to be removed now.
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

// garbage is the last count of what can go with no eviction, however old. Whoever removes it, no pod goes for that much.
func (a *assessment) garbage() Garbage {
	if a.disk.Garbage == nil {
		return Garbage{}
	}
	return *a.disk.Garbage
}

func (a *assessment) garbageIsStale() bool {
	return a.disk.Garbage != nil && whyUnusable(a.facts, a.disk.Garbage.Time, time.Time{}, time.Time{}) != ""
}
