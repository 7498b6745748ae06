package eviction

import (
	"slices"
	"time"
)

// This file finds whether a disk is under pressure: whether its free space is below one of its eviction lines
// (facts.go), or will be within seconds. deadline.go works out how much time is left.

const (
	// longestWait is how long a disk may stay past its line before a pod goes. Programs often give back what they have just taken.
	longestWait = 65 * time.Second
	// stopTime is how long after its grace period a victim may still write: the kubelet has to hear
	// of the eviction, and the runtime has to kill it. Its space may take as long again to come back.
	stopTime = 3 * time.Second
	// leastGrace is what the kubelet gives a container whose pod is deleted with less.
	leastGrace = 2 * time.Second
)

// assessment is one disk while a plan is made. assess fills it in, and plan (act.go) decides from it.
type assessment struct {
	facts *Facts
	disk  *Disk
	// memory starts as what the last plan remembered of the disk, and is updated for the next.
	memory diskMemory
	// awaited is the eviction whose space has not come back yet, on whichever disk.
	awaited *awaited
	// unusable says why the disk's own sample was refused.
	unusable string
	// pressure is nil if the disk is not under pressure.
	pressure *Pressure

	// pods has the pods on this disk, and rejected those of their samples that were refused (gate.go).
	pods     []Standing
	rejected []Rejection
	// The host is all that no pod has.
	hostSize   int64
	hostGrowth float64
}

// assess checks a disk's samples and finds its pressure.
func assess(f *Facts, d *Disk, m memory) *assessment {
	before := m.Disks[d.key()]
	a := &assessment{facts: f, disk: d, memory: before, awaited: m.Awaited}
	a.unusable = whyUnusable(f, d.Time, before.Newest, m.FreedAt)
	if a.unusable != "" {
		a.forgetGonePods()
		return a
	}
	a.memory.Newest = d.Time
	line, crossedAt := a.findLine(before.Crossed)
	a.checkPodSamples(before.Pods, m.FreedAt)
	a.keepCaps()
	a.findPressure(line, crossedAt)
	return a
}

// findLine returns the line that matters, and since when it has been crossed. Of the lines that are crossed, it takes the one
// that needs most space freed; a soft line counts only after its Grace. With none crossed, crossedAt is zero, and the line is a
// hard one whose margin the disk is in, or else the zero Line.
func (a *assessment) findLine(crossedBefore map[string]time.Time) (_ Line, crossedAt time.Time) {
	d := a.disk
	var crossed, coming Line
	a.memory.Crossed = map[string]time.Time{}
	for _, line := range d.Lines {
		key := string(line.Signal)
		if line.Soft {
			key += " soft"
		}
		since, was := crossedBefore[key]
		if !was {
			since = d.Time
		}
		due := d.Time.Sub(since) >= line.Grace
		// A line that has come due stays crossed until its minimum reclaim is free too.
		isStillRecovering := was && due && d.Free < line.target()
		switch {
		case d.Free < line.Level, isStillRecovering:
			a.memory.Crossed[key] = since
			if due && line.target() > crossed.target() {
				crossed, crossedAt = line, since
			}
		case !line.Soft && d.Free < line.Level+d.Margin && line.target() > coming.target():
			coming = line
		}
	}
	if crossedAt.IsZero() {
		return coming, crossedAt
	}
	return crossed, crossedAt
}

// findPressure sets a.pressure from findLine's result, or to nil if there is no pressure. A disk that is only within its margin is
// under pressure once it has time for no more than two evictions. The pressure is filled in first because timeLeft reads it.
func (a *assessment) findPressure(line Line, crossedAt time.Time) {
	a.pressure = &Pressure{
		Disk: *a.disk, Line: line, Early: crossedAt.IsZero(), Since: crossedAt, Unowned: max(a.hostSize, 0), UnownedGrowth: a.hostGrowth,
	}
	if a.pressure.Early {
		a.pressure.Since = a.disk.Time
	}
	oneEviction := a.facts.Settings.MaxGrace + stopTime
	isFarFromLines := line == Line{}
	hasTimeToSpare := a.pressure.Early && a.timeLeft() > 2*oneEviction
	if isFarFromLines || hasTimeToSpare {
		a.endPressure()
	}
}

// endPressure forgets what matters only under pressure. What stopped pods have left on the disk is remembered for
// longer, until the disk is clear of each line by that much.
func (a *assessment) endPressure() {
	a.pressure, a.memory.episode = nil, episode{}
	isStillClose := func(l Line) bool { return a.disk.Free-l.target() < a.memory.total() }
	if !slices.ContainsFunc(a.disk.Lines, isStillClose) {
		a.memory.leftovers = leftovers{}
	}
}

// shortfall is how much must be freed for the pressure to end now. It is negative ahead of the line.
func (a *assessment) shortfall() int64 { return a.pressure.Line.target() - a.disk.Free }
