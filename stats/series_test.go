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

// follow samples w twice a second for so many seconds.
func follow(w writer, seconds float64) *Series {
	var s Series
	for at := 0.0; at <= seconds; at += 0.5 {
		s.Observe(time.Unix(1e9, 0).Add(time.Duration(at*float64(time.Second))), int64(w(at)))
	}
	return &s
}

func TestAForecastNeedsEvidence(t *testing.T) {
	const none = -1
	after := func(start float64, w writer) writer { return func(s float64) float64 { return w(max(s-start, 0)) } }
	until := func(end float64, w writer) writer { return func(s float64) float64 { return w(min(s, end)) } }
	for name, c := range map[string]struct {
		writer
		now, room, want float64
	}{
		"a load that is 40% of the way":     {steady(24e6), 17, 600e6, none},
		"one that is 70% of the way":        {steady(24e6), 30, 300e6, 12.5},
		"a writer seconds from the end":     {after(100, steady(1e9)), 102, 4e9, 4},
		"a leak of twenty minutes":          {steady(1e3), 1200, 1e9, none},
		"a leak of forty":                   {steady(1e3), 2400, 1e9, 1e6},
		"a leak after hours at rest":        {after(30000, steady(1e3)), 33000, 1e9, 1e6},
		"a leak beneath a sawtooth":         {func(s float64) float64 { return sawtooth(1e5, 20, 0.5)(s) + 1e3*s }, 3610, 1e9, 1e6},
		"a job every half hour":             {bursts(1800e3, 1800, 0.001), 18900, 1e9, 1.1e6},
		"a sawtooth":                        {sawtooth(1e8, 100, 1), 7290, 1e8, none},
		"one step":                          {after(100, until(0.5, steady(1e9))), 101, 1e6, none},
		"two bursts an hour apart":          {bursts(1e9, 3600, 0.005), 3615, 1e10, none},
		"a writer that stopped 20 s ago":    {until(200, steady(1e6)), 220, 1e6, none},
		"a leak whose files were removed":   {sawtooth(3e9, 3000, 1), 3001, 1e12, none},
		"a refill, as far as the last fill": {sawtooth(900e6, 60, 1), 90, 450e6, 30},
		"a refill that would go on past it": {sawtooth(900e6, 60, 1), 90, 900e6, none},
	} {
		got := float64(none)
		if seconds := follow(c.writer, c.now).Forecast(int64(c.room)).Seconds; seconds != nil {
			got = *seconds
		}
		if math.Abs(got-c.want) > math.Abs(c.want)/8 {
			t.Errorf("%s: the forecast is %v s, want %v", name, got, c.want)
		}
	}
}

func TestAnyBurstsAreForecastAndNoSawtooth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, share := rapid.Float64Range(1e6, 1e11).Draw(t, "size"), rapid.Float64Range(0.001, 0.8).Draw(t, "share")
		period, now := rapid.Float64Range(1, 300).Draw(t, "period"), rapid.Float64Range(3000, 5000).Draw(t, "now")
		const periodsLeft = 100
		if f := follow(bursts(size, period, share), now).Forecast(int64(periodsLeft * size)); f.Seconds == nil ||
			*f.Seconds < periodsLeft*period/2.2 && share > 0.1 || *f.Seconds > periodsLeft*period*2.2 {
			t.Errorf("bursts of %v a second have the forecast %+v", size/period, f)
		}
		// The samples miss its very bottom by more or less, which can look like a slow leak.
		if f := follow(sawtooth(size, period+20, max(share, 0.5)), now).Forecast(int64(2 * size)); f.Seconds != nil && *f.Seconds < 7200 {
			t.Errorf("a sawtooth is forecast to end in %v s", *f.Seconds)
		}
	})
}

func TestASeriesStaysSmall(t *testing.T) {
	if s := follow(steady(1000), 100_000); cap(s.floor) > 1000 {
		t.Errorf("a day's growth takes %d samples", cap(s.floor))
	}
	s := follow(steady(0), 1000)
	s.Observe(time.Unix(1e9, 0), 1e9)
	s.Observe(time.Time{}, 1e9)
	if len(s.floor) != 1 || len(s.recent) != 2 || s.Rise(time.Hour) != 0 {
		t.Errorf("at rest it has %+v", s)
	}
}
