package block

import (
	"path"
	"path/filepath"
)

// readControllers fills in what is known of a disk under NVMe's own multipathing, which most distributions turn on. The
// parent of such a disk is a subsystem, which has no state. Its controllers have one each, and tell how the disk is reached.
//
// This follows the kernel's layout of /sys. It has not run on such a disk.
func (r Reader) readControllers(d *Device) {
	transports, _ := filepath.Glob(r.Kernel.Sys("class/block/" + d.Name + "/device/nvme*/transport"))
	reconnecting := 0
	for _, file := range transports {
		controller := "device/" + path.Base(path.Dir(file))
		if r.Attribute(d.Name, controller+"/transport") != "pcie" {
			d.Shared = true
		}
		if isReconnecting(r.Attribute(d.Name, controller+"/state")) {
			reconnecting++
		}
	}
	// Requests wait only while no path is left.
	if reconnecting > 0 && reconnecting == len(transports) {
		d.Stop = Reconnecting
	}
}
