package stats

import "time"

// Dividing the free space by the present rate would predict a full disk at each download. So growth (see growth.go) is
// trusted to go on only for a time that depends on how long it has lasted, and there is a forecast only if the room
// would be used up within that time.
//
// Say a disk has filled at 10 MiB/s for 60 s. That is trusted for 30 s more, or 300 MiB. With 200 MiB free the forecast
// is 20 s. With 1 GiB free there is none yet.

const (
	// Growth is trusted to go on for half the time that it has lasted, but at least for minTrustedFor.
	minTrustedFor = 5 * time.Second
	// Growth that has lasted for provenAfter is trusted to go on for good.
	provenAfter = 30 * time.Minute
	// When a pod that filled the disk is replaced, its successor will probably write as much. So growth that has lasted
	// for refillAfter is trusted to reach the last peak, and to go on from there for the usual time.
	refillAfter = 10 * time.Second
	// Growth that has lasted for sustainedAfter has a rate worth reporting, even if it gives no forecast.
	sustainedAfter = time.Minute
)

// Forecast says when a growing number, such as the bytes in use, will have used up the room that is left.
type Forecast struct {
	// Seconds is nil unless there is growth, and evidence that it will go on for that long.
	Seconds *float64
	// PerSecond is the growth that Seconds rests on, or else that which has been sustained.
	PerSecond float64
}

// Forecast predicts when the number will have risen by room. Of the growth in each window, it goes by the fastest that
// is trusted to get that far.
func (s *Series) Forecast(room int64) Forecast {
	var trusted, sustained float64
	for _, window := range growthWindows {
		g := s.growthWithin(window)
		if g.PerSecond > 0 && s.willUseUp(g, room) {
			trusted = max(trusted, g.PerSecond)
		}
		if g.lasted >= sustainedAfter {
			sustained = max(sustained, g.PerSecond)
		}
	}
	if trusted == 0 {
		return Forecast{PerSecond: sustained}
	}
	return Forecast{new(float64(max(room, 0)) / trusted), trusted}
}

// willUseUp reports whether growth is trusted to go on until the number has risen by room.
func (s *Series) willUseUp(g Growth, room int64) bool {
	if g.lasted >= refillAfter {
		room -= s.peak.value - s.latest().value
	}
	trustedFor := max(g.lasted/2, minTrustedFor)
	return g.lasted >= provenAfter || float64(room) <= g.PerSecond*trustedFor.Seconds()
}

// Sooner returns the lesser of two forecasts' Seconds.
func Sooner(a, b *float64) *float64 {
	if a == nil || b != nil && *b < *a {
		return b
	}
	return a
}
