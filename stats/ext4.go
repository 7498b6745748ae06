package stats

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/block"
)

// ext4 returns the fault of an ext4. Kernels differ in how they show that it has stopped writing after an error:
//
//   - From Linux 6.15, by the option emergency_ro.
//   - From 6.6, by refusing to read attributes, as every kernel does after a shutdown.
//   - Before that, by making the superblock read-only.
//   - Stable kernels that took only part of the change of 6.6, as 6.1 did, by nothing but a line in their log.
func (f *faultFinder) ext4(m Mount) fault {
	disk := block.Reader{Kernel: f.kernel}.NameOf(m.Device.String())
	options := f.kernel.Ext4Options(disk)
	if slices.Contains(options, "emergency_ro") {
		return turnedReadOnly
	}
	// The attribute need not exist. Only the kind of error matters.
	if _, err := unix.Lgetxattr(f.host.Path(m.Point), "user.plimsoll", nil); errors.Is(err, unix.EIO) {
		return shutDown
	}
	stopsOnError := slices.Contains(options, "errors=remount-ro") && slices.Contains(options, "rw")
	hasErrors, stopped := f.readExt4Errors(disk, stopsOnError)
	if hasErrors && !stopped && slices.Contains(options, "ro") {
		// The superblock is read-only. If a mount of it still says that it is writable, the kernel did that, not a person.
		writable, _ := f.mountsOfReadOnlySuperblock(m.Device)
		stopped = writable > 0
	}
	if stopped {
		return turnedReadOnly
	}
	return fault{}
}

// ext4Errors is what was last seen of the errors of one ext4.
type ext4Errors struct {
	// instance tells this mounting of the disk from a later one. It is the inode of its folder in /sys.
	instance uint64
	count    string
	stopped  bool
}

// readExt4Errors reports whether an ext4 has recorded errors, and whether one of them has stopped its writes. The count
// of errors is kept on the disk until a fsck, so by itself it may be from an earlier mount. stopsOnError is true
// if it is mounted writable with errors=remount-ro.
func (f *faultFinder) readExt4Errors(disk string, stopsOnError bool) (hasErrors, stopped bool) {
	var folder unix.Stat_t
	count, err := os.ReadFile(f.kernel.Sys("fs/ext4/" + disk + "/errors_count"))
	if err != nil || unix.Stat(f.kernel.Sys("fs/ext4/"+disk), &folder) != nil {
		return false, false
	}
	now := ext4Errors{instance: folder.Ino, count: strings.TrimSpace(string(count))}
	hasErrors = now.count != "0"

	f.mu.Lock()
	defer f.mu.Unlock()
	switch before := f.ext4Errors[disk]; {
	case !hasErrors:
	case before.instance == now.instance && (before.stopped || before.count == now.count):
		// Within one mounting a stop is for good, and with no new error there is no new stop.
		now.stopped = before.stopped
	case before.instance == now.instance && stopsOnError:
		// The count has changed during this mounting, whose options say to stop at an error.
		now.stopped = true
	default:
		// The errors may be from an earlier mounting, or need not have stopped this one. The kernel's log tells.
		now.stopped = ext4StoppedInLog(f.kernel.Messages("EXT4-fs (" + disk + "): "))
	}
	f.ext4Errors[disk] = now
	return hasErrors, now.stopped
}

// ext4MountMessage matches what the kernel logs when it mounts or unmounts an ext4. Any message before such a line is
// about an earlier mounting. The first two patterns are not enough, since the kernel drops those lines when a node
// makes many mounts at once. It keeps the other two, which it logs when it mounts a disk that has errors.
var ext4MountMessage = regexp.MustCompile(`^(mounted filesystem|unmounting filesystem|warning: mounting |recovery complete)`)

// ext4StoppedInLog reports whether the kernel's messages about one disk say that its ext4 has stopped writing since it
// was last mounted.
func ext4StoppedInLog(messages []string) bool {
	for _, message := range slices.Backward(messages) {
		switch {
		case strings.HasPrefix(message, "Remounting filesystem read-only"):
			return true
		case ext4MountMessage.MatchString(message):
			return false
		}
	}
	return false
}
