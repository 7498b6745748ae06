package du

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

// This file walks one tree, which is a folder with all that is below it, and adds up its size. On the way it offers
// each file and folder to the job's leaders, which keep only the largest and the latest (ranking.go).

const (
	// readers is how many goroutines of one scan read folders at a time. Beyond the number of cores they still help,
	// by keeping a disk's queue full.
	readers = 8
	// maxDepth bounds a scan's descriptors and buffers, since a reader has one of each for each level. A folder at
	// that depth gets its total, and nothing in it is named.
	maxDepth   = 64
	bufferSize = 16 << 10
	// maxLinked bounds the files that a scan remembers until it has met all of their hard links.
	maxLinked = 400_000
	// A folder is not listed if one entry in it has more than this share of it. If /a has 10 GiB and /a/b has 9.5 GiB
	// of that, it is /a/b that the user wants to see.
	dominantShare = 0.9
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// tally is what some files and folders add up to.
type tally struct {
	bytes, inodes int64
	// written leaves out of bytes what is allocated past the end of a file. XFS does that in large steps, between
	// which a growing file would seem to be at rest.
	written int64
	// changed is the time of the latest change, in Unix nanoseconds.
	changed int64
}

func tallyOf(stat dirfd.Stat) tally {
	bytes := stat.Blocks * dirfd.BlockSize
	return tally{bytes: bytes, inodes: 1, written: min(bytes, stat.Size), changed: stat.Changed}
}

func (t *tally) add(more tally) {
	*t = tally{t.bytes + more.bytes, t.inodes + more.inodes, t.written + more.written, max(t.changed, more.changed)}
}

// folderSum adds up a folder's entries, and notes the most that any one of them has.
type folderSum struct {
	tally
	mostBytes, mostInodes int64
}

func (s *folderSum) addEntry(e tally) { s.merge(folderSum{e, e.bytes, e.inodes}) }

func (s *folderSum) merge(more folderSum) {
	s.add(more.tally)
	s.mostBytes, s.mostInodes = max(s.mostBytes, more.mostBytes), max(s.mostInodes, more.mostInodes)
}

// scan reads one tree, or a piece of it, once. It follows no link and enters no mount.
type scan struct {
	ctx    context.Context
	job    *job
	tree   *tree
	device uint64
	// bornAfter leaves out the subfolders that were made earlier, in Unix nanoseconds. On a filesystem that keeps no time
	// of creation, each subfolder counts as made at 0.
	bornAfter int64
	// isFirstWalk is false when growth.go measures a folder again. That adds nothing to the job's progress and leaders.
	isFirstWalk bool
	// reading is a semaphore that limits the scan to readers goroutines at work. Each holds a token in it while it
	// reads.
	reading chan struct{}

	linksMutex sync.Mutex
	// linksLeft has, for each file with several hard links, how many of its names have not been met yet. It is
	// forgotten at the last.
	linksLeft map[uint64]uint32
}

// scanTree measures a whole tree, and offers its files and folders to the job's leaders.
func (j *job) scanTree(ctx context.Context, t *tree, root dirfd.Dir) (tally, error) {
	s := scan{ctx: ctx, job: j, tree: t, bornAfter: math.MinInt64, isFirstWalk: true}
	return s.run(root, t.path)
}

func (s *scan) run(dir dirfd.Dir, hostPath string) (tally, error) {
	self, err := dir.Target(dirfd.NewName("."), dirfd.WithChangeTime)
	if err != nil {
		return tally{}, err
	}
	s.device, s.linksLeft, s.reading = self.Device, map[uint64]uint32{}, make(chan struct{}, readers)
	s.reading <- struct{}{}
	return s.folder(dir, hostPath, self, 0), s.ctx.Err()
}

// folder measures an open folder, which self describes.
func (s *scan) folder(dir dirfd.Dir, hostPath string, self dirfd.Stat, depth int) tally {
	var sum folderSum
	if depth < maxDepth {
		sum = s.entries(dir, hostPath, depth)
		sum.add(tallyOf(self))
	} else {
		sum.tally = s.deepFolder(dir, hostPath, self)
	}
	if !s.isFirstWalk || s.ctx.Err() != nil {
		return sum.tally
	}
	s.job.bytes.Add(tallyOf(self).bytes)
	s.job.inodes.Add(1)
	e, leaders := entry{tree: s.tree, path: hostPath, isFolder: true, tally: sum.tally}, &s.job.leaders
	leaders.recentFolders.offer(e, self.Changed)
	if depth > 0 && float64(sum.mostBytes) <= dominantShare*float64(sum.bytes) {
		leaders.largestFolders.offer(e, sum.bytes)
	}
	// The folder's own inode is left out, or else one with a single small entry would be named.
	if depth > 0 && float64(sum.mostInodes) < dominantShare*float64(sum.inodes-1) {
		leaders.fullestFolders.offer(e, sum.inodes)
	}
	return sum.tally
}

// entries adds up what is in a folder. It hands each subfolder to a new goroutine while there are too few readers.
func (s *scan) entries(dir dirfd.Dir, hostPath string, depth int) folderSum {
	var own, handedOff folderSum
	var mutex sync.Mutex // guards handedOff
	var helpers sync.WaitGroup
	helped := false
	for name, stat := range s.list(dir, hostPath) {
		if !stat.IsDir() {
			own.addEntry(s.file(hostPath, name, stat))
			continue
		}
		subfolder := name.String()
		select {
		case s.reading <- struct{}{}:
			helped = true
			helpers.Go(func() {
				defer func() { <-s.reading }()
				sub := s.subfolder(dir, hostPath, subfolder, stat, depth+1)
				mutex.Lock()
				defer mutex.Unlock()
				handedOff.addEntry(sub)
			})
		default:
			own.addEntry(s.subfolder(dir, hostPath, subfolder, stat, depth+1))
		}
	}
	// Give up the token while only waiting, so that the helpers can hand off subfolders of their own.
	if helped {
		<-s.reading
		helpers.Wait()
		s.reading <- struct{}{}
	}
	own.merge(handedOff)
	return own
}

// list yields a folder's entries, other than mount points, until the scan is stopped. A name is valid until the next one.
func (s *scan) list(dir dirfd.Dir, hostPath string) iter.Seq2[dirfd.Name, dirfd.Stat] {
	return func(yield func(dirfd.Name, dirfd.Stat) bool) {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		mountPoints := s.job.mountPoints[hostPath]
		for {
			batch, err := dir.Read(buffer[:])
			if len(batch) == 0 {
				s.skipped(err, hostPath)
				return
			}
			for name := range batch.Names() {
				if len(mountPoints) > 0 && slices.Contains(mountPoints, name.String()) {
					continue
				}
				stat, err := dir.EntryFields(name, s.device, dirfd.WithChangeTime)
				s.skipped(err, hostPath)
				if s.ctx.Err() != nil || err == nil && !yield(name, stat) {
					return
				}
			}
		}
	}
}

func (s *scan) file(folder string, name dirfd.Name, stat dirfd.Stat) tally {
	if stat.Links > 1 && s.metBefore(stat, folder) {
		return tally{}
	}
	size, leaders := tallyOf(stat), &s.job.leaders
	if !s.isFirstWalk {
		return size
	}
	s.job.bytes.Add(size.bytes)
	s.job.inodes.Add(1)
	if leaders.largestFiles.admits(size.bytes) || leaders.recentFiles.admits(size.changed) {
		e := entry{tree: s.tree, path: join(folder, name.String()), tally: size}
		leaders.largestFiles.offer(e, size.bytes)
		leaders.recentFiles.offer(e, size.changed)
	}
	return size
}

// metBefore reports whether the scan has counted a file under another of its names.
func (s *scan) metBefore(stat dirfd.Stat, folder string) bool {
	s.linksMutex.Lock()
	defer s.linksMutex.Unlock()
	left, met := s.linksLeft[stat.Inode]
	switch {
	case left == 1:
		delete(s.linksLeft, stat.Inode)
	case met:
		s.linksLeft[stat.Inode]--
	case len(s.linksLeft) < maxLinked:
		s.linksLeft[stat.Inode] = stat.Links - 1
	default:
		s.job.gaps.add("too many files have hard links, so some may count twice", folder)
	}
	return met
}

// subfolder measures a folder in parent, unless it was made before bornAfter, or is another of the job's trees and so
// is counted there.
func (s *scan) subfolder(parent dirfd.Dir, parentPath, name string, stat dirfd.Stat, depth int) tally {
	hostPath := join(parentPath, name)
	if stat.Born < s.bornAfter || slices.ContainsFunc(s.job.trees, func(t *tree) bool { return t.path == hostPath }) {
		return tally{}
	}
	dir, err := parent.Sub(name)
	if err != nil {
		s.skipped(err, hostPath)
		return tally{}
	}
	defer dir.Close()
	return s.folder(dir, hostPath, stat, depth)
}

// deepFolder measures a folder with a walker that names nothing, and needs only a few descriptors at any depth.
func (s *scan) deepFolder(dir dirfd.Dir, hostPath string, self dirfd.Stat) tally {
	total, err := walk.Sum(s.ctx, dir, nil)
	s.skipped(err, hostPath)
	s.job.gaps.add(cmp.Or(total.Inexact, fmt.Sprintf("what is over %d folders deep is counted, but not named or watched", maxDepth)), hostPath)
	return tally{bytes: total.Bytes, inodes: total.Inodes, written: total.Bytes, changed: self.Changed}
}

// skipped notes that something in a folder could not be read. What has gone meanwhile, or is a mount, is not missed.
func (s *scan) skipped(err error, hostPath string) {
	if err != nil && !dirfd.Absent(err) && s.ctx.Err() == nil {
		s.job.gaps.add("what cannot be read is left out ("+err.Error()+")", hostPath)
	}
}

// join is path.Join for a clean folder and one name, and much faster.
func join(folder, name string) string { return strings.TrimSuffix(folder, "/") + "/" + name }
