package usage

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats/usage/internal/index"
)

const (
	maxOutsideFolders = 1024     // past it, the half that has grown least is forgotten
	inodeWeight       = 4096     // the bytes that one new file counts for in that ranking
	maxOutsideFiles   = 16384    // past it, small files are merged into their folders' sums
	firstMergeSize    = 64 << 10 // the size under which they are merged; it is raised until enough are
	maxBacklog        = 4096     // the folders with events that wait for a later pass; further ones are lost
	maxPolled         = 64       // the files of Tracker.Poll
	spotChecks        = 16       // the files that each pass checks in one folder, since not every change has an event
)

const (
	// maxVisitTime is how long one pass spends on the folders with events.
	maxVisitTime = passWait / 2
	// pollFor is how long after its last change a file of Tracker.Poll is still polled.
	pollFor = 5 * time.Minute
)

// writer is the owner of a process that made a change. known is false if the process had exited.
type writer struct {
	owner string
	known bool
}

// change says that a name outside the trees may have changed.
type change struct {
	by      *writer
	arrived bool // the name was created or moved here
	created bool // its first event was its creation, so no earlier file had the name
}

// after returns the sum of a change and an earlier one of the same name, which may be the zero value.
func (c change) after(earlier change) change {
	if earlier.by != nil {
		c.arrived, c.created = c.arrived || earlier.arrived, earlier.created
	}
	return c
}

// outsideGrowth records how much the folders outside the trees have grown, and who wrote to them. It never
// walks, because a hostPath may be "/". It knows only the files that have been written since the start.
type outsideGrowth struct {
	startedAt int64                        // in nanoseconds, by the clock that gives files their birth times
	folders   map[uint64]*outsideFolder    // by inode
	files     int                          // how many files the folders have records of
	written   map[string]map[string]change // the open files that changed, by their folder's fsPath
	total     amount                       // all growth seen, including that of forgotten folders
	// backlog has the names with events that have not been looked at yet, by folder.
	backlog map[dirfd.Handle]map[string]change
	// unmeasured gathers the changes of files whose earlier size is not known, until a pass takes it.
	unmeasured unmeasured
	lostAt     time.Time
	// wrote gathers how much files have grown, and how many did, until a pass takes it.
	wrote amount
	// linked gathers the changes of files with hard links, by inode, until a pass passes them on to the trees.
	linked map[uint64]linkedChange

	// changed is told of the names that have changed in a folder, and rootChanged of those that are the roots of trees.
	changed     func(fsPath string, names []string)
	rootChanged func(root string)
}

type outsideFolder struct {
	handle           dirfd.Handle // empty if no event has named the folder
	fsPath, hostPath string
	bytes            int64 // of the folder itself
	files            map[string]outsideFile
	merged           map[writer]amount // the growth of the files that no longer have records of their own
	sums             map[writer]amount // caches the result of growth
}

type outsideFile struct {
	base, size amount // the file has grown from base to size
	by         writer
	link       *hardLink // nil unless it has other names
	maybeNew   bool      // it was born after the start, so its base may yet prove to be zero
}

func newOutsideGrowth(changed func(string, []string), rootChanged func(string)) *outsideGrowth {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // This clock always exists.
	return &outsideGrowth{
		startedAt: now.Nano(), changed: changed, rootChanged: rootChanged, linked: map[uint64]linkedChange{},
		folders: map[uint64]*outsideFolder{}, written: map[string]map[string]change{}, backlog: map[dirfd.Handle]map[string]change{},
	}
}

// noteWrite has the next update look at an open file.
func (o *outsideGrowth) noteWrite(fsPath string, by *writer) {
	folder := path.Dir(fsPath)
	if o.written[folder] == nil {
		o.written[folder] = map[string]change{}
	}
	o.written[folder][path.Base(fsPath)] = change{by: by}
}

