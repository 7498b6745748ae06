package account

import (
	"maps"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

// After "ln a/x b/x" only folder b gets an event. The file is then seen to have two links, and gets a record as a
// shared file (shared.go). But it is still in the sum of folder a, from when it had one name, and so counts twice.
// Nothing says where that first name is. This file finds the folders that may have it, by the range of inode numbers in
// each folder's sum, and has them counted again.

// newLink is a file that has got another name. links is how many it has in all.
type newLink struct {
	links uint32
	// madeAt is when the link was made, at the latest.
	madeAt time.Time
}

// noteIfNewLink enters a file in newLinks if it has several names, and may have got one since the account began.
func (a *account) noteIfNewLink(e walk.Entry, id fileID) {
	if e.Stat.Links < 2 {
		return
	}
	// Making a link sets the file's time of change. A small ext4 keeps that in whole seconds.
	const slack = 2 * time.Second
	stat, err := e.Folder.EntryFields(e.Name, e.Stat.Device, dirfd.WithChangeTime)
	if madeAt := time.Unix(0, stat.Changed).Add(slack); err == nil && madeAt.UnixNano() > a.startedAt {
		a.shared.newLinks[id] = newLink{e.Stat.Links, madeAt}
	}
}

// findOtherNames has the folders looked at again that may have a newly linked file in their sums. A filesystem gives
// neighbouring numbers to the files of one folder, so few folders span any one ID. It reports whether it has made work.
func (a *account) findOtherNames() (madeWork bool) {
	var ids []fileID
	var latest time.Time
	for id, link := range a.shared.newLinks {
		if s := a.shared.byID[id]; s != nil && (s.hasStaleNames || s.namesInAreas() < link.links) {
			s.hasStaleNames = false
			ids, latest = append(ids, id), later(latest, link.madeAt)
		}
	}
	clear(a.shared.newLinks)
	if len(ids) == 0 {
		return false
	}
	slices.Sort(ids)
	for _, top := range slices.AppendSeq(slices.Collect(maps.Values(a.tops)), maps.Keys(a.detached)) {
		top.each(func(f *folder) {
			// A folder is passed over if none of the IDs is in its range, or if it was listed after the links were
			// made.
			i, _ := slices.BinarySearch(ids, f.summedIDs.first)
			if i == len(ids) || ids[i] >= f.summedIDs.end || f.listedAt.After(latest) {
				return
			}
			if f.index != nil && f.job == nil {
				a.shareIndexed(f, ids)
				return
			}
			a.listInThisRound(f)
			madeWork = true
		})
	}
	return madeWork
}

// shareIndexed turns those of an indexed folder's files that have one of some IDs into shared files. That needs no I/O.
func (a *account) shareIndexed(f *folder, ids []fileID) {
	share := func(one *file) bool {
		if _, isLinked := slices.BinarySearch(ids, one.id); !isLinked || one.isShared {
			return false
		}
		s := a.shared.byID[one.id]
		one.isShared, s.names, f.sharedIDs = true, s.names+1, append(f.sharedIDs, one.id)
		a.changeShared(s, func() { s.addHolder(f.area, 1) })
		return true
	}
	a.book(f, -1)
	for hash, one := range f.index {
		if share(&one) {
			f.index[hash] = one
			f.addToSum(one, -1)
		}
	}
	for name, one := range f.named {
		if share(&one.file) {
			f.named[name] = one
		}
	}
	a.book(f, +1)
}
