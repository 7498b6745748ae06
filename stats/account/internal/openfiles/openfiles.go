// Package openfiles follows the files on one filesystem that can change with no fanotify event: those
// that a process has open for writing, and those that are deleted and still open. It finds them in
// /proc, keeps none of them open, and touches no file on another filesystem.
package openfiles

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
)

const (
	// BusyFor is how long after a change a file is measured at every poll.
	BusyFor = 3 * time.Second

	deletedSuffix = " (deleted)" // what the kernel adds to the link of a deleted file
	// tooLong stands in for a link that is longer than PATH_MAX. Its file may be a deleted one.
	tooLong = "/" + deletedSuffix
)

// File is one descriptor of one process.
type File struct {
	descriptor
	Owner string // from Set.Owner
	// Program is the name of the process, once the file is deleted.
	Program string
	// Path is from the root of the filesystem. It is empty where only the filesystem is known.
	Path             string
	Deleted, Writing bool
	Stat             dirfd.Stat
	Time             time.Time // when Stat was read

	// link is /proc/PID/fd/N, and linkText what it read when the file was found. changedAt is when its size last
	// changed.
	link      procfd.Link
	linkText  string
	changedAt time.Time
}

type descriptor struct{ pid, fd int }

// PID returns the process that has the file open.
func (f *File) PID() int { return f.pid }

// Excess sums one owner's deleted files that are not followed, because the owner has too many open.
type Excess struct {
	Blocks, Inodes int64
	Time           time.Time
}

// Set is the open files of one filesystem. ScanAll (scan.go) finds them, at the cost of reading every descriptor of
// every process. Between scans, Poll follows the sizes of those that are known. One goroutine may use a Set at a time.
type Set struct {
	Kernel linux.Kernel
	// Locate turns a path from the root of a mounted device into a path from the root of the
	// followed filesystem. It reports false if the file's blocks are not on that filesystem.
	Locate func(device uint64, path string) (string, bool)
	// Owner names whom a process belongs to.
	Owner func(pid int) (string, bool)
	// Changed is called for a file with a Path that is new to the set, or whose size on disk has changed.
	Changed func(*File)

	// Files is the result, in the order of the PIDs.
	Files []*File
	// OverLimit has the owners that had too many descriptors or open files at the last ScanAll.
	OverLimit map[string]*Excess

	// elsewhere caches the link texts of descriptors on other filesystems, which are costly to locate.
	elsewhere map[descriptor]string
	linkBuf   [unix.PathMax]byte
}

// ForgetLocations makes the next scan locate every descriptor anew, for when Locate's answers have changed.
func (s *Set) ForgetLocations() { s.elsewhere = nil }

// Poll measures the files that are deleted or have changed within BusyFor, or with all, every file. It drops those that
// need not be followed any more. It returns the PIDs that need a Scan, because one of their files was renamed, deleted
// or replaced.
func (s *Set) Poll(all bool) (rescan []int) {
	now := time.Now()
	for i, f := range s.Files {
		if !all && !f.Deleted && now.Sub(f.changedAt) >= BusyFor {
			continue
		}
		// The link is read first: the descriptor may by now lead to a filesystem that could hang.
		switch text := s.readLink(f.link); {
		case len(text) == 0: // It has been closed.
			s.Files[i] = nil
		case string(text) != f.linkText:
			s.Files[i], rescan = nil, append(rescan, f.pid)
		default:
			if stillFollowed := s.measure(f, now); !stillFollowed {
				s.Files[i] = nil
			}
		}
	}
	s.Files = slices.DeleteFunc(s.Files, func(f *File) bool { return f == nil })
	return slices.Compact(rescan)
}

// measure reads a file's size, and reports whether the file still needs to be followed.
func (s *Set) measure(f *File, now time.Time) bool {
	stat, err := f.link.Stat(dirfd.AllFields)
	if err != nil || !stat.IsRegular() {
		return false
	}
	changed := f.Time.IsZero() || stat.Blocks != f.Stat.Blocks || stat.Inode != f.Stat.Inode
	f.Stat, f.Time, f.Deleted = stat, now, stat.Links == 0
	if changed {
		f.changedAt = now
		if f.Path != "" {
			s.Changed(f)
		}
	}
	return f.Writing || f.Deleted
}

// readLink returns nothing for a closed descriptor. Its result is valid until its next call.
func (s *Set) readLink(link procfd.Link) []byte {
	text, err := link.Read(s.linkBuf[:])
	if errors.Is(err, unix.ENAMETOOLONG) {
		return []byte(tooLong)
	}
	return text
}