// update looks at the names that events and open files point to, and spot-checks one folder.
func (o *outsideGrowth) update(mounts *mountMap, events passEvents) {
	started := time.Now()
	for handle, names := range events.outside {
		if o.backlog[handle] == nil && len(o.backlog) < maxBacklog {
			o.backlog[handle] = names
		} else if waiting := o.backlog[handle]; waiting != nil && len(waiting) < maxOutsideEvents {
			for name, c := range names {
				waiting[name] = c.after(waiting[name])
			}
		} else {
			events.lost = true
		}
	}
	if events.lost {
		o.lostAt = started
	}
	for handle, names := range o.backlog {
		if time.Since(started) > maxVisitTime {
			break
		}
		o.visit(mounts, handle, "", names, true)
		delete(o.backlog, handle)
	}
	// An open file can be seen before the event of its creation. Were it merged in between, it would count twice.
	o.trim()
	for fsPath, names := range o.written {
		o.visit(mounts, "", fsPath, names, false)
	}
	clear(o.written)
	for inode, f := range o.folders {
		names := map[string]change{}
		for name := range f.files {
			names[name] = change{by: &writer{}}
			if len(names) == spotChecks {
				break
			}
		}
		if found := o.visit(mounts, f.handle, f.fsPath, names, false); found != inode {
			o.drop(inode)
		}
		break // Ranging over a map starts at a random entry, so every folder is checked in time.
	}
}

// visit records the sizes of names in one folder, which it opens by handle or else by fsPath. It returns
// the folder's inode number, or 0 if the folder is gone or in a tree. fromEvents says that the names have surely changed.
func (o *outsideGrowth) visit(mounts *mountMap, handle dirfd.Handle, fsPath string, names map[string]change, fromEvents bool) uint64 {
	dir, fsPath, err := mounts.openFolder(handle, fsPath)
	if err != nil {
		o.unmeasured.freed = o.unmeasured.freed || fromEvents && dirfd.Absent(err)
		for inode, f := range o.folders {
			if handle != "" && f.handle == handle && dirfd.Absent(err) {
				o.drop(inode)
			}
		}
		return 0
	}
	defer dir.Close()
	self, err := dir.Stat()
	if _, _, inTree := mounts.treeOf(fsPath); inTree || err != nil {
		return 0
	}
	f := o.folders[self.Inode]
	if f == nil {
		f = &outsideFolder{bytes: self.Blocks * dirfd.BlockSize, files: map[string]outsideFile{}, merged: map[writer]amount{}}
		o.folders[self.Inode] = f
	}
	if f.fsPath != fsPath {
		f.fsPath = fsPath
		f.hostPath, _ = mounts.ToHost(fsPath)
	}
	f.handle, f.sums = cmp.Or(handle, f.handle), nil
	o.total.bytes += self.Blocks*dirfd.BlockSize - f.bytes
	f.bytes = self.Blocks * dirfd.BlockSize
	var changed []string
	for name, c := range names {
		before := f.files[name]
		if root, isRoot := mounts.roots[path.Join(fsPath, name)]; isRoot {
			o.rootChanged(root.Path)
			o.removeFile(f, name)
		} else {
			o.lookAt(dir, self.Device, f, name, c)
		}
		if fromEvents || f.files[name].size != before.size {
			changed = append(changed, name)
		}
	}
	if len(changed) > 0 {
		o.changed(fsPath, changed)
	}
	if len(f.files)+len(f.merged) == 0 {
		delete(o.folders, self.Inode)
	}
	return self.Inode
}

// lookAt brings the record of one name up to date.
func (o *outsideGrowth) lookAt(dir dirfd.Dir, device uint64, f *outsideFolder, name string, c change) {
	before, known := f.files[name]
	total := o.total
	stat, link, err := statWithLink(dir, device, name)
	switch {
	case err == nil:
		o.recordFile(f, name, stat, link, c)
	case dirfd.Absent(err) && known:
		o.removeFile(f, name)
	case dirfd.Absent(err) && !c.arrived:
		o.removeMergedFile(f)
	}
	var doubt unmeasured
	if !known && !c.created {
		doubt.add(f.files[name].base.bytes)
	}
	if link = cmp.Or(link, before.link); link != nil && before.size != f.files[name].size {
		// The file may be counted under another name too, so its change may be in the accounts twice.
		booked := o.total.minus(total)
		doubt.add(max(-booked.bytes, 0))
		if sum, listed := o.linked[link.inode]; link.handle != "" && (listed || len(o.linked) < index.MaxShared) {
			o.linked[link.inode] = linkedChange{link.handle, sum.booked.plus(booked), sum.doubt.plus(doubt)}
			return
		}
	}
	o.unmeasured = o.unmeasured.plus(doubt)
}

