package eviction

import (
	"cmp"
	"slices"
	"time"
)

// This file deals with writers: pods whose growth is filling the disk. stopWriters decides whether some must be
// stopped, and stopFirstOf whether the time has come, since a writer often stops or cleans up by itself.
//
// A pod's gain is what it will add within Settings.Horizon, 30 minutes by default (ranking.go). The shortfall is how
// much must be freed to bring the disk back above its eviction line. The room is what can still be written before that
// line or, once past it, before the backstop, where the kubelet evicts (deadline.go).

// stopWriters acts on the pods whose gain would use up the room. It decides nothing if the ranking picks pods that are
// not growing, or if most of the growth is beyond any act. The caller then goes on to makeRoom.
func (a *assessment) stopWriters() (_ Plan, decided bool) {
	allGain := addedIn(a.facts.Settings.Horizon, a.hostGrowth) + sum(a.pods, a.gainOf)
	isWorthStopping := func(pods []Standing) bool {
		gain := sum(pods, a.gainOf)
		usesUpTheRoom := gain > 0 && gain >= a.room()+a.aboutToGoSize()
		// If the shortfall is larger, the trouble is what is on the disk already, and not what these pods will add.
		outweighsShortfall := gain >= a.shortfall()
		isMostOfTheGrowth := 2*gain >= allGain
		return usesUpTheRoom && outweighsShortfall && isMostOfTheGrowth
	}
	chosen := a.chooseAtTheHorizon()
	if !isWorthStopping(chosen) {
		return Plan{}, false
	}
	slices.SortStableFunc(chosen, func(x, y Standing) int { return cmp.Compare(a.gainOf(y), a.gainOf(x)) })
	if a.othersGoFirst(chosen) {
		return Plan{}, false
	}
	// A pod that may not be evicted can still be stopped if it can be capped.
	stoppable := podsThat(chosen, func(s Standing) bool { return s.pod.Blocked == "" || a.canCap(s) })
	isBlocked := !isWorthStopping(stoppable)
	a.markVictims(chosen)
	writingFor := a.memory.noteWriters(a.facts)
	if isBlocked {
		return blockedPlan(podsThat(chosen, func(s Standing) bool { return s.pod.Blocked != "" })[0]), true
	}
	return a.stopFirstOf(a.markVictims(stoppable), writingFor), true
}

// othersGoFirst reports whether pods that are not growing should go before the fastest writer, which is chosen[0]. They
// should if their space covers the shortfall and longestWait of all growth besides, which gives the writer that long to
// stop by itself. A pod counts if it is over its request and has a lower priority than the writer, or if the line is
// crossed and it is chosen anyway.
func (a *assessment) othersGoFirst(chosen []Standing) bool {
	writer := chosen[0]
	others := podsThat(a.pods, func(s Standing) bool {
		isNeeded := !a.pressure.Early && slices.ContainsFunc(chosen, func(c Standing) bool { return c.UID == s.UID })
		ranksLower := s.pod.Priority < writer.pod.Priority && s.Size > a.requestOf(s)
		wouldGoFirst := isNeeded || ranksLower
		return wouldGoFirst && s.Verdict == NotReached && s.pod.Blocked == "" && a.gainOf(s) == 0
	})
	growth := a.hostGrowth
	for _, s := range a.pods {
		growth += s.Growth
	}
	spaceToWait := max(a.shortfall(), 0) + a.disk.Step + addedIn(longestWait, growth)
	// No pod is given up for a writer that is leaving anyway, or whose writes could not be taken back by evicting it later.
	isWorthWaitingFor := writer.Verdict != Leaving && !writer.writesOutside()
	return isWorthWaitingFor && sum(others, sizeOf) >= spaceToWait
}

// writesOutside reports whether most of a pod's growth is in hostPaths and local volumes, where it would outlast the
// pod.
func (s Standing) writesOutside() bool { return 2*s.lastingGrowth > s.Growth }

