package holders

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Prefixes of the kernel functions, as /proc/PID/wchan names them, in which a call waits for a filesystem.
var (
	thawWaits   = []string{"percpu_rwsem_wait", "__sb_start_write", "sb_start_write"}
	serverWaits = []string{"rpc_", "nfs", "wait_for_response", "cifs_", "smb2_", "ceph_"}
	otherWaits  = []string{"request_wait_answer", "folio_wait", "wait_on_page", "__wait_on_buffer", "jbd2_log_wait", "submit_bio_wait"}
)

// WaitsForThaw reports whether the hold is a call that waits for a frozen filesystem.
func (h Hold) WaitsForThaw() bool { return startsWithAny(h.WaitingIn, thawWaits) }

// WaitsForServer reports whether the hold is a call that waits for a file server.
func (h Hold) WaitsForServer() bool { return startsWithAny(h.WaitingIn, serverWaits) }

// StillWaits reports whether a blocked call has not once woken since the scan. A thread that wakes and sleeps again
// adds to its count of voluntary context switches.
func (h Hold) StillWaits() bool {
	now, ok := contextSwitches(h.thread)
	return ok && now == h.switches
}

func contextSwitches(thread procfd.Task) (int, bool) {
	return linux.ProcField(thread.Read("status"), "voluntary_ctxt_switches")
}

func startsWithAny(s string, starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(s, start) })
}

// blockedCall finds the mount on which a thread's system call waits. A call by path holds its mount
// with no descriptor to show for it, so the call's arguments are all there is to go by.
func (v *visitor) blockedCall(thread procfd.Task) {
	hold := Hold{PID: v.pid, How: BlockedCall, WaitingIn: string(thread.Head("wchan", v.buf))}
	if !hold.WaitsForThaw() && !hold.WaitsForServer() && !startsWithAny(hold.WaitingIn, otherWaits) {
		return
	}
	// The file has the call's number and then its six arguments. It has fewer words if the thread has woken, or waits outside
	// any call, as in a page fault.
	words := strings.Fields(string(thread.Head("syscall", v.buf)))
	if len(words) < 7 {
		return
	}
	first, _ := strconv.ParseUint(words[1], 0, 64)
	second, _ := strconv.ParseUint(words[2], 0, 64)

	// Which call it is, is not looked at. Nearly all begin in one of three ways: with a descriptor as in write(fd),
	// with a path as in stat(path), or with AT_FDCWD and a path as in openat. So the first argument is tried as a
	// descriptor, and failing that the path is read. A relative path is taken to be on the working directory's mount.
	link := thread.Link("fd/" + strconv.FormatUint(first, 10))
	id, found := link.MountID()
	if !found {
		pathAddress := first
		if int32(first) == unix.AT_FDCWD {
			pathAddress = second
		}
		hold.Path = readPath(thread, pathAddress)
		if strings.HasPrefix(hold.Path, "/") {
			id, found = v.mountOfPath(thread, hold.Path)
		} else if hold.Path != "" {
			link = thread.Link("cwd")
			id, found = link.MountID()
		}
	}
	if !found {
		return
	}
	m, wanted := v.mount(id, link)
	isStranded := hold.WaitsForServer() && strings.HasPrefix(hold.Path, "/") && m.Kind() == stats.Local
	if !wanted && !isStranded {
		return
	}
	hold.Mount, hold.Path, hold.thread = m, cmp.Or(hold.Path, link.Text()), thread
	hold.switches, _ = contextSwitches(thread)
	if isStranded {
		v.record(func(r *Result) { r.Stranded = append(r.Stranded, hold) })
	} else {
		v.holds = append(v.holds, hold)
	}
}

// readPath reads the path that a blocked call was given from the thread's memory.
func readPath(thread procfd.Task, address uint64) string {
	memory, err := os.Open(thread.Path("mem"))
	if err != nil {
		return ""
	}
	defer memory.Close()
	buf := make([]byte, unix.PathMax)
	n, _ := memory.ReadAt(buf, int64(address))
	return unix.ByteSliceToString(buf[:n])
}

// mountOfPath returns the ID of the mount in which an absolute path ends for a task. It follows no links.
func (v *visitor) mountOfPath(task procfd.Task, path string) (int, bool) {
	if v.tableTask != task {
		v.table, v.tableTask = stats.NewTable(stats.ParseMounts(task.Read("mountinfo")), time.Time{}), task
	}
	m, ok := v.table.Containing(path)
	return m.ID, ok
}
