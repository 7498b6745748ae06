package text

import (
	"fmt"
	"math"
	"time"
)

// Bytes formats a size in binary units, as in "1.5Gi".
func Bytes(n int64) string { return scaled(n, 1024, "B", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei") }

// Count formats a count in decimal units, as in "131k".
func Count(n int64) string { return scaled(n, 1000, "", "k", "M", "G", "T", "P", "E") }

// scaled formats n in the largest unit that fits, with a decimal place if that leaves a single digit.
func scaled(n int64, base float64, units ...string) string {
	value, unit := float64(n), 0
	for math.Abs(value) >= base {
		value /= base
		unit++
	}
	const roundsToTen = 9.95
	if unit > 0 && math.Abs(value) < roundsToTen {
		return fmt.Sprintf("%.1f%s", value, units[unit])
	}
	return fmt.Sprintf("%.0f%s", value, units[unit])
}

// Duration formats an age or a wait in at most two units, as in "40ms", "2.5s" or "3m20s".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Truncate(100*time.Millisecond).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// Percent formats a share, such as 0.071 as "8%". It rounds up, as df does. In floating point 100*0.07 is a little over
// 7, so a tiny amount is taken off first, or that would show as 8% too.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", max(math.Ceil(100*share-1e-9), 0)) }
