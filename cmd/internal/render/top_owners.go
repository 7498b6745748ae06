package render

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// topRow is a pod, an emptyDir in memory, or another owner of a disk's space.
type topRow struct {
	// key finds the row again in a later report.
	key  string
	rank float64
	// cells start with its name.
	cells []string
	// walk is the name to pass to du when the row is opened. It is empty for an owner that has no single folder.
	walk string
	// owner is the entry in the disk's ledger. It is zero for the row of a pod, or of a pod's emptyDir.
	owner api.Owner
}

// rows returns what the cursor can be on, in the screen's order.
func (s topScreen) rows(p *page) []topRow {
	if s.report == nil {
		return nil
	}
	var rows []topRow
	for _, pod := range s.report.Pods {
		name, pod := podName(pod), withHostPaths(pod)
		rows = append(rows, topRow{
			key: pod.UID + name, rank: s.order.rank(pod.UsedBytes, pod.InodesUsed, pod.BytesPerSecond), walk: name,
			cells: []string{name, size(pod.UsedBytes), limitUse(pod.LimitUsedBytes, pod.LimitBytes), count(pod.InodesUsed),
				growth(pod.BytesPerSecond), countdown(pod.SecondsToLine), p.age(pod.Time)},
		})
		for _, v := range pod.MemoryVolumes {
			rows = append(rows, topRow{
				key: pod.UID + ":" + v.Name, rank: s.order.rank(v.UsedBytes, v.InodesUsed, v.BytesPerSecond), walk: name,
				cells: []string{"Memory " + name + ":" + v.Name, size(v.UsedBytes), limitUse(v.UsedBytes, v.LimitBytes), count(v.InodesUsed),
					growth(v.BytesPerSecond), noValueCell, p.age(v.Time)},
			})
		}
	}
	for _, disk := range s.report.Disks {
		for _, o := range disk.Owners {
			if o.Kind != api.OwnerPods {
				rows = append(rows, s.ownerRow(p, disk, o))
			}
		}
	}
	return highestFirst(rows, func(row topRow) float64 { return row.rank })
}

func (s topScreen) ownerRow(p *page, disk api.Disk, o api.Owner) topRow {
	name := string(o.Kind) + " " + o.Name
	if isWholeKind(o.Kind) {
		name = string(o.Kind) + " on " + disk.Mountpoint
	}
	row := topRow{
		key: strings.Join([]string{disk.DeviceNumber, name, o.Path}, " "), rank: s.order.ofOwner(o), walk: o.Path, owner: o,
		cells: []string{name, text.Bytes(o.UsedBytes), noValueCell, text.Count(o.InodesUsed), growth(o.BytesPerSecond), noValueCell, p.age(o.Time)},
	}
	// A claim is walked by its name, because du then shows each file by its path inside the container.
	if o.Kind == api.OwnerClaim && o.Path != "" {
		row.walk = o.Name
	}
	return row
}

// cursorIn returns the index of the row that the cursor is on. Until it is moved, and if its row has gone, that is the first.
func (s topScreen) cursorIn(rows []topRow) int {
	return max(slices.IndexFunc(rows, func(row topRow) bool { return row.key == s.cursor }), 0)
}

// printOwners splits the rows into pages of limit rows, and writes the page that has the cursor. A pod that the
// eviction plan has chosen is yellow.
func (s topScreen) printOwners(p *page, limit int) {
	rows := s.rows(p)
	cursor := s.cursorIn(rows)
	first := cursor - cursor%limit
	t := table{header: []string{"POD OR OTHER OWNER", "USED", "LIMIT", "INODES", "GROWTH", "LINE IN", "AGE"}, right: []int{1, 2, 3, 4, 5, 6}}
	for i, row := range rows[first:min(first+limit, len(rows))] {
		var style ansi.Style
		if slices.Contains(s.report.Eviction.Victims, row.cells[0]) {
			style = slices.Clone(yellow)
		}
		if first+i == cursor {
			style = style.Reverse(true)
		}
		t.row(row.cells...)
		t.style(style)
	}
	p.table(t)
	if len(t.rows) < len(rows) {
		p.line("Rows %d to %d of %d", first+1, first+len(t.rows), len(rows))
	}
}

// inside is the view that Enter opens on a row.
type inside struct {
	row topRow
	// contents is the walk's progress, and then its result. problem is why it failed.
	contents api.Contents
	problem  error
}

func (s topScreen) printInside(p *page) {
	in, owner := s.inside, s.inside.row.owner
	p.write(ansi.Style{}.Bold(), text.Clean(in.row.cells[0]))
	if owner.Kind != "" {
		p.wrap("  ", "takes "+text.Bytes(owner.UsedBytes)+"; removing it frees "+size(owner.ReclaimableBytes))
		for _, n := range ownerNotes(owner) {
			p.note("  ", n)
		}
	}
	switch {
	case in.problem != nil:
		p.gap()
		p.wrap("", in.problem.Error())
	case in.contents.Walking:
		p.gap()
		p.line("%s", Progress(in.contents, p.now))
	default:
		printContents(p, in.contents, s.order, s.height-1)
	}
}