// recordFile stores a file's size. An old file's growth counts from its first record, and a new one's from zero.
func (o *outsideGrowth) recordFile(f *outsideFolder, name string, stat dirfd.Stat, link *hardLink, c change) {
	size := amount{stat.Blocks * dirfd.BlockSize, 1}
	file, known := f.files[name]
	if known && stat.IsDir() {
		return // The visits of that folder follow its size.
	} else if !known {
		o.files++
		file.base, file.size = size, size
		file.maybeNew = (stat.Born >= o.startedAt || stat.Born == 0 && c.arrived) && (stat.Links == 1 || stat.IsDir())
	}
	// Unless the file has just arrived, it may be counted already, as one of those that were merged.
	if file.maybeNew && (c.arrived || len(f.merged) == 0) {
		o.total, o.wrote.bytes = o.total.plus(file.base), o.wrote.bytes+file.base.bytes
		file.base, file.maybeNew = amount{}, false
	}
	if c.by.known && (!file.by.known || size.bytes > file.size.bytes) {
		file.by = *c.by
	}
	if grown := size.bytes - file.size.bytes; grown > 0 || !known {
		o.wrote = o.wrote.plus(amount{grown, 1})
	}
	o.total = o.total.plus(size.minus(file.size))
	file.size, file.base, file.link = size, file.base.least(size), link
	f.files[name] = file
}

func (o *outsideGrowth) removeFile(f *outsideFolder, name string) {
	if file, known := f.files[name]; known {
		o.files--
		o.total = o.total.minus(file.size)
		delete(f.files, name)
	}
}

// removeMergedFile is for a deleted file that has no record. It subtracts a merged file of average size.
func (o *outsideGrowth) removeMergedFile(f *outsideFolder) {
	for by, sum := range f.merged {
		one := amount{sum.bytes / sum.inodes, 1}
		o.total, f.merged[by] = o.total.minus(one), sum.minus(one)
		if sum.inodes == 1 {
			delete(f.merged, by)
		}
		return
	}
}

// drop subtracts the growth of a folder that is gone, or that is now in a tree.
func (o *outsideGrowth) drop(inode uint64) {
	if f := o.folders[inode]; f != nil {
		for _, sum := range f.growth() {
			o.total = o.total.minus(sum)
		}
		o.files -= len(f.files)
		delete(o.folders, inode)
	}
}

func (o *outsideGrowth) dropFoldersInTrees(mounts *mountMap) {
	for inode, f := range o.folders {
		if _, _, inTree := mounts.treeOf(f.fsPath); inTree {
			o.drop(inode)
		}
	}
}

// trim keeps the records within maxOutsideFolders and maxOutsideFiles.
func (o *outsideGrowth) trim() {
	if len(o.folders) > maxOutsideFolders {
		weights := make(map[uint64]int64, len(o.folders))
		for inode, f := range o.folders {
			for _, sum := range f.growth() {
				weights[inode] += sum.bytes + sum.inodes*inodeWeight
			}
		}
		lightest := slices.SortedFunc(maps.Keys(o.folders), func(a, b uint64) int { return cmp.Compare(weights[a], weights[b]) })
		for _, inode := range lightest[:len(lightest)-maxOutsideFolders/2] {
			o.files -= len(o.folders[inode].files)
			delete(o.folders, inode)
		}
	}
	for below := int64(firstMergeSize); o.files > maxOutsideFiles; below *= 16 {
		for _, f := range o.folders {
			o.files -= f.merge(below)
		}
	}
}

// merge removes the records of the files below a size, and returns how many those were. The new files
// among them go on counting, in f.merged.
func (f *outsideFolder) merge(below int64) int {
	kept := map[string]outsideFile{} // A new map, since deleting from one frees no memory.
	for name, file := range f.files {
		if file.size.bytes >= below {
			kept[name] = file
		} else if file.base.inodes == 0 {
			f.merged[file.by] = f.merged[file.by].plus(file.size)
		}
	}
	removed := len(f.files) - len(kept)
	f.files, f.sums = kept, nil
	return removed
}

// growth returns what each writer has added to the folder.
func (f *outsideFolder) growth() map[writer]amount {
	if f.sums == nil {
		f.sums = maps.Clone(f.merged)
		for _, file := range f.files {
			f.sums[file.by] = f.sums[file.by].plus(file.size.minus(file.base))
		}
	}
	return f.sums
}

func (o *outsideGrowth) shares(now time.Time) (shares []Share) {
	for _, f := range o.folders {
		for by, sum := range f.growth() {
			if sum != (amount{}) && f.hostPath != "" {
				shares = append(shares, Share{Usage: sum.at(now), Folder: f.hostPath, Owner: by.owner, Anonymous: !by.known})
			}
		}
	}
	return shares
}
