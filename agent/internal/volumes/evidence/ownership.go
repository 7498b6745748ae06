package evidence

import (
	"os"
	"sort"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/stats"
)

// For a pod with an fsGroup, the kubelet gives that group to every file of the volume before the pod starts, which can
// take many minutes. This file estimates how far it has come, without a walk.
//
// The kubelet goes in the order in which folders list their entries, and changes each folder after all that is in it.
// So the entries that are done come first, and a binary search in each of a few folders finds where it is.

const (
	// The search reads at most maxNames of a folder, and goes at most maxLevels down.
	maxNames, maxLevels = 500_000, 8
	openFolder          = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_CLOEXEC
)

// ownership returns nil unless the kubelet has begun to apply a pod's fsGroup to a volume, and has not finished. It is the one
// check that opens a volume. It leaves out network volumes, where that could hang.
func (x *Examiner) ownership(node source.Facts, t ArrivalTarget) *causes.Ownership {
	if t.Group == nil || node.Mounts.KindOnPath(t.Published.Point) != stats.Local {
		return nil
	}
	c, root := groupChange{*t.Group, t.PodStarted}, x.host.Path(t.Published.Point)
	if c.done(unix.AT_FDCWD, root) {
		return nil
	}
	found := &causes.Ownership{Group: *t.Group, Done: c.share(unix.AT_FDCWD, root, maxLevels)}
	if found.Done == 0 {
		return nil // For some drivers and filesystems the kubelet applies no fsGroup at all.
	}
	for _, fs := range node.Filesystems {
		if fs.DeviceNumber == t.Published.Device.String() && fs.Inodes != nil && t.Published.Root == "/" {
			found.Inodes = *fs.Inodes - *fs.InodesFree
		}
	}
	return found
}

// groupChange is the giving of a group to files, which began no earlier than since.
type groupChange struct {
	group int64
	since time.Time
}

// done reports whether a file has been given the group. It may have had it from an earlier pod, so its ctime must be
// recent too: chown sets that even when the group stays the same.
func (c groupChange) done(dir int, name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && int64(stat.Gid) == c.group && stat.Ctim.Sec >= c.since.Unix()
}

// share returns how much of a folder is done, from 0 to 1, if each entry takes as long as the next. With 3 of 10
// entries done, and the fourth a folder that is half done, that is 3.5/10.
func (c groupChange) share(parent int, name string, levels int) float64 {
	dir, err := unix.Openat(parent, name, openFolder, 0)
	if err != nil {
		return 0
	}
	folder := os.NewFile(uintptr(dir), name)
	defer folder.Close()
	names, _ := folder.Readdirnames(maxNames)
	if len(names) == 0 {
		return 0
	}
	next := sort.Search(len(names), func(i int) bool { return !c.done(dir, names[i]) })
	done := float64(next)
	if next < len(names) && levels > 1 {
		done += c.share(dir, names[next], levels-1)
	}
	return done / float64(len(names))
}
