package notify

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// ErrNoOverlayEvents means that the filesystem under an overlay gets no event when a file that was
// written through the overlay is closed.
const ErrNoOverlayEvents = UnsupportedError("fanotify for writable layers needs Linux 6.5")

// ProbeOverlays writes through an overlay in memory, in a mount namespace of its own, and looks for the
// event. It returns nil if that comes, ErrNoOverlayEvents if not, and another error if it cannot tell.
func ProbeOverlays() (err error) {
	linux.OnDisposableThread(func() {
		err = mountScratchOverlay()
		if err == nil {
			err = probeWrite("merged/file")
		}
	})
	// A kernel whose fanotify cannot watch a tmpfs is older than the feature.
	if _, missing := errors.AsType[UnsupportedError](err); missing {
		return ErrNoOverlayEvents
	} else if err != nil {
		return fmt.Errorf("find out whether fanotify sees writable layers: %w", err)
	}
	return nil
}

// mountScratchOverlay moves the thread to a new mount namespace and into a tmpfs, with an overlay at "merged".
func mountScratchOverlay() error {
	// The tmpfs covers /proc, which is sure to be a mount point. Only that mount is made private: the
	// host's unmounts must still reach this namespace's copies of its volumes.
	scratch := linux.Kernel{}.Proc("")
	for _, step := range []func() error{
		func() error { return unix.Unshare(unix.CLONE_NEWNS) },
		func() error { return unix.Mount("", scratch, "", unix.MS_PRIVATE, "") },
		func() error { return unix.Mount("probe", scratch, "tmpfs", 0, "") },
		func() error { return unix.Chdir(scratch) },
		func() error {
			return errors.Join(os.Mkdir("upper", 0o700), os.Mkdir("work", 0o700), os.Mkdir("merged", 0o700))
		},
		func() error { return unix.Mknod("upper/file", unix.S_IFREG|0o600, 0) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return unix.Mount("probe", "merged", "overlay", 0, "lowerdir=merged,upperdir=upper,workdir=work")
}

// probeWrite watches the filesystem of the working directory, and writes to an existing file named "file".
func probeWrite(path string) error {
	dir, err := dirfd.Open(".", "")
	if err != nil {
		return err
	}
	defer dir.Close()
	group, err := Open(dir)
	if err != nil {
		return err
	}
	defer group.Close()
	// A child forked now would have the file open until its exec, and so delay the event.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte{0}, 0o600); err != nil {
		return err
	}
	if events, _, _ := group.Read(); !slices.ContainsFunc(events, func(e Event) bool { return string(e.Name) == "file" }) {
		return ErrNoOverlayEvents
	}
	return nil
}
