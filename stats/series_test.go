package stats

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// writer gives the size of what it has written, so many seconds after its start.
type writer func(seconds float64) float64

func steady(rate float64) writer { return func(s float64) float64 { return rate * s } }

// bursts writes size in the first share of each period. A share near zero makes steps.
func bursts(size, period, share float64) writer {
	return func(s float64) float64 {
		return size * (math.Floor(s/period) + min(math.Mod(s, period)/period/share, 1))
	}
}

// sawtooth writes size in the first share of each period, and removes it at the period's end.
func sawtooth(size, period, share float64) writer {
	return func(s float64) float64 { return size * min(math.Mod(s, period)/period/share, 1) }
}

// ratesOf samples w ten times a second, and returns the range of the trend's rate between two times.
func ratesOf(w writer, from, to int) (least, most float64) {
	var trend Series
	start, least := time.Unix(1e9, 0), math.Inf(1)
	for tick := range to * 10 {
		trend.Observe(start.Add(time.Duration(tick)*time.Second/10), int64(w(float64(tick)/10)))
		if tick >= from*10 && tick%13 == 0 {
			rate, _ := trend.Sustained()
			least, most = min(least, rate), max(most, rate)
		}
	}
	return least, most
}

func TestTrendOfWriters(t *testing.T) {
	for name, c := range map[string]struct {
		writer      writer
		from, to    int
		least, most float64
	}{
		"steady, after eleven seconds":      {steady(1000), 11, 400, 990, 1010},
		"steady, after a long rest":         {func(s float64) float64 { return 1000 * max(s-500, 0) }, 512, 600, 990, 1010},
		"a step every 10 s":                 {bursts(10_000, 10, 0.001), 41, 400, 990, 2000},
		"a step every minute":               {bursts(60_000, 60, 0.001), 121, 400, 990, 1010},
		"one step":                          {func(s float64) float64 { return 1e9 * min(math.Floor(s/100), 1) }, 0, 400, 0, 0},
		"shrinking":                         {steady(-1000), 0, 400, 0, 0},
		"a sawtooth, after its first tooth": {sawtooth(30<<20, 20, 0.5), 20, 400, 0, 0},
		"a leak beneath a sawtooth":         {func(s float64) float64 { return sawtooth(1e6, 20, 0.5)(s) + 1000*s }, 61, 400, 990, 1210},
		"a minute after a writer stops":     {func(s float64) float64 { return 1000 * min(s, 200) }, 262, 400, 0, 0},
		"as soon as its files are removed":  {func(s float64) float64 { return 1000 * s * (1 - math.Floor(s/200)) }, 200, 399, 0, 0},
		"once an earlier peak is forgotten": {func(s float64) float64 { return 1000*s - 1e9*min(math.Floor(s/10), 1) }, 192, 400, 990, 1010},
	} {
		if least, most := ratesOf(c.writer, c.from, c.to); least < c.least || most > c.most {
			t.Errorf("%s: the rate is %v to %v, want %v to %v", name, least, most, c.least, c.most)
		}
	}
}

func TestTrendSeesAnyBurstsAndNoSawtooth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, share := rapid.Float64Range(1e6, 1e12).Draw(t, "size"), rapid.Float64Range(0.001, 0.8).Draw(t, "share")
		period := rapid.Float64Range(1, 60).Draw(t, "period")
		if least, most := ratesOf(bursts(size, period, share), 121, 300); least < 0.48*size/period || most > max(2.2, 1.01/share)*size/period {
			t.Errorf("bursts of %v a second have a rate of %v to %v", size/period, least, most)
		}
		// The first tooth is growth, as far as anyone can tell, until it is older than the longest span.
		if _, most := ratesOf(sawtooth(size, 2*period, share), int(2*period)+62, 400); most > 0 {
			t.Errorf("a sawtooth has a rate of %v", most)
		}
	})
}

func TestTrendIsUnknownAtFirstAndSmallAtRest(t *testing.T) {
	var trend Series
	start := time.Now()
	for second := range 1000 {
		trend.Observe(start.Add(time.Duration(second)*time.Second), int64(min(second, 500)))
		trend.Observe(start, 1e9)
		trend.Observe(time.Time{}, 1e9)
		if rate, known := trend.Sustained(); known != (second >= 11) || rate > 1 || len(trend.seconds) > trendMemory+2 {
			t.Fatalf("after %d s the rate is %v, %t, from %d records", second, rate, known, len(trend.seconds))
		}
	}
	if len(trend.seconds) != 1 {
		t.Errorf("at rest there are %d records", len(trend.seconds))
	}
}
