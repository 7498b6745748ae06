package holders

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
)

// Process names a process and what it belongs to.
type Process struct {
	PID, Parent int
	Command     string
	// State is the letter that ps shows.
	State   string
	Started time.Time
	// PodUID is set for a process of a pod, and Unit for one of a systemd unit.
	PodUID, Unit string
	// IgnoresTerm is true if SIGTERM would do nothing to it.
	IgnoresTerm bool
}

// Describe looks a process up. It reports false if the process is gone.
func (s *Scanner) Describe(pid int) (Process, bool) {
	all, err := procfs.NewFS(s.Kernel.Proc(""))
	if err != nil {
		return Process{}, false
	}
	proc, err := all.Proc(pid)
	if err != nil {
		return Process{}, false
	}
	stat, err := proc.Stat()
	if err != nil {
		return Process{}, false
	}
	p := Process{PID: pid, Parent: stat.PPID, Command: stat.Comm, State: stat.State}
	var sinceBoot unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) == nil {
		const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that is supported
		p.Started = time.Now().Add(time.Duration(stat.Starttime)*tick - time.Duration(sinceBoot.Nano()))
	}
	task := procfd.Process(s.Kernel, pid)
	p.PodUID, p.Unit = s.ownerOf(task.Read("cgroup"))
	p.IgnoresTerm = ignoresTerm(string(task.Read("status")))
	return p, true
}

// ownerOf returns the pod's UID or the systemd unit that the text of a /proc/PID/cgroup names.
func (s *Scanner) ownerOf(cgroup []byte) (pod, unit string) {
	s.setUp.Do(func() { s.cgroups.Kernel = s.Kernel })
	return s.cgroups.Owner(string(cgroup))
}

// ignoresTerm tells from the text of /proc/PID/status whether SIGTERM would do nothing: the process ignores it, or is
// PID 1 of its namespace and has no handler for it.
//
// SigIgn and SigCgt are hexadecimal masks of the ignored and the handled signals, in which SIGTERM (15) is 0x4000.
// NSpid lists the process's PID in each of its namespaces, the innermost last.
func ignoresTerm(status string) bool {
	var ignored, caught, isInit bool
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		mask, _ := strconv.ParseUint(value, 16, 64)
		switch hasTerm := mask&(1<<(unix.SIGTERM-1)) != 0; name {
		case "SigIgn:":
			ignored = hasTerm
		case "SigCgt:", "SigBlk:":
			// An init such as tini has no handler. It blocks the signal, and then waits for it.
			caught = caught || hasTerm
		case "NSpid:":
			isInit = strings.HasSuffix("\t"+value, "\t1")
		}
	}
	return ignored || isInit && !caught
}
