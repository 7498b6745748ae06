package account

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

// A shared file has several names (hard links), or blocks in common with another file (a clone). Most files are only
// added to their folder's sum, but there a shared file would count twice. It has one record for the whole disk instead,
// which counts once in each area that has a name of it. An area is a subtree of the disk that has one size and one
// timestamp (area.go).
//
// links.go deals with a file that gets its second name, and overlaps.go sums up what the areas have in common.

// minClonedFile is the size from which a file is asked whether it is a clone.
const minClonedFile = 64 << 10

type sharedFile struct {
	bytes int64
	// names counts its known names, with those in detached folders. holders has the areas that they are in.
	names   int32
	holders []holder
	// hasStaleNames is true if it has been seen with one name only. That name is then in a folder's sum, and those that names
	// counts have gone, though their folders may not be looked at again for a while. Say it is known as a/x and b/x:
	//
	//  1. After "rm b/x", a is looked at before b. a/x goes into a's sum, b/x is still counted here, and this is set.
	//  2. After "ln a/x c/x", it has two links and two known names, b/x and c/x. So none seems to be missing, and the
	//     file would count both here and in a's sum.
	//  3. Because this is set, findOtherNames looks for a/x all the same, and clears it.
	hasStaleNames bool
	// extents are those that it has in common with other files.
	extents []dirfd.Extent
}

// holder is an area, and how many names of one shared file are in it.
type holder struct {
	area  *area
	names int32
}

type sharedFiles struct {
	byID map[fileID]*sharedFile
	// acrossAreas has the files with names in several areas. Summing those up is costly, so overlaps is kept unless outdated.
	acrossAreas map[*sharedFile]struct{}
	overlaps    []overlap
	outdated    bool
	// newLinks has the files that were found to have got another name since the account began.
	newLinks map[fileID]newLink
}

func newSharedFiles() sharedFiles {
	return sharedFiles{byID: map[fileID]*sharedFile{}, acrossAreas: map[*sharedFile]struct{}{}, newLinks: map[fileID]newLink{}}
}

// shareIfNeeded takes a file that was found in f. If it has other names or shared extents, this name is added to its
// record, and found.isShared is set. Asking for the extents is costly, and is done only with askExtents.
func (a *account) shareIfNeeded(f *folder, e walk.Entry, found *file, c change, askExtents bool) {
	var extents []dirfd.Extent
	if askExtents && found.bytes >= minClonedFile && e.Stat.IsRegular() && a.mounts.canClone() {
		extents = e.Folder.SharedExtents(e.Name)
	}
	s := a.shared.byID[found.id]
	if e.Stat.Links < 2 && len(extents) == 0 {
		if s != nil {
			s.hasStaleNames = true
		}
		return
	}
	if s == nil {
		if f.area == nil || !hasRoom(f.area.sharedNames, len(a.shared.byID), a.limits.sharedFiles) {
			a.countWithoutRecord(f, e, found)
			return
		}
		s = &sharedFile{}
		a.shared.byID[found.id] = s
		if f.undiscovered && !found.isNew {
			a.discovered, a.clones.discovering = a.discovered.plus(amount{found.bytes, 1}), a.clones.discovering || len(extents) > 0
		}
	}
	// A name may be a new link if the file is new as a shared one, if an event has brought it, or if the known names
	// are stale.
	if s.names == 0 || c.fromEvent || s.hasStaleNames {
		a.noteIfNewLink(e, found.id)
	}
	a.changeShared(s, func() {
		s.bytes, s.names, found.isShared = found.bytes, s.names+1, true
		s.addHolder(f.area, 1)
	})
	if askExtents {
		a.setExtents(s, extents)
	}
}

// countWithoutRecord is for a shared file that there is no room to remember. In an area with Priority, such as a pod's,
// each name counts in full, so that links cannot make its usage look smaller than it is.
func (a *account) countWithoutRecord(f *folder, e walk.Entry, found *file) {
	if f.area != nil && f.area.hasPriority {
		f.area.limited = "too many of its files are linked or cloned, so some count twice"
		return
	}
	// Each name gets its share, so that the disk's total is still right.
	found.bytes /= int64(max(e.Stat.Links, 1))
}

// namesInAreas leaves out the names in detached folders, which may have been deleted.
func (s *sharedFile) namesInAreas() (names uint32) {
	for _, h := range s.holders {
		names += uint32(h.names)
	}
	return names
}

// addHolder changes the count of the file's names in an area by names, which may be negative.
func (s *sharedFile) addHolder(in *area, names int32) {
	if in == nil {
		return
	}
	in.sharedNames += int(names)
	i := slices.IndexFunc(s.holders, func(h holder) bool { return h.area == in })
	if i < 0 {
		i, s.holders = len(s.holders), append(s.holders, holder{area: in})
	}
	s.holders[i].names += names
	if s.holders[i].names == 0 {
		s.holders = slices.Delete(s.holders, i, i+1)
	}
}

// changeShared makes a change to a shared file, and keeps the sizes of its areas and of the disk in step.
func (a *account) changeShared(s *sharedFile, change func()) {
	book := func(sign int64) {
		size := amount{s.bytes, 1}.times(sign)
		for _, h := range s.holders {
			h.area.size, h.area.needsRepublishing = h.area.size.plus(size), true
		}
		if len(s.holders) > 0 {
			a.total = a.total.plus(size)
		}
		a.shared.outdated = a.shared.outdated || len(s.holders) > 1
	}
	book(-1)
	change()
	book(+1)
	if len(s.holders) > 1 {
		a.shared.acrossAreas[s] = struct{}{}
	} else {
		delete(a.shared.acrossAreas, s)
	}
}

func (a *account) dropName(id fileID, in *area) {
	s := a.shared.byID[id]
	a.changeShared(s, func() { s.addHolder(in, -1) })
	s.names--
	if s.names == 0 {
		a.setExtents(s, nil)
		delete(a.shared.byID, id)
	}
}

func (a *account) moveName(id fileID, from, to *area) {
	s := a.shared.byID[id]
	a.changeShared(s, func() {
		s.addHolder(from, -1)
		s.addHolder(to, +1)
	})
	a.clones.outdated = a.clones.outdated || len(s.extents) > 0
}
