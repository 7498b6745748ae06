// Package fusectl tells whether a FUSE daemon answers, without calling it. Control reads the kernel's count of
// unanswered requests, and LockWaiters counts those of them that only wait for a file lock.
package fusectl

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// Dir is where a host mounts the fusectl filesystem.
const Dir = "/sys/fs/fuse/connections"

// Control reads the kernel's counters of FUSE connections, which involves no daemon.
type Control struct {
	// Fallback is where fusectl is expected to be mounted, for a process that may not mount it.
	Fallback string

	mu  sync.Mutex
	dir *os.File
}

// Connection returns the number of a FUSE filesystem's connection: the kernel's own encoding of its
// device number.
func Connection(device uint64) uint32 { return unix.Major(device)<<20 | unix.Minor(device) }

// Waiting returns how many requests on a FUSE filesystem have had no answer yet.
func (c *Control) Waiting(device uint64) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir == nil {
		dir, err := c.open()
		if err != nil {
			return 0, err
		}
		c.dir = dir
	}
	count, err := os.ReadFile(fmt.Sprintf("%s/%d/waiting", linux.OwnDescriptor(int(c.dir.Fd())), Connection(device)))
	if err != nil {
		return 0, fmt.Errorf("read FUSE connection %d: %w", Connection(device), err)
	}
	return strconv.Atoi(strings.TrimSpace(string(count)))
}

// open opens the root of fusectl. It prefers a new mount that is attached nowhere, because not every host mounts it.
func (c *Control) open() (*os.File, error) {
	if config, err := unix.Fsopen("fusectl", unix.FSOPEN_CLOEXEC); err == nil {
		defer func() { _ = unix.Close(config) }()
		if unix.FsconfigCreate(config) == nil {
			if fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY); err == nil {
				return os.NewFile(uintptr(fd), "fusectl"), nil
			}
		}
	}
	return os.Open(c.Fallback)
}

// Close releases the counters.
func (c *Control) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir != nil {
		_ = c.dir.Close()
		c.dir = nil
	}
}

// LockWaiters counts the threads that wait for a file lock on a FUSE filesystem. Each may be a request
// that a healthy daemon leaves unanswered for as long as another holds the lock. It looks at every
// thread on the machine, so it is for a queue that already stands still.
func LockWaiters(kernel linux.Kernel, device uint64) (waiters int) {
	tasks, _ := filepath.Glob(kernel.Proc("[0-9]*/task/[0-9]*"))
	for _, task := range tasks {
		// Only a thread that sleeps in this function waits for a FUSE daemon.
		if wchan, _ := os.ReadFile(task + "/wchan"); string(wchan) != "request_wait_answer" {
			continue
		}
		call, _ := os.ReadFile(task + "/syscall")
		fd, waits := lockCall(string(call))
		var file unix.Statx_t
		if waits && unix.Statx(unix.AT_FDCWD, task+"/fd/"+strconv.Itoa(fd), unix.AT_STATX_DONT_SYNC, 0, &file) == nil &&
			unix.Mkdev(file.Dev_major, file.Dev_minor) == device {
			waiters++
		}
	}
	return waiters
}

// lockCall parses /proc/PID/syscall, which starts with a call's number and its arguments. It returns the descriptor of
// an flock or fcntl call that may wait for a lock.
func lockCall(call string) (fd int, waits bool) {
	var number, command uint64
	if _, err := fmt.Sscanf(call, "%v %v %v", &number, &fd, &command); err != nil || fd < 0 {
		return 0, false
	}
	// An flock with LOCK_NB added to its command does not wait, and so must not match.
	waitsInFlock := number == unix.SYS_FLOCK && (command == unix.LOCK_SH || command == unix.LOCK_EX)
	waitsInFcntl := number == unix.SYS_FCNTL && (command == unix.F_SETLKW || command == unix.F_OFD_SETLKW)
	return fd, waitsInFlock || waitsInFcntl
}
