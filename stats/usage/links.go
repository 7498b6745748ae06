package usage

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats/usage/internal/index"
)

// A file with hard links has events only under the name that it was changed by. This file tells the trees that have its other names.

// hardLink is how a tree finds a file that it may have too, even once the name outside is gone.
type hardLink struct {
	inode  uint64
	handle dirfd.Handle // empty on a filesystem that gives none
}

// linkedChange is how a file with hard links has changed, under all of its names outside the trees.
type linkedChange struct {
	handle dirfd.Handle
	booked amount     // what it has added to outsideGrowth.total
	doubt  unmeasured // by how much that may be wrong
}

// statWithLink looks at a name. A hard link that is removed before its handle can be had counts as absent.
func statWithLink(dir dirfd.Dir, device uint64, name string) (dirfd.Stat, *hardLink, error) {
	stat, err := dir.Entry(dirfd.NewName(name), device)
	if err != nil || stat.Links < 2 || stat.IsDir() {
		return stat, nil, err
	}
	handle, err := dir.Handle(name)
	if dirfd.Absent(err) {
		return stat, nil, err
	}
	return stat, &hardLink{stat.Inode, handle}, nil
}

// passOnLinked tells the trees of the linked files that have changed outside them. A file that a tree has is left for
// that tree to count, since a change that counts twice can hide an equal write. The caller locks fs.mu.
func (fs *filesystem) passOnLinked() {
	o, shared := fs.outside, index.Shared{}
	for inode, change := range o.linked {
		shared[inode] = change.handle
		// While a job runs, the index is that job's alone.
		hasFile := func(t *tree) bool { return t.turn == nil && t.index != nil && t.index.Has(inode) }
		if slices.ContainsFunc(fs.all, hasFile) {
			o.total = o.total.minus(change.booked)
		} else {
			o.unmeasured = o.unmeasured.plus(change.doubt)
		}
	}
	clear(o.linked)
	fs.hintShared(shared, nil)
}

// hintShared tells the trees of changed files that they may have hard links to. from is the tree that saw the changes, or nil.
func (fs *filesystem) hintShared(shared index.Shared, from *tree) {
	if len(shared) == 0 {
		return
	}
	for _, t := range fs.all {
		if t != from && t.indexed() {
			t.hints.AddShared(shared)
		}
	}
}
