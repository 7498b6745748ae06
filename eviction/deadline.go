package eviction

import (
	"math"
	"time"
)

// This file works out how long a disk under pressure can wait before a pod must go. While the disk is still ahead of
// its eviction line (Pressure.Early), the limit is that line. Once it is past the line, the limit is the backstop: the
// kubelet's own hard threshold. pressure.go has the constants.

// room is what can still be written before the next limit.
func (a *assessment) room() int64 {
	if a.pressure.Early {
		return a.disk.Free - a.pressure.Line.Level
	}
	return a.disk.Free - a.disk.Backstop
}

// timeLeft is how long the room lasts at the present growth: 20 s for 2 GiB at 100 MiB a second. A disk that grows in
// jumps may make the next one before any plan can act, so that jump (Disk.Step) counts as written already.
func (a *assessment) timeLeft() time.Duration {
	room, growth := a.room()-a.disk.Step, a.hostGrowth
	for _, s := range a.pods {
		if a.isAboutToGo(s) {
			// All that the pod has in its own folders will be freed, so its growth there does not matter. What it
			// writes to hostPaths and local volumes until it stops will stay.
			room += s.Size - addedIn(max(s.stopsIn+stopTime, 0), s.lastingGrowth)
		} else {
			growth += s.Growth
		}
	}
	// What some pods add, others may be deleting. Ahead of the line, only the disk's own growth is evidence that it will get there.
	if a.pressure.Early {
		growth = min(growth, a.disk.Growth)
	}
	if growth <= 0 {
		return math.MaxInt64
	}
	const forever = 1e9 // seconds
	return time.Duration(min(float64(max(room, 0))/growth, forever) * float64(time.Second))
}

// isLeavingSlowly reports whether a pod that is leaving has longer to run than an eviction would give it. Evicting it
// again would make it go sooner.
func (a *assessment) isLeavingSlowly(s Standing) bool {
	return s.Verdict == Leaving && s.stopsIn > a.facts.Settings.MaxGrace
}

// isAboutToGo reports whether a pod's space can be counted on within seconds. It cannot if the pod is leaving slowly,
// or if it has had one stopTime to be killed and another for its files to go, and is still there.
func (a *assessment) isAboutToGo(s Standing) bool {
	return s.Verdict == Leaving && !a.isLeavingSlowly(s) && s.stopsIn > -2*stopTime
}

// isLastMoment reports whether there is only just time left to evict a pod: its grace period, and stopTime.
//
// While the disk is ahead of its line the kubelet would evict nobody, and a pod that has not written for long may be in
// a burst that ends by itself. To give it every chance, only the shortest grace period is set aside for it.
func (a *assessment) isLastMoment(victim Standing) bool {
	grace := min(a.fullGrace(victim), a.facts.Settings.MaxGrace)
	if a.pressure.Early && !victim.hasWrittenLong() {
		grace = min(grace, leastGrace)
	}
	return a.timeLeft() <= grace+stopTime
}

// hasWrittenLong reports whether a pod has added as much as it would in longestWait.
func (s Standing) hasWrittenLong() bool { return s.added+s.lasting >= addedIn(longestWait, s.Growth) }

// hasLasted reports whether the disk has been past its line for longestWait.
func (a *assessment) hasLasted() bool { return a.facts.Now.Sub(a.pressure.Since) >= longestWait }

// addedIn returns what a rate per second adds up to in a time. The limit keeps a wild rate from overflowing a sum.
func addedIn(d time.Duration, rate float64) int64 { return int64(min(rate*d.Seconds(), 1<<50)) }
