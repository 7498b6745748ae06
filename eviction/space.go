package eviction

import (
	"slices"
	"time"
)

// This file evicts pods for the space that they hold, when there is no growing pod whose stopping would help
// (writers.go). That is the last resort. The shortfall is how much must be freed for the pressure to end. Space that
// will come back anyway, or that is not these pods' fault, is taken off it first.

// makeRoom evicts those pods whose space is needed. listed has the UIDs of the only pods that may go: those that the
// kubelet would have evicted by now (kubelet.go).
func (a *assessment) makeRoom(listed []string) Plan {
	// The victim's space must be back before the disk reaches the kubelet's own threshold. That takes its grace period,
	// one stopTime to kill it, and another for its files to go. Once the threshold is passed there is no room left: the
	// kubelet is evicting, and to hurry would only add our victims to its own.
	isUrgent := a.room() > 0 && a.timeLeft() <= a.facts.Settings.MaxGrace+2*stopTime
	need, coveredPlan := a.spaceNeeded(isUrgent)
	switch {
	case a.awaited != nil && (!isUrgent || need <= 0):
		a.memory.DoubtSince = time.Time{}
		return a.awaited.plan()
	case need <= 0:
		a.memory.CoveredAt = a.facts.Now
		return coveredPlan
	}
	victims, _ := choose(podsThat(a.candidatesAmong(listed), func(s Standing) bool { return !a.isCappedInstead(s) }), need, sizeOf)
	a.pressure.Need = need
	if len(victims) == 0 || !a.podsCouldKeepDiskClear(need) {
		a.markVictims(nil)
		return Plan{Decision: Futile, Reason: "no set of pods can end the pressure: " + a.whatFillsTheDisk(), Measure: a.unmeasured()}
	}
	victims = a.markVictims(victims)
	mustStay := func(s Standing) bool { return s.pod.Blocked != "" || s.pod.BackOff != "" && !isUrgent }
	if i := slices.IndexFunc(victims, mustStay); i >= 0 {
		return blockedPlan(victims[i])
	}
	if wait, waits := a.waitBeforeEvicting(victims[0]); waits && !isUrgent {
		return wait
	}
	return a.evict(victims)
}

// spaceNeeded returns how much space evictions must free. That is the shortfall, less each kind of space that no pod
// should be evicted for. If those cover all of it, need is 0, and coveredPlan is the plan of the kind that covered the
// last of it.
func (a *assessment) spaceNeeded(isUrgent bool) (need int64, coveredPlan Plan) {
	type cover struct {
		size int64
		plan Plan
	}
	switch {
	case a.pressure.Early && len(a.memory.Caps) > 0:
		return 0, a.capsHold()
	case a.pressure.Early:
		return 0, Plan{Decision: None, Reason: "no writer has to be stopped, and no other pod goes ahead of the line"}
	}
	covers := []cover{
		{sum(podsThat(a.pods, a.isCappedInstead), sizeOf), a.capsHold()},
		{a.garbage().Size, Plan{Decision: LeaveToKubelet, Reason: "unused images and dead containers cover the shortfall"}},
		{a.leavingSize(), Plan{Decision: WaitForReclaim, Reason: "pods that are leaving already hold enough"}},
	}
	if !isUrgent {
		covers = append(covers,
			cover{a.garbage().Young, Plan{Decision: WaitForReclaim, Reason: "unused images will soon be old enough to remove"}},
			cover{a.disk.Pulls, Plan{Decision: Futile, Reason: "no pod goes for the space that the pull of an image holds"}},
			cover{a.leftBehind(), Plan{Decision: Futile, Reason: "no pod goes for the space that a writer or a victim has left behind"}})
	}
	need = a.shortfall()
	for _, c := range covers {
		need -= c.size
		if need <= 0 {
			return 0, c.plan
		}
	}
	return need, Plan{}
}

// followLeftBehind remembers what pods have added to hostPaths and local volumes, which stays when they go. It does so
// for each pod that is leaving, or that the kubelet would have evicted by now.
func (a *assessment) followLeftBehind() {
	for _, s := range a.pods {
		if s.Verdict == Leaving || slices.Contains(a.memory.Listed, s.UID) {
			a.memory.noteLeftBehind(s.UID, s.lasting)
		}
	}
	a.memory.HostPeak = max(a.memory.HostPeak, a.hostSize)
}

// leftBehind returns how much of what pods have left behind is taken to be still on the disk. That space is a part of hostSize,
// so any fall of hostSize from its peak is taken off it. If pods left 3 GiB and the host has since shrunk by 1 GiB, 2 GiB remain.
func (a *assessment) leftBehind() int64 {
	return max(a.memory.total()+a.hostSize-a.memory.HostPeak, 0)
}

// podsCouldKeepDiskClear reports whether all the pods that can be chosen hold enough for need, and for what the host
// and the pods that cannot be chosen will add within the horizon. If not, the disk would fill again whoever went.
func (a *assessment) podsCouldKeepDiskClear(need int64) bool {
	need += addedIn(a.facts.Settings.Horizon, a.hostGrowth)
	for _, s := range a.pods {
		if s.Verdict == NotReached {
			need -= s.Size
		} else if s.Verdict != Leaving {
			need += a.gainOf(s)
		}
	}
	return need <= 0
}

// whatFillsTheDisk names the largest user of the space among the things that cannot be evicted.
func (a *assessment) whatFillsTheDisk() string {
	worth := func(s Standing) int64 { return s.Size + a.gainOf(s) }
	var top, unmeasured *Standing
	for i := range a.pods {
		switch s := &a.pods[i]; s.Verdict {
		case Protected, Overdue:
			if top == nil || worth(*s) > worth(*top) {
				top = s
			}
		case Unmeasured:
			if unmeasured == nil || s.Size > unmeasured.Size {
				unmeasured = s
			}
		default:
		}
	}
	switch outweighs := top != nil && worth(*top) > a.pressure.Unowned+addedIn(a.facts.Settings.Horizon, a.pressure.UnownedGrowth); {
	case outweighs && top.Verdict == Overdue:
		return top.Name + " holds the space, and should have left by now"
	case outweighs:
		return top.Name + " holds the space, and is never evicted: " + top.pod.Protected
	case unmeasured != nil:
		return "the space is held outside the pods, or by " + unmeasured.Name + ", which could not be measured"
	}
	return "the space is held outside the pods"
}
