package usage

import (
	"cmp"
	"context"
	"maps"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/linux/xfs"
	"github.com/plimsoll-io/plimsoll/internal/pace"
	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats"
)

// The bounds on how many jobs of one filesystem run at once. With two, one hung tree stops no other.
const minWorkers, maxWorkers = 2, 4

// filesystem measures the trees on one filesystem, in the passes that doc.go describes. It has goroutines of
// its own, so that a disk that hangs delays no other. A job is the work of bringing one tree up to date.
type filesystem struct {
	tracker  *Tracker
	device   stats.Device
	ctx      context.Context
	stop     context.CancelFunc
	pool     *pace.Pool
	cadvisor walk.Cadvisor
	passSoon beat.Alarm
	// passed is at the start of the last pass that has ended. passingSince is nil between passes.
	passed       beat.Mark
	passingSince atomic.Pointer[time.Time]
	// restEnd is when the last rest between passes ended, or will at the latest. No tree is slow for having rested.
	restEnd atomic.Pointer[time.Time]

	// Only the goroutine in run uses these.
	openFiles     *openFiles     // the files that are open for writing, which grow with no event
	outside       *outsideGrowth // the growth of the folders that are in no tree
	balance       balance        // checks that the changes found add up to what statfs shows
	searchTrigger searchTrigger
	unexplained   unexplainedGrowth
	unbooked      int64        // the most that XFS may hold in reserve beyond what is booked
	xfs           xfs.Geometry // zero on any other filesystem
	deletedFiles  int64        // how many were open at the last pass
	settled       bool         // the last pass left nothing to do or to explain
	passMounts    *mountMap    // mounts, as it was at the start of the current pass

	// mu guards the fields below, and the trees. It is never locked during I/O.
	mu     sync.Mutex
	mounts *mountMap
	trees  map[string]*tree
	all    []*tree // the same trees, for each pass to go through quickly
	// folders has the trees that each indexed folder is in. A folder that moves between two trees is
	// in both for a moment, since each tree is updated separately.
	folders map[dirfd.Key][]*tree
	// Only the goroutine in run writes the next three fields, so it reads them without mu.
	listener                *listener // nil without fanotify
	fanotify, overlayEvents feature   // whether fanotify works at all, and for writes through an overlay
	// joined is the size at which trees were first measured, less that at which trees were dropped. Neither is growth.
	joined      amount
	unmeasured  unmeasured           // of the trees that joined or left since the last pass
	hostReserve reserve              // of the files outside the trees
	recovery    pace.Budget          // for finding the changes whose events were lost
	polled      map[string]time.Time // the files of Tracker.Poll, and when each was last asked for or changed
	summary     Filesystem
}

func newFilesystem(t *Tracker, device stats.Device) *filesystem {
	fs := &filesystem{
		tracker: t, device: device, passSoon: make(beat.Alarm, 1), pool: pace.NewPool(min(max(runtime.GOMAXPROCS(0), minWorkers), maxWorkers)),
		polled: map[string]time.Time{}, folders: map[dirfd.Key][]*tree{}, summary: Filesystem{Device: device},
	}
	fs.openFiles, fs.outside = newOpenFiles(fs), newOutsideGrowth(fs.outsideChanged, fs.rootChanged)
	fs.restEnd.Store(new(time.Time))
	fs.ctx, fs.stop = context.WithCancel(t.ctx)
	return fs
}

// set replaces the filesystem's mounts and trees. A tree that stays keeps its index.
func (fs *filesystem) set(mounts *mountMap, roots []mountedRoot) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	old := fs.trees
	fs.mounts, fs.trees = mounts, make(map[string]*tree, len(roots))
	for _, root := range roots {
		t := cmp.Or(old[root.Path], fs.trees[root.Path])
		if t == nil {
			t = newTree(fs, root)
			fs.passSoon.Ring()
		}
		// A mount hides or uncovers files with no fanotify event.
		if t.root.mountsInside != root.mountsInside {
			t.eventsLostAt = time.Now()
		}
		t.root, fs.trees[root.Path] = root, t
	}
	for path, t := range old {
		if fs.trees[path] == nil {
			t.remove()
		}
	}
	fs.all = slices.Collect(maps.Values(fs.trees))
}