// chooseAtTheHorizon ranks the pods as the kubelet does, but on the sizes that they will have at the horizon. It
// returns those that must go for the disk to be above its line then. Evicting a pod frees its size and prevents its
// gain.
func (a *assessment) chooseAtTheHorizon() []Standing {
	a.rankOn(func(s Standing) int64 { return s.Size + a.gainOf(s) })
	candidates := podsThat(a.pods, func(s Standing) bool { return s.Verdict == NotReached || a.isLeavingSlowly(s) })
	gain := sum(candidates, a.gainOf)
	need := gain + a.shortfall() - a.garbage().Size - a.aboutToGoSize()
	a.pressure.Need = max(need, 0)
	worth := func(s Standing) int64 {
		if s.Verdict == Leaving {
			return a.gainOf(s) // Its size comes back whether or not it is evicted again.
		}
		return s.Size + a.gainOf(s)
	}
	chosen, enough := choose(candidates, need, worth)
	if !enough {
		// Something else holds the space. Stopping the growth is still of use.
		chosen, _ = choose(candidates, gain, a.gainOf)
	}
	return chosen
}

// stopFirstOf caps or evicts the first of some writers if it is time to, and otherwise waits. writingFor is for how
// long plans have kept finding writers that must be stopped.
func (a *assessment) stopFirstOf(writers []Standing, writingFor time.Duration) Plan {
	writer := writers[0]
	wait := Plan{Decision: None, Reason: writer.Name + " goes unless it stops writing"}
	evict := a.evict(podsThat(writers, func(s Standing) bool { return s.pod.Blocked == "" || s.UID == writer.UID }))
	isPastLine, mustActNow := !a.pressure.Early, a.mustActNow(writers)

	// A writer that should not be evicted is capped if it can be. That costs no pod, so it does not wait long.
	if keptBy := cmp.Or(writer.pod.Blocked, writer.pod.BackOff); keptBy != "" && a.canCap(writer) {
		if mustActNow || isPastLine && writingFor >= a.facts.Settings.Patience {
			return capPlan(writer, keptBy)
		}
		return wait
	}

	awaitsSpace := a.awaitsUncountedSpace()
	// The last victim's space is expected within its grace period, one stopTime to kill it, and another for its files to go.
	spaceComesSoon := awaitsSpace && a.facts.Now.Sub(a.awaited.At) < a.awaited.Grace+2*stopTime
	// Waiting is cheap only if the eviction will give back what was written meanwhile. It is not for a pod that has
	// already put more than half as much as the remaining room into hostPaths and local volumes.
	leavesMuchBehind := writer.writesOutside() && 2*writer.lasting > a.room()
	isLeavingAnyway := writer.stopsIn > 0
	// A pod that writes in jumps is known as a writer only long after it began, so the amount that it has added counts too.
	hasKeptWriting := writingFor >= longestWait || writer.hasWrittenLong()
	hasHadItsChance := a.hasLasted() && hasKeptWriting
	pressureWouldStay := a.aboutToGoSize() < a.shortfall()
	switch {
	case mustActNow && !spaceComesSoon:
		return evict
	case awaitsSpace:
		return a.awaited.plan()
	case !isPastLine, isLeavingAnyway && !leavesMuchBehind:
		return wait
	case writer.pod.BackOff != "":
		return blockedPlan(writer)
	case leavesMuchBehind, hasHadItsChance && pressureWouldStay:
		return evict
	}
	return wait
}

// mustActNow reports whether there is only just time left to stop the first of some writers. A disk that is past the
// backstop has no time left at all, however slowly they write. It is then urgent only if they took it there, by adding
// at least half of the shortfall.
func (a *assessment) mustActNow(writers []Standing) bool {
	added := sum(writers, func(s Standing) int64 { return s.added + s.lasting })
	causedTheShortfall := 2*added >= a.shortfall()
	return a.isLastMoment(writers[0]) && (a.room() > 0 || causedTheShortfall)
}

// awaitsUncountedSpace reports whether the last victim's space has yet to come back, while the victim has gone or
// cannot be measured. That space then looks like the host's, so the disk seems to have less time than it has.
func (a *assessment) awaitsUncountedSpace() bool {
	isMeasuredVictim := func(s Standing) bool { return s.UID == a.awaited.UID && s.Verdict != Unmeasured }
	return a.awaited != nil && !slices.ContainsFunc(a.pods, isMeasuredVictim)
}
