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
	// AnyWidth keeps each row of a table on one line, as a pipe to grep or awk needs. Sentences are then wrapped at defaultWidth.
	AnyWidth     = 0
	defaultWidth = 80
	columnGap    = "  "
	// minWidth is the least that a column is narrowed to, so that it stays legible.
	minWidth = 12
	// timeLayout is for the time in a page's heading.
	timeLayout = "2006-01-02 15:04:05 MST"
)

// TerminalWidth returns the number of columns that standard output has, or AnyWidth if it is no terminal.
func TerminalWidth() int {
	width, _, _ := term.GetSize(os.Stdout.Fd())
	return max(width, AnyWidth)
}

// page is text for a terminal. Everything written to it is made printable first.
type page struct {
	out strings.Builder
	// now is the time from which ages are counted.
	now   time.Time
	width int
	// fitsTables is false if tables may be wider than that.
	fitsTables bool
	// styled is for a live screen, which has colour and bold type, and no room for a row of two lines.
	styled bool
}

func newPage(now time.Time, width int) *page {
	return &page{now: now, width: cmp.Or(width, defaultWidth), fitsTables: width != AnyWidth}
}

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

// wrap writes a sentence after indent, unless it is empty, and indents its further lines a little more. It breaks lines only at
// spaces, so that a name or a path stays whole and can be copied.
func (p *page) wrap(indent, sentence string) {
	if sentence == "" {
		return
	}
	words := strings.Split(text.Line(sentence), " ")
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
		return noValueCell
	}
	return text.Duration(p.now.Sub(at))
}

// highestFirst returns a copy of list in falling order of rank. Items of equal rank keep their order.
func highestFirst[T any, R cmp.Ordered](list []T, rank func(T) R) []T {
	return slices.SortedStableFunc(slices.Values(list), func(a, b T) int { return cmp.Compare(rank(b), rank(a)) })
}

// printList writes sentences under a title, unless there are none.
func printList(p *page, title string, sentences ...string) {
	if strings.Join(sentences, "") == "" {
		return
	}
	p.gap()
	p.line("%s", title)
	for _, sentence := range sentences {
		p.wrap("  ", sentence)
	}
}
