package openfiles

import (
	"bytes"
	"cmp"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// A scan goes through /proc/PID/fd of each process, and adds to the Set each file on the followed filesystem that is
// open for writing or deleted. A link there gives a path as that process sees it, so the process's mount table is
// needed to locate the file: to tell its filesystem, and its path from that filesystem's root.
//
// A process's owner is whatever Set.Owner names, such as a pod.

// These limits keep one owner from making scans slow, or the set large, for all the others.
const (
	uncountedDescriptors = 16    // descriptors of each process that are read whatever its owner has used
	maxDescriptors       = 65536 // further descriptors that are read for each owner
	maxFiles             = 2048  // files that are followed for each owner

	maxElsewhere, maxElsewhereText = 16384, 512 // entries in Set.elsewhere, and the bytes of each
)

// scan is the state of one call of Scan or ScanAll.
type scan struct {
	*Set
	now           time.Time
	buf           []byte
	previous      map[descriptor]*File  // the scanned processes' files from before the scan
	nextElsewhere map[descriptor]string // takes the descriptors that are found to be on other filesystems
	mounts        map[int]stats.Mount   // by ID, which is unique across mount namespaces
	deleted       map[uint64]bool       // the inodes of the deleted files counted so far

	// These maps are keyed by owner. read counts against maxDescriptors and followed against maxFiles. overLimit has
	// the owners that have passed either.
	read, followed map[string]int
	overLimit      map[string]*Excess

	// These fields describe the process being read. Its owner and mounts are read only when needed.
	pid, tid              int
	task                  procfd.Task
	owner                 string
	ownerRead, mountsRead bool
}

// ScanAll reads the descriptors of every process.
func (s *Set) ScanAll() error {
	sc := s.newScan(map[descriptor]string{})
	pids, err := procfd.Processes(s.Kernel, sc.buf)
	if err != nil {
		return err
	}
	sc.run(pids, true)
	s.elsewhere, s.OverLimit = sc.nextElsewhere, sc.overLimit
	return nil
}

// Scan reads the descriptors of some processes.
func (s *Set) Scan(pids []int) {
	slices.Sort(pids)
	s.newScan(s.elsewhere).run(slices.Compact(pids), false)
}

func (s *Set) newScan(nextElsewhere map[descriptor]string) *scan {
	return &scan{
		Set: s, now: time.Now(), buf: make([]byte, 4096), nextElsewhere: nextElsewhere,
		previous: map[descriptor]*File{}, mounts: map[int]stats.Mount{}, deleted: map[uint64]bool{},
		read: map[string]int{}, followed: map[string]int{}, overLimit: map[string]*Excess{},
	}
}

// run replaces the files of pids, which are sorted, or all of the files, with those that pids have open now.
func (sc *scan) run(pids []int, all bool) {
	sc.Files = slices.DeleteFunc(sc.Files, func(f *File) bool {
		if _, scanned := slices.BinarySearch(pids, f.pid); scanned || all {
			sc.previous[f.descriptor] = f
			return true
		}
		sc.followed[f.Owner]++
		return false
	})
	for _, pid := range pids {
		sc.pid = pid
		// A process whose main thread has exited shows its descriptors only in the folders of its other threads.
		if process := procfd.Process(sc.Kernel, pid); sc.readTask(process, pid) == 0 {
			if tid, found := process.LiveThread(sc.buf); found {
				sc.readTask(process.Thread(tid), tid)
			}
		}
	}
	slices.SortStableFunc(sc.Files, func(a, b *File) int { return cmp.Compare(a.pid, b.pid) })
}

// readTask adds the descriptors of one of the current process's threads, and returns how many it read.
func (sc *scan) readTask(task procfd.Task, tid int) (count int) {
	sc.task, sc.tid, sc.ownerRead, sc.mountsRead = task, tid, false, false
	for d := range task.Descriptors(sc.buf) {
		count++
		if count > uncountedDescriptors && !sc.takeQuota(sc.read, maxDescriptors) {
			break
		}
		sc.add(d)
	}
	return count
}

// takeQuota adds one to what the current process's owner has used of a limit. If the limit is reached, it enters the
// owner in overLimit instead, and reports false.
func (sc *scan) takeQuota(used map[string]int, limit int) bool {
	if !sc.ownerRead {
		sc.owner, _ = sc.Owner(sc.tid)
		sc.ownerRead = true
	}
	if used[sc.owner] < limit {
		used[sc.owner]++
		return true
	}
	if sc.overLimit[sc.owner] == nil {
		sc.overLimit[sc.owner] = &Excess{Time: sc.now}
	}
	return false
}

// add puts a descriptor in the set if its file is on the filesystem, and is deleted or open for writing.
func (sc *scan) add(d *procfd.Descriptor) {
	text := sc.readLink(d.Link)
	// Sockets and pipes have links such as "socket:[1234]".
	if len(text) == 0 || text[0] != '/' || string(text) == "/dev/null" {
		return
	}
	writing, maybeDeleted := d.Writable(), bytes.HasSuffix(text, []byte(deletedSuffix))
	if !writing && !maybeDeleted {
		return
	}
	// Locating a file costs more than all the rest, so it is skipped once the owner is over its limit.
	isOwnerFull := sc.ownerRead && sc.followed[sc.owner] >= maxFiles && sc.overLimit[sc.owner] != nil
	if isOwnerFull {
		if maybeDeleted {
			sc.addExcess(d)
		}
		return
	}
	f := sc.previous[descriptor{sc.pid, d.Number}]
	if f == nil || f.linkText != string(text) {
		f = sc.newFile(d, string(text))
	}
	if f == nil {
		return
	}
	if !sc.takeQuota(sc.followed, maxFiles) {
		sc.addExcess(d)
		return
	}
	f.Owner, f.Writing = sc.owner, writing
	if sc.measure(f, sc.now) {
		if f.Deleted && f.Program == "" {
			f.Program = strings.TrimSpace(string(sc.task.Read("comm")))
		}
		sc.Files = append(sc.Files, f)
		sc.deleted[f.Stat.Inode] = f.Deleted
	}
}

// addExcess counts a deleted file that is not followed, so that many small ones cannot hide a large one.
func (sc *scan) addExcess(d *procfd.Descriptor) {
	// The file may be on a network filesystem that waits for its server before it tells a size, so the device comes first.
	where, err := d.Stat(dirfd.DeviceOnly)
	if _, here := sc.Locate(where.Device, "/"); err != nil || !here {
		return
	}
	stat, err := d.Stat(dirfd.AllFields)
	if err == nil && stat.Device == where.Device && stat.IsRegular() && stat.Links == 0 && !sc.deleted[stat.Inode] {
		sc.deleted[stat.Inode] = true
		sc.overLimit[sc.owner].Blocks += stat.Blocks
		sc.overLimit[sc.owner].Inodes++
	}
}

// newFile works out from /proc where a descriptor's file is. It returns nil for one on another filesystem.
func (sc *scan) newFile(d *procfd.Descriptor, text string) *File {
	id := descriptor{sc.pid, d.Number}
	if sc.elsewhere[id] != text {
		mount, found := sc.mountOf(d)
		// The descriptor's number may have gone to another file since its link was read.
		if !found || string(sc.readLink(d.Link)) != text {
			return nil
		}
		if located, here := sc.locate(mount, d, text); here {
			return &File{descriptor: id, Path: located, link: sc.task.Link(d.Name()), linkText: text}
		}
	}
	if sc.nextElsewhere != nil && len(sc.nextElsewhere) < maxElsewhere && len(text) < maxElsewhereText {
		sc.nextElsewhere[id] = text
	}
	return nil
}

// locate reports whether a file is on the filesystem, and its path there. If the link reads /data/x, and the process
// has the filesystem's folder /volumes/a mounted on /data, that is /volumes/a/x. The path is empty if it is too long
// for the kernel to tell, or if a chroot hides the file's mount from the process.
func (sc *scan) locate(mount stats.Mount, d *procfd.Descriptor, text string) (located string, here bool) {
	device := uint64(mount.Device)
	rest, beneath := stats.Beneath(mount.Point, strings.TrimSuffix(text, deletedSuffix))
	if beneath && mount.Point != "" && text != tooLong {
		return sc.Locate(device, path.Join(mount.Root, rest))
	}
	if device == 0 {
		stat, _ := d.Stat(dirfd.DeviceOnly)
		device = stat.Device
	}
	_, here = sc.Locate(device, "/")
	return "", here
}

// mountOf returns a descriptor's mount, or the zero mount if the process cannot see it, as for a memfd.
func (sc *scan) mountOf(d *procfd.Descriptor) (stats.Mount, bool) {
	id, ok := d.Info("mnt_id")
	if _, known := sc.mounts[id]; ok && !known && !sc.mountsRead {
		table, err := os.ReadFile(sc.task.Path("mountinfo"))
		if err != nil {
			return stats.Mount{}, false
		}
		sc.mountsRead = true
		// Paths in the table start at the process's root, and those in links at its namespace's.
		root := sc.task.Link("root").Text()
		for _, m := range stats.ParseMounts(table) {
			m.Point = path.Join("/", root, m.Point)
			sc.mounts[m.ID] = m
		}
	}
	return sc.mounts[id], ok
}
