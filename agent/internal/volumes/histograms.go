package volumes

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// phaseHistograms say how long healthy releases, or healthy arrivals, spent in each phase. There is one histogram for
// each pair of a driver and a phase. A change makes a new slice, since a published report still refers to the old one.
type phaseHistograms []api.ReleaseTimes

// emptyBuckets has the histograms' upper bounds. They span a quick unmount and a cloud's slow detach.
var emptyBuckets = []api.ReleaseBucket{
	{Seconds: 0.25}, {Seconds: 0.5}, {Seconds: 1}, {Seconds: 2.5}, {Seconds: 5}, {Seconds: 10},
	{Seconds: 15}, {Seconds: 30}, {Seconds: 60}, {Seconds: 120}, {Seconds: 300},
}

// observe counts the time that a release or an arrival spent in each phase of its timeline. The buckets are cumulative,
// as in Prometheus: a phase of 20 s counts in those of 30, 60, 120 and 300 s.
func (h *phaseHistograms) observe(driver string, timeline []api.Step, end time.Time) {
	next := slices.Clone(*h)
	for i, step := range timeline {
		left := end
		if i+1 < len(timeline) {
			left = timeline[i+1].Time
		}
		at := slices.IndexFunc(next, func(t api.ReleaseTimes) bool { return t.Driver == driver && t.Phase == step.Phase })
		if at < 0 {
			at, next = len(next), append(next, api.ReleaseTimes{Driver: driver, Phase: step.Phase, Buckets: emptyBuckets})
		}
		seconds, times := left.Sub(step.Time).Seconds(), &next[at]
		times.Count, times.SumSeconds, times.Buckets = times.Count+1, times.SumSeconds+seconds, slices.Clone(times.Buckets)
		for j, bucket := range times.Buckets {
			if seconds <= bucket.Seconds {
				times.Buckets[j].Count++
			}
		}
	}
	*h = next
}
