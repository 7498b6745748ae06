package account

import (
	"errors"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

// This file has the state of one disk's account, and applies a new Plan to it. doc.go tells how the account works. In
// short, it is a tree of folders with their sizes. The folders that the plan marks cut the tree into areas, each with
// one size and one timestamp, and one goroutine brings it up to date in passes (pass.go).

// account is all that is known of one filesystem. Only its disk's goroutine uses it.
type account struct {
	*disk
	// now is the start of the present pass, and notedUntil that of the pass before. The earlier pass took all the news
	// of changes up to its start, so a change that this pass learns of happened after notedUntil.
	now, notedUntil time.Time
	// startedAt is when the account began, in Unix nanoseconds. A file that was born later is growth.
	startedAt int64

	planInUse *Plan
	marks     *markTree // the plan's marks, as a tree (plan.go)
	mounts    mounts    // how the disk's folders are opened (mounts.go)
	events    events    // the state of fanotify (events.go)
	unplaced  unplaced  // events whose folders are not known yet (unplaced.go)
	writers   writers   // files that may be written with no event (writers.go)

	// tops has the topmost folder of each of the plan's mounts, by its path.
	tops map[string]*folder
	// byHandle has every folder that events can name. Without fanotify it is empty.
	byHandle map[dirfd.Handle]*folder
	// changing has the folders that have changed lately. detached has those that were deleted or moved, and have not
	// turned up anywhere else yet. Both say when.
	changing, detached map[*folder]time.Time
	// folders and indexedFiles count what is held in memory, for the bounds in limits.go.
	folders, indexedFiles int
	// largeFrom is the size from which a file is remembered by its name.
	largeFrom int64

	// areas is in the order of their paths unless areasMoved.
	areas      []*area
	areasMoved bool
	// surveys limits the CPU for reading whole areas (schedule.go).
	surveys surveyBudgets
	// overdueServedAt is when overdue tasks last went first (work.go).
	overdueServedAt time.Time
	// unreached says why, for each marked path with Priority that could not be looked up.
	unreached map[string]string
	// measuring is true until every area has had its first survey.
	measuring bool

	shared sharedFiles
	clones clones
	// total is the size of all areas, with a linked file once. It rises during the first reading of the disk, though
	// the disk does not fill. discovered is that part of it: the files that were there before the account began.
	// check.go leaves it out when it compares the total with statfs.
	total, discovered amount
	balance           balance
	// statfsErr is why the last pass could not check the total against statfs, or nil if it could.
	statfsErr error

	buffer   []byte
	cadvisor walk.Cadvisor
}

func newAccount(d *disk) *account {
	a := &account{
		disk: d, startedAt: time.Now().UnixNano(), measuring: true, buffer: make([]byte, walk.BufferSize),
		tops: map[string]*folder{}, byHandle: map[dirfd.Handle]*folder{}, changing: map[*folder]time.Time{}, detached: map[*folder]time.Time{},
		surveys: newSurveyBudgets(d.limits), shared: newSharedFiles(), clones: clones{files: map[*sharedFile]struct{}{}},
	}
	a.mounts.host = d.options.Host
	a.events.muted = map[*folder]time.Time{}
	a.initWriters()
	return a
}

// mustStartOver reports whether the folders that are known cannot be kept: the disk is now seen through other mounts, or
// fanotify, which could not be started at first, now can.
func (a *account) mustStartOver(plan *Plan) bool {
	return len(a.tops) > 0 && (!a.mounts.haveSameRootsAs(plan.Mounts) || a.canListenNow())
}

func (a *account) startOver() *account {
	a.close()
	fresh := newAccount(a.disk)
	fresh.events.overflows = a.events.overflows
	return fresh
}

func (a *account) close() {
	for _, top := range a.tops {
		top.each(a.endJob)
	}
	for f := range a.detached {
		f.each(a.endJob)
	}
	a.events.listener.close()
	a.mounts.close()
	a.cadvisor.Close()
}

// usePlan opens the disk if need be, and cuts the areas anew if the plan has changed.
func (a *account) usePlan(plan *Plan) error {
	if len(a.tops) == 0 {
		if err := a.open(plan); err != nil {
			return err
		}
	}
	changed := plan != a.planInUse
	if changed {
		if a.planInUse != nil && len(plan.Overlays)+len(a.planInUse.Overlays) > 0 {
			a.writers.open.ForgetLocations()
		}
		a.planInUse, a.marks = plan, newMarkTree(plan.Marks)
		a.mounts.use(plan.Mounts)
		for _, top := range a.tops {
			a.place(top, false)
		}
	}
	// With no events, nothing else would tell that a marked folder has appeared in a part of the disk that is not read.
	if changed || a.events.listener == nil || len(a.unreached) > 0 {
		a.reachMarks(changed)
	}
	a.watchOverlays(changed)
	return nil
}

// reachMarks looks up the marked folders on the disk, so that each that exists becomes an area. It does so for all of
// them, or only for those with Priority.
func (a *account) reachMarks(all bool) {
	a.unreached = nil
	for p, mark := range a.planInUse.Marks {
		if !all && !mark.Priority {
			continue
		}
		if _, err := a.reach(p); err != nil && mark.Priority && !errors.Is(err, errOutOfSight) {
			if a.unreached == nil {
				a.unreached = map[string]string{}
			}
			a.unreached[p] = "look for its folder: " + err.Error()
		}
	}
}

// A file is large from 1/maxLargeFiles of the disk's capacity, and never below minLargeFile: from 10 MB on a disk of 1 TB. So
// however large a disk is, no more than about maxLargeFiles such files fit on it.
const minLargeFile, maxLargeFiles = 1 << 20, 100_000

// open opens the disk's mounts, starts fanotify, and makes the top folder of each mount.
func (a *account) open(plan *Plan) error {
	dirfd.AwaitFileClock() // Otherwise a file made just after the first reading could be dated before startedAt, and be no growth.
	if err := a.mounts.open(plan.Mounts); err != nil {
		return err
	}
	a.largeFrom = max(minLargeFile, a.mounts.capacity.bytes/maxLargeFiles)
	a.startListening()
	for _, mount := range a.mounts.list {
		top := &folder{name: mount.Root, undiscovered: true}
		if a.events.listener != nil {
			top.handle = mount.handle
		}
		a.register(top)
		a.tops[mount.Root] = top
	}
	return nil
}
