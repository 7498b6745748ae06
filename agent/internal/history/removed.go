package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file keeps the history when somebody removes its file or its folder under a running agent.

// isInPlace reports whether the open file is still the one that its name leads to, and has not been truncated since it was read.
// Its last slot need only have begun, since load keeps the entry of a file that was found to end inside a slot.
func (f *file) isInPlace() bool {
	named, nameErr := os.Stat(f.Name())
	opened, openErr := f.Stat()
	return nameErr == nil && openErr == nil && os.SameFile(named, opened) && opened.Size() > int64(f.length-1)*slotBytes
}

// putBack writes a copy of the open file under its name, after it was removed. If the name leads to some file already,
// that is left alone. It returns the folder in which to open the file again.
func (f *file) putBack() (dir string, err error) {
	dir, err = outsideDeletedMount(filepath.Dir(f.Name()))
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, FileName)
	if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	pending, err := renameio.NewPendingFile(name, renameio.WithTempDir(dir), renameio.WithPermissions(0o600))
	if err != nil {
		return "", err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := io.Copy(pending, io.NewSectionReader(f, 0, slots*slotBytes)); err != nil {
		return "", err
	}
	return dir, pending.CloseAtomicallyReplace()
}

// outsideDeletedMount returns a path by which dir can be made again. That is dir itself, except in a container whose dir is a
// mount of a folder that the host has removed. Nothing can be made in such a mount, so the way leads through the host's root.
func outsideDeletedMount(dir string) (string, error) {
	own, err := stats.ReadTable(stats.Host{})
	if err != nil {
		return "", err
	}
	mount, _ := own.Containing(dir)
	// In mountinfo, the kernel adds "//deleted" to the root of a bind mount whose source has been removed.
	folder, deleted := strings.CutSuffix(mount.Root, "//deleted")
	if !deleted {
		return dir, nil
	}
	var kernel linux.Kernel
	hosts, err := os.ReadFile(kernel.Process(1, "mountinfo"))
	if err != nil {
		return "", err
	}
	mount.Root = folder
	hostMounts, onFilesystem := stats.NewTable(stats.ParseMounts(hosts), time.Now()), fspath.Through(mount, dir)
	onHost, found := fspath.New(hostMounts, mount.Device).ToHost(onFilesystem)
	if !found {
		return "", fmt.Errorf("the host's folder that is mounted at %s has been removed; restart the agent", dir)
	}
	return kernel.Process(1, "root") + onHost, nil
}
