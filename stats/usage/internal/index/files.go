package index

import "github.com/plimsoll-io/plimsoll/internal/linux/dirfd"

// This file counts each file once, by its inode, however many names lead to it. So a new hard link needs no search for
// the file's other names.

// link is a file that has several names, or is too large for Index.small.
type link struct {
	blocks int64
	names  uint32 // in the index
	links  uint32 // on the filesystem, when the file was last looked at
}

// Shared has files that have changed and may have names in other trees, by inode.
type Shared map[uint64]dirfd.Handle

// MaxShared is the most files that are passed on at once. An audit must find the rest.
const MaxShared = 1024

// addFile counts one more name of a file, and reports whether the file is new to the index or has another size.
func (x *Index) addFile(stat dirfd.Stat) (changed bool) {
	known := x.takeFile(stat.Inode)
	x.putFile(stat.Inode, link{stat.Blocks, known.names + 1, stat.Links})
	return known.names == 0 || known.blocks != stat.Blocks
}

// releaseFile counts one name fewer.
func (x *Index) releaseFile(inode uint64) {
	file := x.takeFile(inode)
	file.names--
	x.putFile(inode, file)
}

// takeFile stops counting a file, and returns its record: the zero link if it had none.
func (x *Index) takeFile(inode uint64) link {
	file, found := x.links[inode]
	if found {
		delete(x.links, inode)
	} else if blocks, found := x.small.take(inode); found {
		file = link{blocks, 1, 1}
	} else {
		return link{}
	}
	x.blocks -= file.blocks
	x.inodes--
	return file
}

// putFile counts a file, unless it has no name in the index.
func (x *Index) putFile(inode uint64, file link) {
	switch {
	case file.names == 0:
		return
	case file.names == 1 && file.links <= 1 && file.blocks <= maxSmallBlocks:
		x.small.add(inode, file.blocks)
	default:
		x.links[inode] = file
	}
	x.blocks += file.blocks
	x.inodes++
}

func (x *Index) isLinked(inode uint64) bool { return x.links[inode].names > 0 }

// linksOut reports whether a file has more names than the index knows of.
func (x *Index) linksOut(inode uint64) bool { return x.links[inode].names < x.links[inode].links }

// Has reports whether a file has a name in the tree.
func (x *Index) Has(inode uint64) bool {
	_, _, isSmall := x.small.find(inode)
	return isSmall || x.isLinked(inode)
}

// checkShared measures again those of another tree's files that are in this tree too.
func (u *update) checkShared(shared Shared) {
	for inode, handle := range shared {
		if !u.Has(inode) {
			continue
		}
		// A file that has gone was deleted here too, which brings a hint of its own.
		if stat, err := u.root.StatHandle(handle); err == nil {
			u.addFile(stat)
			u.releaseFile(inode)
			u.linked = append(u.linked, inode)
		}
	}
}
