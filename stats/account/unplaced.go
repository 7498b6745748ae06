package account

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// A fanotify event names its folder by a handle, which the account may not know. Such an event is unplaced. Mostly the
// folder is new, and becomes known a moment later, when the event of its creation is worked on (claimEvents). Otherwise
// it has not been read yet, or has no record because it is folded into its parent's sum (fold.go). The kernel is then
// asked for its path (placeEvents).

// maxUnplacedFor is how long such events may wait. They could be for any folder, so no timestamp on the disk advances
// meanwhile. After that they count as lost, so that one busy writer cannot hold all timestamps back for good.
const maxUnplacedFor = time.Second

// unplaced has the events of the folders that are not known.
type unplaced struct {
	byHandle map[dirfd.Handle]*folderEvents
	// since is the time before which all events have been placed. It means nothing while there are none.
	since time.Time
	// waitedFrom is when the first of them was taken from the listener.
	waitedFrom time.Time
}

func (u *unplaced) add(handle dirfd.Handle, heard *folderEvents, since time.Time) {
	if len(u.byHandle) == 0 {
		u.byHandle, u.since, u.waitedFrom = map[dirfd.Handle]*folderEvents{}, since, time.Now()
	}
	if before := u.byHandle[handle]; before != nil {
		// The earlier events are dropped with their names, so the whole folder has to be listed.
		heard.all, heard.by = true, jointWriter(before.by, heard.by)
	}
	u.byHandle[handle] = heard
}

// claimEvents gives a folder that has just become known the events that it has had.
func (a *account) claimEvents(f *folder) {
	if heard := a.unplaced.byHandle[f.handle]; heard != nil {
		delete(a.unplaced.byHandle, f.handle)
		f.changes, a.changing[f] = &heard.changes, a.now
	}
}

// placeEvents finds the folders of the unplaced events, until a deadline. It reports whether it has made work.
func (a *account) placeEvents(deadline time.Time) (madeWork bool) {
	for handle := range a.unplaced.byHandle {
		if time.Now().After(deadline) {
			break
		}
		// Reaching the folder makes it known, and so hands it its events.
		if p, err := a.mounts.pathOf(handle); err == nil {
			_, _ = a.reach(p) // It notes a failure itself.
		} else if errors.Is(err, unix.ENAMETOOLONG) {
			a.noteFolderAbove(handle)
		} else {
			a.noteFailure(err)
		}
		delete(a.unplaced.byHandle, handle)
		madeWork = true
	}
	return madeWork
}

// noteFolderAbove is for a folder that lies too deep for the kernel to tell its path. It climbs to the nearest known
// folder, and has that one listed. A folded subtree has at most maxFoldedInodes inodes and so no more levels, which
// bounds the climb. Only an area with too many folders to remember can have more, and the event then counts as lost.
func (a *account) noteFolderAbove(handle dirfd.Handle) {
	for range maxFoldedInodes {
		var err error
		if handle, err = a.mounts.parentOf(handle); err != nil {
			a.noteFailure(err)
			return
		}
		if f := a.byHandle[handle]; f != nil {
			a.noteAll(f)
			return
		} else if a.unplaced.byHandle[handle] != nil {
			return // Placing that one will do as well.
		}
	}
	a.events.lostAt = a.now
}

func (a *account) dropOverdueEvents() {
	if len(a.unplaced.byHandle) > 0 && a.now.Sub(a.unplaced.waitedFrom) > maxUnplacedFor {
		a.unplaced.byHandle, a.events.lostAt = nil, a.now
	}
}
