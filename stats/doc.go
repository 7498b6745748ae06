// Package stats measures a Linux machine's filesystems, and never waits for one that hangs. It knows nothing of
// Kubernetes.
//
// ReadTable reads the mount table once, and a MountWatcher keeps it up to date. A Sampler takes a Table, chooses one
// mount of each filesystem (choose.go), calls statfs on it (sampler.go), looks for faults (fault.go, ext4.go) and for disks that
// have stalled (stall.go), and says how far each sample can be trusted (filesystem.go).
//
// A sample's Time is the latest instant at which it is known to have been true: a measurement is stamped when it
// starts. Times carry the monotonic clock, so a stepped wall clock changes no age.
//
// # What is probed, and from where
//
// A probe is one call of statfs. A filesystem that is mounted many times is probed once, and named by the shortest path
// to its root. Under project quotas, a mounted folder with a size of its own is listed too. On NFS each source, such as
// server:/export/a, is listed, whatever its size.
//
//   - Local filesystems are probed in this process. Those of Focus.Fast wait for no other and are never excluded. The
//     rest are probed in turn, and on twice as many threads whenever that stands still for half a second. A probe that
//     hangs keeps its thread.
//   - Network mounts are probed by a helper process, and FUSE and virtiofs mounts by a second one. A helper probes
//     through a detached copy of the mount, so a probe that hangs does not make umount fail. While a helper cannot run,
//     it is tried again each second, and its mounts without a fresh sample are in the state Error.
//   - A local mount beneath a network or FUSE mount is treated like that mount, since looking up its path can hang.
//   - A FUSE call that its daemon has read cannot be killed, so by default a FUSE mount is judged by its queue of
//     requests instead. It is Hung once that has not shrunk for 10 s, apart from requests that wait for a file lock. A
//     daemon that is never idle can therefore be taken for hung.
//   - No automount is triggered, and one that would expire when idle is probed only if it is in Focus.Fast.
//
// A filesystem with no count of inodes, such as btrfs, has no inode numbers.
//
// # Stalls
//
// statfs is answered from memory, so it goes on working when a disk completes no I/O. Every 5 s the kernel's counters
// of each disk, and of the devices that it is built on, are read instead. A disk has stalled while it completes nothing
// and either has requests in flight, or is suspended, without a path or disconnected while a thread that may be waiting
// for it has not once woken. A slow or throttled disk still completes requests, and a frozen filesystem sends none, so
// neither has stalled.
//
// # Growth and the forecast
//
// A Series follows one number over time. Growth is three steps up that were not taken back, and is looked for in
// windows from 3 s to 6 h (growth.go). So a single write is no growth, and a job that runs every hour is. There is a
// Forecast only if the growth is believed to go on until the room is used up, which depends on how long it has lasted
// (forecast.go). A forecast ends at once when the files are removed. When the writer only stops, it ends within about a
// tenth of the time that it wrote for.
//
// # Assumptions
//
// Tests on real kernels show these:
//
//   - statfs counts in f_frsize, and f_bavail leaves out root's reserve. The tests compare with df.
//   - The mount table signals each change by POLLPRI, and escapes paths in octal.
//   - ext4 shows an error by emergency_ro or shutdown in its options. Kernels without the former fail to read
//     attributes (6.12), only log the error (6.1), or make the superblock read-only (5.10).
//   - A FUSE connection counts its unanswered requests, including those that wait for a lock.
//
// These are known only from reading the kernel's source:
//
//   - The inode total of an XFS follows its free space, and under project quotas statfs answers for the folder
//     (xfs_fs_statfs).
//   - The folders of one NFS export share a device, and statfs answers for each (fs/nfs/super.c).
//   - A lookup keeps an automount from expiring, unless it has strictexpire (fs/autofs/root.c).
package stats
