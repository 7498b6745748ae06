// Package holders finds what keeps a mount busy, in every mount namespace and every thread.
//
// It reads /proc and makes no call into the filesystems that it finds in use, so a hung one does not
// block it. It tells mounts apart by their IDs and devices, never by a path's text.
package holders

import (
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Mount is a mount with its place in the mount tree.
type Mount struct {
	stats.Mount
	// Site is the folder that the mount covers, as a device and a path within that filesystem. With sdb mounted at
	// /data, a mount at /data/x has the site sdb:/x. So has each of its copies, in whichever namespace and under
	// whichever path they show. It is zero when the table does not show the mount's parent.
	Site fspath.Place
	// Propagates reports whether the mount's parent passes on or receives unmounts.
	Propagates bool
	// Namespace is 0 for a mount that no table shows. Only its Device is known.
	Namespace uint64
}

// Locate finds the site of each mount of one table.
func Locate(table []stats.Mount, namespace uint64) []Mount {
	byID := make(map[int]stats.Mount, len(table))
	for _, m := range table {
		byID[m.ID] = m
	}
	mounts := make([]Mount, len(table))
	for i, m := range table {
		mounts[i] = Mount{Mount: m, Namespace: namespace}
		if parent, ok := byID[m.Parent]; ok && m.Parent != m.ID {
			mounts[i].Site = fspath.Place{Device: parent.Device, Path: fspath.Through(parent, m.Point)}
			mounts[i].Propagates = parent.Propagation != ""
		}
	}
	return mounts
}

// The ways in which a process holds a mount.
const (
	OpenFile         = "open file"
	WorkingDirectory = "working directory"
	RootDirectory    = "root directory"
	Program          = "running program"
	MappedFile       = "mapped file"
	BoundSocket      = "bound socket"
	BlockedCall      = "blocked call"
	OpenDevice       = "open device"
)

// Hold is one way in which a process uses a mount.
type Hold struct {
	PID int
	How string
	// Path is one of the files that are held in this way, as the kernel shows it.
	Path string
	// Mount has only a Device for OpenDevice: the block device's.
	Mount Mount
	// WaitingIn is the kernel function in which a BlockedCall sleeps.
	WaitingIn string

	// thread is the thread of a BlockedCall, and switches how often it had gone to sleep at the scan.
	thread   procfd.Task
	switches int
}

// Namespace is a mount namespace, and what keeps it alive.
type Namespace struct {
	ID     uint64
	Mounts []Mount
	// Members are the processes that have a thread in it, and Openers those that have it open.
	Members, Openers []int
	// BoundAt is where it is bind-mounted, if it is.
	BoundAt string
	// Entry is a file through which the namespace can be entered.
	Entry string
}

// Query says what to look for.
type Query struct {
	// Wants picks the mounts whose holders are of interest. It is called from several goroutines.
	Wants func(Mount) bool
	// Devices are the filesystems and block devices to look for where there is no mount to go by.
	Devices map[stats.Device]bool
	// Pods are the UIDs of the pods whose processes to list.
	Pods map[string]bool
	// EachFile, if set, is told of every file and folder that a process holds on a wanted mount. They are then left out
	// of Result.Holds, which would have only one example for each process, mount and way of holding it. It is called
	// from several goroutines, and one that was blocked may still call it after Scan has returned.
	EachFile func(pid int, device stats.Device, inode uint64)
}

// Result is what one scan found.
type Result struct {
	Namespaces []*Namespace
	Holds      []Hold
	// Stranded are the calls that wait for a file server although their path now ends on a local filesystem, as it does
	// once the server's mount has been unmounted lazily. They are listed whatever the query wants.
	Stranded []Hold
	// PodProcesses lists the processes of each pod in the query.
	PodProcesses map[string][]int
	// FUSEDaemons maps a FUSE connection to a process that serves it. Before Linux 6.16 the kernel
	// does not tell the connection, and every daemon has the key 0.
	FUSEDaemons map[uint32]int
	// Denied counts the processes that this one may not read, and Stalled those for which a read
	// in /proc did not return.
	Denied, Stalled int
	// Unread counts those that the scan had no time left to read in full.
	Unread int
}
