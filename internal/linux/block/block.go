// Package block reads the state of a block device, and of the devices that it is built on, from the
// kernel's own counters. It sends no request to any device, so a disk that has stalled cannot block it.
package block

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/prometheus/procfs/blockdevice"

	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// Stop is a reason why a device keeps new requests waiting, without counting them as in flight.
type Stop string

// The reasons, in words that follow a device's name.
const (
	// Suspended is a device-mapper device after `dmsetup suspend`, or in the middle of an LVM command.
	Suspended Stop = "is suspended"
	// NoPath is a multipath device whose paths have all failed.
	NoPath Stop = "has no working path"
	// Reconnecting is a SCSI or NVMe disk whose driver has lost the connection, and has not given up yet.
	Reconnecting Stop = "has lost its connection"
)

// Device is one block device at one instant.
type Device struct {
	// Name is the kernel's, such as "sda1" or "dm-3". MapperName is a device-mapper device's other name.
	Name, MapperName string
	// InFlight counts the requests that the device is working on, and Completed all that it has ever ended.
	InFlight  int
	Completed uint64
	// Stop is empty unless the device is stopped.
	Stop Stop
	// Stacked is true if it only passes its requests on to other devices, as LVM, LUKS and RAID do.
	Stacked bool
	// Shared is true if it is reached over a network or a fabric, whose outage many machines would share.
	// A multipath device always counts as such, since Read does not look at its paths.
	Shared bool
}

// String returns the name by which a person knows the device.
func (d Device) String() string {
	if d.MapperName != "" {
		return d.MapperName + " (" + d.Name + ")"
	}
	return d.Name
}

// Trouble says why a device that is stuck keeps its requests waiting.
func (d Device) Trouble() string {
	return d.String() + " " + cmp.Or(string(d.Stop), "has requests in flight and completes none")
}

// Stack is a device followed by all that it is built on. It is empty for a device that does not exist.
type Stack []Device

// Shared reports whether any device of the stack is reached over a network or a fabric.
func (s Stack) Shared() bool { return slices.ContainsFunc(s, func(d Device) bool { return d.Shared }) }

// Stopped reports whether any device of the stack has a Stop.
func (s Stack) Stopped() bool {
	return slices.ContainsFunc(s, func(d Device) bool { return d.Stop != "" })
}

// Stuck returns the devices that were stopped or had requests in flight at an earlier reading, still do, and have completed
// nothing since. The likeliest cause comes first: a device that is stopped, or else the lowest. There are none if the
// top device has completed anything.
func (s Stack) Stuck(earlier Stack) []Device {
	var stopped, others []Device
	for _, d := range slices.Backward(s) {
		i := slices.IndexFunc(earlier, func(e Device) bool { return e.Name == d.Name })
		if i < 0 {
			continue
		}
		hasProgressed := earlier[0].Completed != s[0].Completed || earlier[i].Completed != d.Completed
		wasIdle := earlier[i].InFlight == 0 && earlier[i].Stop == ""
		switch {
		case hasProgressed, wasIdle: // It is not stuck.
		case d.Stop != "":
			stopped = append(stopped, d)
		case d.InFlight > 0:
			others = append(others, d)
		}
	}
	return append(stopped, others...)
}

// MapperControl is the device through which device-mapper is asked.
const MapperControl = "/dev/mapper/control"

// Reader reads the devices of one kernel.
type Reader struct {
	Kernel linux.Kernel
	// MapperControl is where this process finds the host's. Without it, a multipath device never shows NoPath.
	MapperControl string
}

// NameOf returns the name of the device with a number such as "8:1", or "" if there is none.
func (r Reader) NameOf(number string) string {
	link, err := os.Readlink(r.Kernel.Sys("dev/block/" + number))
	if err != nil {
		return ""
	}
	return path.Base(link)
}

// Attribute reads one of a device's files in /sys. It is empty if there is none.
func (r Reader) Attribute(device, name string) string {
	if device == "" {
		return ""
	}
	// Not path.Join: the device is a link, and ".." leads from a partition to its disk.
	content, _ := os.ReadFile(r.Kernel.Sys("class/block/" + device + "/" + name))
	return strings.TrimSpace(string(content))
}

