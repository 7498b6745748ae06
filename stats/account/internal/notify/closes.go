package notify

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

const (
	// closesPerRead bounds the descriptors that the kernel opens for one read.
	closesPerRead = 64
	// fdOffset is where struct fanotify_event_metadata has the descriptor.
	fdOffset = 16
)

// Closes is the queue of the files that were written through some overlays, and closed. Before Linux 6.5 the filesystem
// under an overlay reports its creates, deletes and renames, but not these.
//
// Such a kernel has no handles for an overlay's files, so each event comes with an open file. Until the event is read, it
// keeps that file from being freed if it is deleted.
type Closes struct{ fd int }

// Closed is a file that was written and closed.
type Closed struct {
	// Device is the overlay's, unless its layers are on several filesystems.
	Device uint64
	// Path is from the root of the writer's mount namespace. It is empty if it is too long for the kernel to tell.
	Path string
}

// OpenCloses returns a queue that watches no overlay yet.
func OpenCloses() (*Closes, error) {
	// With O_NONBLOCK the kernel does not wait for the holder of a lease when it opens a file.
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_LARGEFILE|unix.O_CLOEXEC)
	if err != nil {
		return nil, classifyError(err)
	}
	return &Closes{fd}, nil
}

// Watch adds the overlay that dir is on. It does not keep the overlay busy, and ends with it.
func (c *Closes) Watch(dir dirfd.Dir) error {
	return unix.FanotifyMark(c.fd, unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, unix.FAN_CLOSE_WRITE, int(dir), "")
}

// Read returns some closed files without waiting, and leaves out those that have been deleted. It reports whether the
// queue may have more, and whether events were lost.
func (c *Closes) Read() (closed []Closed, more, lost bool) {
	var buf [closesPerRead * metadataSize]byte
	n, err := unix.Read(c.fd, buf[:])
	if err != nil {
		// The kernel drops an event whose file it cannot open.
		empty := errors.Is(err, unix.EAGAIN)
		return nil, !empty, !empty && !errors.Is(err, unix.EINTR)
	}
	for event := buf[:n]; len(event) >= metadataSize; event = event[metadataSize:] {
		fd := int(int32(binary.NativeEndian.Uint32(event[fdOffset:])))
		if fd < 0 { // The queue has overflowed.
			lost = true
			continue
		}
		stat, err := dirfd.Dir(fd).Stat()
		if err == nil && stat.Links > 0 {
			path, _ := os.Readlink(linux.OwnDescriptor(fd))
			closed = append(closed, Closed{stat.Device, path})
		}
		_ = unix.Close(fd)
	}
	return closed, n == len(buf), lost
}

// Descriptor returns what to poll for events.
func (c *Closes) Descriptor() int { return c.fd }

// Close ends the notifications.
func (c *Closes) Close() { _ = unix.Close(c.fd) }
