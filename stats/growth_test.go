package stats

import (
	"math"
	"testing"
	"time"
)

func TestGrowthNeedsEvidenceThatItGoesOn(t *testing.T) {
	const mib = 1 << 20
	between := func(t, from, to float64) float64 { return min(max(t, from), to) - from }
	for name, c := range map[string]struct {
		mebibytesAt     func(seconds float64) float64
		perSecond, step float64
	}{
		"at rest":                        {func(float64) float64 { return 50 }, 0, 0},
		"steady":                         {func(t float64) float64 { return 4 * t }, 4, 4},
		"begun a second ago":             {func(t float64) float64 { return 800 * between(t, 199, 200) }, 800, 100},
		"a jump just now":                {func(t float64) float64 { return 700 * 4 * between(t, 199.5, 199.75) }, 0, 0},
		"a burst that ended 3 s ago":     {func(t float64) float64 { return 125 * between(t, 185, 197) }, 0, 0},
		"a long run that ended 15 s ago": {func(t float64) float64 { return 5 * between(t, 0, 185) }, 0, 0},
		"two bursts":                     {func(t float64) float64 { return 100 * (between(t, 100, 105) + between(t, 180, 185)) }, 0, 0},
		"a trickle after a burst":        {func(t float64) float64 { return 100*between(t, 150, 160) + t/100 }, 0.01, 0.01},
		"a slower writer after a burst":  {func(t float64) float64 { return 500*between(t, 188, 190) + 20*between(t, 180, 200) }, 20, 20},
		"a leak, after two unrelated bursts": {func(t float64) float64 {
			return 2000*between(t, 25, 26) + 14000*between(t, 85, 89) + 60*between(t, 165, 200)
		}, 60, 60},
		"a step each minute":          {func(t float64) float64 { return 60 * math.Floor((t-19)/60) }, 1, 60},
		"a refill after a clean-up":   {func(t float64) float64 { return 15 * math.Mod(t, 195) }, 15, 15},
		"a spike that was taken back": {func(t float64) float64 { return 50 * math.Mod(between(t, 190, 198), 8) }, 0, 0},
	} {
		var s Series
		for start, seconds := time.Now(), 0.0; seconds <= 200; seconds += 0.125 {
			s.Observe(start.Add(time.Duration(seconds*float64(time.Second))), int64(c.mebibytesAt(seconds)*mib))
		}
		isNear := func(got, want float64) bool { return math.Abs(got/mib-want) <= want/10 }
		if g := s.Growth(); !isNear(g.PerSecond, c.perSecond) || !isNear(float64(g.Step), c.step) {
			t.Errorf("%s: %.2f MiB/s in steps of %.2f, want %v and %v", name, g.PerSecond/mib, float64(g.Step)/mib, c.perSecond, c.step)
		}
	}
}
