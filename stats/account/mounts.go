package account

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/linux/xfs"
	"github.com/plimsoll-io/plimsoll/stats"
)

// mounts opens the folders of one filesystem for the account, by path or by handle.
//
// It keeps a detached copy of each of the plan's mounts, made by open_tree(2). A copy has no mounts below it, so a read
// sees beneath mount points and cannot hang on another filesystem. It does not keep the real mount busy. Making one
// needs CAP_SYS_ADMIN. Without that, the real mount is opened for each read.
type mounts struct {
	host stats.Host
	list []mount
	// planned has the Root of each mount that was asked for. One that shows a single file is not in list.
	planned  []string
	fstype   string
	capacity amount
	xfs      xfs.Geometry // zero on any other filesystem
}

type mount struct {
	stats.Mount
	detached dirfd.Dir // -1 if there is no copy
	// handle is empty on a filesystem that gives none.
	handle dirfd.Handle
}

// open copies the planned mounts, and reads the filesystem's type and size. It skips a mount of a single file, which
// fails with ENOTDIR, unless there is no other.
func (m *mounts) open(planned []stats.Mount) error {
	m.close()
	err := errors.New("the filesystem is not mounted")
	for _, one := range planned {
		opened := mount{Mount: one}
		opened.detached, err = dirfd.Detached(m.host.Path("/"), one.Point)
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
			err = nil // No copy can be made, so the real mount will be used.
		}
		m.planned = append(m.planned, one.Root)
		if err == nil {
			m.list = append(m.list, opened)
		} else if !errors.Is(err, unix.ENOTDIR) {
			return err
		}
	}
	if len(m.list) == 0 {
		return err
	}
	m.fstype = m.list[0].FSType
	for i := range m.list {
		if err := m.list[i].with(m.host, func(dir dirfd.Dir) error { m.list[i].handle, _ = dir.Handle(""); return nil }); err != nil {
			return err
		}
	}
	if m.fstype == "xfs" {
		// Without it the filesystem's own space is not accounted for, and nothing else is lost.
		_ = m.withAny(func(dir dirfd.Dir) (err error) { m.xfs, err = xfs.ReadGeometry(dir); return err })
	}
	_, err = m.statfs()
	return err
}

func (m *mounts) close() {
	for _, one := range m.list {
		one.detached.Close()
	}
	m.list, m.planned = nil, nil
}

// haveSameRootsAs reports whether a new plan's mounts show the same folders of the filesystem, wherever they are
// mounted.
func (m *mounts) haveSameRootsAs(planned []stats.Mount) bool {
	return len(planned) == len(m.planned) && !slices.ContainsFunc(planned, func(one stats.Mount) bool { return !slices.Contains(m.planned, one.Root) })
}

// use takes note of where the same folders are mounted now.
func (m *mounts) use(planned []stats.Mount) {
	for _, one := range planned {
		if known := m.withRoot(one.Root); known != nil {
			known.Mount = one
		}
	}
}

func (m *mounts) withRoot(root string) *mount {
	if i := slices.IndexFunc(m.list, func(one mount) bool { return one.Root == root }); i >= 0 {
		return &m.list[i]
	}
	return nil
}

// with calls do with the mount's topmost folder, which do must not list or close.
func (one *mount) with(host stats.Host, do func(dirfd.Dir) error) error {
	if one.detached >= 0 {
		return do(one.detached)
	}
	dir, err := dirfd.Open(host.Path("/"), one.Point)
	if err != nil {
		// The cause is not wrapped. A caller would take ENOENT to mean that its folder was deleted, when only the mount
		// has gone.
		return errors.New(err.Error())
	}
	defer dir.Close()
	return do(dir)
}

func (m *mounts) withAny(do func(dirfd.Dir) error) error { return m.list[0].with(m.host, do) }

// statfs returns what is in use.
func (m *mounts) statfs() (used amount, err error) {
	var raw unix.Statfs_t
	if err := m.withAny(func(dir dirfd.Dir) error { return unix.Fstatfs(int(dir), &raw) }); err != nil {
		return amount{}, fmt.Errorf("statfs: %w", err)
	}
	m.capacity = amount{int64(raw.Blocks) * raw.Frsize, int64(raw.Files)}
	return m.capacity.minus(amount{int64(raw.Bfree) * raw.Frsize, int64(raw.Ffree)}), nil
}

// overhead returns what an XFS with so many inodes counts as used for itself. ext4 leaves its own space out of what is used.
func (m *mounts) overhead(inodes int64) (bytes int64) {
	if m.xfs.BlockSize == 0 {
		return 0
	}
	if err := m.withAny(func(dir dirfd.Dir) (err error) { bytes, err = m.xfs.Reserved(dir); return err }); err != nil {
		return 0
	}
	return bytes + inodes*int64(m.xfs.InodeSize)
}

// canClone reports whether files can have blocks in common.
func (m *mounts) canClone() bool { return m.fstype == "btrfs" || m.xfs.SharesExtents() }

// openFolder opens a folder by its handle, which finds it wherever it has been moved. One that has none is opened by its path.
func (m *mounts) openFolder(f *folder) (dir dirfd.Dir, err error) {
	if f.handle != "" {
		err = m.withAny(func(top dirfd.Dir) error { dir, err = top.OpenHandle(f.handle); return err })
		return dir, err
	}
	// The kernel takes no path of more than 4,096 bytes, so a longer one is opened in parts.
	const longestPart = 3000
	above, rest := f, ""
	for ; above.parent != nil && len(rest) < longestPart; above = above.parent {
		rest = above.name + "/" + rest
	}
	if above.parent == nil {
		err = m.withRoot(above.name).with(m.host, func(top dirfd.Dir) error { dir, err = top.Sub(rest); return err })
		return dir, err
	}
	start, err := m.openFolder(above)
	if err != nil {
		return -1, err
	}
	defer start.Close()
	return start.Sub(rest)
}

// errOutOfSight is for a folder that none of the mounts shows.
var errOutOfSight = errors.New("outside every mount")

// pathOf returns the present path of the folder that an event has named by its handle. It opens the folder through each
// mount in turn, and reads the path from the descriptor's link in /proc.
func (m *mounts) pathOf(handle dirfd.Handle) (p string, err error) {
	for _, one := range m.list {
		err = one.with(m.host, func(top dirfd.Dir) error {
			dir, err := top.OpenHandle(handle)
			if err != nil {
				return err
			}
			defer dir.Close()
			if stat, err := dir.Stat(); err != nil || stat.Links == 0 {
				return unix.ENOENT
			}
			topLink, _ := os.Readlink(linux.OwnDescriptor(int(top)))
			link, err := os.Readlink(linux.OwnDescriptor(int(dir)))
			if err != nil {
				return err
			}
			// A handle can open a folder that this mount does not show. Its link then reads like that of the mount's
			// top, and only the handle tells the two apart.
			rest, beneath := stats.Beneath(topLink, link)
			if !beneath || rest == "/" && handle != one.handle {
				return errOutOfSight
			}
			p = path.Join(one.Root, rest)
			return nil
		})
		if !errors.Is(err, errOutOfSight) {
			break
		}
	}
	return p, err
}

// parentOf returns the handle of the folder that another one is in.
func (m *mounts) parentOf(handle dirfd.Handle) (parent dirfd.Handle, err error) {
	err = m.withAny(func(top dirfd.Dir) error {
		dir, err := top.OpenHandle(handle)
		if err != nil {
			return err
		}
		defer dir.Close()
		above, err := dir.Parent()
		if err != nil {
			return err
		}
		defer above.Close()
		parent, err = above.Handle("")
		return err
	})
	return parent, err
}
