package owners

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file makes the ledger of a disk: the list of who owns its used space, with one line for each owner.
//
// It starts from the disk's areas, which are the subtrees that package account measures, each with its owner
// (split.go). addAreas sums the areas into one tally for each owner, and addDeleted adds the deleted files that are
// still open. lines then folds each small tally into the one around it, and calls what is left of the disk's used space
// Unaccounted.

const (
	// A folder of the host's gets a line of its own once it has 1/largeFraction of its disk, and at least minLarge: about 20 MiB on a
	// disk of 100 GiB. Any owner with manyInodes gets a line, however few its bytes. A smaller one counts with the folder around it.
	largeFraction, minLarge, manyInodes = 5000, 4 << 20, 10_000
	// maxOfAKind bounds the owners of each kind but Pods on one disk. The smallest are summed as one.
	maxOfAKind = 200
)

// Ledgers returns the ledger of each of the node's own disks, and the evidence that is wanted on the suspects in them.
// inventoryAt is when the runtime was last known to have the images that the Map has.
func (s *Split) Ledgers(filesystems []api.Filesystem, inventoryAt time.Time, trends *Trends) (ledgers []api.Disk, checks []Check) {
	ledgers = []api.Disk{}
	for _, d := range s.disks {
		fs, _ := (&api.Report{Filesystems: filesystems}).FilesystemOn(d.Device.String())
		if !fs.IsNodeDisk() || fs.CapacityBytes == nil || d.Used.Time.IsZero() {
			continue
		}
		l := &ledger{diskSplit: d, fs: fs, tallies: make(map[*owner]*tally, len(d.areas)/2)}
		l.addAreas(inventoryAt)
		l.addDeleted(s.ownerMap.podOwners)
		out := l.lines()
		trends.rateOwners(&out, d.Device)
		if d.Problem != "" {
			out.Gaps = []string{text.Line("some of the host's folders cannot be read: " + d.Problem)}
		}
		ledgers, checks = append(ledgers, out), append(checks, l.checks...)
	}
	return ledgers, checks
}

// ledger adds up the owners of one disk.
type ledger struct {
	*diskSplit
	fs      api.Filesystem
	tallies map[*owner]*tally
	// order has the tallies, each after the one around it.
	order []*tally
	// checks has the suspects that are large enough to be worth proving unused (see advice.go).
	checks []Check
}

// tally is what has been counted for one owner.
type tally struct {
	*owner
	// Usage has the oldest time of its areas, or zero if none of them has one that counts.
	stats.Usage
	// isPartial is true while some of it has not been read to its end. Its line then has no time, whatever Usage has.
	isPartial bool
	// keptBytes is how much of it other owners keep too, such as a layer of two images. Removing the owner does not
	// free that.
	keptBytes int64
	// around is the tally of the folder that it lies in, if any. An owner such as a pod has areas in several folders, and
	// only the first of those areas sets this.
	around *tally
	// hasLineInside is true if something in its folder has a line of its own, as /var/log/dumps may in /var/log.
	hasLineInside bool
	// fsPath is set for one of the host's own folders, which has no name yet.
	fsPath string
}

func (l *ledger) tallyOf(o *owner) *tally {
	t := l.tallies[o]
	if t == nil {
		t = &tally{owner: o}
		l.tallies[o], l.order = t, append(l.order, t)
	}
	return t
}

func (l *ledger) addAreas(inventoryAt time.Time) {
	// listedUntil has, for each area, the time up to which no other owner has appeared beside it or around it.
	listedUntil := make([]time.Time, len(l.areas))
	for i := range l.areas {
		area := &l.areas[i]
		isFirst := l.tallies[area.owner] == nil
		t := l.tallyOf(area.owner)
		listedUntil[i] = l.Used.Time
		if area.Around >= 0 {
			around := &l.areas[area.Around]
			listedUntil[i] = listedUntil[area.Around]
			if around.IsRead && !around.ListedUntil.IsZero() {
				listedUntil[i] = earlierKnown(listedUntil[i], around.ListedUntil)
			}
			if isFirst {
				t.around = l.tallies[around.owner]
			} else if around.owner != area.owner {
				// The area counts in a line elsewhere, as a pod's logs do in the pod's and not in that of /var/log.
				l.tallies[around.owner].hasLineInside = true
			}
		}
		// A Folder with no Name is one of the host's own, to which nobody has a title (see diskSplit.ownedAreaAt). lineOf names it by its path.
		if area.Kind == api.OwnerFolder && area.Name == "" && t.fsPath == "" {
			t.fsPath = area.Path
		}
		if !area.IsRead {
			continue
		}
		used := stats.Usage{Bytes: area.Bytes - area.duplicateBytes, Inodes: area.Inodes - area.duplicateInodes}
		if isReadToItsEnd := !area.Time.IsZero(); !isReadToItsEnd {
			t.isPartial = true
		} else if !area.isBarePodFolder() {
			used.Time = area.timeInLedger(inventoryAt, listedUntil[i])
			if area.part != nil {
				used.Bytes += area.ReservedBytes // What XFS reserves outside the pods' parts is counted by addOverhead.
			}
		}
		t.Usage = plus(t.Usage, used)
		if area.shared {
			t.keptBytes += used.Bytes
		} else {
			t.keptBytes += area.keptBytes
		}
	}
	l.addOverhead()
}

