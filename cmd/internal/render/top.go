package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file draws one frame of top, and its tables of filesystems and volumes. top_owners.go has the table of pods and
// other owners, and top_live.go the keys and the refreshing.

// nearLine is how long before a filesystem would reach the eviction line its row turns yellow.
const nearLine = 5 * time.Minute

// Colour only repeats what the words say, so nothing is lost without it.
var (
	red    = ansi.Style{}.ForegroundColor(ansi.Red)
	yellow = ansi.Style{}.ForegroundColor(ansi.Yellow)
)

// topScreen is all that one frame of top shows.
type topScreen struct {
	report *api.Report
	// problem is why the latest try for a report failed.
	problem       error
	order         Order
	width, height int
	// live is true on a terminal, where the frame has colour and fills the window.
	live bool
	// noAgent is true when this process measures the node itself.
	noAgent bool
	// isNested is true if it was opened from the view of all nodes, to which Escape goes back.
	isNested bool
	// cursor is the key of the chosen row. inside is set while the user has opened that row with Enter, to see its
	// files.
	cursor string
	inside *inside
	// showsIO is true in the view of I/O, and io is nil until that has been measured.
	showsIO bool
	io      *api.IO
}

// Top shows one frame of top as plain text, with every row.
func Top(report *api.Report, order Order, now time.Time) string {
	return topScreen{report: report, order: order, height: math.MaxInt32}.render(now)
}

func (s topScreen) render(now time.Time) string {
	p := newPage(now, s.width)
	p.styled = s.live
	s.printHead(p)
	keys := "o I/O  ↑↓  enter look inside"
	if s.isNested {
		keys = "o I/O  ↑↓  enter  esc nodes"
	}
	keys = fmt.Sprintf("By %s: s size  i inodes  g growth  %s", s.order, keys)
	switch {
	case s.showsIO && s.io == nil:
		keys = "esc back"
		p.line("Measuring the disks' I/O")
	case s.showsIO:
		keys = "esc back"
		printIO(p, *s.io, false)
	case s.inside != nil:
		keys = fmt.Sprintf("By %s: s size  i inodes  g growth  esc back  enter walk again", s.order)
		s.printInside(p)
	case s.report != nil:
		// A table needs a gap, a header and a count of the rows left out, and the last line lists the keys.
		const otherLines = 4
		room := func() int { return s.height - p.lines() - otherLines }
		// Filesystems and volumes each get a third of the room that is left, and the owners the rest.
		s.printBars(p, max(room()/3, 2))
		s.printPending(p, max(room()/3, 1))
		s.printOwners(p, max(room(), 1))
	}
	if !s.live {
		return p.String()
	}
	// The page is padded or cut to the window's height, so that the keys are always on the last line.
	lines := strings.Split(p.String(), "\n")
	lines = append(lines, make([]string, max(s.height-len(lines), 0))...)
	lines = lines[:max(s.height-1, 0)]
	lines = append(lines, keys+"  q quit")
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, p.width, "")
	}
	return strings.Join(lines, "\n")
}

func (s topScreen) printHead(p *page) {
	if r := s.report; r != nil {
		head := fmt.Sprintf("Node %s at %s", text.Clean(r.Node), r.Time.Format("15:04:05 MST"))
		if s.noAgent {
			head += ", measured with no agent"
		}
		p.write(ansi.Style{}.Bold(), head)
		for _, c := range r.Conditions {
			if c.Status == api.StatusTrue {
				p.write(red, text.Line(fmt.Sprintf("%s: %s", c.Type, c.Reason)))
			}
		}
		for _, d := range r.SlowDisks {
			p.write(yellow, text.Line(fmt.Sprintf("%s is slow: %s %s", text.Clean(d.Device), d.Verdict.Cause, text.Clean(d.Verdict.Culprit.Name))))
		}
		e := r.Eviction
		hasDecision := e.Decision != "" && e.Decision != string(eviction.None)
		if e.Paused || hasDecision {
			p.write(yellow, text.Line(evictionHeadline(e)))
		}
	}
	if s.problem != nil {
		p.write(red, text.Line(s.problem.Error()))
	}
}

// printBars writes the table of filesystems: the node's own first, then the broken, then the fullest.
func (s topScreen) printBars(p *page, limit int) {
	broken := func(fs api.Filesystem) bool {
		return fs.State == api.StateHung || fs.State == api.StateError || fs.Fault != ""
	}
	urgency := func(fs api.Filesystem) float64 {
		if broken(fs) {
			return math.Inf(1)
		}
		return ptr.Deref(bytesShare(fs), 0)
	}
	const narrowestBar, widestBar = 20, 50
	t := table{header: []string{"FILESYSTEM", "USED (| is the line)", "AVAIL", "INODES", "GROWTH", "LINE IN", "AGE"}, right: []int{2, 3, 4, 5, 6}}
	for _, fs := range nodeFilesystemsFirst(highestFirst(s.report.Filesystems, urgency)) {
		name := fs.Mountpoint
		if fs.IsNodeDisk() {
			name += " " + string(fs.Roles[0])
		}
		t.row(name, bar(fs, min(max(p.width/4, narrowestBar), widestBar)), size(fs.AvailableBytes), percent(inodesShare(fs)),
			growth(fs.BytesPerSecond), countdown(fs.SecondsToLine), p.age(fs.Time))
		switch {
		case broken(fs) || within(fs.SecondsToLine, 0):
			t.style(red)
		case fs.State == api.StateStale || within(fs.SecondsToLine, nearLine):
			t.style(yellow)
		}
	}
	p.shortTable(t, limit, "Filesystems")
}

// bar draws how full a filesystem is, with a | at the eviction line. Root's reserve is drawn as used, since
// the line is about the available space. A filesystem with no fresh size gets its state in place of a bar.
func bar(fs api.Filesystem, width int) string {
	switch {
	case fs.Fault != "":
		return "Faulted"
	case fs.State != api.StateFresh || fs.CapacityBytes == nil || fs.AvailableBytes == nil:
		return string(fs.State)
	}
	cellsOf := func(free int64) int {
		return min(max(int(math.Round(float64(width)*(1-float64(free)/float64(*fs.CapacityBytes)))), 0), width)
	}
	used := cellsOf(*fs.AvailableBytes)
	cells := []rune(strings.Repeat("█", used) + strings.Repeat("░", width-used))
	if fs.LineBytes != nil {
		cells[min(cellsOf(*fs.LineBytes), width-1)] = '|'
	}
	return string(cells)
}

// printPending writes the table of the volumes that are arriving or being released, the longest wait first.
func (s topScreen) printPending(p *page, limit int) {
	list := slices.DeleteFunc(slices.Concat(s.report.Arrivals, s.report.Volumes), func(v api.Volume) bool { return !v.Pending() })
	slices.SortStableFunc(list, func(a, b api.Volume) int { return a.Since.Compare(b.Since) })
	t := table{header: []string{"PENDING VOLUME", "PHASE", "CAUSE", "STUCK", "FOR"}, right: []int{4}}
	for _, v := range list {
		t.row(volumeName(v), string(v.Phase), cmp.Or(string(v.Cause), noValueCell), yesNo(v.Stuck), p.age(v.Since))
		if v.Stuck {
			t.style(red)
		}
	}
	p.shortTable(t, limit, "Volumes")
}
