package render

import (
	"strconv"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file formats single values.

// noValueCell stands where there is no value to show, which must never look like zero. The value may be unknown, or there may be
// none, as with a pod that has no limit. It also stands for a forecast that is too far ahead to matter.
const noValueCell = "-"

// longestForecast is the furthest ahead that a forecast is shown. It is the furthest that any warning looks.
const longestForecast = 4 * 24 * time.Hour

// orUnknown formats a number that the report may lack.
func orUnknown[T int64 | float64](value *T, format func(T) string) string {
	if value == nil {
		return noValueCell
	}
	return format(*value)
}

func size(bytes *int64) string { return orUnknown(bytes, text.Bytes) }
func count(n *int64) string    { return orUnknown(n, text.Count) }

// limitUse formats what counts against a limit, and the limit, if there is one.
func limitUse(used, limit *int64) string {
	if limit == nil {
		return noValueCell
	}
	return size(used) + "/" + size(limit)
}

func growth(bytesPerSecond *float64) string {
	return orUnknown(bytesPerSecond, func(rate float64) string { return text.Bytes(int64(rate)) + "/s" })
}

func percent(share *float64) string { return orUnknown(share, text.Percent) }

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func duration(seconds float64) string {
	return text.Duration(time.Duration(seconds * float64(time.Second)))
}

// within reports whether there is a forecast of seconds, and it is no longer than limit.
func within(seconds *float64, limit time.Duration) bool {
	return seconds != nil && *seconds <= limit.Seconds()
}

// countdown formats the time until a disk or a pod reaches the eviction line, or a claim is full. Zero means that it
// has.
func countdown(seconds *float64) string {
	switch {
	case within(seconds, 0):
		return "past"
	case within(seconds, longestForecast):
		return duration(*seconds)
	}
	return noValueCell
}

// counted formats a number of things, as in "1 pod" or "2 pods".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
