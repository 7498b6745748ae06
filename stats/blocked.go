package stats

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
)

// This file serves stall.go. A block device that is suspended or has lost its connection completes no I/O, but neither
// does an idle one. What tells them apart is a thread that sleeps uninterruptibly (state D) all the way from one search
// of /proc to the next, and that may be waiting for that device.

// blockedThreads holds the threads that sleep in state D, each with the number of times that it has gone to sleep.
type blockedThreads map[procfd.Task]int

// findBlockedThreads reads each thread's status file, which the kernel serves without a lock that I/O could hold.
func findBlockedThreads(kernel linux.Kernel) blockedThreads {
	blocked, buf := blockedThreads{}, make([]byte, 8<<10)
	pids, _ := procfd.Processes(kernel, buf)
	for _, pid := range pids {
		process := procfd.Process(kernel, pid)
		for _, tid := range process.Threads(buf) {
			thread := process.Thread(tid)
			if status := thread.Head("status", buf); bytes.Contains(status, []byte("\nState:\tD")) {
				blocked[thread], _ = linux.ProcField(status, "voluntary_ctxt_switches")
			}
		}
	}
	return blocked
}

// stillWaitOn reports whether a thread has not once woken since an earlier search, and may be waiting for the
// filesystem that has a device number and is on the named disk or partition.
func (b blockedThreads) stillWaitOn(earlier blockedThreads, device Device, disk string) bool {
	for thread, sleeps := range b {
		if before, was := earlier[thread]; was && before == sleeps && mayWaitOn(thread, device, disk) {
			return true
		}
	}
	return false
}

// otherWaits matches the kernel functions in which a thread waits for no disk: for a file server, a FUSE daemon, a
// frozen cgroup, or a child of vfork.
var otherWaits = regexp.MustCompile(`^(rpc_|nfs|cifs_|smb2_|ceph_|wait_for_response|request_wait_answer|fuse_|__refrigerator|kernel_clone)`)

// mayWaitOn reports whether a blocked thread may be waiting for the filesystem with a device number, on the named disk.
// The kernel does not say what a thread waits for, so this only rules out the threads that clearly wait for something
// else.
func mayWaitOn(thread procfd.Task, device Device, disk string) bool {
	if otherWaits.Match(thread.Read("wchan")) {
		return false
	}
	if isKernelThread := !bytes.Contains(thread.Read("status"), []byte("\nVmSize:")); isKernelThread {
		return isNamedAfterDisk(thread, device, disk)
	}
	return !isInCallOnOtherFilesystem(thread, device)
}

// isNamedAfterDisk reports whether a kernel thread works for one disk. The kernel names such threads after their disks,
// as in jbd2/sda1-8, xfsaild/sda1 and kworker/u4:1+flush-8:1.
func isNamedAfterDisk(thread procfd.Task, device Device, disk string) bool {
	// With a dash at the end, sda1 is told from sda10 in all three forms.
	name := strings.TrimSpace(string(thread.Read("comm"))) + "-"
	return strings.Contains(name, "/"+disk+"-") || strings.Contains(name, "flush-"+device.String()+"-")
}

// isInCallOnOtherFilesystem reports whether a thread is in a system call on a file that is surely not on device.
func isInCallOnOtherFilesystem(thread procfd.Task, device Device) bool {
	// The file has the number of the system call and then its arguments, of which the first is often a descriptor.
	// "74 0x5 ..." is fsync(5) on amd64.
	call := strings.Fields(string(thread.Read("syscall")))
	if len(call) < 2 {
		return false
	}
	fd, _ := strconv.ParseUint(call[1], 0, 64)
	id, found := thread.Link("fd/" + strconv.FormatUint(fd, 10)).MountID()
	return found && slices.ContainsFunc(ParseMounts(thread.Read("mountinfo")), func(m Mount) bool {
		// An overlay or a btrfs has a device number that is no disk's, and so may be on any.
		mayBeOnAnyDisk := unix.Major(uint64(m.Device)) == 0 && m.Kind() == Local
		return m.ID == id && m.Device != device && !mayBeOnAnyDisk
	})
}
