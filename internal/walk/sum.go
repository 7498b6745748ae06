package walk

import (
	"cmp"
	"context"
	"fmt"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// maxLinked bounds the files with hard links that a sum remembers, at about 32 MiB.
const maxLinked = 1 << 20

// Total is what a tree takes on its filesystem.
type Total struct {
	Bytes, Inodes int64
	// Inexact says which limit the tree has passed. It is empty when the numbers are exact.
	Inexact string
}

// Sum measures the tree at root as du -x does. Unless each is nil, it is shown every entry with its time of change, and the
// root itself as ".".
func Sum(ctx context.Context, root dirfd.Dir, each func(dirfd.Name, dirfd.Stat)) (Total, error) {
	fields := dirfd.AllFields
	if each != nil {
		fields = dirfd.WithChangeTime
	}
	var total Total
	counted := map[[2]uint64]struct{}{}
	count := func(e Entry) (enter bool) {
		if each != nil {
			each(e.Name, e.Stat)
		}
		if e.Stat.Links > 1 && !e.Stat.IsDir() {
			file := [2]uint64{e.Stat.Device, e.Stat.Inode}
			if _, again := counted[file]; again {
				return false
			} else if len(counted) < maxLinked {
				counted[file] = struct{}{}
			} else {
				total.Inexact = "too many files have hard links, so some count twice"
			}
		}
		total.Bytes, total.Inodes = total.Bytes+e.Stat.Bytes(), total.Inodes+1
		return true
	}
	self, err := root.StatFields(fields)
	if err != nil {
		return Total{}, err
	}
	count(Entry{Name: dirfd.NewName("."), Stat: self})
	walker, buffer := New(root, self.Device, fields, count), make([]byte, BufferSize)
	defer walker.Close()
	for err == nil && !walker.Done() {
		err = cmp.Or(ctx.Err(), walker.Step(buffer))
	}
	if walker.TooDeep {
		total.Inexact = fmt.Sprintf("folders more than %d deep are left out", maxDepth)
	}
	return total, err
}
