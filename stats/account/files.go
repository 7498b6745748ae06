package account

import (
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

// This file decides how one file is counted, when a job (job.go) has read its size:
//
//   - A file with hard links or cloned blocks is shared, and has one record for the whole disk (shared.go).
//   - A large file is named: its folder remembers it by name, to tell how it grows and who writes it.
//   - Any other is only added to its folder's sum. While the folder is changing, the file is also in the folder's
//     index, so that its old size can be taken out of the sum again (contents.go).
//
// It also decides whether to watch the file, which means to poll its size because it may change with no event
// (writers.go).

// A file whose length and blocks differ by minHole can change its blocks with no event. Holes fill through a memory map, and
// XFS takes back what it has allocated past a file's end.
const minHole = 64 << 10

// idOf returns a number that tells a file from all others on the disk.
func (a *account) idOf(stat dirfd.Stat) fileID {
	if a.mounts.fstype != "btrfs" {
		return fileID(stat.Inode)
	}
	// Each subvolume of a btrfs has its own inode numbers and its own device number. The low 44 bits are left to the
	// inode, and the top 20 take the low bits of the device.
	const inodeBits = 44
	return fileID(stat.Inode + stat.Device<<inodeBits)
}

// replaceFile brings one name of an indexed folder up to date. e has the zero Stat if the name is gone.
func (a *account) replaceFile(f *folder, e walk.Entry, c change) {
	before, found := f.take(e.Name)
	if exists := e.Stat.Type != 0; exists && !e.Stat.IsDir() {
		a.addFile(f, &f.contents, e, before, c)
	} else {
		a.unwatch(f, e.Name)
	}
	// This comes last, so that a shared file is not forgotten and found anew.
	if found && before.isShared {
		a.dropName(before.id, f.area)
	}
}

func (a *account) removeFile(f *folder, from *contents, name dirfd.Name) {
	if before, found := from.take(name); found && before.isShared {
		a.dropName(before.id, f.area)
	}
}

// addFile counts a file of f in to, which is the folder's own contents or those that a listing is collecting. before is
// what was known under its name, if anything.
func (a *account) addFile(f *folder, to *contents, e walk.Entry, before namedFile, c change) {
	found := file{id: a.idOf(e.Stat), bytes: e.Stat.Bytes(), isNew: a.isNew(e.Stat)}
	isKnown := before.id == found.id
	// Asking for extents costs far more than a stat, so it is not repeated for each poll of a file that has none in common.
	isPollOfUnshared := f.job.walker == nil && !c.fromEvent && isKnown && !before.isShared
	a.shareIfNeeded(f, e, &found, c, !isPollOfUnshared)

	if isInFoldedSubtree(e) {
		to.add(found)
		return
	}
	isLarge := e.Stat.IsRegular() && max(found.bytes, e.Stat.Size) >= a.largeFrom
	isNewSize := !isKnown || before.bytes != found.bytes
	hasGrown := isLarge && !f.undiscovered && isNewSize
	hasHoles := isLarge && abs(e.Stat.Size-found.bytes) >= minHole
	a.updateWatch(f, e, c, hasGrown, hasHoles)
	if isLarge || f.marks.mark().EveryFile {
		a.addNamed(f, to, e.Name, a.withGrowth(f, found, before, c))
		return
	}
	to.add(found)
	if to.index != nil {
		to.index[hashName(e.Name)] = found
	}
}

// isInFoldedSubtree reports whether a listing has found an entry below the folder itself, in a subfolder that goes into
// the folder's sum. The name of such an entry means nothing in the folder, so it is not remembered.
func isInFoldedSubtree(e walk.Entry) bool { return e.Depth > 0 }

// updateWatch decides whether a file is polled by its name, because it may change with no event.
func (a *account) updateWatch(f *folder, e walk.Entry, c change, hasGrown, hasHoles bool) {
	// Making a hard link brings the same event as creating a file, but opens nothing, so no close would end the watch.
	isNewAndOpen := c.unclosed && e.Stat.IsRegular() && e.Stat.Links == 1
	switch {
	case isNewAndOpen, hasGrown && !c.closed:
		// Its writer has not been heard to close it, and will probably write more.
		a.watch(f, e.Name, asBusy)
	case hasHoles:
		// Its blocks can change even after a close, as minHole explains.
		a.watch(f, e.Name, asQuiet)
	case c.closed:
		// Its writer is done. The next one shows in /proc, or by its own close.
		a.unwatch(f, e.Name)
	}
}

// withGrowth works out how much of a file was there before the account began, and who has added the rest.
func (a *account) withGrowth(f *folder, found file, before namedFile, c change) namedFile {
	named := namedFile{file: found, writer: c.by}
	switch {
	case before.id == found.id:
		named.firstBytes = min(before.firstBytes, found.bytes)
		// A file stays its writer's until another one adds to it.
		if before.writer != (writer{}) && (c.by == writer{} || found.bytes <= before.bytes) {
			named.writer = before.writer
		}
	case found.isNew: // All of it is growth.
	// It is old, and is seen here for the first time, so none of it is growth.
	case f.listedAt.IsZero() || c.movedIn:
		named.firstBytes = found.bytes
	default:
		// It was one of the folder's small old files, whose sizes are known only in sum. It is taken to have been as
		// large as it can have been: no larger than it is now, than a small file, or than all those files together.
		// So if they had 300 KiB and it now has 5 MiB, all but 300 KiB is growth.
		oldSmallFiles := f.sum.bytes - f.newInSum.bytes - f.ownBytes
		named.firstBytes = max(min(found.bytes, a.largeFrom, oldSmallFiles), 0)
	}
	return named
}

func (a *account) addNamed(f *folder, to *contents, name dirfd.Name, named namedFile) {
	if to.named == nil {
		to.named = map[string]namedFile{}
	}
	// A listing can come to a name twice if it is renamed meanwhile.
	if _, twice := to.named[string(name.Bytes())]; twice {
		a.removeFile(f, to, name)
	}
	to.named[name.String()] = named
	if named.isShared {
		to.sharedIDs = append(to.sharedIDs, named.id)
	} else {
		to.summedIDs = to.summedIDs.with(idRange{named.id, named.id + 1})
	}
}
