package stats

import "time"

const (
	// Growth is believed to go on for half as long again as it has lasted, and for at least leastTrust. Once it has lasted
	// for provenAfter, it is believed to go on for good.
	leastTrust, provenAfter = 5 * time.Second, 30 * time.Minute
	// After refillAfter it is also believed to get back to the last peak, as when a pod that filled the disk has been replaced.
	refillAfter = 10 * time.Second
	// Growth that has lasted for sustainedAfter has a rate worth telling, even if it is too far from the end for a forecast.
	sustainedAfter = time.Minute
)

// Forecast says when a number will have risen by some room.
type Forecast struct {
	// Seconds is nil unless there is growth, and evidence that it will go on for that long.
	Seconds *float64
	// PerSecond is the growth that Seconds rests on, or else that which has been sustained.
	PerSecond float64
}

// Forecast rests on the fastest growth that is believed to use up room.
func (s *Series) Forecast(room int64) Forecast {
	var believed, sustained float64
	for _, window := range growthWindows {
		g := s.growthWithin(window)
		if g.PerSecond > 0 && s.isBelieved(g, room) {
			believed = max(believed, g.PerSecond)
		}
		if g.lasted >= sustainedAfter {
			sustained = max(sustained, g.PerSecond)
		}
	}
	if believed == 0 {
		return Forecast{PerSecond: sustained}
	}
	return Forecast{new(float64(max(room, 0)) / believed), believed}
}

func (s *Series) isBelieved(g Growth, room int64) bool {
	if g.lasted >= refillAfter {
		room -= s.peak.value - s.latest().value
	}
	return g.lasted >= provenAfter || float64(room) <= g.PerSecond*max(g.lasted/2, leastTrust).Seconds()
}

// Sooner returns the lesser of two forecasts' Seconds.
func Sooner(a, b *float64) *float64 {
	if a == nil || b != nil && *b < *a {
		return b
	}
	return a
}
