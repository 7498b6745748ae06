package account

import (
	"path"
	"time"
	"unique"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account/internal/openfiles"
)

// A write to a file that stays open brings no event, so such files are polled. Most are found among the descriptors in /proc.
// The others are watched by name: a file that was created and not yet closed, one with holes, and one that was found to have grown.

// look is how widely a pass looks for such writes. It looks wider when the remainder has moved, which check.go explains.
type look int

const (
	busyFiles    look = iota // the known files that have changed lately
	quietFiles               // all the known files
	everyProcess             // and a scan of /proc for more
)

const (
	// The remainder calls for a scan when it has moved by more than an average pass's changes, within these bounds.
	minScanTolerance, maxScanTolerance = 64 << 10, stampTolerance
	averagedPasses                     = 8
	// Such scans are minScanGap apart, or as much more as their cost demands. But timestamps wait for them, so after maxScanWait
	// one is made anyway, on up to half a core. Otherwise one pod with many descriptors could make every area's numbers old.
	minScanGap, maxScanWait = 200 * time.Millisecond, 2 * time.Second
	// Changes that cancel out do not move the remainder. So the quiet files are polled, and /proc is scanned, this often in any case.
	routinePollGap, routineScanGap = 10 * time.Second, 10 * time.Minute
	// At most maxWatched files are watched by name, each until it has not changed for watchFor.
	maxWatched, watchFor = 1024, 10 * time.Minute
)

type writers struct {
	open openfiles.Set
	// watched has when each file last changed.
	watched map[watchedFile]time.Time
	deleted []DeletedFile

	// The last time that the quiet files were polled, and that /proc was scanned.
	polled, scanned lastLook
	// awaitsScan is true while the remainder calls for a scan that has to wait.
	awaitsScan bool
	// hasDrifted is true if the remainder may have moved at all since the last scan. firstLook then scans again at leisure.
	hasDrifted bool
	// usualChange is the average of the bytes that the last passes have counted, and lastCounted their sum at the last one.
	usualChange, lastCounted int64
	// hasEvents is true with fanotify. Timestamps then rest on the scans, and otherwise on surveys.
	hasEvents bool
	// maxScanGap is for the scans after a drift.
	maxScanGap time.Duration
}

type watchedFile struct {
	folder *folder
	name   string
}

type lastLook struct {
	at   time.Time
	cost time.Duration
	// level is where the remainder stood afterwards.
	level level
}

func (a *account) initWriters() {
	w := &a.writers
	w.watched, w.maxScanGap = map[watchedFile]time.Time{}, a.limits.maxScanGap
	w.open.Owner = a.options.Owner
	// noteWrites has the set poll and scan, and the set calls this for each open file that is new or has changed its size.
	w.open.Changed = func(f *openfiles.File) {
		if !f.Deleted {
			a.notePath(f.Path, change{by: unique.Make(f.Owner)})
		}
	}
	w.open.Locate = func(device uint64, p string) (string, bool) {
		if overlay, isOverlay := a.planInUse.Overlays[stats.Device(device)]; isOverlay {
			return path.Join(overlay.Upper, p), true
		}
		return p, stats.Device(device) == a.device
	}
}

// watchAs is how often a watched file is polled at first.
type watchAs int

const (
	asBusy  watchAs = iota // in every pass, until it has not changed for openfiles.BusyFor
	asQuiet                // only with the quiet files
)

// watch has a file polled by its name. If there is no room, a busy file takes the place of any other.
func (a *account) watch(f *folder, name dirfd.Name, as watchAs) {
	watched, key := a.writers.watched, watchedFile{f, name.String()}
	_, isWatched := watched[key]
	if a.events.listener == nil || isWatched && as == asQuiet {
		return
	}
	if !isWatched && len(watched) >= maxWatched {
		if as == asQuiet {
			return
		}
		for other := range watched {
			delete(watched, other)
			break
		}
	}
	if watched[key] = a.now; as == asQuiet {
		watched[key] = a.now.Add(-openfiles.BusyFor)
	}
}

func (a *account) unwatch(f *folder, name dirfd.Name) {
	delete(a.writers.watched, watchedFile{f, string(name.Bytes())})
}

// firstLook returns how widely a pass looks before it knows the remainder.
func (w *writers) firstLook(now time.Time, isUrgent bool) look {
	sinceScan := now.Sub(w.scanned.at)
	afterDrift := min(max(pace.Interval(w.scanned.cost, auditCPU), time.Second), w.maxScanGap)
	switch {
	case sinceScan >= routineScanGap, w.hasDrifted && sinceScan >= afterDrift, isUrgent && w.mayScan(now):
		return everyProcess
	case now.Sub(w.polled.at) >= routinePollGap:
		return quietFiles
	}
	return busyFiles
}

func (w *writers) mayScan(now time.Time) bool {
	gap := max(minScanGap, pace.Interval(w.scanned.cost, recountCPU))
	if w.hasEvents {
		gap = min(max(minScanGap, pace.Interval(w.scanned.cost, searchCPU)), max(maxScanWait, 2*w.scanned.cost))
	}
	return now.Sub(w.scanned.at) >= gap
}

