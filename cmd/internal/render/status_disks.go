package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file is the part of status that says who owns each disk's space. It has one row for each kind of owner, where du
// (ledger.go) has one for each owner.

// printDisks writes the part of status that sums up each disk's ledger, and says where space is growing outside the pods.
func printDisks(p *page, r *api.Report) {
	for _, disk := range r.Disks {
		t := ownersTable("OWNERS OF " + text.Clean(disk.Mountpoint))
		for _, sum := range disk.ByKind() {
			if sum.UsedBytes < notableBytes && sum.InodesUsed < notableInodes {
				continue
			}
			ownerRow(p, &t, string(sum.Kind), sum)
			t.note(largestOwnersNote(disk, sum.Kind))
		}
		p.table(t)
		printDiskNotes(p, disk)
		if i := slices.IndexFunc(r.Usage.Filesystems, func(u api.FilesystemUsage) bool { return u.DeviceNumber == disk.DeviceNumber }); i >= 0 {
			printUsageNotes(p, r.Usage.Filesystems[i])
		}
	}
	// A disk with no ledger still shows what grows on it.
	for _, u := range r.Usage.Filesystems {
		if _, found := r.DiskOn(u.DeviceNumber); !found {
			fs, _ := r.FilesystemOn(u.DeviceNumber)
			p.gap()
			p.wrap("", fmt.Sprintf("Owned by no pod on %s: %s, inodes %s, growth %s, age %s", text.Clean(cmp.Or(fs.Mountpoint, u.DeviceNumber)),
				size(u.UnownedBytes), count(u.UnownedInodes), growth(u.UnownedBytesPerSecond), p.age(u.Time)))
			printUsageNotes(p, u)
		}
	}
	if len(r.Disks) > 0 {
		p.line("For each owner, and how to free its space: %s", commandFor(r, "du", ""))
	}
}

// largestOwnersNote names a kind's largest owners. Pods have a table of their own.
func largestOwnersNote(disk api.Disk, kind api.OwnerKind) string {
	var words []string
	named, _ := notableOwners(disk, kind, BySize, maxOwnerNames)
	for _, owner := range named {
		if !isWholeKind(kind) && kind != api.OwnerPods {
			words = append(words, text.Clean(owner.Name)+" "+text.Bytes(owner.UsedBytes))
		}
	}
	return strings.Join(words, ", ")
}

// printUsageNotes says why a disk's pods are measured by slow walks, if they are, and what is growing outside the pods.
func printUsageNotes(p *page, u api.FilesystemUsage) {
	if u.Reason != "" {
		p.wrap("  ", "pods are walked: "+u.Reason)
	}
	for _, g := range u.Growing {
		p.wrap("  ", growthNote(g))
	}
	if u.UnexplainedBytes > 0 || u.UnexplainedInodes > 0 {
		p.wrap("  ", fmt.Sprintf("%s and %s inodes of recent growth are not traced yet", text.Bytes(u.UnexplainedBytes), text.Count(u.UnexplainedInodes)))
	}
}

func growthNote(g api.Growth) string {
	what := "grew by " + text.Bytes(g.Bytes)
	if g.Deleted {
		what = "has deleted open files of " + text.Bytes(g.Bytes)
	}
	note := fmt.Sprintf("%s %s (inodes: %s)", text.Clean(g.Path), what, text.Count(g.Inodes))
	if ptr.Deref(g.BytesPerSecond, 0) >= 1 {
		note += ", now at " + growth(g.BytesPerSecond)
	}
	return note
}
