package evidence

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/stats"
)

// Storage is what a volume is to the kernel: a filesystem and a root within it, or a raw device. It
// is saved with the agent's state.
type Storage struct {
	// Device is the filesystem's number or, if Raw, the block device's. It is 0 when not known.
	Device stats.Device `json:"device,omitempty"`
	Raw    bool         `json:"raw,omitempty"`
	// Root is the folder that is mounted or, if Raw, the device node.
	Root   string `json:"root,omitempty"`
	FSType string `json:"fstype,omitempty"`
	Source string `json:"source,omitempty"`
	// Server is the address of a network filesystem's server, if its options tell it.
	Server string `json:"server,omitempty"`
	// Port is the server's, if the options give one, as they do for a proxy on the node.
	Port string `json:"port,omitempty"`
	// Disk is the kernel's name of the block device, if there is one.
	Disk string `json:"disk,omitempty"`
	// Sequence tells the disk from a later one that is given the same name.
	Sequence string `json:"sequence,omitempty"`
}

// Whole reports whether the volume is all of a block device.
func (s Storage) Whole() bool { return s.Disk != "" && (s.Raw || s.Root == "/") }

func (s Storage) kind() stats.Kind { return stats.Mount{FSType: s.FSType}.Kind() }

// Is reports whether m is a mount of just this storage.
func (s Storage) Is(m stats.Mount) bool {
	if s.Raw {
		return deviceNode(m) == s.Root
	}
	return s.Device == m.Device && s.Root == m.Root && s.Source == m.Source
}

// Identify returns the storage behind a mount. A raw block volume is a bind mount of a device's node.
func (x *Examiner) Identify(m stats.Mount, raw bool) Storage {
	s := Storage{Device: m.Device, Root: m.Root, FSType: m.FSType, Source: m.Source}
	s.Server, _ = m.SuperOption("addr")
	s.Port, _ = m.SuperOption("port")
	s.Disk = x.disks.NameOf(m.Device.String())
	switch {
	case raw:
		s = Storage{Raw: true, Root: deviceNode(m), Disk: cmp.Or(x.diskBehind(m), path.Base(deviceNode(m)))}
		s.Device, _ = stats.ParseDevice(x.disks.Attribute(s.Disk, "dev"))
	case s.Disk == "" && m.Kind() == stats.Local && strings.HasPrefix(m.Source, "/dev/"):
		// btrfs has a number of its own, and a disk that was pulled is no longer in /sys.
		source, _ := x.host.Resolve(m.Source)
		s.Disk = path.Base(cmp.Or(source, m.Source))
	}
	s.Sequence = x.sequence(s.Disk)
	return s
}

// deviceNode returns the path, within its filesystem, of the device node that m is a bind mount of.
func deviceNode(m stats.Mount) string { return strings.TrimSuffix(m.Root, "//deleted") }

// diskBehind returns the kernel's name of the disk whose node m is a bind mount of, or "" if there is none. The node's own name
// need not be that: Longhorn's is /dev/longhorn/NAME.
func (x *Examiner) diskBehind(m stats.Mount) string {
	var stat unix.Stat_t
	if m.Kind() != stats.Local || unix.Lstat(x.host.Path(m.Point), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return ""
	}
	return x.disks.NameOf(stats.Device(stat.Rdev).String())
}

func (x *Examiner) diskDir(disk string) string { return x.kernel.Sys("class/block/" + disk) }

// sequence returns what tells a disk from a later one of the same name: the kernel's sequence number of the disk, or of
// a partition's disk. Before Linux 5.15 there is none, and only a loop device can be told apart, by its file.
func (x *Examiner) sequence(disk string) string {
	return cmp.Or(x.disks.Attribute(disk, "diskseq"), x.disks.Attribute(disk, "../diskseq"), x.disks.Attribute(disk, "loop/backing_file"))
}

// present reports whether the storage's block device is still the one on this node.
func (x *Examiner) present(s Storage) bool {
	return x.disks.Attribute(s.Disk, "dev") != "" && x.sequence(s.Disk) == s.Sequence
}

// FilesystemActive reports whether the kernel has a filesystem running on the storage's block device, mounted
// anywhere or not.
func (x *Examiner) FilesystemActive(s Storage) bool {
	return !s.Raw && x.present(s) && x.filesystemOn(s.Disk) != ""
}

// filesystemOn returns the type of the filesystem that runs on a block device, if any does. These filesystems have a
// folder such as /sys/fs/ext4/sdb for as long as they are active, even with no mount.
func (x *Examiner) filesystemOn(disk string) string {
	for _, fstype := range []string{"ext4", "xfs", "f2fs"} {
		if _, err := os.Lstat(x.kernel.Sys("fs/" + fstype + "/" + disk)); err == nil {
			return fstype
		}
	}
	if found, _ := filepath.Glob(x.kernel.Sys("fs/btrfs/*/devices/" + disk)); len(found) > 0 {
		return "btrfs"
	}
	return ""
}

// SameDisk reports whether no other disk has taken the name of the storage's disk. Unlike present, it is also true if
// the disk has gone.
func (x *Examiner) SameDisk(s Storage) bool {
	now := x.sequence(s.Disk)
	return now == "" || now == s.Sequence
}