// recordLook takes the outcome of a pass: the look that it made, the remainder that it saw, and all that is counted now.
func (w *writers) recordLook(done look, seen level, counted int64) {
	w.usualChange += (abs(counted-w.lastCounted) - w.usualChange) / averagedPasses
	w.lastCounted = counted

	// Each kind of look has a level from which later moves are measured. Making the look sets it, and other passes narrow it.
	if done >= quietFiles {
		w.polled.level = seen
	} else {
		w.polled.level = w.polled.level.narrowedBy(seen)
	}
	if done == everyProcess {
		// If the disk changed during the scan, the level is a range, and a move within that range would never show.
		w.scanned.level, w.hasDrifted = seen, seen.low != seen.high
	} else {
		w.scanned.level = w.scanned.level.narrowedBy(seen)
		w.hasDrifted = w.hasDrifted || !seen.isNear(w.scanned.level, 0)
	}
}

// callsForScan reports whether the remainder has moved far since the last scan. Far is more than 64 KiB on a quiet disk.
// On a busy one, writes that a pass catches halfway move it too, so far is more than a pass's usual changes. But a move
// that stops timestamps is always far, and so are minNotableInodes new inodes.
func (w *writers) callsForScan(seen level) bool {
	tolerance := min(max(w.usualChange, minScanTolerance), maxScanTolerance)
	return !seen.isNear(w.scanned.level, tolerance) || seen.inodes-w.scanned.level.inodes >= minNotableInodes
}

// widerLook returns the look that may explain a move of the remainder, or done if the pass is to look no further.
//
//	The remainder has moved             The next look
//	not at all                          none
//	a little since the last poll        quietFiles, as often as its cost allows
//	far since the last scan             quietFiles, and if that does not explain it, everyProcess
//
// awaitsScan is true if that scan is needed, and the last one is too recent to allow it.
func (w *writers) widerLook(now time.Time, done look, seen level, isLagging bool) (wider look, awaitsScan bool) {
	callsForScan := w.callsForScan(seen)
	switch {
	case done == everyProcess:
		return done, false
	case isLagging && now.Sub(w.scanned.at) < maxScanWait:
		// The changes that are still to be counted are the likelier cause.
		return done, false
	case callsForScan && done == busyFiles:
		// The cheaper look comes first.
		return quietFiles, false
	case callsForScan && w.mayScan(now):
		return everyProcess, false
	case callsForScan:
		// With no events, timestamps rest on surveys and need not wait.
		return done, w.hasEvents
	case !seen.isNear(w.polled.level, 0) && now.Sub(w.polled.at) >= pace.Interval(w.polled.cost, recountCPU):
		// A move that is too small for a scan is still worth a poll.
		return quietFiles, false
	}
	return done, false
}

// noteWrites polls the files that a look covers, and notes those that have changed on their folders.
func (a *account) noteWrites(look look) {
	w := &a.writers
	poll := func() {
		a.pollWatched(look >= quietFiles)
		// A file that was renamed or deleted has to be located again.
		if moved := w.open.Poll(look >= quietFiles); len(moved) > 0 && look < everyProcess {
			w.open.Scan(moved)
		}
	}
	if look == busyFiles {
		poll()
		return
	}
	w.polled.at, w.polled.cost = a.now, pace.Cost(poll)
	if look == everyProcess {
		// If /proc cannot be listed, the surveys are left to find the writers.
		w.scanned.at, w.scanned.cost = a.now, pace.Cost(func() { _ = w.open.ScanAll() })
	}
}

func (a *account) pollWatched(quietToo bool) {
	for file, changedAt := range a.writers.watched {
		quietFor := a.now.Sub(changedAt)
		switch {
		case quietFor >= watchFor || a.byHandle[file.folder.handle] != file.folder:
			delete(a.writers.watched, file)
		case file.folder.area != nil && (quietToo || quietFor < openfiles.BusyFor) && a.hasChangedSize(file):
			a.writers.watched[file] = a.now
			a.noteName(file.folder, file.name, change{})
		}
	}
}

// hasChangedSize reports whether a watched file may differ from what its folder has counted.
func (a *account) hasChangedSize(watched watchedFile) bool {
	dir, err := a.mounts.openFolder(watched.folder)
	if err != nil {
		return false
	}
	defer dir.Close()
	name := dirfd.NewName(watched.name)
	stat, err := dir.Entry(name, uint64(a.device))
	if err != nil {
		delete(a.writers.watched, watched)
		return false
	}
	if named, found := watched.folder.named[watched.name]; found {
		return named.bytes != stat.Bytes()
	}
	if indexed, found := watched.folder.index[hashName(name)]; found {
		return indexed.bytes != stat.Bytes()
	}
	// A small file in a folder with no index has no size of its own to compare. One more listing gives the folder an index.
	_, isChanging := a.changing[watched.folder]
	return isChanging || stat.Bytes() >= a.largeFrom
}

// sumDeleted lists the files that are deleted and still open in w.deleted, and returns their sum.
func (w *writers) sumDeleted() (total amount) {
	w.deleted = deletedIn(&w.open)
	for _, file := range w.deleted {
		total = total.plus(amount{file.Bytes, file.Inodes})
	}
	return total
}
