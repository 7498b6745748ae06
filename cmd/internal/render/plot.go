package render

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

const (
	plotRows       = 6
	maxPlotColumns = 60
	// maxSampleGap is the longest time between two samples that is drawn without a hole. The agent takes a sample every
	// 30 s on a disk that does not change.
	maxSampleGap = 35 * time.Second
)

// eighths[n] is a cell that is filled to n eighths of its height.
var eighths = []rune(" ▁▂▃▄▅▆▇█")

// plot draws a bar chart of how full a disk was over time, in bytes or in inodes, whichever came nearer to full. The
// eviction line is dashed, and a time with no sample is blank.
func (p *page) plot(d api.DiskHistory) {
	peakBytes, peakInodes := d.Peak()
	if max(peakBytes, peakInodes) < 0 {
		return
	}
	what, line, capacity := "space", d.LineBytes, d.CapacityBytes
	if peakInodes > peakBytes {
		what, line, capacity = "inodes", d.LineInodes, d.Inodes
	}
	// The labels to the left of the bars and the word "line" to their right take about marginColumns.
	const marginColumns, minPlotColumns = 12, 20
	columns := plotColumns(d, peakInodes > peakBytes, min(max(p.width-marginColumns, minPlotColumns), maxPlotColumns))
	// line is what must stay free, so a line of 10Gi on a disk of 100Gi is drawn at 0.9.
	lineAt := 1 - float64(line)/float64(capacity)
	// The scale runs from floor to 100%. floor is a multiple of 10% that is at least 2 points below the lowest value
	// and the line, so that every bar can be seen: 83% gives 80%, and 81% gives 70%.
	floor := lineAt
	for _, value := range columns {
		if value >= 0 {
			floor = min(floor, value)
		}
	}
	floor = max(math.Floor(floor*10-0.2)/10, 0)
	// height converts a fullness to rows above the floor. A bar of 2.5 fills the rows 0 and 1, and half of row 2.
	height := func(value float64) float64 { return (value - floor) / (1 - floor) * plotRows }

	p.gap()
	p.line("%s, %s in use", d.Mountpoint, what)
	for row := plotRows - 1; row >= 0; row-- {
		label, blank, tail := "", ' ', ""
		switch {
		case line > 0 && row == min(int(height(lineAt)), plotRows-1):
			label, blank, tail = percent(&lineAt), '╌', " line"
		case row == plotRows-1:
			label = "100%"
		case row == 0:
			label = percent(&floor)
		}
		cells := make([]rune, len(columns))
		for i, value := range columns {
			cells[i] = blank
			if filled := min(int(math.Ceil((height(value)-float64(row))*8)), 8); value >= 0 && filled > 0 {
				cells[i] = eighths[filled]
			}
		}
		p.line("%s", strings.TrimRight(fmt.Sprintf("%4s │%s%s", label, string(cells), tail), " "))
	}
	first, last := d.Samples[0].Time, d.Samples[len(d.Samples)-1].Time
	p.line("      %s%*s", first.UTC().Format(clockLayout), len(columns)-len(clockLayout), last.UTC().Format(clockLayout))
}

// plotColumns returns the highest fullness in each of n equal spans, or a negative number where nothing is known.
func plotColumns(d api.DiskHistory, inodes bool, n int) []float64 {
	first, last := d.Samples[0].Time, d.Samples[len(d.Samples)-1].Time
	step := max(last.Sub(first)/time.Duration(n), time.Millisecond)
	columnOf := func(t time.Time) int { return min(max(int(t.Sub(first)/step), 0), n-1) }
	columns := make([]float64, n)
	for i := range columns {
		columns[i] = -1
	}
	for i, s := range d.Samples {
		value, ofInodes := d.Fullness(s)
		if inodes {
			value = ofInodes
		}
		from := columnOf(s.Time)
		to := from
		// A sample also fills the columns up to the next one, unless that came so late that the agent was not watching.
		if i+1 < len(d.Samples) && d.Samples[i+1].Time.Sub(s.Time) <= max(maxSampleGap, 2*step) {
			to = max(from, columnOf(d.Samples[i+1].Time)-1)
		}
		for column := from; column <= to; column++ {
			columns[column] = max(columns[column], value)
		}
	}
	return columns
}
