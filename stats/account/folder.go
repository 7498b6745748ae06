package account

import (
	"path"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file keeps the tree of folders in step with the disk. A folder becomes known when its parent is listed
// (subfolder), or when a path leads to it (reach). When its name is gone it is detached: out of the tree and of every
// size, but still in memory. If it turns up under another name, its handle identifies it and it is attached there.
// Otherwise it is forgotten.
//
// An area is a subtree of the disk that has one size and one timestamp (area.go). A folder is folded if its sum
// includes its subfolders, which then have no records (fold.go).

// folder is one folder of the disk.
type folder struct {
	// name is a whole path for the top of a mount, which has no parent.
	name     string
	parent   *folder
	children map[string]*folder
	// handle is how fanotify names the folder, and stays the same when it is moved. It is empty without fanotify.
	handle dirfd.Handle
	// marks has the plan's marks at and below the folder. It is nil if there are none.
	marks *markTree
	// area is the one that the folder counts in. It is nil while the folder is detached. ownArea is set if an area starts here.
	area, ownArea *area

	contents
	// listedAt is the start of the last listing, and zero until there has been one.
	listedAt time.Time
	// changes waits for a job, and job is under way. Both are nil for nearly all folders.
	changes *changes
	job     *job

	// undiscovered is true for a folder that is older than the account and has not been listed yet. What its first listing
	// finds was there all along, and so explains no growth of the disk.
	undiscovered bool
	// mayBeWrong is true while the folder moves out of an area that may have missed a change. Its next area lists it
	// again.
	mayBeWrong bool
	// missingFromListing is set when a listing of the parent begins, and cleared when that comes to this folder. If it
	// is still set at the end, the folder is gone.
	missingFromListing bool
}

func (f *folder) path() string {
	var names []string
	for ; f != nil; f = f.parent {
		names = append(names, f.name)
	}
	slices.Reverse(names)
	return path.Join(names...)
}

// each visits a folder and all below it.
func (f *folder) each(visit func(*folder)) {
	visit(f)
	for _, child := range f.children {
		child.each(visit)
	}
}

func (f *folder) isIdle() bool { return f.changes == nil && f.job == nil }

func (f *folder) isBeingListed() bool { return f.job != nil && f.job.walker != nil }

// nearest returns the deepest known folder on a path, and the rest of that path. It returns nil if no mount shows the path.
func (a *account) nearest(p string) (f *folder, rest []string) {
	for root, top := range a.tops {
		if below, beneath := stats.Beneath(root, p); beneath {
			f, rest = top, slices.Collect(names(below))
		}
	}
	for len(rest) > 0 && f.children[rest[0]] != nil {
		f, rest = f.children[rest[0]], rest[1:]
	}
	return f, rest
}

// reach returns the folder at a path, and adds those on the way that are not known yet. It lists none of them. So a pod's
// folder can be measured, and a busy log followed, long before the first reading of the disk has come there.
//
// It returns nil if there is no such folder. It does so too if there is no room for it, and then has the folder around it
// listed again. With an error, it is not known whether the folder exists.
func (a *account) reach(p string) (f *folder, err error) {
	f, rest := a.nearest(p)
	for _, name := range rest {
		if f, err = a.lookUpSubfolder(f, name); f == nil {
			break
		}
	}
	if dirfd.Absent(err) {
		return nil, nil
	}
	a.noteFailure(err)
	return f, err
}

func (a *account) lookUpSubfolder(parent *folder, name string) (*folder, error) {
	dir, err := a.mounts.openFolder(parent)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	self, err := dir.Stat()
	var stat dirfd.Stat
	if err == nil {
		stat, err = dir.Entry(dirfd.NewName(name), self.Device)
	}
	if err != nil || !stat.IsDir() {
		return nil, err
	}
	child, err := a.subfolder(parent, dir, name, stat)
	switch {
	case parent.folded:
		// It has the subfolder in its own sum, so a snapshot between their two listings would have that twice.
		a.listInThisRound(parent)
	case child == nil && err == nil:
		// There is no room for the subfolder, so the parent must take it in.
		a.noteAll(parent)
	}
	if child != nil && child.listedAt.IsZero() {
		a.queueFirstListing(child)
	}
	return child, err
}

// subfolder returns the folder that a name in parent leads to. That is the one that was there before, one that has been
// moved here with all that is known of it, or a new one. It returns nil if there is no room for a new one.
func (a *account) subfolder(parent *folder, dir dirfd.Dir, name string, stat dirfd.Stat) (*folder, error) {
	var handle dirfd.Handle
	if a.events.listener != nil {
		var err error
		if handle, err = dir.Handle(name); err != nil {
			return nil, err
		}
	}
	child := parent.children[name]
	if child != nil && child.handle == handle {
		child.missingFromListing = false
		return child, nil
	}
	if child != nil {
		a.detach(child) // Another folder has taken its name.
	}
	child = a.byHandle[handle]
	switch {
	case child != nil && a.tops[child.name] == child:
		return child, nil // The host has mounted it as well, and it counts there.
	case child != nil:
		a.prepareMove(child, parent) // It is known under another name, so it has been moved here.
	case parent.marks.child(name) == nil && !a.hasRoomForFolder(parent.area):
		return nil, nil
	default:
		child = &folder{handle: handle, undiscovered: a.isUndiscovered(parent, stat)}
		if parent.folded {
			child.writer = parent.writer
		}
		a.register(child)
		a.claimEvents(child)
	}
	a.attach(child, parent, name)
	return child, nil
}

// isUndiscovered reports whether a subfolder that is new to the account has been on the disk all along, and counted
// nowhere. That can only be so for an old folder, during its area's first survey. The parent's state then decides:
//
//	listedAt  undiscovered  folded  the parent                             its old subfolder
//	zero      true          false   is old, and has not been read yet      is undiscovered
//	set       false         false   has only its own files in its sum      is undiscovered
//	set       false         true    has its whole subtree in its sum       was counted in that sum
//	zero      false         false   has just come out of a folded subtree  was counted in that subtree's sum
//
// For the last row, say that a had a/b/c folded into it and is listed again. That brings back a/b, not yet listed, and
// a/b/c turns up in it next. A parent that has only just been made is in the same state. An old folder can only have
// been moved into that, and is taken to have been counted where it was.
func (a *account) isUndiscovered(parent *folder, stat dirfd.Stat) bool {
	if parent.area == nil || parent.area.isMeasured() || a.isNew(stat) {
		return false
	}
	isUnfoldedOrNew := parent.listedAt.IsZero() && !parent.undiscovered
	return !parent.folded && !isUnfoldedOrNew
}

// isNew reports whether a file or a folder was born after the account began.
func (a *account) isNew(stat dirfd.Stat) bool { return stat.Born > a.startedAt }

func (a *account) hasRoomForFolder(in *area) bool {
	if in == nil {
		return false
	}
	if a.folders >= a.limits.folders {
		a.forgetDetached(0)
	}
	return hasRoom(in.folders, a.folders, a.limits.folders)
}

func (a *account) register(f *folder) {
	a.folders++
	if f.handle != "" {
		a.byHandle[f.handle] = f
	}
}

// prepareMove takes a known folder from its old place, before it is attached to parent.
func (a *account) prepareMove(f, parent *folder) {
	// Events can be worked on in any order. After "mv a/b b; mv a b/a", b may still be known as a's child when a turns
	// up in it. Attaching a there would make a loop, so b is detached first.
	for above := parent; above != nil; above = above.parent {
		if above.parent == f {
			a.detach(above)
			break
		}
	}
	if f.parent != nil {
		delete(f.parent.children, f.name)
	}
	delete(a.detached, f)
}

func (a *account) attach(f, parent *folder, name string) {
	if parent.children == nil {
		parent.children = map[string]*folder{}
	}
	f.name, f.parent, f.missingFromListing, parent.children[name] = name, parent, false, f
	a.place(f, true)
}

// detach takes a folder that has lost its name out of the areas. It may turn up under another name, so it is kept for a while.
// That is why moving a million files costs no reading.
func (a *account) detach(f *folder) {
	if f.parent == nil {
		return
	}
	delete(f.parent.children, f.name)
	f.parent, f.name = nil, ""
	a.place(f, true)
	a.detached[f] = a.now
	if f.handle == "" {
		a.forget(f)
	}
}

// keepDetachedFor is how long a folder's new parent may take to come to it.
const keepDetachedFor = 10 * time.Second

func (a *account) forgetDetached(olderThan time.Duration) {
	for f, at := range a.detached {
		if a.now.Sub(at) >= olderThan {
			a.forget(f)
		}
	}
}

// forget frees a folder that counts in no area, and all below it.
func (a *account) forget(top *folder) {
	delete(a.detached, top)
	top.each(func(f *folder) {
		a.endJob(f)
		a.unmute(f)
		a.release(f, &f.contents)
		f.changes = nil
		delete(a.byHandle, f.handle)
		delete(a.changing, f)
		a.folders--
	})
}
