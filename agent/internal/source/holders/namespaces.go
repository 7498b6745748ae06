package holders

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file collects the node's mount namespaces and their mount tables. A namespace keeps its mounts for as long as it
// lives, and three things keep it alive: a thread in it (a member), a bind mount of its file, and a descriptor of that
// file (an opener).

// addMember notes that a thread of process pid is in mount namespace id, and notes its network namespace.
func (s *scan) addMember(id uint64, pid int, thread procfd.Task) {
	ns := s.namespace(id)
	// A process's threads come one after another, so if it is listed already, it is the last.
	isListed := len(ns.Members) > 0 && ns.Members[len(ns.Members)-1] == pid
	if !isListed && pid != os.Getpid() {
		ns.Members = append(ns.Members, pid)
	}
	// A process in a chroot sees a part of the mount table, and one that is exiting sees none of it. So each member's
	// table is read, and the longest kept, until one has "/".
	if !slices.ContainsFunc(ns.Mounts, func(m Mount) bool { return m.Point == "/" }) {
		if table := stats.ParseMounts(thread.Read("mountinfo")); len(table) >= len(ns.Mounts) {
			ns.Mounts, ns.Entry = Locate(table, id), thread.Path("ns/mnt")
		}
	}
	if network, ok := inodeOf(thread.Link("ns/net").Text(), "net"); ok && s.networks[network] == "" {
		s.networks[network] = thread
	}
}

// namespace returns the result's entry for a mount namespace, which it adds if there is none.
func (s *scan) namespace(id uint64) *Namespace {
	if s.namespaces[id] == nil {
		s.namespaces[id] = &Namespace{ID: id}
		s.result.Namespaces = append(s.result.Namespaces, s.namespaces[id])
	}
	return s.namespaces[id]
}

// addBoundNamespaces adds the mount namespaces that a bind mount keeps alive with no process in them.
func (s *scan) addBoundNamespaces() {
	for _, outer := range slices.Clone(s.result.Namespaces) {
		for _, m := range outer.Mounts {
			id, ok := inodeOf(m.Root, "mnt")
			if !ok || m.FSType != "nsfs" {
				continue
			}
			ns := s.namespace(id)
			ns.BoundAt = m.Point
			// Opening a path that crosses a network or FUSE mount could hang.
			if len(ns.Mounts) == 0 && outer.Table().KindOnPath(m.Point) == stats.Local {
				// The bind mount is reached through a member of the outer namespace: /proc/PID/ns/mnt becomes
				// /proc/PID/root/POINT.
				ns.Entry = strings.TrimSuffix(outer.Entry, "ns/mnt") + "root" + m.Point
				ns.Mounts = s.mountsOf(ns.Entry, id)
			}
		}
	}
}

// addOpener notes that a process has a mount namespace open, as the descriptor at the path entry.
func (s *scan) addOpener(id uint64, pid int, entry string) {
	s.record(func(*Result) {
		ns := s.namespace(id)
		ns.Openers = append(ns.Openers, pid)
		if len(ns.Mounts) == 0 {
			ns.Entry, ns.Mounts = entry, s.mountsOf(entry, id)
		}
	})
}

// mountsOf reads the mount table of a namespace that has no process, by entering it.
func (s *scan) mountsOf(entry string, id uint64) (mounts []Mount) {
	// The namespace may have no /proc, so the table is read relative to this one.
	proc, err := dirfd.Open(s.kernel.Proc(""), "")
	if err != nil {
		return nil
	}
	defer proc.Close()
	inNamespace(entry, unix.CLONE_NEWNS, func() {
		if unix.Fchdir(int(proc)) == nil {
			mounts = Locate(stats.ParseMounts(procfd.Task("thread-self/").Read("mountinfo")), id)
		}
	})
	return mounts
}

// inNamespace calls do inside the namespace whose file is at entry, or not at all if it cannot be entered.
func inNamespace(entry string, kind int, do func()) {
	fd, err := unix.Open(entry, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	linux.OnDisposableThread(func() {
		// setns(2) refuses a thread that shares its root and working directory, as all of Go's threads do.
		if unix.Unshare(unix.CLONE_FS) == nil && unix.Setns(fd, kind) == nil {
			do()
		}
	})
}

// inodeOf reads the number in a link such as "mnt:[4026531841]", if the link is of that kind.
func inodeOf(link, kind string) (uint64, bool) {
	number, ofKind := strings.CutPrefix(link, kind+":[")
	inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	return inode, ofKind && err == nil
}

// Table returns the namespace's mounts as a table.
func (ns *Namespace) Table() *stats.Table {
	plain := make([]stats.Mount, len(ns.Mounts))
	for i, m := range ns.Mounts {
		plain[i] = m.Mount
	}
	return stats.NewTable(plain, time.Time{})
}
