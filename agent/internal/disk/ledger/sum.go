package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/census"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podusage"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/usage"
)

const (
	// maxOfAKind bounds the owners of each kind but Pods on one disk. The smallest are summed as one.
	maxOfAKind = 200
	// From manyInodes a folder is named whatever its size.
	manyInodes = 10_000
)

// tally is what has been counted for one owner.
type tally struct {
	stats.Usage
	// sharedBytes is how much of it others keep too.
	sharedBytes int64
	// around is the owner of the folder that it lies in, if any.
	around *owner
}

func (t *tally) add(used stats.Usage) {
	if t.Time.IsZero() || !used.Time.IsZero() && used.Time.Before(t.Time) {
		t.Time = used.Time
	}
	t.Bytes, t.Inodes = t.Bytes+used.Bytes, t.Inodes+used.Inodes
}

// sum adds up the ledger of one disk. It does no I/O.
type sum struct {
	index   *index
	counted *census.Result
	// imagesAt is when the runtime was last known to have the images that the index has.
	imagesAt time.Time
	tallies  map[*owner]*tally
	// order has the owners, each after the one around it.
	order []*owner
	// ownerships has the ownership that each region and tree was counted for.
	ownerships map[string]ownership
	// checks has, after ledger, the evidence that is wanted on the suspects which are large enough to matter.
	checks []check
}

func newSum(ix *index, counted *census.Result, imagesAt time.Time) *sum {
	return &sum{index: ix, counted: counted, imagesAt: imagesAt, tallies: map[*owner]*tally{}, ownerships: map[string]ownership{}}
}

func (s *sum) add(h ownership, used stats.Usage, around *owner) {
	t := s.tallies[h.owner]
	if t == nil {
		t = &tally{around: around}
		s.tallies[h.owner], s.order = t, append(s.order, h.owner)
	}
	t.add(used)
	if h.shared {
		t.sharedBytes += used.Bytes
	}
}

// addAll counts everything, and notes in shared what the pods' trees have in common with others.
func (s *sum) addAll(fs usage.Filesystem, snapshot *usage.Snapshot, shared map[string]podusage.Shared) {
	// The runtime's folders come first among the roots, and lie within the later ones.
	for _, root := range slices.Backward(s.counted.Roots) {
		s.addRegion(root, ownership{}, true)
	}
	for p, tree := range s.index.trees {
		h, held := s.index.ownershipAround(p)
		if !held || h.UID == "" && !h.isSuspect {
			h = ownership{owner: s.index.pods[tree.PodUID]}
		}
		if measured := snapshot.Trees[tree.Path]; !measured.Time.IsZero() {
			measured.Bytes += measured.ReservedBytes
			s.ownerships[p] = h
			s.add(h, measured.Usage, nil)
		}
	}
	for _, overlap := range s.counted.Overlaps {
		s.countOnce(overlap, shared)
	}
	s.addDeleted(fs)
	if s.counted.OverheadBytes > 0 {
		overhead := s.counted.OverheadBytes + s.counted.InodeBytes*fs.Used.Inodes + fs.HostReservedBytes
		o := &owner{freesBytes: new(int64(0)), Owner: api.Owner{Kind: api.OwnerOverhead, Name: s.index.fs.FSType, Detail: "its inodes, and the room that it reserves"}}
		s.add(ownership{owner: o}, stats.Usage{Time: fs.Used.Time, Bytes: overhead}, nil)
	}
}

// addRegion counts a region and those below it. outer is the ownership of the folder that it is in. If that folder is grouping,
// the region is named by itself.
func (s *sum) addRegion(region *census.Region, outer ownership, inGrouping bool) {
	h, held := s.index.ownerships[region.Path]
	switch {
	case held:
	case inGrouping:
		h = ownership{owner: s.index.folder(region)}
	default:
		h = outer
	}
	at := s.counted.Time(region)
	if h.isImage {
		at = s.imagesAt
	} else if h.Kind == api.OwnerPods && region.Bytes < minNotable {
		at = time.Time{} // These are the bare folders around its trees, in which it cannot write.
	}
	if len(s.counted.Overlaps) > 0 {
		s.ownerships[region.Path] = h
	}
	s.add(h, stats.Usage{Time: at, Bytes: region.Bytes, Inodes: region.Inodes}, outer.owner)
	grouping := inGrouping && !held && s.index.grouping[region.Path]
	for _, child := range region.Children {
		s.addRegion(child, h, grouping)
	}
}

