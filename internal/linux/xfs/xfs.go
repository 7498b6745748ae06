// Package xfs asks an XFS for its geometry, and works out from that what the filesystem keeps for itself. Unlike ext4,
// XFS counts that space as used.
package xfs

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// XFS_IOC_FSGEOMETRY_V4 and XFS_IOC_GET_RESBLKS. Both are answered from memory.
const geometryRequest, reservePoolRequest = 0x8070587c, 0x80105873

// The features, in Geometry.flags, that reserve room for a B-tree in each allocation group.
const freeInodeTree, reverseMapTree, reflinks = 1 << 17, 1 << 19, 1 << 20

// Geometry is struct xfs_fsop_geom_v4.
type Geometry struct {
	BlockSize, _, groupBlocks, _, logBlocks, _, InodeSize, _ uint32
	blocks, _, _, logStart                                   uint64
	_                                                        [28]byte
	flags                                                    uint32
	_                                                        [16]byte
}

// ReadGeometry fails for a folder that is not on XFS.
func ReadGeometry(dir dirfd.Dir) (g Geometry, err error) {
	return g, ioctl(dir, geometryRequest, unsafe.Pointer(&g))
}

func ioctl(dir dirfd.Dir, request uintptr, reply unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(dir), request, uintptr(reply)); errno != 0 {
		return errno
	}
	return nil
}

// SharesExtents reports whether files can have blocks in common.
func (g Geometry) SharesExtents() bool { return g.flags&reflinks != 0 }

// Reserved returns the bytes that the filesystem sets aside for its own B-trees and for emergencies. Its inodes, of
// InodeSize each, come on top of that. It needs root.
func (g Geometry) Reserved(dir dirfd.Dir) (int64, error) {
	var pool struct{ _, available uint64 }
	if err := ioctl(dir, reservePoolRequest, unsafe.Pointer(&pool)); err != nil {
		return 0, err
	}
	// An XFS is cut into allocation groups of one size, of which the last may be shorter. Each holds back its own blocks.
	total, size := pool.available, uint64(g.groupBlocks)
	for group := uint64(0); size > 0 && group*size < g.blocks; group++ {
		blocks := min(size, g.blocks-group*size)
		if g.hasLogIn(group) {
			blocks -= min(uint64(g.logBlocks), blocks) // The journal's blocks need no room in any B-tree.
		}
		total += g.reservedInGroup(blocks)
	}
	return int64(total) * int64(g.BlockSize), nil
}

// hasLogIn reports whether the journal is in an allocation group. logStart is zero if it is on another device.
//
// In a block's address, each group takes up its size rounded up to a power of two. With groups of 1,000 blocks, group 2
// starts at the address 2,048.
func (g Geometry) hasLogIn(group uint64) bool {
	span := uint64(1)
	for span < uint64(g.groupBlocks) {
		span *= 2
	}
	return g.logStart != 0 && g.logStart/span == group
}

// reservedInGroup returns the blocks that the kernel holds back in an allocation group: enough for each of its optional
// B-trees at its largest. The numbers are the sizes of records and keys in the on-disk format.
func (g Geometry) reservedInGroup(blocks uint64) (reserved uint64) {
	const inodesPerRecord = 64
	if g.flags&freeInodeTree != 0 {
		// At worst the whole group is inodes.
		reserved += g.treeBlocks(blocks*uint64(g.BlockSize/g.InodeSize)/inodesPerRecord, 16, 8)
	}
	if g.flags&reverseMapTree != 0 {
		// The kernel allows for one record for each block, and holds back at least 1% of the group.
		reserved += max(blocks/100, g.treeBlocks(blocks, 24, 44))
	}
	if g.flags&reflinks != 0 {
		reserved += g.treeBlocks(blocks, 12, 8)
	}
	return reserved
}

// treeBlocks returns the size of a B-tree whose blocks are all half full. The leaves hold the records, and each level
// above holds a key for each block below it. With blocks of 4 KiB, 100,000 records of 12 bytes take 596 leaves of 168
// each, then 3 blocks of keys, and a root: 600 blocks.
func (g Geometry) treeBlocks(records, recordSize, keySize uint64) (blocks uint64) {
	const headerSize = 56
	for size := recordSize; records > 1; size = keySize {
		perBlock := (uint64(g.BlockSize) - headerSize) / size / 2
		records = (records + perBlock - 1) / perBlock
		blocks += records
	}
	return blocks
}
