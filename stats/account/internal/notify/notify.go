// Package notify learns from fanotify which names change on a filesystem.
//
// It does not subscribe to writes (FAN_MODIFY). That would more than double the cost of each cached write on
// the filesystem, and still add a quarter for a file whose events are ignored.
//
// # Assumptions
//
// Tests on ext4 and xfs show that a filesystem-wide mark names the folder and the file, keeps no mount busy, and can
// overflow. Tests on Linux 5.10 and 6.1 show that before 6.5 the filesystem under an overlay reports creates, deletes
// and renames, but no closes. That names need Linux 5.9 is known only from reading fanotify(7).
package notify

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

const (
	fileEvents   = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_CLOSE_WRITE
	readSize     = 64 << 10
	longestEvent = 512 // a read that leaves more room than this has emptied the queue
)

// Event says that a name has changed.
type Event struct {
	Folder   []byte // the bytes of a dirfd.Handle
	Name     []byte
	PID      int  // 0 for a process outside this PID namespace
	MovedIn  bool // the file came here by a rename
	Written  bool // the file was created, or closed after writing
	Unclosed bool // the file is new, and may still be open for writing
}

// Group is the queue of one filesystem's events. It keeps no mount busy.
type Group struct {
	fd     int
	buf    []byte
	events []Event
}

// UnsupportedError says why fanotify cannot be used, where trying again would not help.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

// Open starts to listen to the filesystem that dir is on.
func Open(dir dirfd.Dir) (*Group, error) {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_REPORT_DFID_NAME, unix.O_RDONLY)
	if err != nil {
		return nil, classifyError(err)
	}
	g := &Group{fd: fd, buf: make([]byte, readSize)}
	if err := cmp.Or(g.watch(dir), probeHandles(dir)); err != nil {
		g.Close()
		return nil, classifyError(err)
	}
	return g, nil
}

// probeHandles checks that a folder can be opened by its handle, which is how events name folders.
func probeHandles(dir dirfd.Dir) error {
	handle, err := dir.Handle("")
	if err != nil {
		return err
	}
	again, err := dir.OpenHandle(handle)
	again.Close()
	return err
}

// classifyError turns an error of fanotify into an UnsupportedError if trying again would not help. EINVAL is how a
// kernel refuses a flag that it does not know.
func classifyError(err error) error {
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.EPERM:
		return UnsupportedError("fanotify needs root")
	case unix.EINVAL, unix.ENOSYS:
		return UnsupportedError("fanotify with names needs Linux 5.9")
	case unix.ENODEV, unix.EOPNOTSUPP, unix.EXDEV:
		return UnsupportedError("fanotify refused the filesystem: " + err.Error())
	}
	return fmt.Errorf("start fanotify: %w", err)
}

// watch marks dir's filesystem. The mark lasts as long as the filesystem does.
func (g *Group) watch(dir dirfd.Dir) error {
	return unix.FanotifyMark(g.fd, unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, fileEvents|unix.FAN_ONDIR, int(dir), "")
}

// Mute stops the events of the files in one folder. It needs Linux 6.0.
func (g *Group) Mute(dir dirfd.Dir) error { return g.ignore(unix.FAN_MARK_ADD, dir) }

// Unmute undoes Mute.
func (g *Group) Unmute(dir dirfd.Dir) error { return g.ignore(unix.FAN_MARK_REMOVE, dir) }

func (g *Group) ignore(action uint, dir dirfd.Dir) error {
	return unix.FanotifyMark(g.fd, action|unix.FAN_MARK_IGNORE_SURV, fileEvents|unix.FAN_EVENT_ON_CHILD, int(dir), "")
}

// Read returns one buffer of events without waiting. They are valid until the next call. It reports
// whether the queue may have more, and whether events were lost.
func (g *Group) Read() (events []Event, more, lost bool) {
	n, err := unix.Read(g.fd, g.buf)
	if interrupted, empty := errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN); err != nil {
		return nil, interrupted, !interrupted && !empty
	}
	g.events, lost = parse(g.events[:0], g.buf[:n])
	return g.events, n > len(g.buf)-longestEvent, lost
}

// Descriptor returns what to poll for events.
func (g *Group) Descriptor() int { return g.fd }

// Close ends the notifications.
func (g *Group) Close() { _ = unix.Close(g.fd) }

// An event is a struct fanotify_event_metadata and then a struct fanotify_event_info_fid. The parts that are read lie
// at these offsets within each:
//
//	metadata  0: the event's length   8: mask   20: PID   24: the end
//	info      0: the info's type     12: n      16: the handle's type   20: the handle's n bytes, then the name and a NUL
const (
	maskOffset         = 8
	pidOffset          = 20
	metadataSize       = 24
	handleLengthOffset = 12
	handleOffset       = 16
	handleTypeSize     = 4
)

// parse appends the events in buf, and reports whether it had anything else, which means that events were lost.
func parse(events []Event, buf []byte) (_ []Event, lost bool) {
	for len(buf) >= metadataSize {
		size := int(binary.NativeEndian.Uint32(buf))
		if size < metadataSize || size > len(buf) {
			break
		}
		if event, ok := parseEvent(buf[:size]); ok {
			events = append(events, event)
		} else {
			lost = true
		}
		buf = buf[size:]
	}
	return events, lost || len(buf) > 0
}

// parseEvent fails for the event that marks an overflow, which names no folder.
func parseEvent(record []byte) (Event, bool) {
	info := record[metadataSize:]
	if len(info) < handleOffset || info[0] != unix.FAN_EVENT_INFO_TYPE_DFID_NAME {
		return Event{}, false
	}
	end := handleOffset + handleTypeSize + int(binary.NativeEndian.Uint32(info[handleLengthOffset:]))
	if end > len(info) {
		return Event{}, false
	}
	name, _, ok := bytes.Cut(info[end:], []byte{0})
	mask := binary.NativeEndian.Uint64(record[maskOffset:])
	return Event{
		Folder: info[handleOffset:end], Name: name,
		PID:      int(int32(binary.NativeEndian.Uint32(record[pidOffset:]))),
		MovedIn:  mask&unix.FAN_MOVED_TO != 0,
		Written:  mask&(unix.FAN_CREATE|unix.FAN_CLOSE_WRITE) != 0,
		Unclosed: mask&(unix.FAN_CREATE|unix.FAN_CLOSE_WRITE|unix.FAN_ONDIR) == unix.FAN_CREATE,
	}, ok
}
