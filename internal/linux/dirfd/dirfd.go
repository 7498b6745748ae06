// Package dirfd reads folders through descriptors, so that neither a symbolic link nor a mount can
// lead a reader out of the tree that it started in.
package dirfd

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

const openFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

// ErrMount is returned for an entry that something is mounted on.
var ErrMount = errors.New("is a mount point")

// Dir is an open folder.
type Dir int

// Cwd is the working directory. It lets a method of Dir take an absolute path.
const Cwd = Dir(unix.AT_FDCWD)

// Absent reports whether err means that an entry is not, or no longer, part of the tree.
func Absent(err error) bool {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno == unix.ENOENT || errno == unix.ENOTDIR || errno == unix.ELOOP || errno == unix.ESTALE
	}
	return errors.Is(err, ErrMount)
}

// Open opens the folder at rel below base. It follows links in base alone, and crosses mounts, so
// the caller must know that those on the way cannot hang.
func Open(base, rel string) (Dir, error) {
	fd, err := unix.Open(base, openFlags, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: base, Err: err}
	} else if strings.Trim(rel, "/") == "" {
		return Dir(fd), nil
	}
	defer Dir(fd).Close()
	d, err := Dir(fd).descend(rel, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: rel, Err: err}
	}
	return d, nil
}

// Detached opens the folder at rel below base in a copy of its mount, which has no mounts below it. So it shows what
// lies beneath their mount points, and leads to no other filesystem. The copy does not keep the real mount busy, but
// keeps the filesystem alive until it is closed. It needs root.
func Detached(base, rel string) (Dir, error) {
	original, err := Open(base, rel)
	if err != nil {
		return -1, err
	}
	defer original.Close()
	tree, err := unix.OpenTree(int(original), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, &fs.PathError{Op: "copy the mount of", Path: rel, Err: err}
	}
	// Closing the first descriptor takes the copy out of the kernel's mount tree, so that no later mount spreads to it.
	defer Dir(tree).Close()
	fd, err := unix.Openat(tree, ".", openFlags, 0)
	return Dir(fd), err
}

// Sub opens the folder at rel below d, through no link and no mount.
func (d Dir) Sub(rel string) (Dir, error) { return d.descend(rel, unix.RESOLVE_NO_XDEV) }

func (d Dir) descend(rel string, resolve uint64) (Dir, error) {
	rel = cmp.Or(strings.Trim(rel, "/"), ".")
	fd, err := unix.Openat2(int(d), rel, &unix.OpenHow{Flags: openFlags, Resolve: resolve | unix.RESOLVE_NO_SYMLINKS})
	switch {
	case errors.Is(err, unix.EXDEV):
		return -1, ErrMount
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM):
		// openat2 is missing before Linux 5.6, and refused by seccomp profiles of that age.
		return d.stepwise(rel, resolve != 0)
	}
	return Dir(fd), err
}

// stepwise does what descend does without openat2, one path element at a time.
func (d Dir) stepwise(rel string, oneMount bool) (Dir, error) {
	self, err := d.Stat()
	if err != nil {
		return -1, err
	}
	at := d
	for name := range strings.SplitSeq(rel, "/") {
		next := -1
		if oneMount && name != "." {
			_, err = at.Entry(NewName(name), self.Device)
		}
		if err == nil {
			next, err = unix.Openat(int(at), name, openFlags|unix.O_NOFOLLOW, 0)
		}
		if at != d {
			at.Close()
		}
		if err != nil {
			return -1, err
		}
		at = Dir(next)
	}
	return at, nil
}

// Parent opens the folder that holds d now, which need not be the one that it was opened from.
func (d Dir) Parent() (Dir, error) {
	fd, err := unix.Openat(int(d), "..", openFlags, 0)
	return Dir(fd), err
}

// Close closes the folder, unless d is -1. Nothing was written, so an error would mean nothing.
func (d Dir) Close() {
	if d >= 0 {
		_ = unix.Close(int(d))
	}
}

// Handle names a folder wherever it is moved, and keeps nothing open. It is the type and then the
// bytes of a struct file_handle, just as fanotify reports them.
type Handle string

// Handle returns the handle of an entry, or of the folder itself if name is empty.
func (d Dir) Handle(name string) (Handle, error) {
	raw, _, err := unix.NameToHandleAt(int(d), name, unix.AT_EMPTY_PATH)
	if err != nil {
		return "", err
	}
	return Handle(append(binary.NativeEndian.AppendUint32(nil, uint32(raw.Type())), raw.Bytes()...)), nil
}

// OpenHandle opens a folder of d's filesystem, as seen through d's mount.
func (d Dir) OpenHandle(h Handle) (Dir, error) {
	raw := []byte(h)
	fd, err := unix.OpenByHandleAt(int(d), unix.NewFileHandle(int32(binary.NativeEndian.Uint32(raw)), raw[4:]), openFlags)
	return Dir(fd), err
}
