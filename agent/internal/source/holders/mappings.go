package holders

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// mappings adds a hold for each wanted mount on which the process has a file mapped, as a shared library is. A mapping
// keeps its mount busy even after the descriptor is closed. A line of /proc/TID/maps has the addresses, permissions,
// offset, device, inode and path:
//
//	00400000-00452000 r-xp 00000000 08:02 173521    /usr/bin/dbus-daemon
//
// That tells the device but not the mount, which takes following the link map_files/400000-452000. It reads /proc/TID
// of a live thread, since the main thread may have exited and /proc/PID/task/TID has no map_files.
func (v *visitor) mappings(tid int) {
	task := procfd.Process(v.kernel, tid)
	file, err := os.Open(task.Path("maps"))
	if err != nil {
		return
	}
	defer file.Close()
	devices := make(map[string]stats.Device, len(v.Devices))
	for device := range v.Devices {
		devices[fmt.Sprintf("%02x:%02x", unix.Major(uint64(device)), unix.Minor(uint64(device)))] = device
	}
	seen := map[string]bool{}
	for line := range lineHeads(file, 2*unix.PathMax) {
		columns := strings.SplitN(line, " ", 6)
		if len(columns) < 6 {
			continue
		}
		addresses, deviceText, inodeText, path := columns[0], columns[3], columns[4], columns[5]
		device, wanted := devices[deviceText]
		if !wanted || seen[deviceText+inodeText] {
			continue
		}
		seen[deviceText+inodeText] = true
		if inode, err := strconv.ParseUint(inodeText, 10, 64); err == nil && v.EachFile != nil {
			v.EachFile(v.pid, device, inode)
			continue
		}
		start, end, _ := strings.Cut(addresses, "-")
		link := task.Link("map_files/" + strings.TrimLeft(start, "0") + "-" + strings.TrimLeft(end, "0"))
		if !v.checkLink(link, MappedFile) {
			// Following a link in map_files takes CAP_SYS_ADMIN. Without it, only the device is known.
			v.addHold(MappedFile, onlyDevice(device), func() string { return strings.TrimSpace(path) })
		}
	}
}

// lineHeads yields each line that is not empty, cut to size bytes. A path can make a line of any length.
func lineHeads(in io.Reader, size int) iter.Seq[string] {
	return func(yield func(string) bool) {
		lines := bufio.NewReaderSize(in, size)
		for atStart := true; ; {
			piece, cut, err := lines.ReadLine()
			if err != nil {
				return
			}
			isHead := atStart && len(piece) > 0
			if isHead && !yield(string(piece)) {
				return
			}
			atStart = !cut
		}
	}
}
