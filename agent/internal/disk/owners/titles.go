package owners

import (
	"path"

	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// This file has the table that a Map keeps for each disk: which paths have an owner, and which must be measured.
//
// A hostPath parameter is a path as the host sees it, and p is one from the root of its filesystem. With a disk mounted
// on /var/lib/kubelet, the host's /var/lib/kubelet/pods is that disk's /pods.

// title records that one path, and what lies below it, belongs to an owner. A title further down overrides it.
type title struct {
	*owner
	// shared is true if others keep the path too, so that removing the owner would not free it.
	shared bool
	// part is set if the path is a part of a pod. Its owner need not be the pod: a layer may be a dead container's.
	part *podFolder
}

// diskMap is the Map of one filesystem. Its paths start at the filesystem's root.
type diskMap struct {
	fspath.Map
	titles map[string]title
	// grouping has the folders that hold unrelated things, such as /var/lib. Their entries are named one by one.
	grouping map[string]bool
	// plan tells the disk's account which folders to measure separately. Each folder with a Mark in it becomes an area,
	// which has a size of its own.
	plan *account.Plan
	// managed are the kubelet's and the runtime's own folders.
	managed        []string
	hostPathMounts []hostPathMount
}

// locate returns the map of the disk that a host path is on, or nil, and its path there.
func (m *mapper) locate(hostPath string) (*diskMap, string) {
	mount, _ := m.Mounts.Containing(hostPath)
	return m.disks[mount.Device], fspath.Through(mount, hostPath)
}

// give makes a host path an owner's, if it is on a disk that is measured.
func (m *mapper) give(hostPath string, to *owner) {
	if d, p := m.locate(hostPath); d != nil {
		d.give(p, to)
	}
}

// giveFolder is give for one of the host's own folders, whose neighbours are then named too.
func (m *mapper) giveFolder(to *owner) {
	if d, p := m.locate(to.Path); d != nil {
		d.give(p, to)
		d.group(path.Dir(p))
	}
}

// give makes p an owner's, and has it measured. If another owner has it already, that one keeps it, and it is noted as
// shared.
func (d *diskMap) give(p string, to *owner) {
	if first, taken := d.titles[p]; taken {
		first.shared = first.shared || first.owner != to
		d.titles[p] = first
		return
	}
	d.titles[p] = title{owner: to}
	// In a folder that is marked EveryFile, such as the runtime's blobs, each file is measured separately anyway. A
	// mark on one of them would only cost a lookup.
	if !d.plan.Marks[path.Dir(p)].EveryFile {
		d.mark(p, account.Mark{})
	}
}

// mark adds to what the plan says of a folder.
func (d *diskMap) mark(p string, more account.Mark) {
	was := d.plan.Marks[p]
	d.plan.Marks[p] = account.Mark{
		Read: was.Read || more.Read, Priority: was.Priority || more.Priority,
		Split: was.Split || more.Split, EveryFile: was.EveryFile || more.EveryFile,
	}
}

// group marks a folder, and those above it, as grouping.
func (d *diskMap) group(p string) {
	for ; !d.grouping[p]; p = path.Dir(p) {
		d.grouping[p] = true
		d.mark(p, account.Mark{Split: true})
	}
}

// titleAround returns the title to p, or to the nearest folder above it that has one.
func (d *diskMap) titleAround(p string) (title, bool) {
	for ; p != "/"; p = path.Dir(p) {
		if t, found := d.titles[p]; found {
			return t, true
		}
	}
	return title{}, false
}

// isInAPart reports whether a path counts in a part of a pod.
func (d *diskMap) isInAPart(p string) bool {
	around, _ := d.titleAround(p)
	return around.part != nil
}
