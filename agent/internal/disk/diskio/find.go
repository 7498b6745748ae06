package diskio

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file finds the disk beneath each of the node's filesystems and claims. disks.go says what counts as a disk, and
// samples them.

// relist finds the disk of each filesystem and of each claim.
func (s *diskSet) relist(n *node) {
	before := s.list
	s.list = nil
	for _, v := range n.volumes {
		if v.Claim == "" || v.Pending() {
			continue
		}
		d, device := s.diskOfVolume(n, v)
		if d == nil {
			continue
		}
		c := &claim{ClaimIO: api.ClaimIO{Namespace: v.Namespace, Name: v.Claim, PersistentVolume: v.PersistentVolume, Pods: v.Pods}, device: device}
		if device != "" {
			c.meter = &meter{}
		}
		d.claims, d.filesystems = append(d.claims, c), append(d.filesystems, v.DeviceNumber)
	}
	for _, fs := range n.Filesystems {
		m, _ := n.Mounts.Containing(fs.Mountpoint)
		if m.Kind() != stats.Local {
			continue
		}
		for _, device := range s.devicesOf(m) {
			// A claim's own filesystem was noted above, and is shown as the claim and not as a mount point. A node disk is shown
			// in any case, though a claim that is a folder on it has noted the same device number.
			if d := s.diskUnder(device); d != nil && (fs.IsNodeDisk() || !slices.Contains(d.filesystems, fs.DeviceNumber)) {
				d.filesystems, d.mountpoints, d.roles = append(d.filesystems, fs.DeviceNumber), append(d.mountpoints, fs.Mountpoint), append(d.roles, fs.Roles...)
			}
		}
	}
	slices.SortStableFunc(s.list, func(a, b *disk) int {
		return cmp.Or(cmp.Compare(len(b.roles), len(a.roles)), cmp.Compare(a.label, b.label))
	})
	for _, d := range s.list {
		d.takeOver(before)
	}
}

// takeOver keeps what was measured of a disk and its claims.
func (d *disk) takeOver(earlier []*disk) {
	old := &disk{measured: &measured{}}
	if i := slices.IndexFunc(earlier, func(e *disk) bool { return e.name == d.name }); i >= 0 {
		old = earlier[i]
	}
	d.measured = old.measured
	for _, c := range d.claims {
		if i := slices.IndexFunc(old.claims, func(e *claim) bool { return e.PersistentVolume == c.PersistentVolume && e.device == c.device }); i >= 0 {
			c.meter = old.claims[i].meter
		}
		// The kernel counts for each mount of an export, and cannot tell apart two claims that share one.
		if d.isNFS && len(d.claims) == 1 {
			c.meter = &d.meter
		} else if d.isNFS {
			c.meter = nil
		}
	}
}

// diskOfVolume also returns the volume's own block device, if it has one.
func (s *diskSet) diskOfVolume(n *node, v api.Volume) (_ *disk, device string) {
	// The kubelet mounts nothing for a claim that is a hostPath. It is a folder on one of the node's own filesystems.
	if len(v.Mountpoints) == 0 && v.Folder != nil {
		if i := slices.IndexFunc(n.Filesystems, func(fs api.Filesystem) bool { return fs.DeviceNumber == v.DeviceNumber }); i >= 0 {
			m, _ := n.Mounts.Containing(n.Filesystems[i].Mountpoint)
			return s.diskUnder(s.host.BlockDevice(s.reader, m)), ""
		}
	}
	for _, point := range v.Mountpoints {
		switch m, _ := n.Mounts.Containing(point); {
		case v.Block && m.FSType == "devtmpfs":
			// A raw block volume is a file of /dev that is bound into the pod's folder.
			return s.diskUnder(path.Base(m.Root)), path.Base(m.Root)
		case v.Block:
			// This mount does not name the device. Try the next.
		case m.FSType == "nfs" || m.FSType == "nfs4":
			// Folders of one export share their counters, so the label has the device number in place of a path.
			server, _, _ := strings.Cut(m.Source, ":/")
			return s.add(&disk{name: m.Device.String(), label: server + " (" + m.Device.String() + ")", isNFS: true}), ""
		case m.Kind() == stats.Local:
			device = s.host.BlockDevice(s.reader, m)
			// The device's counters are the volume's own only if the volume is a whole filesystem on that one device. They are not
			// if it is a folder of a filesystem, or a btrfs that spans several devices.
			if m.Root != "/" || m.Point != point || len(s.devicesOf(m)) > 1 {
				return s.diskUnder(device), ""
			}
			return s.diskUnder(device), device
		}
	}
	return nil, ""
}

// diskUnder returns the disk whose queue a block device uses, or nil if there is no such device.
func (s *diskSet) diskUnder(device string) *disk {
	stack := s.reader.Read(device)
	if len(stack) == 0 {
		return nil
	}
	top, own := stack[0], queueOf(stack)
	d := s.add(&disk{name: own.Name, label: own.String(), number: s.reader.Attribute(own.Name, "dev"), isSpread: own.Stacked && !own.Shared})
	if number := s.reader.Attribute(top.Name, "dev"); top.Name != own.Name && !slices.Contains(d.above, number) {
		d.above = append(d.above, number)
	}
	return d
}

// queueOf picks the device that stands for a stack, which is a device followed by all that it is built on. It is the
// one that other volumes most likely share: the real disk if there is just one, or else the RAID if there is just one,
// or else the top. For LVM on sda that is sda, and for LVM on md0 on sda and sdb it is md0.
func queueOf(stack block.Stack) block.Device {
	// A multipath device (Shared) counts as a real disk. The stack ends with it, and does not list its paths.
	isReal := func(d block.Device) bool { return !d.Stacked || d.Shared }
	isRAID := func(d block.Device) bool { return strings.HasPrefix(d.Name, "md") }
	for _, isOfKind := range []func(block.Device) bool{isReal, isRAID} {
		if i := slices.IndexFunc(stack, isOfKind); i >= 0 && !slices.ContainsFunc(stack[i+1:], isOfKind) {
			return stack[i]
		}
	}
	return stack[0]
}

// devicesOf returns the block devices of a local filesystem. Only btrfs can have several.
func (s *diskSet) devicesOf(m stats.Mount) []string {
	devices := []string{s.host.BlockDevice(s.reader, m)}
	// /sys/fs/btrfs/UUID/devices has an entry for each device of one btrfs.
	if own, _ := filepath.Glob(s.reader.Kernel.Sys("fs/btrfs/*/devices/" + devices[0])); m.FSType == "btrfs" && devices[0] != "" && len(own) == 1 {
		members, _ := os.ReadDir(path.Dir(own[0]))
		devices = nil
		for _, member := range members {
			devices = append(devices, member.Name())
		}
	}
	return devices
}

// add puts a disk in the list, unless that has it, and returns the one in the list.
func (s *diskSet) add(d *disk) *disk {
	if i := slices.IndexFunc(s.list, func(e *disk) bool { return e.name == d.name }); i >= 0 {
		return s.list[i]
	}
	s.list = append(s.list, d)
	return d
}
