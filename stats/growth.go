package stats

import (
	"slices"
	"time"
)

// This file tells a writer that goes on from one that has stopped, in the samples of a Series (series.go). It uses
// three words:
//
//   - A step is a sample at which the number has risen notably since the step before, and below which it has not fallen
//     since.
//   - The usual pause is the second longest time between two steps. The longest is ignored, since it may be the time
//     between two unrelated writes.
//   - A spurt is a run of steps that follow each other closely, such as one large write that took several samples.
//
// Say the number rises by 10 MiB at 0, 10, 20 and 30 s. Those are four steps with a usual pause of 10 s. At 35 s that
// is growth of 0.8 MiB/s: the last three steps go back to 10 s, and 20 MiB have come in the 25 s since. If no step
// follows, the growth ends at 50 s, after twice the usual pause.

// growthWindows are how far back growth is looked for: 3 s, 20 s, 3 min, 10 min, 40 min and 6 h. Growth needs three
// steps, so a job that writes once an hour shows only in the last, and a burst that has just begun only in the first.
var growthWindows = [...]time.Duration{rateWindow, 20 * time.Second, fineMemory, 10 * time.Minute, 40 * time.Minute, longMemory}

// A step is a rise by at least 1/stepsPerWindow of all that a window has gained. After a burst of 320 MiB it takes 10
// MiB, so a log that trickles on does not make the burst seem to continue.
const stepsPerWindow = 32

// Growth is a rise that has not ended.
//
// The evidence for one is three steps that have not been taken back, and no more silence since the last than twice the usual pause
// between them. So a single jump is no growth, a burst is forgotten moments after its end, and a writer that pauses is not.
type Growth struct {
	PerSecond float64
	// Step is how much may come at once, and Gained how much has come so far.
	Step, Gained int64
	// lasted is how long it has gone on without a break.
	lasted time.Duration
}

// Growth returns the growth of the last three minutes, or zero if there is none. Each field is the largest that any of the windows
// up to that length shows, so the fields need not all come from one window.
func (s *Series) Growth() (fastest Growth) {
	for _, window := range growthWindows {
		if window <= fineMemory {
			g := s.growthWithin(window)
			fastest = Growth{PerSecond: max(fastest.PerSecond, g.PerSecond), Step: max(fastest.Step, g.Step), Gained: max(fastest.Gained, g.Gained)}
		}
	}
	return fastest
}

// growthWithin returns the growth in one window that ends at the latest sample, or zero if there is none.
func (s *Series) growthWithin(window time.Duration) Growth {
	switch {
	case s.Rise(window) == 0:
		return Growth{}
	case window > rateWindow:
		// These samples are a second apart, which would make the two ends of a short burst look like steps. So the steps must span
		// rateWindow.
		return growthOf(s.floorWithin(window), s.latest().at, rateWindow)
	}
	// growthOf needs samples that never fall, so each is lowered to the least that came after it: 1, 5, 3, 4 becomes 1, 3, 3, 4.
	floor := slices.Clone(s.recent)
	for i := len(floor) - 2; i >= 0; i-- {
		floor[i].value = min(floor[i].value, floor[i+1].value)
	}
	return growthOf(floor, s.latest().at, rateMinSpan)
}

// growthOf looks for Growth in samples that never fall. The steps must span at least minSpan.
func growthOf(floor []sample, now, minSpan time.Duration) Growth {
	steps := findSteps(floor)
	usualPause := usualPauseOf(steps)
	if usualPause == 0 {
		return Growth{}
	}
	first, last, latest := steps[0], steps[len(steps)-1], floor[len(floor)-1].value
	longestSilence := 2 * usualPause
	hasEnded, isTooBrief := now-last.at > longestSilence, last.at-first.at < minSpan
	if hasEnded || isTooBrief {
		return Growth{}
	}

	// An earlier burst says nothing of the present pace. So PerSecond is at most the pace of the recent steps, and Step
	// comes from those alone.
	recent := recentSteps(steps, now, longestSilence)
	jump, gain := spurtsOf(recent, usualPause/spurtGapFraction)
	// A spurt that is larger than any other may not come again, so the largest counts only as much as the second largest.
	oneOff := gain.largest - gain.second
	recentRate := float64(latest-recent[0].value-oneOff) / (now - recent[0].at).Seconds()
	overallRate := float64(latest-first.value) / (now - first.at).Seconds()

	began := firstStepAfterSilence(steps, longestSilence)
	return Growth{
		PerSecond: min(overallRate, recentRate),
		Step:      jump.second,
		Gained:    latest - began.value + began.jump,
		lasted:    last.at - began.at,
	}
}

// findSteps picks the steps from samples that never fall.
func findSteps(floor []sample) []step {
	leastStep := max((floor[len(floor)-1].value-floor[0].value)/stepsPerWindow, 1)
	steps, level := make([]step, 0, 2*stepsPerWindow), floor[0].value
	for i := 1; i < len(floor); i++ {
		if floor[i].value-level >= leastStep {
			steps, level = append(steps, step{floor[i], floor[i].value - floor[i-1].value}), floor[i].value
		}
	}
	return steps
}

// usualPauseOf returns the second longest time between two steps. It is zero with fewer than three steps.
func usualPauseOf(steps []step) time.Duration {
	var pauses topTwo
	for i := 1; i < len(steps); i++ {
		pauses.add(int64(steps[i].at - steps[i-1].at))
	}
	return time.Duration(pauses.second)
}

// recentSteps returns the last three steps, or more if it takes more to reach back from now by span.
func recentSteps(steps []step, now, span time.Duration) []step {
	from := len(steps) - 3
	for from > 0 && now-steps[from].at < span {
		from--
	}
	return steps[from:]
}

// firstStepAfterSilence returns the step that ended the last pause longer than silence, or else the first step.
func firstStepAfterSilence(steps []step, silence time.Duration) step {
	i := len(steps) - 1
	for i > 0 && steps[i].at-steps[i-1].at <= silence {
		i--
	}
	return steps[i]
}

// Steps are one spurt if less than 1/spurtGapFraction of the usual pause lies between them.
const spurtGapFraction = 8

// spurtsOf groups the steps after the first into spurts, each of which ends at a pause of gap or more. It measures each
// spurt in two ways, and returns the top two of each: jump is its largest rise between two samples, and gain its whole
// rise.
func spurtsOf(steps []step, gap time.Duration) (jump, gain topTwo) {
	var largest, gained int64
	for i := 1; i < len(steps); i++ {
		largest, gained = max(largest, steps[i].jump), gained+steps[i].value-steps[i-1].value
		if i == len(steps)-1 || steps[i+1].at-steps[i].at >= gap {
			jump.add(largest)
			gain.add(gained)
			largest, gained = 0, 0
		}
	}
	return jump, gain
}

// step is a sample, and how far it is above the one before it.
type step struct {
	sample
	jump int64
}

// topTwo keeps the two largest of the numbers that it is given. After 3, 9 and 5 they are 9 and 5.
type topTwo struct{ largest, second int64 }

func (r *topTwo) add(n int64) {
	r.largest, r.second = max(r.largest, n), max(r.second, min(r.largest, n))
}
