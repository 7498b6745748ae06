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

// A write to a file that stays open brings no fanotify event, so the sizes of such files are polled. A file that has
// changed is noted on its folder, just as for an event (changes.go). There are two sets of files:
//
//   - Open files are found among the descriptors in /proc, by a scan (package openfiles).
//   - Watched files are polled by name, with no scan: one that was created and not yet closed, one with holes, and one
//     that was found to have grown (files.go).
//
// A file is busy if it has changed within openfiles.BusyFor, and quiet otherwise. looks.go decides when the quiet files
// are polled, and when /proc is scanned.

// At most maxWatched files are watched by name, each until it has not changed for watchFor.
const maxWatched, watchFor = 1024, 10 * time.Minute

// writers has the files that are polled.
type writers struct {
	open openfiles.Set
	// watched has when each file last changed.
	watched map[watchedFile]time.Time
	deleted []DeletedFile

	// The rest is the state of looks.go.
	//
	// polled is the last poll of the quiet files, and scanned the last scan of /proc.
	polled, scanned lastLook
	// awaitsScan is true while statfs shows a write that only a scan can find, and the last scan is too recent for
	// another.
	awaitsScan bool
	// owesScan is true from a call of Accounts.Refresh until the next scan.
	owesScan bool
	// hasDrifted is true if any write, however small, may have been missed since the last scan. That brings one, in no
	// hurry.
	hasDrifted bool
	// usualChange is the average of the bytes that the last passes have counted, and lastCounted their sum at the last one.
	usualChange, lastCounted int64
	// hasEvents is true with fanotify. Timestamps then rest on the scans, and otherwise on surveys.
	hasEvents bool
	// latestDriftScan is that of the account's limits.
	latestDriftScan time.Duration
}

type watchedFile struct {
	folder *folder
	name   string
}

func (a *account) initWriters() {
	w := &a.writers
	w.watched, w.latestDriftScan = map[watchedFile]time.Time{}, a.limits.latestDriftScan
	w.open.Owner = a.options.Owner
	// noteWrites has the set poll and scan, and the set calls this for each open file that is new or has changed its size.
	w.open.Changed = func(f *openfiles.File) {
		if !f.Deleted {
			a.notePath(f.Path, change{by: unique.Make(f.Owner)})
		}
	}
	// A file that is open through an overlay has its blocks in the overlay's upper folder.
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
	watched[key] = a.now
	if as == asQuiet {
		watched[key] = a.now.Add(-openfiles.BusyFor) // A change that long ago makes it quiet.
	}
}

func (a *account) unwatch(f *folder, name dirfd.Name) {
	delete(a.writers.watched, watchedFile{f, string(name.Bytes())})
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
		w.owesScan = false
	}
}

func (a *account) pollWatched(quietToo bool) {
	for file, changedAt := range a.writers.watched {
		quietFor := a.now.Sub(changedAt)
		isDue := quietToo || quietFor < openfiles.BusyFor
		switch {
		case quietFor >= watchFor || a.byHandle[file.folder.handle] != file.folder:
			// The file has long been quiet, or the account has forgotten its folder.
			delete(a.writers.watched, file)
		case file.folder.area != nil && isDue && a.hasChangedSize(file):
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
	// A small file in a folder with no index has no size of its own to compare. One more listing gives the folder an index,
	// if there is room for that.
	_, isChanging := a.changing[watched.folder]
	wouldGetIndex := isChanging && a.hasRoomForIndex(watched.folder, int(watched.folder.sum.inodes))
	hasBecomeLarge := stat.Bytes() >= a.largeFrom
	return wouldGetIndex || hasBecomeLarge
}

// sumDeleted lists the files that are deleted and still open in w.deleted, and returns their sum.
func (w *writers) sumDeleted() (total amount) {
	w.deleted = deletedIn(&w.open)
	for _, file := range w.deleted {
		total = total.plus(amount{file.Bytes, file.Inodes})
	}
	return total
}