// Counters returns what a disk or a partition has done since it appeared. It reports false if there is no such device, or if its
// counters are switched off.
func (r Reader) Counters(name string) (blockdevice.IOStats, bool) {
	all, err := r.sysfs()
	if err != nil {
		return blockdevice.IOStats{}, false
	}
	io, _, err := all.SysBlockDeviceStat(name)
	// Some stacked devices count although the switch is off, so it is believed only of one that has counted nothing.
	return io, err == nil && (io.ReadIOs+io.WriteIOs > 0 || r.Attribute(name, "queue/iostats") != "0")
}

// sysfs returns the library's reader, which reads the folder "block" of the sysfs that it is given.
func (r Reader) sysfs() (blockdevice.FS, error) {
	return blockdevice.NewFS(r.Kernel.Proc(""), r.Kernel.Sys("class"))
}

// Read returns the stack of the named device. A partition stands for its whole disk.
func (r Reader) Read(name string) Stack {
	counters, err := r.sysfs()
	if err != nil || name == "" {
		return nil
	}
	var stack Stack
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		name, link := r.wholeDisk(queue[0])
		io, _, err := counters.SysBlockDeviceStat(name)
		if err != nil || slices.ContainsFunc(stack, func(d Device) bool { return d.Name == name }) {
			continue
		}
		below, _ := counters.SysBlockDeviceUnderlyingDevices(name)
		d := Device{
			Name: name, InFlight: int(io.IOsInProgress), Completed: io.ReadIOs + io.WriteIOs + io.DiscardIOs + io.FlushRequestsCompleted,
			Stacked: len(below.DeviceNames) > 0, Shared: overNetwork(name, link),
		}
		r.readState(&d)
		if strings.Contains(link, "/nvme-subsystem/") {
			r.readControllers(&d)
		}
		// A multipath device does not wait for one lost path, so its paths say nothing of it.
		if !r.isMultipath(name) {
			queue = append(queue, below.DeviceNames...)
		}
		stack = append(stack, d)
	}
	return stack
}

// wholeDisk returns a partition's disk or else the device itself, and where that is in the kernel's tree of devices.
func (r Reader) wholeDisk(name string) (disk, link string) {
	link, _ = os.Readlink(r.Kernel.Sys("class/block/" + name))
	if link != "" && r.Attribute(name, "partition") != "" {
		return path.Base(path.Dir(link)), path.Dir(link)
	}
	return name, link
}

// overNetwork tells iSCSI, Fibre Channel and NVMe over Fabrics by their place in the tree of devices, and Ceph, NBD,
// DRBD and ATA over Ethernet by their names.
func overNetwork(name, link string) bool {
	return slices.ContainsFunc([]string{"/session", "/rport-", "/nvme-fabrics/"}, func(s string) bool { return strings.Contains(link, s) }) ||
		slices.ContainsFunc([]string{"rbd", "nbd", "drbd", "etherd"}, func(s string) bool { return strings.HasPrefix(name, s) })
}

func (r Reader) isMultipath(name string) bool {
	return strings.HasPrefix(name, "dm-") && strings.HasPrefix(r.Attribute(name, "dm/uuid"), "mpath-")
}

// isReconnecting reads the state of a device or a controller. "blocked" is SCSI's word for it, and the other two are NVMe's.
func isReconnecting(state string) bool {
	return slices.Contains([]string{"blocked", "connecting", "resetting"}, state)
}

// readState fills in what depends on the kind of device.
func (r Reader) readState(d *Device) {
	if !strings.HasPrefix(d.Name, "dm-") {
		if isReconnecting(r.Attribute(d.Name, "device/state")) {
			d.Stop = Reconnecting
		}
		// With its statistics switched off a busy disk can show requests in flight, and never a completed one.
		if d.InFlight > 0 && !d.Stacked && r.Attribute(d.Name, "queue/iostats") == "0" {
			d.InFlight = 0
		}
		return
	}
	d.MapperName, d.Shared = r.Attribute(d.Name, "dm/name"), r.isMultipath(d.Name)
	switch {
	case r.Attribute(d.Name, "dm/suspended") == "1":
		d.Stop = Suspended
	case d.Shared && r.hasNoPath(d.MapperName):
		d.Stop = NoPath
	}
}
