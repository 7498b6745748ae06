package stats

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Device is a device number, as in st_dev. It identifies a mounted filesystem.
type Device uint64

// String returns "major:minor".
func (d Device) String() string {
	return fmt.Sprintf("%d:%d", unix.Major(uint64(d)), unix.Minor(uint64(d)))
}

// ParseDevice reads "major:minor".
func ParseDevice(s string) (Device, error) {
	first, second, _ := strings.Cut(s, ":")
	major, majorErr := strconv.ParseUint(first, 10, 32)
	minor, minorErr := strconv.ParseUint(second, 10, 32)
	if majorErr != nil || minorErr != nil {
		return 0, fmt.Errorf("device number %q is not major:minor", s)
	}
	return Device(unix.Mkdev(uint32(major), uint32(minor))), nil
}

// Mount is one line of a mount table.
type Mount struct {
	// ID and Parent are only meaningful within one mount namespace.
	ID, Parent int
	Device     Device
	// Root is the folder of the filesystem that shows at Point.
	Root, Point    string
	FSType, Source string
	// Options belong to this mount and SuperOptions to the filesystem. Both are comma-separated and
	// still escaped; read them with Option and SuperOption.
	Options, SuperOptions string
	// Propagation is the optional fields, such as "shared:1 master:2".
	Propagation string
}

// Option returns the value of one of the mount's own options, and whether it is set.
func (m Mount) Option(name string) (string, bool) { return findOption(m.Options, name) }

// SuperOption returns the value of one of the filesystem's options, and whether it is set.
func (m Mount) SuperOption(name string) (string, bool) { return findOption(m.SuperOptions, name) }

// SuperOptionValues returns each value of one of the filesystem's options that can be given more than once.
func (m Mount) SuperOptionValues(name string) (values []string) {
	for option := range strings.SplitSeq(m.SuperOptions, ",") {
		if value, found := findOption(option, name); found {
			values = append(values, value)
		}
	}
	return values
}

func findOption(options, name string) (string, bool) {
	for option := range strings.SplitSeq(options, ",") {
		if key, value, _ := strings.Cut(option, "="); key == name {
			return Unescape(value), true
		}
	}
	return "", false
}

// Kind says who answers a call on a filesystem, and so how the call can hang. A later kind is
// riskier to touch than an earlier one.
type Kind int

// The kinds of filesystem.
const (
	Local Kind = iota
	Network
	FUSE
)

// Kind returns the kind of the mounted filesystem.
func (m Mount) Kind() Kind {
	base, _, _ := strings.Cut(m.FSType, ".")
	switch base {
	case "fuse", "fuseblk", "virtiofs":
		return FUSE
	case "nfs", "nfs4", "cifs", "smb3", "smbfs", "ceph", "9p", "afs", "lustre", "gpfs", "beegfs",
		"glusterfs", "gfs2", "ocfs2", "pvfs2", "coda", "panfs", "wekafs", "vboxsf":
		return Network
	}
	return Local
}

// ParseMounts reads the format of /proc/PID/mountinfo. It skips a line that it cannot read, since
// one odd mount must not hide the others; procfs's parser fails the whole table instead.
func ParseMounts(mountinfo []byte) []Mount {
	var mounts []Mount
	// Each line becomes a string of its own, so that a mount that is kept does not keep the whole table in memory.
	for line := range bytes.SplitSeq(mountinfo, []byte("\n")) {
		if m, ok := parseMount(string(line)); ok {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// parseMount reads one line: "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [PROPAGATION...] - FSTYPE SOURCE SUPEROPTIONS".
func parseMount(line string) (Mount, bool) {
	// Split on single spaces: the source may be empty, and a path may contain other white space.
	before, after, _ := strings.Cut(line, " - ")
	head, tail := strings.SplitN(before, " ", 7), strings.SplitN(after, " ", 3)
	if len(head) < 6 || tail[0] == "" {
		return Mount{}, false
	}
	head, tail = append(head, ""), append(tail, "", "") // The last fields may be absent.
	id, idErr := strconv.Atoi(head[0])
	parent, parentErr := strconv.Atoi(head[1])
	device, deviceErr := ParseDevice(head[2])
	if idErr != nil || parentErr != nil || deviceErr != nil || !strings.HasPrefix(head[4], "/") {
		return Mount{}, false
	}
	return Mount{
		ID: id, Parent: parent, Device: device,
		Root: Unescape(head[3]), Point: Unescape(head[4]), Options: head[5], Propagation: head[6],
		FSType: Unescape(tail[0]), Source: Unescape(tail[1]), SuperOptions: tail[2],
	}, true
}

// Unescape undoes the three-digit octal escapes of the kernel's tables of mounts and swap areas.
func Unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+4 <= len(s) {
			if code, err := strconv.ParseUint(s[i+1:i+4], 8, 8); err == nil {
				out.WriteByte(byte(code))
				i += 3
				continue
			}
		}
		out.WriteByte(s[i])
	}
	return out.String()
}
