package stats

import (
	"cmp"
	"slices"
	"time"
)

const (
	// rateWindow is short so that a burst which has stopped is soon seen to have.
	rateWindow = 3 * time.Second
	// rateMinSpan keeps two samples taken close together from making a wild rate.
	rateMinSpan = 400 * time.Millisecond
	// Series.floor has up to one sample a second for the last fineMemory. Older ones are thinned out until they are about
	// 1/coarseness of their age apart, such as 2 min for those of half an hour ago. After longMemory they are dropped.
	fineMemory, longMemory, coarseness = 3 * time.Minute, 6 * time.Hour, 16
	// peakMemory is for how long a peak is remembered.
	peakMemory = 10 * time.Minute
)

// Series follows one number over time, such as the bytes in use on a disk. It gives the present Rate, the Growth that
// has not ended (growth.go), and a Forecast (forecast.go). Its zero value is ready, and a number that does not change
// costs it no memory.
type Series struct {
	start time.Time
	// recent has the samples of the last rateWindow.
	recent []sample
	// floor is the long-term history, without the rises that were taken back. Each sample says that the number has been
	// at least this value ever since this time. So the values only rise.
	floor []sample
	// peak is the highest sample. Once it is older than peakMemory, the next sample replaces it.
	peak sample
}

// sample has its time counted from Series.start.
type sample struct {
	at    time.Duration
	value int64
}

// Observe adds a sample. One that is no newer than the last is ignored.
func (s *Series) Observe(at time.Time, value int64) {
	s.start = cmp.Or(s.start, at)
	next, isFirst := sample{at.Sub(s.start), value}, len(s.recent) == 0
	if at.IsZero() || !isFirst && next.at <= s.latest().at {
		return
	}
	if isFirst || value >= s.peak.value || next.at-s.peak.at > peakMemory {
		s.peak = next
	}
	s.observeRecent(next)
	s.observeFloor(next)
}

func (s *Series) latest() sample { return s.recent[len(s.recent)-1] }

// observeRecent adds a sample to recent, and drops those that have left the window.
func (s *Series) observeRecent(next sample) {
	// Of a stretch in which the number stood still, only the two ends are needed.
	if n := len(s.recent); n >= 2 && s.recent[n-1].value == next.value && s.recent[n-2].value == next.value {
		s.recent = s.recent[:n-1]
	}
	s.recent = append(s.recent, next)
	windowStart := next.at - rateWindow
	for len(s.recent) > 2 && s.recent[1].at <= windowStart {
		s.recent = s.recent[1:]
	}
	// One sample from before the window remains. If the number stood still after it, it is moved up to the window's
	// start. Otherwise an hour of rest would be averaged into the rate of a burst that has just begun.
	if first := &s.recent[0]; len(s.recent) > 1 && first.value == s.recent[1].value {
		first.at = max(first.at, windowStart)
	}
}

// observeFloor adds a sample to floor.
func (s *Series) observeFloor(next sample) {
	// A fall takes back the rises above it, and the new value dates from the first of them. After 10 at 0 s, 30 at 1 s and 50 at 2 s,
	// a fall to 20 leaves 10 at 0 s and 20 at 1 s: the number has been at least 20 since then.
	for len(s.floor) > 0 && s.floor[len(s.floor)-1].value >= next.value {
		next.at, s.floor = s.floor[len(s.floor)-1].at, s.floor[:len(s.floor)-1]
	}
	// Within one second the later sample replaces the earlier. The very first stays, since rises are measured from it.
	if n := len(s.floor); n > 1 && s.floor[n-1].at.Truncate(time.Second) == next.at.Truncate(time.Second) {
		s.floor = s.floor[:n-1]
	}
	isFull := len(s.floor) == cap(s.floor)
	hasExpired := len(s.floor) > 1 && s.latest().at-s.floor[1].at > longMemory
	if isFull || hasExpired {
		s.thinOut()
	}
	s.floor = append(s.floor, next)
}

// thinOut drops the samples of floor that are too old, or closer together than their age calls for.
func (s *Series) thinOut() {
	now, all := s.latest().at, s.floorWithin(longMemory)
	s.floor = s.floor[:0]
	for _, one := range all {
		n, age := len(s.floor), now-one.at
		// The sample before this one is needless if its two neighbours are close enough to each other.
		replacesPrevious := n >= 2 && age > fineMemory && one.at-s.floor[n-2].at <= age/coarseness
		if replacesPrevious {
			s.floor[n-1] = one
		} else {
			s.floor = append(s.floor, one)
		}
	}
}

// floorWithin returns the samples of floor in a window that ends at the latest sample, with the last one before it.
func (s *Series) floorWithin(window time.Duration) []sample {
	first, _ := slices.BinarySearchFunc(s.floor, s.latest().at-window, func(one sample, from time.Duration) int { return cmp.Compare(one.at, from) })
	return s.floor[max(first-1, 0):]
}

// Rate returns how fast the number has changed over the last few seconds, and whether the samples span enough time to tell.
func (s *Series) Rate() (perSecond float64, known bool) {
	if len(s.recent) < 2 {
		return 0, false
	}
	first, last := s.recent[0], s.latest()
	span := last.at - first.at
	if span < rateMinSpan {
		return 0, false
	}
	return float64(last.value-first.value) / span.Seconds(), true
}

// Rise returns how far the number is above the lowest that it has been within a window.
func (s *Series) Rise(window time.Duration) int64 {
	if len(s.recent) == 0 {
		return 0
	}
	return s.latest().value - s.floorWithin(window)[0].value
}