// countOnce leaves an overlap with one of its holders, and takes it from the rest. A pod owns only what deleting it
// frees, so any other holder comes first.
func (s *sum) countOnce(overlap census.Overlap, shared map[string]podusage.Shared) {
	holders := slices.DeleteFunc(slices.Clone(overlap.Holders), func(p string) bool { return s.ownerships[p].owner == nil })
	if len(holders) == 0 {
		return
	}
	keeper := max(slices.IndexFunc(holders, func(p string) bool { return s.ownerships[p].UID == "" }), 0)
	alone := !slices.ContainsFunc(holders, func(p string) bool { return s.ownerships[p].owner != s.ownerships[holders[keeper]].owner })
	for i, p := range holders {
		h, keeps := s.ownerships[p], i == keeper && !overlap.Elsewhere
		if !keeps {
			s.add(h, stats.Usage{Bytes: -overlap.Bytes, Inodes: -overlap.Inodes}, nil)
		} else if !alone && !h.shared {
			s.tallies[h.owner].sharedBytes += overlap.Bytes
		}
		if tree, isTree := s.index.trees[p]; isTree && (!keeps || !alone) {
			shared[tree.Path] = podusage.Shared{Bytes: shared[tree.Path].Bytes + overlap.Bytes, TreeBytes: s.counted.Surveyed[p]}
		}
	}
}

// addDeleted counts the files that are deleted and still open.
func (s *sum) addDeleted(fs usage.Filesystem) {
	for _, share := range fs.Deleted {
		if pod := s.index.pods[share.Owner]; pod != nil {
			s.add(ownership{owner: pod}, share.Usage, nil)
		} else if share.Owner != "" {
			o := &owner{Owner: api.Owner{Kind: api.OwnerDeletedOpen, Name: share.Folder, Detail: "held open by a process of pod " + text.Clean(share.Owner)}}
			s.add(ownership{owner: o}, share.Usage, nil)
		}
	}
	for _, file := range fs.Held {
		if file.Bytes > 0 {
			s.add(ownership{owner: &owner{Owner: heldOpen(file.Path, file.Program, file.PIDs)}}, file.Usage, nil)
		}
	}
}

// ledger returns the result, without its rates and gaps.
func (s *sum) ledger(fs usage.Filesystem) api.Disk {
	out := api.Disk{
		Mountpoint: s.index.fs.Mountpoint, DeviceNumber: s.index.fs.DeviceNumber, Measuring: s.counted.Measuring,
		Time: fs.Used.Time, UsedBytes: fs.Used.Bytes, InodesUsed: fs.Used.Inodes,
	}
	rest, byKind := tally{Usage: fs.Used}, map[api.OwnerKind][]api.Owner{}
	for _, o := range slices.Backward(s.order) {
		t := s.tallies[o]
		if t.Bytes < o.namedFrom && t.Inodes < manyInodes && t.around != nil {
			s.tallies[t.around].add(t.Usage)
			s.tallies[t.around].sharedBytes += t.sharedBytes
			continue
		}
		if t.Inodes == 0 && t.Bytes == 0 {
			continue
		}
		line := o.Owner
		line.Time, line.UsedBytes, line.InodesUsed = cmp.Or(t.Time, s.counted.CountedAt), max(t.Bytes, 0), max(t.Inodes, 0)
		line.ReclaimableBytes = new(min(max(line.UsedBytes-t.sharedBytes, 0), ptr.Deref(o.freesBytes, line.UsedBytes)))
		if len(o.toCheck.folders) > 0 && (t.Bytes >= minNotable || t.Inodes >= manyInodes) {
			s.checks = append(s.checks, o.toCheck)
		}
		byKind[line.Kind] = append(byKind[line.Kind], line)
		rest.add(stats.Usage{Time: t.Time, Bytes: -line.UsedBytes, Inodes: -line.InodesUsed})
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		out.Owners = append(out.Owners, bounded(byKind[kind])...)
	}
	if fs.Used.Inodes == 0 {
		rest.Inodes = 0 // The filesystem keeps no count.
	}
	out.Owners = append(out.Owners, api.Owner{Kind: api.OwnerUnaccounted, Name: out.Mountpoint, Time: rest.Time, UsedBytes: rest.Bytes, InodesUsed: rest.Inodes})
	slices.SortFunc(out.Owners, largestFirst)
	return out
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
	var total tally
	others := api.Owner{Kind: owners[0].Kind, Name: "others", Detail: fmt.Sprintf("the %d smallest", len(small)), ReclaimableBytes: new(int64(0)), Garbage: true}
	for _, o := range small {
		total.add(stats.Usage{Time: o.Time, Bytes: o.UsedBytes, Inodes: o.InodesUsed})
		*others.ReclaimableBytes += *o.ReclaimableBytes
		others.Garbage = others.Garbage && o.Garbage
	}
	others.Time, others.UsedBytes, others.InodesUsed = total.Time, total.Bytes, total.Inodes
	return append(owners[:maxOfAKind-1], others)
}
