package stats

import (
	"slices"
	"time"
)

// growthWindows are how far back Growth looks, beyond the last few seconds. The longest sees a job that runs each minute.
var growthWindows = [...]time.Duration{20 * time.Second, trendMemory * time.Second}

// A step is a rise by at least 1/stepsPerWindow of all that a window has gained. A trickle after a burst is thus no step.
const stepsPerWindow = 32

// Growth is a rise that has not ended.
type Growth struct {
	PerSecond float64
	// Step is how much may come at once.
	Step int64
}

// Growth returns how fast the number is rising, or zero if there is no evidence that it still is.
//
// The evidence is three steps that have not been taken back, and no more silence since the last than twice the usual pause
// between them. So a single jump is no growth, a burst is forgotten moments after its end, and a writer that pauses is not.
func (s *Series) Growth() Growth {
	if len(s.seconds) == 0 {
		return Growth{}
	}
	fastest := growthOf(s.recent, s.latest, rateMinSpan)
	for _, window := range growthWindows {
		// Samples that are a second apart would make the two ends of a short burst look like steps.
		g := growthOf(s.changesWithin(window), s.latest, rateWindow)
		fastest = Growth{max(fastest.PerSecond, g.PerSecond), max(fastest.Step, g.Step)}
	}
	return fastest
}

// Rise returns how far the number is above the lowest that it has been in the last three minutes.
func (s *Series) Rise() int64 {
	if len(s.seconds) == 0 {
		return 0
	}
	low, _ := s.between(s.now()-trendMemory-1, s.now())
	return s.seconds[len(s.seconds)-1].last - low
}

// changesWithin returns the number as it was when a window began, and after each second since in which it has changed.
func (s *Series) changesWithin(window time.Duration) []sample {
	from := s.latest.Sub(s.start) - window
	first, _ := slices.BinarySearchFunc(s.seconds, from, func(one trendSecond, from time.Duration) int { return int(one.changed - from) })
	changes := make([]sample, 0, len(s.seconds)-first+1)
	for _, one := range s.seconds[max(first-1, 0):] {
		changes = append(changes, sample{s.start.Add(one.changed), one.last})
	}
	return changes
}

// growthOf applies the rule of Series.Growth to some samples. The steps must span at least minSpan.
func growthOf(samples []sample, now time.Time, minSpan time.Duration) Growth {
	// kept has how much of each sample's value has been kept ever since.
	kept := slices.Clone(samples)
	for i := len(kept) - 2; i >= 0; i-- {
		kept[i].value = min(kept[i].value, kept[i+1].value)
	}
	latest := kept[len(kept)-1].value
	leastStep := max((latest-kept[0].value)/stepsPerWindow, 1)
	var steps []step
	var pause runnerUp
	for i, level := 1, kept[0].value; i < len(kept); i++ {
		if kept[i].value-level < leastStep {
			continue
		}
		if len(steps) > 0 {
			pause.add(int64(kept[i].at.Sub(steps[len(steps)-1].at)))
		}
		steps, level = append(steps, step{kept[i], kept[i].value - kept[i-1].value}), kept[i].value
	}
	if pause.second == 0 {
		return Growth{}
	}
	lately, last := now.Add(-2*time.Duration(pause.second)), steps[len(steps)-1]
	if last.at.Before(lately) || last.at.Sub(steps[0].at) < minSpan {
		return Growth{}
	}
	// An earlier burst says nothing of the present pace. So that is no more than the pace of the latest steps, nor is a step.
	since := func(s step) float64 { return float64(latest-s.value) / now.Sub(s.at).Seconds() }
	from := len(steps) - 3
	for from > 0 && steps[from].at.After(lately) {
		from--
	}
	var jump runnerUp
	for _, s := range steps[from+1:] {
		jump.add(s.jump)
	}
	return Growth{min(since(steps[0]), since(steps[from])), jump.second}
}

// step is a sample, and how far it is above the one before it.
type step struct {
	sample
	jump int64
}

// runnerUp finds the second largest of some numbers: the largest that has been reached more than once.
type runnerUp struct{ largest, second int64 }

func (r *runnerUp) add(n int64) {
	r.largest, r.second = max(r.largest, n), max(r.second, min(r.largest, n))
}
