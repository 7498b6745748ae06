package render

import (
	"fmt"
	"time"

	"github.com/charmbracelet/x/ansi"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file shows a disk's ledger, which splits all the space in use among owners, such as pods, images and host
// folders. Each owner is of one kind. status_disks.go has the short form of the same that status prints.

const (
	// maxOwnerRows is how many owners of one kind du lists. maxOwnerNames is how many names fit in a note under a row.
	maxOwnerRows, maxOwnerNames = 10, 3
	// An owner that does not grow is small, and not named, if it has under 1/smallShare of what is in use: 100Mi of
	// 100Gi.
	smallShare = 1000
	// notableInodes is the least number of inodes that makes an owner or a pod worth showing, whatever its bytes.
	notableInodes = 1000
)

// Ledger shows who owns the space of each node disk, and how to free it.
func Ledger(report *api.Report, order Order, now time.Time, width int) string {
	p := newPage(now, width)
	printHeading(p, report)
	for _, disk := range report.Disks {
		t := ownersTable("OWNER")
		t.noteIndent = "  "
		for _, sum := range highestFirst(disk.ByKind(), order.ofOwner) {
			addKind(p, &t, disk, sum, order)
		}
		p.gap()
		p.wrap("", fmt.Sprintf("%s has %s and %s inodes in use.", text.Clean(disk.Mountpoint), text.Bytes(disk.UsedBytes), text.Count(disk.InodesUsed)))
		p.table(t)
		printDiskNotes(p, disk)
	}
	p.gap()
	p.wrap("", "FREES is what removing an owner would free now. To look inside a pod, a claim or a folder:")
	p.line("  %s", commandFor(report, "du", "NAME"))
	return p.String()
}

// LedgerProgress says in one line how far the first pass over the disks has come.
func LedgerProgress(disks []api.Disk, waited time.Duration) string {
	if len(disks) == 0 {
		return "Looking for the node's disks"
	}
	var used, owned int64
	for _, disk := range disks {
		used += disk.UsedBytes
		for _, owner := range disk.Owners {
			if owner.Kind != api.OwnerUnaccounted {
				owned += owner.UsedBytes
			}
		}
	}
	return fmt.Sprintf("Measuring: %s of %s has an owner after %s", text.Bytes(owned), text.Bytes(used), text.Duration(waited))
}

// addKind adds the sum of one kind, a row for each of its notable owners, and one for the rest.
func addKind(p *page, t *table, disk api.Disk, sum api.Owner, order Order) {
	ownerRow(p, t, string(sum.Kind), sum)
	t.style(ansi.Style{}.Bold())
	named, rest := notableOwners(disk, sum.Kind, order, maxOwnerRows)
	for _, owner := range named {
		if !isWholeKind(owner.Kind) {
			ownerRow(p, t, "  "+owner.Name, owner)
		}
		t.addNotes(ownerNotes(owner)...)
	}
	if len(named) > 0 && len(rest) > 0 {
		ownerRow(p, t, fmt.Sprintf("  %d smaller", len(rest)), api.Disk{Owners: rest}.ByKind()[0])
	}
}

// isWholeKind reports whether a kind has one owner on a disk, whose name would add nothing to the kind's.
func isWholeKind(kind api.OwnerKind) bool {
	return kind == api.OwnerOverhead || kind == api.OwnerUnaccounted
}

// notableOwners splits the owners of one kind into at most limit that are worth a name, in order, and the rest.
func notableOwners(disk api.Disk, kind api.OwnerKind, order Order, limit int) (named, rest []api.Owner) {
	for _, o := range highestFirst(disk.Owners, order.ofOwner) {
		isLarge := o.UsedBytes >= max(disk.UsedBytes/smallShare, notableBytes)
		hasManyInodes := o.InodesUsed >= max(disk.InodesUsed/smallShare, notableInodes)
		isGrowing := ptr.Deref(o.BytesPerSecond, 0) >= notableGrowth
		notable := isLarge || hasManyInodes || isGrowing
		switch {
		case o.Kind != kind:
		case notable && len(named) < limit:
			named = append(named, o)
		default:
			rest = append(rest, o)
		}
	}
	return named, rest
}

func ownersTable(title string) table {
	return table{header: []string{title, "USED", "FREES", "INODES", "GROWTH", "AGE"}, right: []int{1, 2, 3, 4, 5}}
}

func ownerRow(p *page, t *table, name string, o api.Owner) {
	t.row(name, text.Bytes(o.UsedBytes), size(o.ReclaimableBytes), text.Count(o.InodesUsed), growth(o.BytesPerSecond), p.age(o.Time))
}

// ownerNotes says what an owner is, who uses it, and how to remove it.
func ownerNotes(o api.Owner) []note {
	notes := []note{{text: o.Detail}}
	if len(o.Pods) > 0 {
		notes = append(notes, note{text: "used by " + text.Clean(text.Some(o.Pods, maxOwnerNames))})
	}
	notes = append(notes, note{text: o.ListCommand, isCommand: true}, note{text: o.Command, isCommand: true})
	if o.Risk != "" {
		notes = append(notes, note{text: "Risk: " + o.Risk})
	}
	return notes
}

func printDiskNotes(p *page, disk api.Disk) {
	if disk.Measuring {
		p.wrap("  ", "the first pass over the host is under way, and what it has not reached is Unaccounted")
	}
	for _, gap := range disk.Gaps {
		p.wrap("  ", gap)
	}
}
