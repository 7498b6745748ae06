package account

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// On XFS and btrfs, files can have extents (runs of blocks) in common: after "cp", and when an overlay copies a file up
// from an image. Each such clone counts in full in its area, the subtree that it is in, as du would show it. So the
// areas add up to more than the disk has in use. This file works out by how much, and between which areas. shared.go
// keeps the records of the files.

// maxExtents bounds the shared extents that are remembered. Further ones count twice.
const maxExtents = 200_000

// clones has the files with shared extents, and how many such extents they have in all.
type clones struct {
	files   map[*sharedFile]struct{}
	extents int

	// overlaps is the result, and doubledBytes by how much the areas' sizes exceed what is on the disk because of it.
	overlaps     []overlap
	doubledBytes int64
	// outdated is true if the files have changed since then. They are not summed up again before nextSum.
	outdated bool
	nextSum  time.Time
	// discovering is true if the first reading of the disk has found old clones since then. It has added their full
	// sizes to account.discovered, so the next sum must take the doubled bytes off that too.
	discovering bool
}

// setExtents replaces a file's shared extents, with as many as maxExtents leaves room for.
func (a *account) setExtents(s *sharedFile, extents []dirfd.Extent) {
	c := &a.clones
	extents = extents[:min(len(extents), maxExtents-c.extents+len(s.extents))]
	if slices.Equal(s.extents, extents) {
		return
	}
	c.extents, s.extents, c.outdated = c.extents+len(extents)-len(s.extents), extents, true
	if len(extents) > 0 {
		c.files[s] = struct{}{}
	} else {
		delete(c.files, s)
	}
}

// sumClones brings the overlaps up to date. That sorts all extents, so it is held to a share of the CPU, unless areas
// have come or gone.
func (a *account) sumClones() {
	c := &a.clones
	isTooSoon := a.now.Before(c.nextSum) && !a.areasMoved
	if !c.outdated || isTooSoon {
		return
	}
	before := c.doubledBytes
	cost := pace.Cost(func() { c.sum(a.events.listener != nil) })
	if c.discovering {
		a.discovered.bytes -= c.doubledBytes - before
	}
	c.outdated, c.discovering, c.nextSum = false, false, a.now.Add(pace.Interval(cost, searchCPU))
}

// edge is the place on the disk where one file's extent begins or ends.
type edge struct {
	offset int64
	area   *area
	begins bool
}

// sum goes along the disk from edge to edge. Between two edges, the same files have all the blocks. If a file in area A
// has the bytes 0 to 100 and one in B has 60 to 100, the edges are at 0, 60 and 100, and the last 40 bytes are an
// overlap of A and B.
//
// A shared extent may have only one known file. The original was then listed before it was cloned, and counts as a
// plain file. With fanotify its folder is not listed again, since cloning changes nothing there. mayMissOriginals is
// true in that case, and the one file counts as a second copy.
func (c *clones) sum(mayMissOriginals bool) {
	edges := make([]edge, 0, 2*c.extents)
	for file := range c.files {
		if len(file.holders) == 0 {
			continue
		}
		for _, extent := range file.extents {
			in := file.holders[0].area
			edges = append(edges, edge{extent.Offset, in, true}, edge{extent.Offset + extent.Bytes, in, false})
		}
	}
	slices.SortFunc(edges, func(x, y edge) int { return cmp.Compare(x.offset, y.offset) })
	sums := overlapSums{}
	c.doubledBytes = 0
	var holders []*area
	for i, e := range edges {
		if e.begins {
			holders = append(holders, e.area)
		} else if at := slices.Index(holders, e.area); at >= 0 {
			holders = slices.Delete(holders, at, at+1)
		}
		isShared := len(holders) > 1 || len(holders) == 1 && mayMissOriginals
		hasBlocks := i+1 < len(edges) && edges[i+1].offset != e.offset
		if !isShared || !hasBlocks {
			continue
		}
		bytes := edges[i+1].offset - e.offset
		sums.add(holders, amount{bytes: bytes})
		c.doubledBytes += bytes * int64(max(len(holders)-1, 1))
	}
	c.overlaps = sums.list()
}
