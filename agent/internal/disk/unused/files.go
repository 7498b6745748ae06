package unused

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file looks for a use of the files in a folder: a process that has one open, or a loop device or swap area on
// one. The survey (unused.go) has already noted every inode that some process holds.

// fileUse walks the folder for its last change, and for a file that a process or a device holds.
func (s *survey) fileUse(ctx context.Context, t target) (Verdict, error) {
	// A detached copy of the mount has nothing mounted in it, so this reaches the folder even if a mount hides it.
	top, err := dirfd.Detached(s.Host.Path("/"), t.mount.Point)
	if err != nil {
		return Verdict{}, err
	}
	defer top.Close()
	rest, _ := stats.Beneath(t.mount.Point, t.folder.Path)
	dir, err := top.Sub(rest)
	if errors.Is(err, fs.ErrNotExist) {
		return Verdict{}, nil
	} else if err != nil {
		return Verdict{}, fmt.Errorf("open the folder: %w", err)
	}
	defer dir.Close()

	var verdict Verdict
	var lastChange int64
	total, err := walk.Sum(ctx, dir, func(name dirfd.Name, stat dirfd.Stat) {
		lastChange = max(lastChange, stat.Changed)
		if verdict.Use == "" {
			verdict = s.useOf(file{t.Device, stat.Inode}, name, stat)
		}
	})
	if err == nil && total.Inexact != "" {
		err = errors.New(total.Inexact)
	}
	verdict.LastChange = time.Unix(0, lastChange)
	return verdict, err
}

// useOf returns the zero Verdict for an entry that nothing holds.
func (s *survey) useOf(f file, name dirfd.Name, stat dirfd.Stat) Verdict {
	s.mu.Lock()
	pid, held := s.held[f]
	s.mu.Unlock()
	switch device := s.backing[string(name.Bytes())]; {
	case held && stat.IsDir():
		return s.usedBy(pid, "stands in it, or has a folder of it open")
	case held:
		return s.usedBy(pid, "has its file "+name.String()+" open")
	case device != "" && stat.IsRegular():
		return Verdict{Use: text.Line(fmt.Sprintf("%s is backed by a file with the name of its %s", device, name))}
	}
	return Verdict{}
}

// backingFiles returns the loop devices and swap areas, by the base names of their files. Only the base name can be
// compared: the kernel gives the path as it was in the namespace that set the device up, and before any later mount.
// Asking a loop device for its file's inode would be exact, but could hang. A false match only keeps a folder from
// being deleted.
func backingFiles() (map[string]string, error) {
	var kernel linux.Kernel
	if _, err := os.Stat(kernel.Sys("block")); err != nil {
		return nil, fmt.Errorf("list the loop devices: %w", err)
	}
	devices := map[string]string{}
	attributes, _ := filepath.Glob(kernel.Sys("block/loop*/loop/backing_file"))
	for _, attribute := range attributes {
		// A device that has been detached since has no attribute.
		if backing, err := os.ReadFile(attribute); err == nil {
			devices[path.Base(strings.TrimSuffix(string(backing), "\n"))] = "/dev/" + path.Base(path.Dir(path.Dir(attribute)))
		}
	}
	proc, err := procfs.NewFS(kernel.Proc(""))
	if err != nil {
		return nil, err
	}
	// A kernel that was built without swap has no list.
	swaps, err := proc.Swaps()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the swap areas: %w", err)
	}
	for _, swap := range swaps {
		devices[path.Base(stats.Unescape(swap.Filename))] = "a swap area"
	}
	return devices, nil
}
