package account

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// This file turns the news that something has changed, from fanotify or from polling open files, into notes on folders.
// A note says to look at one name again, or to list the whole folder. It carries no size, so notes may come late, twice
// or out of order.
//
// A folder with notes is queued in its area, the subtree whose size it counts in. An area works through its queue in
// rounds (work.go), with one job for each folder (job.go), and its size is published only between rounds. Most notes
// wait for the next round. A folder joins the present round if the size would be wrong without it.

// change is what is known of why a name is to be looked at.
type change struct {
	// by is who wrote the file, if that is known.
	by writer
	// unclosed is true for a new file whose writer may still have it open, and closed once a writer has closed it.
	unclosed, closed bool
	// movedIn is true if the file came by a rename, so that its size is no growth.
	movedIn bool
	// fromEvent is false if the file is only being polled.
	fromEvent bool
}

// followedBy merges a change with a later one of the same name. The later one wins, except where it knows less: a poll
// says nothing of whether the file was closed, and the writer may be unknown.
func (c change) followedBy(next change) change {
	if next.by == (writer{}) {
		next.by = c.by
	}
	if !next.fromEvent {
		next.unclosed, next.closed = c.unclosed, c.closed
	}
	next.movedIn, next.fromEvent = c.movedIn || next.movedIn, c.fromEvent || next.fromEvent
	return next
}

// changes is the notes on one folder.
type changes struct {
	names map[string]change
	// all asks for a listing of the whole folder.
	all bool
	// by is who has written in the folder.
	by writer
}

// add notes one name. If the folder has notes on room names already, the whole folder is to be listed instead.
func (c *changes) add(name string, one change, room int) {
	c.by = jointWriter(c.by, one.by)
	before, known := c.names[name]
	if !known && len(c.names) >= room {
		c.all = true
		return
	}
	if c.names == nil {
		c.names = map[string]change{}
	}
	c.names[name] = before.followedBy(one)
}

// changesOf returns a folder's notes, and sees to it that a job will come to them.
func (a *account) changesOf(f *folder) *changes {
	a.changing[f] = a.now
	if f.changes != nil {
		return f.changes
	}
	f.changes = &changes{}
	if f.area != nil {
		a.addToWaiting(f)
	}
	return f.changes
}

// addToWaiting has a folder worked on in its area's next round, which startRounds in work.go begins.
func (a *account) addToWaiting(f *folder) {
	area := f.area
	if len(area.waiting) == 0 {
		area.waitingSince = a.notedUntil
	}
	area.waiting = append(area.waiting, f)
}

func (a *account) noteAll(f *folder) { a.changesOf(f).all = true }

func (a *account) noteName(f *folder, name string, c change) {
	// With more names than files, listing the folder is cheaper than looking at each.
	const leastRoom = 256
	a.changesOf(f).add(name, c, leastRoom+len(f.index))
}

// notePath notes a change of the file at a path.
func (a *account) notePath(p string, c change) {
	dir := path.Dir(p)
	// An area with Priority that gets no events is surveyed again and again, so it needs no note. Marking it as growing
	// brings its next survey forward.
	if near, _ := a.nearest(dir); near != nil && near.area.hasPriority && a.getsNoEvents(near.area) {
		near.area.grewAt = a.now
	} else if f, _ := a.reach(dir); f != nil {
		a.noteName(f, path.Base(p), c)
	}
}

// noteEvents takes all that fanotify has reported up to now.
func (a *account) noteEvents() {
	if a.events.listener == nil {
		return
	}
	a.dropOverdueEvents()
	inbox := a.events.listener.take()
	if inbox.lost {
		a.events.lostAt, a.events.overflows = a.now, a.events.overflows+1
	}
	for handle, heard := range inbox.folders {
		if f := a.byHandle[handle]; f != nil {
			a.noteFolderEvents(f, heard)
		} else {
			// These become notes during work, once claimEvents or placeEvents has found their folder.
			a.unplaced.add(handle, heard, a.notedUntil)
		}
	}
	a.noteOverlayCloses(inbox)
	a.noteMuted()
}

func (a *account) noteFolderEvents(f *folder, heard *folderEvents) {
	notes := a.changesOf(f)
	notes.all, notes.by = notes.all || heard.all, jointWriter(notes.by, heard.by)
	for name, c := range heard.names {
		a.noteName(f, name, c)
	}
	a.muteIfChurning(f, heard.events)
}

// noteFailure takes an error from looking for the folder of a change. If the folder is gone or out of reach, nothing is
// lost. Any other error, such as a lack of descriptors, leaves the change uncounted, and so counts as a lost event.
func (a *account) noteFailure(err error) {
	if err != nil && !dirfd.Absent(err) && !errors.Is(err, errOutOfSight) && !errors.Is(err, unix.EACCES) {
		a.events.lostAt = a.now
	}
}

// addToRound has a folder worked on before its area's size is next published.
func (a *account) addToRound(f *folder) {
	area := f.area
	if len(area.round) == 0 {
		area.roundStarted, area.roundCost = a.now, 0
	}
	area.round = append(area.round, f)
}

// listInThisRound has a folder listed before its area's size is next published.
func (a *account) listInThisRound(f *folder) {
	a.noteAll(f)
	if f.area != nil {
		a.addToRound(f)
	}
}

// queueFirstListing sees to it that a folder which has never been listed will be.
func (a *account) queueFirstListing(f *folder) {
	area := f.area
	if area == nil || f.job != nil {
		return
	}
	// A folder that is older than the account is left to its area's first survey, unless that is over.
	if f.undiscovered && !area.isMeasured() {
		// A survey that has not begun yet will collect the folder by itself.
		if area.survey != nil {
			area.survey.folders = append(area.survey.folders, f)
		}
		return
	}
	// The area's size lacks this folder until it is listed, so it joins the present round.
	if f.changes == nil {
		f.changes = &changes{}
	}
	a.addToRound(f)
}
