package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// maxEntryRows is how many files du lists, and how many folders.
	maxEntryRows = 15
	// minorShare is the divisor for "too small to mention": under 1% of the largest entry, or of a filesystem's used
	// space.
	minorShare = 100
)

// Contents shows the largest files and folders that a walk found, and which of them grow.
func Contents(c api.Contents, order Order, now time.Time, width int) string {
	p := newPage(now, width)
	p.line("%s at %s", c.Name, c.Time.Local().Format(timeLayout))
	printContents(p, c, order, math.MaxInt)
	return p.String()
}

// Progress says in one line how far a walk has come.
func Progress(c api.Contents, now time.Time) string {
	return fmt.Sprintf("Walking: %s in %s inodes after %s", text.Bytes(c.WalkedBytes), text.Count(c.WalkedInodes), text.Duration(now.Sub(c.Time)))
}

// printContents writes the tables of a walk: its trees (the places that the name stands for, such as a pod's
// emptyDirs), and then the files, the folders and the deleted files. It shortens them to come near to height lines.
func printContents(p *page, c api.Contents, order Order, height int) {
	// A table needs a gap, a header, and perhaps a count of the rows left out.
	const frameLines = 3
	// rowsFor divides the lines that are still free among the tables that are yet to come, and returns the rows of one.
	rowsFor := func(tables int) int { return max((height-p.lines()-len(c.Gaps))/tables-frameLines, 1) }
	t := table{header: []string{"TREE", "USED", "INODES", "GROWTH", "SEEN AT"}, right: []int{1, 2, 3}}
	for _, tree := range highestFirst(c.Trees, order.ofTree) {
		t.printableRow(tree.Name, size(tree.UsedBytes), count(tree.InodesUsed), growth(tree.BytesPerSecond), cmp.Or(tree.ContainerPath, noValueCell))
		t.detail("not walked", tree.Problem)
	}
	p.shortTable(t, rowsFor(3), "Trees")
	if len(c.Claims) > 0 {
		p.gap()
		p.wrap("", "Its claims were not walked. Name one to look inside: "+strings.Join(c.Claims, ", "))
	}
	// These come first, since no listing of the folders would show them.
	printDeleted(p, c, min(rowsFor(3), maxEntryRows))
	// Every file is one inode, so a list of files by inodes would say nothing.
	if order != ByInodes {
		printEntries(p, "FILE", chooseEntries(c.Files, c, order, min(rowsFor(2), maxEntryRows)), c, order)
	}
	printEntries(p, "FOLDER", chooseEntries(c.Folders, c, order, min(rowsFor(1), maxEntryRows)), c, order)
	printBeyondFiles(p, c)
	if len(c.Gaps) > 0 {
		p.gap()
	}
	for _, gap := range c.Gaps {
		p.wrap("", "Note: "+gap)
	}
}

func printDeleted(p *page, c api.Contents, rows int) {
	if len(c.Deleted) == 0 {
		return
	}
	t := table{header: []string{"DELETED, AND STILL OPEN", "USED", "HELD BY"}, right: []int{1}}
	for _, file := range c.Deleted {
		name, holder := text.Count(file.InodesUsed)+" more files", noValueCell
		if len(file.PIDs) > 0 {
			name, holder = cmp.Or(file.HostPath, "a file with no name"), fmt.Sprintf("%s (PID %d)", file.Program, file.PIDs[0])
		}
		if file.Pod != "" {
			holder += " in " + file.Pod
		}
		t.printableRow(name, text.Bytes(file.UsedBytes), holder)
	}
	p.shortTable(t, rows, "Files")
	p.wrap("", "Their space comes back when the holder closes them or is restarted. Deleting a holder's pod does that, and loses its emptyDirs.")
}

// printBeyondFiles says so if df has notably more in use than a walk of a whole filesystem has found.
func printBeyondFiles(p *page, c api.Contents) {
	if len(c.Trees) != 1 || c.Trees[0].FilesystemUsedBytes == nil {
		return
	}
	used, walked, deleted := *c.Trees[0].FilesystemUsedBytes, *c.Trees[0].UsedBytes, int64(0)
	for _, file := range c.Deleted {
		deleted += file.UsedBytes
	}
	if used-walked > max(used/minorShare, notableBytes) {
		p.gap()
		p.wrap("", fmt.Sprintf("df has %s in use: %s in files, %s in deleted files, and %s that no walk can see, such as the filesystem's own records or files beneath a mount.",
			text.Bytes(used), text.Bytes(walked), text.Bytes(deleted), text.Bytes(max(used-walked-deleted, 0))))
	}
}

// chooseEntries picks at most limit entries to list, and returns them in order. Up to half of the places go to those
// that grow fastest, however small they are, since they may be what fills the disk. An entry that does not grow is left
// out if it is minor beside the largest file or folder.
func chooseEntries(entries []api.Entry, c api.Contents, order Order, limit int) []api.Entry {
	amount := BySize.ofEntry
	if order == ByInodes {
		amount = ByInodes.ofEntry
	}
	largest := 0.0
	for _, e := range slices.Concat(c.Files, c.Folders) {
		largest = max(largest, amount(e))
	}
	var fastest, others []api.Entry
	for _, e := range highestFirst(entries, ByGrowth.ofEntry) {
		grows := ptr.Deref(e.BytesPerSecond, 0) > 0 || ptr.Deref(e.InodesPerSecond, 0) > 0
		if grows && len(fastest) < limit/2 {
			fastest = append(fastest, e)
		} else if grows || amount(e) >= largest/minorShare {
			others = append(others, e)
		}
	}
	chosen := slices.Concat(fastest, highestFirst(others, order.ofEntry))
	return highestFirst(chosen[:min(len(chosen), limit)], order.ofEntry)
}

func printEntries(p *page, title string, entries []api.Entry, c api.Contents, order Order) {
	t := table{header: []string{title, "USED", "INODES", "GROWTH", "CHANGED", "IN"}, right: []int{1, 2, 3, 4}}
	if len(c.Trees) == 1 {
		t.header = t.header[:len(t.header)-1]
	}
	for _, e := range entries {
		rate := growth(e.BytesPerSecond)
		if order == ByInodes {
			rate = orUnknown(e.InodesPerSecond, func(rate float64) string { return text.Count(int64(math.Round(rate))) + "/s" })
		}
		cells := []string{cmp.Or(e.ContainerPath, e.HostPath), text.Bytes(e.UsedBytes), text.Count(e.InodesUsed), rate, p.age(e.Changed), e.Tree}
		t.printableRow(cells[:len(t.header)]...)
	}
	p.table(t)
}
