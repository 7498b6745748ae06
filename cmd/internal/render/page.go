// Package render lays out reports as text for a terminal: every table and screen that the commands
// show. It reads nothing from the node, and builds on any operating system.
//
// Names and paths come from pods and may contain escape codes, so all text is made printable here.
package render

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// defaultWidth is the width of output that does not go to a terminal.
	defaultWidth = 80
	columnGap    = "  "
	// minWidth is the least that a column or a wrapped sentence is narrowed to, so that it stays legible.
	minWidth = 12
	// timeLayout is for the time in a page's heading.
	timeLayout = "2006-01-02 15:04:05 MST"
)

// TerminalWidth returns the number of columns that standard output has.
func TerminalWidth() int {
	if width, _, err := term.GetSize(os.Stdout.Fd()); err == nil && width > 0 {
		return width
	}
	return defaultWidth
}

// page is text for a terminal. Everything written to it is made printable first.
type page struct {
	out strings.Builder
	// now is the time from which ages are counted.
	now   time.Time
	width int
	// styled allows colour and bold type.
	styled bool
}

func newPage(now time.Time, width int) *page { return &page{now: now, width: width} }

func (p *page) String() string { return p.out.String() }

// lines returns how many lines have been written.
func (p *page) lines() int { return strings.Count(p.String(), "\n") }

// line writes one line as it is, however long: a command must stay whole to be pasted.
func (p *page) line(format string, args ...any) {
	p.out.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n")
}

// gap writes an empty line, except at the top of the page.
func (p *page) gap() {
	if p.out.Len() > 0 {
		p.out.WriteString("\n")
	}
}

// wrap writes a sentence after indent, unless it is empty, and indents its further lines a little more.
func (p *page) wrap(indent, sentence string) {
	if sentence == "" {
		return
	}
	const hang = "  "
	wrapped := ansi.Wrap(text.Line(sentence), max(p.width-len(indent)-len(hang), minWidth), "")
	p.out.WriteString(indent + strings.ReplaceAll(wrapped, "\n", "\n"+indent+hang) + "\n")
}

// wrapWords is like wrap, but breaks lines only at spaces, so that a path stays whole and can be copied.
func (p *page) wrapWords(indent, sentence string) {
	words := strings.Split(sentence, " ")
	line := indent + words[0]
	for _, word := range words[1:] {
		if ansi.StringWidth(line+" "+word) > p.width {
			p.line("%s", line)
			line = indent + " "
		}
		line += " " + word
	}
	p.line("%s", line)
}

// age formats how old a sample is.
func (p *page) age(at time.Time) string {
	if at.IsZero() {
		return unknownCell
	}
	return text.Duration(p.now.Sub(at))
}

// table is rows of cells under a header. A row may have sentences beneath it.
type table struct {
	header []string
	// right lists the columns that are aligned to the right.
	right []int
	// shrink is the column whose cells are cut short when the table is wider than the page.
	shrink int
	// noteIndent is how much further than usual the notes are indented.
	noteIndent string
	rows       []tableRow
}

type tableRow struct {
	cells []string
	notes []note
	style ansi.Style
}

// note is a sentence beneath a row, or a command, which stays on one line so that it can be pasted.
type note struct {
	text      string
	isCommand bool
}

// note writes n after indent, unless it is empty.
func (p *page) note(indent string, n note) {
	if !n.isCommand {
		p.wrap(indent, n.text)
	} else if n.text != "" {
		p.line("%s  %s", indent, n.text)
	}
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = text.Clean(cell)
	}
	t.printableRow(cells...)
}

// printableRow is row for cells that have been escaped already.
func (t *table) printableRow(cells ...string) {
	for i, cell := range cells {
		cells[i] = text.Line(cell)
	}
	t.rows = append(t.rows, tableRow{cells: cells})
}

// note puts sentences under the last row. Empty ones are not shown.
func (t *table) note(sentences ...string) {
	for _, sentence := range sentences {
		t.addNotes(note{text: sentence})
	}
}