// isBarePodFolder reports whether an area is only a folder around a pod's parts, such as the one that has its
// containers' log folders. The pod cannot write there, and the account confirms such an area only seldom. So its time
// is left out, or a few KiB would make the whole pod's line look old. An area of minNotable bytes or more holds more
// than empty folders, and its time counts.
func (area *ownedArea) isBarePodFolder() bool {
	return area.Kind == api.OwnerPods && area.part == nil && area.Bytes < minNotable
}

// timeInLedger returns the time that a measured area gives its owner's line. listedUntil is the time up to which no other
// owner has appeared beside it or around it.
func (area *ownedArea) timeInLedger(inventoryAt, listedUntil time.Time) time.Time {
	switch {
	case area.isImage:
		// Its files never change, so its size holds for as long as the runtime is known to have it.
		return inventoryAt
	case area.part != nil:
		// It has the same time as in the view of the pods.
		return area.Time
	}
	// Say /var/log/dumps was right at 12:00:30, and /var/log was last listed at 12:00:00. The line says 12:00:00. A newer
	// time would suggest that the ledger is whole up to then, while a large new folder in /var/log may still lack its line.
	return earlierKnown(area.Time, listedUntil)
}

// addOverhead gives a line to the space that XFS counts as used for itself, and to what it reserves for writes outside the pods'
// parts. OverheadBytes is 0 on any other filesystem, and when XFS could not be asked.
func (l *ledger) addOverhead() {
	if l.OverheadBytes == 0 {
		return
	}
	bytes := l.OverheadBytes
	for i := range l.areas {
		if area := &l.areas[i]; area.part == nil {
			bytes += area.ReservedBytes
		}
	}
	o := &owner{freesBytes: new(int64(0)), Owner: api.Owner{Kind: api.OwnerOverhead, Name: l.fs.FSType, Detail: "its inodes, and the room that it reserves"}}
	l.tallyOf(o).Usage = stats.Usage{Time: l.Used.Time, Bytes: bytes}
}

// addDeleted counts the files that are deleted and still open. Those that a pod holds count for the pod. Those that one
// process of the host holds make one owner, since they are all freed when that process ends.
func (l *ledger) addDeleted(pods map[string]*owner) {
	byHolder := map[int]*owner{}
	for _, file := range l.Deleted {
		o := pods[file.Owner]
		if o == nil && file.Bytes == 0 {
			continue
		}
		if o == nil {
			holder := 0 // The holder of the files that are too many to name.
			if len(file.PIDs) > 0 {
				holder = file.PIDs[0]
			}
			if o = byHolder[holder]; o == nil {
				was, _ := l.ToHost(file.Path)
				o = &owner{Owner: heldOpen(was, file.Program, holder)}
				byHolder[holder] = o
			} else if holder != 0 {
				o.Name = fmt.Sprintf("files of %s (PID %d)", text.Clean(file.Program), holder)
			}
		}
		t := l.tallyOf(o)
		t.Usage = plus(t.Usage, file.Usage)
	}
}

