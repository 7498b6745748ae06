package holders

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file reads the links in one process's /proc folder: its working and root directories, its program and its
// descriptors. Each link tells the ID of its mount, and one that leads to a mount that the Query wants becomes a Hold.
// The other ways to hold a mount are in blocked.go, sockets.go and mappings.go.

// fuseDevice is the device number of /dev/fuse, which every FUSE daemon has open.
var fuseDevice = unix.Mkdev(10, 229)

// unlistedMount is a mount that no mount table shows: one of the kernel's own, or one that was
// unmounted lazily and is still in use.
type unlistedMount struct {
	// kind is the start of its files' links, such as "socket" or "pipe". It is empty for real files.
	kind   string
	device stats.Device
}

// visitor finds the holds of one process.
type visitor struct {
	*scan
	pid   int
	buf   []byte
	holds []Hold
	// table caches the mount table of tableTask, the last task whose table was needed.
	table     *stats.Table
	tableTask procfd.Task
}

// visit adds the holds of one process to the result.
func (s *scan) visit(p process, buf []byte) {
	if s.outOfTime() {
		return
	}
	v := visitor{scan: s, pid: p.pid, buf: buf}
	thread := procfd.Process(s.kernel, p.pid).Thread
	// The main thread may have exited, so what all threads share is read from one that listThreads could read.
	liveTID := p.withOwnCwd[0]
	var pod string
	if len(s.Pods) > 0 {
		pod, _ = s.ownerOf(thread(liveTID).Head("cgroup", buf))
	}
	for _, tid := range p.threads {
		v.blockedCall(thread(tid))
	}
	for _, tid := range p.withOwnCwd {
		v.checkLink(thread(tid).Link("cwd"), WorkingDirectory)
		v.checkLink(thread(tid).Link("root"), RootDirectory)
	}
	v.checkLink(thread(liveTID).Link("exe"), Program)
	for _, tid := range p.withOwnFiles {
		task := thread(tid)
		for d := range task.Descriptors(buf) {
			if s.late.Load() {
				break
			}
			v.progress.Add(1)
			v.checkDescriptor(task, d)
		}
	}
	s.record(func(r *Result) {
		r.Holds = append(r.Holds, v.holds...)
		if s.Pods[pod] {
			r.PodProcesses[pod] = append(r.PodProcesses[pod], p.pid)
		}
	})
	if s.outOfTime() {
		return
	}
	// Reading the mappings may block for good, so everything else is recorded first.
	v.holds = nil
	v.mappings(liveTID)
	s.record(func(r *Result) { r.Holds = append(r.Holds, v.holds...) })
}

// addHold adds a hold, unless the process is known to hold the mount in that way already.
func (v *visitor) addHold(how string, m Mount, path func() string) {
	if !slices.ContainsFunc(v.holds, func(h Hold) bool { return h.How == how && h.Mount.ID == m.ID && h.Mount.Device == m.Device }) {
		v.holds = append(v.holds, Hold{PID: v.pid, How: how, Mount: m, Path: path()})
	}
}

// checkLink adds a hold if a link leads to a wanted mount. It reports whether the link could be followed.
func (v *visitor) checkLink(link procfd.Link, how string) bool {
	id, followed := link.MountID()
	if !followed {
		return false
	}
	if m, wanted := v.mount(id, link); wanted {
		v.addFile(how, m, link)
	}
	return true
}

// addFile notes that the process holds the file that a link leads to.
func (v *visitor) addFile(how string, m Mount, link procfd.Link) {
	if v.EachFile == nil {
		v.addHold(how, m, link.Text)
	} else if stat, err := link.Stat(dirfd.InodeOnly); err == nil {
		v.EachFile(v.pid, m.Device, stat.Inode)
	}
}

// mount returns the mount with an ID, and whether the query wants it. link leads to a file on it.
func (v *visitor) mount(id int, link procfd.Link) (Mount, bool) {
	if m, listed := v.mounts[id]; listed {
		return m, v.wanted[id]
	}
	device := v.unlistedMount(id, link).device
	return Mount{Mount: stats.Mount{ID: id, Device: device}}, v.Devices[device]
}

// unlistedMount learns about a mount from a link to one of its files, once for each scan.
func (v *visitor) unlistedMount(id int, link procfd.Link) unlistedMount {
	v.mu.Lock()
	m, known := v.unlisted[id]
	v.mu.Unlock()
	if known {
		return m
	}
	text := link.Text()
	if text == "" {
		return m
	}
	if !strings.HasPrefix(text, "/") {
		m.kind, _, _ = strings.Cut(text, ":")
	} else if stat, err := link.Stat(dirfd.DeviceOnly); err == nil {
		m.device = stats.Device(stat.Device)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unlisted[id] = m
	return m
}

// checkDescriptor adds the holds of one descriptor: on the mount of its file, or on what a device,
// a socket or a namespace refers to.
func (v *visitor) checkDescriptor(task procfd.Task, d *procfd.Descriptor) {
	id, ok := d.Info("mnt_id")
	if !ok {
		return
	}
	if m, wanted := v.mount(id, d.Link); wanted {
		v.addFile(OpenFile, m, d.Link)
	}
	if m, listed := v.mounts[id]; listed {
		// The host's /dev is a devtmpfs, and a container's is a tmpfs.
		if m.FSType == "devtmpfs" || m.FSType == "tmpfs" && m.Point == "/dev" {
			v.checkDeviceNode(d)
		}
		return
	}
	switch v.unlistedMount(id, d.Link).kind {
	case "":
		// A descriptor that was passed on outlives the container in whose /dev it was opened. Once that /dev is unmounted, the link
		// shows only the path within it, such as "/fuse" for /dev/fuse.
		if text := d.Text(); strings.HasPrefix(text, "/dev/") || strings.Count(text, "/") == 1 {
			v.checkDeviceNode(d)
		}
	case "socket":
		v.checkSocket(d.Link)
	case "mnt", "net", "pid", "user", "uts", "ipc", "cgroup", "time":
		// All namespaces are files of one mount, whose kind is that of the first one seen.
		if namespace, ok := inodeOf(d.Text(), "mnt"); ok {
			v.addOpener(namespace, v.pid, task.Path(d.Name()))
		}
	}
}

// checkDeviceNode looks for a wanted block device, and for /dev/fuse.
func (v *visitor) checkDeviceNode(d *procfd.Descriptor) {
	switch stat, err := d.Stat(dirfd.TypeOnly); {
	case err != nil:
	case stat.Type == unix.S_IFBLK && v.Devices[stats.Device(stat.Rdev)]:
		v.addHold(OpenDevice, onlyDevice(stats.Device(stat.Rdev)), d.Text)
	case stat.Type == unix.S_IFCHR && stat.Rdev == fuseDevice:
		connection, _ := d.Info("fuse_connection")
		v.record(func(r *Result) { r.FUSEDaemons[uint32(connection)] = v.pid })
	}
}

// onlyDevice stands for a mount of which nothing but the device is known.
func onlyDevice(device stats.Device) Mount { return Mount{Mount: stats.Mount{Device: device}} }