// refresh marks trees as urgent, which has the next pass measure them whatever their CPU budget.
func (fs *filesystem) refresh(paths []string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, path := range paths {
		if t := fs.trees[path]; t != nil && !t.urgent {
			t.urgent = true
			fs.passSoon.Ring()
		}
	}
}

func (fs *filesystem) run() {
	for fs.ctx.Err() == nil {
		started := time.Now()
		fs.passingSince.Store(&started)
		// A pass that may have missed a change is repeated with a wider search, if the CPU budget allows one.
		for done := busyFiles; ; {
			wider := fs.openFiles.affordable(fs.pass(done))
			if wider <= done {
				break
			}
			done = wider
		}
		fs.passingSince.Store(nil)
		fs.passed.Set(started)
		fs.awaitPass()
	}
	fs.set(nil, nil)
	if fs.listener != nil {
		fs.listener.running.Wait()
		fs.listener.group.Close()
		fs.listener.closes.Close()
	}
	fs.cadvisor.Close()
}

// awaitPass returns when the next pass is due or has been asked for.
func (fs *filesystem) awaitPass() {
	if !fs.settled {
		fs.passSoon.Sleep(fs.ctx, passEvery)
		return
	}
	fs.restEnd.Store(new(time.Now().Add(restFor)))
	fs.passSoon.Sleep(fs.ctx, restFor)
	fs.restEnd.Store(new(time.Now()))
	fs.balance.restedUntil(time.Now().Add(-beat.Period))
}

// pass applies what has changed since the last pass, with a search of the open files that is at least so wide. It returns the
// search that may explain what else statfs shows.
func (fs *filesystem) pass(width search) (needed search) {
	started := time.Now()
	fs.mu.Lock()
	mounts, urgent := fs.mounts, false
	for _, t := range fs.all {
		urgent = urgent || t.urgent
	}
	maps.DeleteFunc(fs.polled, func(_ string, at time.Time) bool { return started.Sub(at) > pollFor })
	for file := range fs.polled {
		fs.outside.noteWrite(file, &writer{})
	}
	fs.mu.Unlock()
	if mounts != fs.passMounts {
		fs.useMounts(mounts)
	}
	fs.tryFeatures(started)

	// Learn where things have changed: from fanotify, and from the sizes of open files. Both leave hints on the trees.
	before, _, errBefore := statfs(mounts)
	events := fs.listener.take(mounts)
	if urgent {
		width = max(width, fs.openFiles.affordable(allProcesses))
	}
	width = fs.openFiles.update(events.openers, width)
	scanned := width == allProcesses
	// Measure those places: outside the trees, and then in them. The pass does not wait for a long job.
	fs.outside.update(mounts, events)
	runQuickJobs(fs.startJobs(started, scanned))
	after, capacity, errAfter := statfs(mounts)
	deleted, held, deletedTotal := fs.openFiles.deleted()
	grown := fs.outside.shares(started)
	// A scan can come upon a file that was deleted long ago.
	fs.outside.unmeasured.freed = fs.outside.unmeasured.freed || scanned && deletedTotal.inodes > fs.deletedFiles
	fs.deletedFiles = deletedTotal.inodes

	// Compare all that is accounted for with statfs, and publish the result.
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.settled = false
	if errBefore == nil && errAfter == nil {
		known := fs.accountedFor(fs.outside.total.plus(deletedTotal))
		needed = fs.compare(started, before, after, capacity, known, width)
		// The later reading is the one that the numbers can be taken from with nothing left over below zero.
		fs.summary.Used = after.at(started)
	}
	fs.summary.Deleted, fs.summary.Held, fs.summary.Grown = deleted, held, grown
	fs.summary.Crowded = slices.Sorted(maps.Keys(fs.openFiles.set.OverLimit))
	fs.tracker.changes.Add(1)
	return needed
}

