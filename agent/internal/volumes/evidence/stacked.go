package evidence

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/stats"
)

// readStacked finds what the kernel has built on the volume's disk or on a file in it: loop devices, device-mapper
// devices, RAID arrays and swap areas. Each keeps the volume busy with no process to show for it. They are listed
// topmost first, which is the order in which to take them down.
func (e *examination) readStacked() {
	if !e.needsScan() {
		return
	}
	device := "/dev/" + e.Storage.Disk
	e.swapAreas = e.swaps()
	diskShouldBeFree := e.Exclusive && e.present(e.Storage)
	if diskShouldBeFree {
		e.addDevicesOn(e.Storage.Disk, 0)
		if e.Storage.Raw {
			e.addFilesystemsOn(e.Storage.Disk)
		}
	}
	files, _ := filepath.Glob(e.diskDir("loop*") + "/loop/backing_file")
	for _, file := range files {
		loop := path.Base(path.Dir(path.Dir(file)))
		backing := e.disks.Attribute(loop, "loop/backing_file")
		switch {
		case loop == e.Storage.Disk:
			// This loop device is the volume itself.
		case e.Storage.Raw && strings.Contains(backing, "/volumeDevices/"):
			// The kubelet puts a loop device of its own on each raw block volume to keep it open, and takes that down itself.
		// Its file is in the volume, by a path as either the host or this container sees it, or is the volume's disk.
		case e.inVolume(backing), e.inVolume(e.hostPath(backing)), diskShouldBeFree && backing == device, e.backedByVolume(loop):
			e.addDevicesOn(loop, 0)
			e.addStacked(causes.Stacked{Kind: causes.Loop, Name: "/dev/" + loop, On: backing}, loop)
		}
	}
	e.addSwaps("the volume", func(name string) bool { return e.inVolume(name) || diskShouldBeFree && name == device })
}

// addSwaps adds the swap areas whose files or devices match.
func (e *examination) addSwaps(on string, matches func(name string) bool) {
	for _, swap := range e.swapAreas {
		if name := e.hostPath(stats.Unescape(swap.Filename)); matches(name) {
			e.addOnce(causes.Stacked{Kind: causes.Swap, Name: name, On: on})
		}
	}
}

// addFilesystemsOn adds the filesystems that the host has mounted from a raw volume or its partitions.
func (e *examination) addFilesystemsOn(disk string) {
	partitions, _ := filepath.Glob(e.diskDir(disk) + "/" + disk + "*")
	for _, dir := range append(partitions, disk) {
		if name := path.Base(dir); len(e.mountpointsOf(name)) > 0 {
			e.addStacked(causes.Stacked{Kind: causes.Filesystem, Name: "/dev/" + name}, name)
		}
	}
}

func (e *examination) swaps() (swaps []*procfs.Swap) {
	proc, err := procfs.NewFS(e.kernel.Proc(""))
	if err == nil {
		swaps, err = proc.Swaps()
	}
	// A kernel that was built without swap has no such file.
	if err != nil && !errors.Is(err, unix.ENOENT) {
		e.addGap(fmt.Sprintf("The swap areas were not looked at: %v.", err), api.CauseDeviceHeld)
	}
	return swaps
}

// hostPath turns a path as this process sees it into the host's. If the host's root is mounted at /host, the kernel
// shows the host's /swapfile as /host/swapfile.
func (e *examination) hostPath(seen string) string {
	if rest, ok := stats.Beneath(e.host.Path("/"), seen); ok {
		return rest
	}
	return seen
}

// addDevicesOn adds the devices that are built on a disk or its partitions, the topmost first.
func (e *examination) addDevicesOn(disk string, depth int) {
	const maxDepth = 8 // deeper than any real stack, and an end to a cycle
	onDisk, _ := filepath.Glob(e.diskDir(disk) + "/holders/*")
	onPartitions, _ := filepath.Glob(e.diskDir(disk) + "/" + disk + "*/holders/*")
	for _, link := range slices.Concat(onDisk, onPartitions) {
		name := path.Base(link)
		if depth < maxDepth {
			e.addDevicesOn(name, depth+1)
		}
		s := causes.Stacked{Kind: causes.Other, Name: "/dev/" + name, On: "/dev/" + disk}
		switch mapped := e.disks.Attribute(name, "dm/name"); {
		case strings.HasPrefix(e.disks.Attribute(name, "dm/uuid"), "CRYPT-"):
			s.Kind, s.Name = causes.LUKS, mapped
		case mapped != "":
			s.Kind, s.Name = causes.Mapper, mapped
		case strings.HasPrefix(name, "md"):
			s.Kind = causes.RAID
		}
		e.addStacked(s, name)
	}
}

// addStacked adds s, whose block device has the kernel's name disk, to the evidence. Any swap area on that device, or
// in a filesystem on it, is added first, since it has to be taken down first.
func (e *examination) addStacked(s causes.Stacked, disk string) {
	s.Mountpoints = e.mountpointsOf(disk)
	e.addSwaps(s.Name, func(name string) bool {
		m, _ := e.node.Mounts.Containing(name)
		return name == "/dev/"+disk || slices.Contains(s.Mountpoints, m.Point)
	})
	e.addOnce(s)
}

// addOnce keeps the first entry of a device that sits on several others, as a thin pool or a RAID array does.
func (e *examination) addOnce(s causes.Stacked) {
	if !slices.ContainsFunc(e.found.Stacked, func(o causes.Stacked) bool { return o.Name == s.Name }) {
		e.found.Stacked = append(e.found.Stacked, s)
	}
}

// mountpointsOf returns where the host has mounted a block device, the latest first.
func (e *examination) mountpointsOf(disk string) (points []string) {
	number := e.disks.Attribute(disk, "dev")
	for _, m := range slices.Backward(e.node.Mounts.Mounts) {
		if m.Device.String() == number && !e.mounts.copies[m.ID] {
			points = append(points, m.Point)
		}
	}
	return points
}

// backedByVolume asks a loop device whether its file is on the volume. /sys gives only a path, which means nothing once
// the mount that it was opened through is gone. The ioctl makes the kernel stat that file, so it is used only when
// nothing else explains why the unmounted filesystem is still active, and no filesystem is hung.
func (e *examination) backedByVolume(loop string) bool {
	hung := slices.ContainsFunc(e.node.Filesystems, func(f api.Filesystem) bool { return f.State == api.StateHung })
	isUnexplained := e.found.Disk.Lingers && len(e.found.Holders)+len(e.found.Leaks) == 0
	if !isUnexplained || hung {
		return false
	}
	if file := e.hostPath(e.disks.Attribute(loop, "loop/backing_file")); e.node.Mounts.KindOnPath(file) != stats.Local {
		return false
	}
	fd, err := unix.Open(e.host.Path("/dev/"+loop), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	info, err := unix.IoctlLoopGetStatus64(fd)
	return err == nil && stats.Device(info.Device) == e.Storage.Device
}