// lines returns the ledger, without its rates and gaps.
func (l *ledger) lines() api.Disk {
	out := api.Disk{
		Mountpoint: l.fs.Mountpoint, DeviceNumber: l.fs.DeviceNumber, Measuring: l.Measuring,
		Time: l.Used.Time, UsedBytes: l.Used.Bytes, InodesUsed: l.Used.Inodes,
	}
	rest, byKind := l.Used, map[api.OwnerKind][]api.Owner{}
	// Going backwards visits a tally before the one around it, so that small ones can be folded outwards.
	for _, t := range slices.Backward(l.order) {
		namedFrom := t.namedFrom
		if t.fsPath != "" {
			namedFrom = max(*l.fs.CapacityBytes/largeFraction, minLarge)
		}
		switch isSmall := t.Bytes < namedFrom && t.Inodes < manyInodes; {
		case isSmall && t.around != nil:
			t.around.Usage, t.around.keptBytes = plus(t.around.Usage, t.Usage), t.around.keptBytes+t.keptBytes
			t.around.hasLineInside = t.around.hasLineInside || t.hasLineInside
			t.around.isPartial = t.around.isPartial || t.isPartial
		case t.Bytes != 0 || t.Inodes != 0:
			line := l.lineOf(t)
			byKind[line.Kind] = append(byKind[line.Kind], line)
			rest = plus(rest, stats.Usage{Time: t.Time, Bytes: -line.UsedBytes, Inodes: -line.InodesUsed})
			if t.around != nil {
				t.around.hasLineInside = true
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		out.Owners = append(out.Owners, bounded(byKind[kind])...)
	}
	if l.Used.Inodes == 0 {
		rest.Inodes = 0 // The filesystem keeps no count.
	}
	out.Owners = append(out.Owners, api.Owner{Kind: api.OwnerUnaccounted, Name: out.Mountpoint, Time: rest.Time, UsedBytes: rest.Bytes, InodesUsed: rest.Inodes})
	slices.SortFunc(out.Owners, largestFirst)
	return out
}

func (l *ledger) lineOf(t *tally) api.Owner {
	line := t.Owner
	line.UsedBytes, line.InodesUsed = max(t.Bytes, 0), max(t.Inodes, 0)
	// Removing the owner frees what no other owner keeps too, and at most freesBytes if that is set.
	line.ReclaimableBytes = new(min(max(line.UsedBytes-t.keptBytes, 0), ptr.Deref(t.freesBytes, line.UsedBytes)))
	if !t.isPartial {
		line.Time = cmp.Or(t.Time, l.Used.Time)
	}
	if t.fsPath != "" {
		line.Path, _ = l.ToHost(t.fsPath)
		line.Name = cmp.Or(line.Path, t.fsPath)
		// Removing the folder would remove the other owners in it too, so the line must not read as if that were a way to free this much.
		if t.hasLineInside {
			line.Name, line.Detail, line.ReclaimableBytes = "the rest of "+line.Name, "what is in it and has no line of its own", new(int64(0))
		}
	}
	line.Name, line.Path = escapedIfNotUTF8(line.Name), escapedIfNotUTF8(line.Path)
	if len(t.toCheck.Folders) > 0 && (t.Bytes >= minNotable || t.Inodes >= manyInodes) {
		l.checks = append(l.checks, t.toCheck)
	}
	return line
}

// escapedIfNotUTF8 escapes a name that is not UTF-8. JSON would replace each bad byte with U+FFFD, and two different
// names could then look the same.
func escapedIfNotUTF8(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return text.Clean(name)
}

func largestFirst(a, b api.Owner) int {
	return cmp.Or(cmp.Compare(b.UsedBytes, a.UsedBytes), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

// bounded returns the owners of one kind, with those past maxOfAKind summed as one.
func bounded(owners []api.Owner) []api.Owner {
	if len(owners) <= maxOfAKind || owners[0].Kind == api.OwnerPods {
		return owners
	}
	slices.SortFunc(owners, largestFirst)
	small := owners[maxOfAKind-1:]
	var total stats.Usage
	others := api.Owner{Kind: owners[0].Kind, Name: "others", Detail: fmt.Sprintf("the %d smallest", len(small)), ReclaimableBytes: new(int64(0)), Garbage: true}
	for _, o := range small {
		total = plus(total, stats.Usage{Time: o.Time, Bytes: o.UsedBytes, Inodes: o.InodesUsed})
		*others.ReclaimableBytes += ptr.Deref(o.ReclaimableBytes, 0)
		others.Garbage, others.MayNotComeBack = others.Garbage && o.Garbage, others.MayNotComeBack || o.MayNotComeBack
	}
	others.Time, others.UsedBytes, others.InodesUsed = total.Time, total.Bytes, total.Inodes
	return append(owners[:maxOfAKind-1], others)
}

// plus adds two samples. The sum has the time of the older one, of those that have a time.
func plus(a, b stats.Usage) stats.Usage {
	return stats.Usage{Time: earlierKnown(a.Time, b.Time), Bytes: a.Bytes + b.Bytes, Inodes: a.Inodes + b.Inodes}
}

// earlierKnown returns the earlier of two times. A zero time means unknown, and the other is then returned.
func earlierKnown(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