// compare checks a pass's changes against statfs, and advances the timestamps as far as that allows. The caller locks fs.mu.
func (fs *filesystem) compare(started time.Time, before, after, capacity amount, known accounted, done search) (needed search) {
	gapOf := func(used amount) amount {
		used.bytes -= used.inodes * int64(fs.xfs.InodeSize) // XFS counts its inodes as used space, and ext4 does not.
		return used.minus(known.total)
	}
	low, high := gapOf(before).least(gapOf(after)), gapOf(before).most(gapOf(after))
	gap := fs.bookReserves(started, bounds{low.bytes, high.bytes})
	fs.balance.update(started, gap, known)
	fs.unexplained.update(started, amount{gap.low, low.inodes}, amount{gap.high, high.inodes}, capacity, known)

	s := &fs.summary
	s.Unexplained, s.HostReservedBytes = fs.unexplained.at(started), fs.hostReserve.bytes
	s.UntracedAt = later(fs.balance.untracedAt, fs.outside.lostAt)
	needed = fs.searchTrigger.update(gap, known.total.bytes, done)
	if needed == allProcesses {
		return needed
	}
	for _, t := range fs.all {
		if fs.balance.verifies(t.checkedAt) {
			t.verifiedAt = started
		}
	}
	if fs.listener != nil && fs.balance.addsUp() && len(fs.outside.backlog) == 0 {
		s.ToldUntil, fs.settled = started, known.complete && !known.lagging && !fs.unexplained.needsAudit && fs.balance.atRest(started)
	}
	return needed
}

// useMounts makes passes use the mounts and roots of the latest Tracker.Set.
func (fs *filesystem) useMounts(mounts *mountMap) {
	// Which tree an open file is in depends on the overlays' upper folders.
	if fs.passMounts != nil && !maps.Equal(mounts.uppers, fs.passMounts.uppers) {
		fs.openFiles.set.ForgetLocations()
	}
	fs.passMounts = mounts
	if fs.listener != nil {
		// The fanotify mark is gone if the filesystem was unmounted and came back with the same device
		// number. Should marking fail, the changes no longer add up to statfs, and audits find them.
		_ = mounts.withMount(fs.listener.group.Watch)
	}
	fs.outside.dropFoldersInTrees(mounts)
}

// outsideChanged passes on the names that have changed in a folder outside the trees.
func (fs *filesystem) outsideChanged(folder string, names []string) {
	fs.tracker.options.Changed(fs.device, folder, names)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for file := range fs.polled {
		if path.Dir(file) == folder && slices.Contains(names, path.Base(file)) {
			fs.polled[file] = time.Now()
		}
	}
}

// rootChanged is called when a tree's own folder was created, moved or deleted.
func (fs *filesystem) rootChanged(root string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if t := fs.trees[root]; t != nil {
		t.recheckRoot = true
	}
}

func statfs(mounts *mountMap) (used, capacity amount, err error) {
	var raw unix.Statfs_t
	err = mounts.withMount(func(dir dirfd.Dir) error { return unix.Fstatfs(int(dir), &raw) })
	capacity = amount{int64(raw.Blocks) * raw.Frsize, int64(raw.Files)}
	return capacity.minus(amount{int64(raw.Bfree) * raw.Frsize, int64(raw.Ffree)}), capacity, err
}

// describe adds the filesystem and its trees to a snapshot.
func (fs *filesystem) describe(now time.Time, s *Snapshot) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	summary := fs.summary
	if fs.fanotify.err != nil {
		summary.Walked = fs.fanotify.err.Error()
	}
	for path, t := range fs.trees {
		s.Trees[path] = t.describe(now)
		if err := t.notifyErr(); err != nil {
			summary.Walked = max(summary.Walked, err.Error()) // The same one of several, in whatever order they come.
		}
	}
	s.Filesystems = append(s.Filesystems, summary)
}
