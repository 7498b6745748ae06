package stats

import (
	"cmp"
	"math"
	"math/bits"
	"time"

	"golang.org/x/sys/unix"
)

// Space is what statfs said of a filesystem.
type Space struct {
	// Time is when the call started. It is zero when nothing has been measured.
	Time time.Time
	// CapacityBytes is zero for a filesystem that has no size. AvailableBytes leaves out root's
	// reserve, so it and UsedBytes need not add up to the capacity.
	CapacityBytes, AvailableBytes, UsedBytes int64
	// Inodes is zero for a filesystem that keeps no count, such as btrfs.
	Inodes, InodesFree int64
}

// Usage is what a tree of files takes on its filesystem: blocks on disk, each inode once.
type Usage struct {
	// Time is the latest instant at which the numbers are known to have been true. It is zero when
	// nothing has been measured.
	Time          time.Time
	Bytes, Inodes int64
}

// spaceOf converts the result of statfs. It counts in fragments, as df does; f_bsize is only the preferred size of a
// transfer.
func spaceOf(started time.Time, s unix.Statfs_t) Space {
	unit := uint64(cmp.Or(s.Frsize, s.Bsize))
	space := Space{
		Time:           started,
		CapacityBytes:  product(s.Blocks, unit),
		AvailableBytes: product(s.Bavail, unit),
		UsedBytes:      product(s.Blocks-min(s.Bfree, s.Blocks), unit),
	}
	// Ceph and some FUSE daemons report -1 free inodes, to say that there is no limit.
	if s.Ffree <= s.Files && s.Files <= math.MaxInt64 {
		space.Inodes, space.InodesFree = int64(s.Files), int64(s.Ffree)
	}
	return space
}

// product multiplies without overflow, because some servers report an endless size.
func product(count, unit uint64) int64 {
	high, low := bits.Mul64(count, unit)
	if high != 0 || low > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(low)
}
