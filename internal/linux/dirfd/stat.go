package dirfd

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// BlockSize is the unit of Stat.Blocks on every filesystem.
const BlockSize = 512

// Name is an entry's name with its closing NUL, so that it can go to the kernel without a copy.
type Name []byte

// NewName returns s as a Name.
func NewName(s string) Name { return append(append(make(Name, 0, len(s)+1), s...), 0) }

// Bytes returns the name without its NUL.
func (n Name) Bytes() []byte { return n[:len(n)-1] }

func (n Name) String() string { return string(n.Bytes()) }

// Stat describes an inode.
type Stat struct {
	Device, Inode uint64
	Rdev          uint64 // the device that a device node stands for
	Blocks, Size  int64
	Links         uint32
	Type          uint16 // one of unix.S_IF*
	// Born is the time of creation in Unix nanoseconds, or 0 where the filesystem keeps none.
	Born int64
	// Changed is the time of the last change in Unix nanoseconds, or 0 unless WithChangeTime was asked for.
	Changed int64
}

// Bytes returns what the inode takes on disk.
func (s Stat) Bytes() int64 { return s.Blocks * BlockSize }

// IsDir reports whether the inode is a folder.
func (s Stat) IsDir() bool { return s.Type == unix.S_IFDIR }

// IsRegular reports whether the inode is an ordinary file.
func (s Stat) IsRegular() bool { return s.Type == unix.S_IFREG }

// Fields is a statx mask. Some network filesystems wait for their server before they tell a size.
type Fields int

// The sets of fields to ask for. AllFields leaves out the change times: asking for them makes the
// kernel keep them fine-grained, which slows writers.
const (
	DeviceOnly Fields = 0
	TypeOnly   Fields = unix.STATX_TYPE
	InodeOnly  Fields = unix.STATX_INO
	AllFields  Fields = unix.STATX_TYPE | unix.STATX_INO | unix.STATX_NLINK | unix.STATX_SIZE | unix.STATX_BLOCKS | unix.STATX_BTIME
	// WithChangeTime is for a search, which looks at each file once.
	WithChangeTime = AllFields | unix.STATX_CTIME
)

// Stat describes the folder itself.
func (d Dir) Stat() (Stat, error) { return d.StatFields(AllFields) }

// StatFields is Stat with a choice of fields.
func (d Dir) StatFields(fields Fields) (Stat, error) {
	stat, _, err := d.statx(Name{0}, unix.AT_EMPTY_PATH, fields)
	return stat, err
}

// Entry describes one entry of a folder on device, or returns ErrMount.
func (d Dir) Entry(name Name, device uint64) (Stat, error) {
	return d.EntryFields(name, device, AllFields)
}

// EntryFields is Entry with a choice of fields.
func (d Dir) EntryFields(name Name, device uint64, fields Fields) (Stat, error) {
	stat, raw, err := d.statx(name, unix.AT_SYMLINK_NOFOLLOW, fields)
	deviceErr := err
	if err != nil && !errors.Is(err, unix.ENOENT) {
		// Another user's FUSE mount refuses root everything but its device.
		stat, raw, deviceErr = d.statx(name, unix.AT_SYMLINK_NOFOLLOW, DeviceOnly)
	}
	// From Linux 5.8, statx says whether an entry is the root of a mount. Before that, a device number other than the
	// folder's has to serve. That is only a fallback, since a btrfs subvolume has one too, and so has each file of an
	// overlay.
	isMount := raw.isMountRoot || !raw.tellsMountRoots && stat.Device != device
	if deviceErr == nil && isMount {
		return Stat{}, ErrMount
	}
	return stat, err
}

// Target describes what a link, such as one in /proc/PID/fd, leads to.
func (d Dir) Target(name Name, fields Fields) (Stat, error) {
	stat, _, err := d.statx(name, 0, fields)
	return stat, err
}

// attributes is what statx says of an entry besides its Stat. isMountRoot means something only if tellsMountRoots.
type attributes struct{ isMountRoot, tellsMountRoots bool }

// statx answers from the kernel's cache, so that a mount whose server is gone does not block it.
func (d Dir) statx(name Name, flags int, fields Fields) (stat Stat, _ attributes, err error) {
	var raw unix.Statx_t
	_, _, errno := unix.Syscall6(unix.SYS_STATX, uintptr(d), uintptr(unsafe.Pointer(&name[0])),
		uintptr(flags|unix.AT_STATX_DONT_SYNC|unix.AT_NO_AUTOMOUNT), uintptr(fields), uintptr(unsafe.Pointer(&raw)), 0)
	if errno != 0 {
		return Stat{}, attributes{}, errno
	}
	stat = Stat{
		Device: unix.Mkdev(raw.Dev_major, raw.Dev_minor), Inode: raw.Ino, Rdev: unix.Mkdev(raw.Rdev_major, raw.Rdev_minor),
		Blocks: int64(raw.Blocks), Size: int64(raw.Size), Links: raw.Nlink, Type: raw.Mode & unix.S_IFMT,
	}
	if raw.Mask&unix.STATX_BTIME != 0 {
		stat.Born = raw.Btime.Sec*1e9 + int64(raw.Btime.Nsec)
	}
	if fields&unix.STATX_CTIME != 0 {
		stat.Changed = raw.Ctime.Sec*1e9 + int64(raw.Ctime.Nsec)
	}
	return stat, attributes{raw.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, raw.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0}, nil
}