func (t *table) addNotes(notes ...note) {
	last := &t.rows[len(t.rows)-1]
	last.notes = append(last.notes, notes...)
}

// detail puts a value with its label under the last row, unless the value is empty.
func (t *table) detail(label, value string) {
	if value != "" {
		t.note(label + ": " + value)
	}
}

// style sets the look of the last row, on a page that is styled.
func (t *table) style(style ansi.Style) { t.rows[len(t.rows)-1].style = style }

// write writes one line, in a style if the page allows that. The line must be printable already.
func (p *page) write(style ansi.Style, line string) {
	if p.styled {
		line = style.Styled(line)
	}
	p.out.WriteString(line + "\n")
}

// table writes t after a gap, unless it has no rows.
func (p *page) table(t table) {
	if len(t.rows) == 0 {
		return
	}
	p.gap()
	rows := append([]tableRow{{cells: t.header, style: ansi.Style{}.Bold()}}, t.rows...)
	widths := make([]int, len(t.header))
	for _, row := range rows {
		for i, cell := range row.cells {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	excess := len(columnGap)*(len(widths)-1) - p.width
	for _, width := range widths {
		excess += width
	}
	widths[t.shrink] = min(widths[t.shrink], max(widths[t.shrink]-excess, minWidth))
	for _, row := range rows {
		cells := make([]string, len(row.cells))
		for i, cell := range row.cells {
			cells[i] = fit(cell, widths[i], slices.Contains(t.right, i))
		}
		p.write(row.style, strings.TrimRight(strings.Join(cells, columnGap), " "))
		for _, n := range row.notes {
			p.note("  "+t.noteIndent, n)
		}
	}
}

// shortTable writes at most limit rows of t, and then says how many of what it left out.
func (p *page) shortTable(t table, limit int, what string) {
	more := len(t.rows) - limit
	t.rows = t.rows[:min(len(t.rows), limit)]
	p.table(t)
	if more > 0 {
		p.line("%s not shown: %d", what, more)
	}
}

// highestFirst returns a copy of list in falling order of rank. Items of equal rank keep their order.
func highestFirst[T any, R cmp.Ordered](list []T, rank func(T) R) []T {
	return slices.SortedStableFunc(slices.Values(list), func(a, b T) int { return cmp.Compare(rank(b), rank(a)) })
}

// fit pads a cell to a width, or cuts out its middle. It keeps more of the end than of the start, since
// names and paths tend to differ there.
func fit(cell string, width int, right bool) string {
	const mark = "..."
	if over := ansi.StringWidth(cell) - width; over > 0 {
		head := (width - len(mark)) / 3
		cell = ansi.Truncate(ansi.Truncate(cell, head, "")+mark+ansi.TruncateLeft(cell, head+len(mark)+over, ""), width, "")
	}
	padding := strings.Repeat(" ", width-ansi.StringWidth(cell))
	if right {
		return padding + cell
	}
	return cell + padding
}

// unknownCell stands for a value that is not known, which must never look like zero.
const unknownCell = "-"

// longestForecast is the furthest ahead that a forecast is shown. It is the furthest that any warning looks.
const longestForecast = 4 * 24 * time.Hour

// orUnknown formats a number that the report may lack.
func orUnknown[T int64 | float64](value *T, format func(T) string) string {
	if value == nil {
		return unknownCell
	}
	return format(*value)
}

func size(bytes *int64) string { return orUnknown(bytes, text.Bytes) }
func count(n *int64) string    { return orUnknown(n, text.Count) }

// limitUse formats what counts against a limit, and the limit, if there is one.
func limitUse(used, limit *int64) string {
	if limit == nil {
		return unknownCell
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

// countdown formats the time until a disk or a pod reaches the eviction line. Zero means that it has.
func countdown(seconds *float64) string {
	switch {
	case within(seconds, 0):
		return "past"
	case within(seconds, longestForecast):
		return duration(*seconds)
	}
	return unknownCell
}
