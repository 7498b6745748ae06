package stats

import (
	"math"
	"time"
)

const (
	// rateWindow is short so that a burst which has stopped is soon seen to have.
	rateWindow = 3 * time.Second
	// rateMinSpan keeps two samples taken close together from making a wild rate.
	rateMinSpan = 400 * time.Millisecond
	// trendMemory is for how many seconds a Series remembers a peak.
	trendMemory = 180
)

// trendSpans are the lengths of time, in seconds, over which Sustained looks for growth. The shortest sees a steady
// writer soon, and the longest sees one that pauses for up to a minute.
var trendSpans = [...]int64{5, 20, 60}

// Series is a stamped number over time. Its zero value is ready, and a number that does not change costs it no memory.
type Series struct {
	// recent has the samples of the last rateWindow.
	recent []sample
	// seconds has a record for each second of the last three minutes in which the number changed.
	seconds       []trendSecond
	start, latest time.Time
}

type sample struct {
	at    time.Time
	value int64
}

// trendSecond is the range of the number during one second, counted from Series.start, and its value from then on.
type trendSecond struct {
	second, low, high, last int64
	// changed is when it took that value.
	changed time.Duration
}

// Observe adds a sample. One that is no newer than the last is ignored.
func (s *Series) Observe(at time.Time, value int64) {
	if !at.After(s.latest) {
		return
	}
	if s.start.IsZero() {
		s.start, s.seconds = at, []trendSecond{{0, value, value, value, 0}}
	}
	s.latest = at
	s.observeRecent(sample{at, value})
	now := s.now()
	switch one := &s.seconds[len(s.seconds)-1]; {
	case one.last == value:
	case one.second == now:
		one.low, one.high, one.last, one.changed = min(one.low, value), max(one.high, value), value, at.Sub(s.start)
	default:
		s.seconds = append(s.seconds, trendSecond{now, min(one.last, value), max(one.last, value), value, at.Sub(s.start)})
	}
	for len(s.seconds) > 1 && s.seconds[1].second < now-trendMemory {
		s.seconds = s.seconds[1:]
	}
}

// observeRecent keeps the two ends of a stretch in which the number stood still, and nothing in between.
func (s *Series) observeRecent(next sample) {
	if n := len(s.recent); n >= 2 && s.recent[n-1].value == next.value && s.recent[n-2].value == next.value {
		s.recent = s.recent[:n-1]
	}
	s.recent = append(s.recent, next)
	windowStart := next.at.Add(-rateWindow)
	for len(s.recent) > 2 && !s.recent[1].at.After(windowStart) {
		s.recent = s.recent[1:]
	}
	if first := &s.recent[0]; len(s.recent) > 1 && first.value == s.recent[1].value && first.at.Before(windowStart) {
		first.at = windowStart
	}
}

// Rate returns how fast the number has changed over the last few seconds, and whether the samples span enough time to tell.
func (s *Series) Rate() (perSecond float64, known bool) {
	if len(s.recent) < 2 {
		return 0, false
	}
	first, last := s.recent[0], s.recent[len(s.recent)-1]
	span := last.at.Sub(first.at)
	if span < rateMinSpan {
		return 0, false
	}
	return float64(last.value-first.value) / span.Seconds(), true
}

func (s *Series) now() int64 { return int64(s.latest.Sub(s.start) / time.Second) }

// Sustained returns how fast the number keeps growing, be it steadily, in steps or in bursts. Unlike Rate, it takes neither a
// single jump for growth, nor a number that rises and falls back again and again. It is never negative.
//
// It is known once the samples span eleven seconds. For a writer that pauses, the rate is within about a factor of two of its average,
// or up to its full speed during a long burst.
func (s *Series) Sustained() (rate float64, known bool) {
	now := s.now()
	for _, span := range trendSpans {
		if now > 2*span {
			rate, known = max(rate, float64(s.rise(now, span))/float64(span)), true
		}
	}
	return rate, known
}

// rise returns by how much the number has passed its earlier peak in each of the last two spans, as far as it has
// not fallen back since.
func (s *Series) rise(now, span int64) int64 {
	middle := now - 1 - span // The present second is not over, so it comes on top of the last span.
	_, firstPeak := s.between(now-trendMemory, middle-span)
	low, secondPeak := s.between(middle-span, middle)
	_, thirdPeak := s.between(middle, now)
	return min(secondPeak-firstPeak, thirdPeak-secondPeak, s.seconds[len(s.seconds)-1].last-low)
}

// between returns the range of the number from the end of one second to the end of another.
func (s *Series) between(from, to int64) (low, high int64) {
	low, high = math.MaxInt64, math.MinInt64
	for _, one := range s.seconds {
		switch {
		case one.second <= from:
			low, high = one.last, one.last
		case one.second <= to:
			low, high = min(low, one.low), max(high, one.high)
		}
	}
	return low, high
}
