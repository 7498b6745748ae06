package holders

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
)

const (
	kcmpFiles = 2 // KCMP_FILES: the table of descriptors
	kcmpFS    = 3 // KCMP_FS: the root and the working directory
	// maxCompared is how many earlier threads each one is compared with, so that a process whose
	// threads share nothing does not cost quadratic time.
	maxCompared = 4
)

// process lists the threads of one process. Threads nearly always share their descriptors and their
// working directory, but need not: withOwnFiles and withOwnCwd have one thread for each separate copy.
type process struct {
	pid                               int
	threads, withOwnFiles, withOwnCwd []int
}

// listThreads groups a process's threads and notes their namespaces. It reports false if none can be read.
func (s *scan) listThreads(pid int, buf []byte) (process, bool) {
	task := procfd.Process(s.kernel, pid)
	p := process{pid: pid, threads: task.Threads(buf)}
	for _, tid := range p.threads {
		if !sharesWithAny(p.withOwnFiles, tid, kcmpFiles) {
			p.withOwnFiles = append(p.withOwnFiles, tid)
		}
		// Threads that share their root and working directory are always in the same mount namespace, so one of them stands for all.
		if sharesWithAny(p.withOwnCwd, tid, kcmpFS) {
			continue
		}
		link, err := task.Thread(tid).Link("ns/mnt").Read(buf)
		if errors.Is(err, os.ErrPermission) {
			s.result.Denied++
			return process{}, false
		}
		// A thread that has exited has no namespace, and neither has a zombie. They are left out of withOwnCwd.
		if id, ok := inodeOf(string(link), "mnt"); ok {
			p.withOwnCwd = append(p.withOwnCwd, tid)
			s.addMember(id, pid, procfd.Process(s.kernel, tid))
		}
	}
	return p, len(p.withOwnCwd) > 0
}

// sharesWithAny asks kcmp(2) whether a thread shares a resource with one of the last maxCompared of the known threads.
func sharesWithAny(known []int, tid int, resource uintptr) bool {
	return slices.ContainsFunc(known[max(len(known)-maxCompared, 0):], func(other int) bool {
		order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(other), uintptr(tid), resource, 0, 0, 0)
		isShared := errno == 0 && order == 0
		lacksKcmp := errno == unix.ENOSYS || errno == unix.EPERM
		// Without kcmp, descriptors count as shared: reading each thread's would cost too much.
		return isShared || lacksKcmp && resource == kcmpFiles
	})
}
