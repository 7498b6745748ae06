package render

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// table is rows of cells under a header. A row may have sentences beneath it.
type table struct {
	header []string
	// right lists the columns that are aligned to the right.
	right []int
	// shrink is the index of the column that is narrowed when the table is wider than the page. A cell that is then too
	// long is printed whole on a line of its own: above its row for the first column, and below it for any other. Only
	// a live screen cuts such a cell, since the user can open the row there.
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

// row adds a row of raw text, such as names from a pod, and escapes what is not printable.
func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = text.Clean(cell)
	}
	t.printableRow(cells...)
}

// printableRow is row for cells that have been escaped already, whose backslashes must not be escaped again.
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
	// excess is by how many columns the whole table is wider than the page. It is negative if there is room to spare.
	excess := len(columnGap)*(len(widths)-1) - p.width
	for _, width := range widths {
		excess += width
	}
	if p.fitsTables {
		widths[t.shrink] = min(widths[t.shrink], max(widths[t.shrink]-excess, minWidth))
	}
	for _, row := range rows {
		p.row(t, row, widths)
	}
}

func (p *page) row(t table, row tableRow, widths []int) {
	cells, tooLong := make([]string, len(row.cells)), ""
	for i, cell := range row.cells {
		if !p.styled && ansi.StringWidth(cell) > widths[i] {
			cell, tooLong = "", cell
		}
		cells[i] = fit(cell, widths[i], slices.Contains(t.right, i))
	}
	if tooLong != "" && t.shrink == 0 {
		p.line("%s", tooLong)
	}
	p.write(row.style, strings.TrimRight(strings.Join(cells, columnGap), " "))
	if tooLong != "" && t.shrink > 0 {
		p.line("  %s", tooLong)
	}
	for _, n := range row.notes {
		p.note("  "+t.noteIndent, n)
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
