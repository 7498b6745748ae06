package stats

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux"
)

const (
	// After a read the watcher pauses pauseFactor times as long as the read took, within minPause and maxPause. Churn
	// in a huge table then costs about a tenth of a core. After a failure it pauses for maxPause.
	pauseFactor        = 10
	minPause, maxPause = 20 * time.Millisecond, time.Second
)

// MountWatcher keeps the host's mount table up to date. It reads the table when the kernel signals a change, and again
// each second for as long as that read fails.
type MountWatcher struct {
	// Changed, if it is set before Run, is called after each read. It must not block.
	Changed func()

	host Host
	// mountinfo is a bare descriptor, because the runtime's poller would consume the signals of an os.File.
	mountinfo int
	// Closing stop makes stopped readable, which ends a wait for a change.
	stopped, stop *os.File
	table         atomic.Pointer[Table]
	err           atomic.Pointer[error]
}

// WatchMounts reads the table once. The caller must call Run, which releases the watcher.
func WatchMounts(host Host) (*MountWatcher, error) {
	// The file is opened before the first read, so that no change falls between the two.
	mountinfo, err := unix.Open(linux.Kernel{}.Proc(ownMountinfo), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the mount table: %w", err)
	}
	w := &MountWatcher{host: host, mountinfo: mountinfo}
	err = w.read()
	if err == nil {
		w.stopped, w.stop, err = os.Pipe()
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(mountinfo))
	}
	return w, nil
}

// Table returns the latest table that could be read.
func (w *MountWatcher) Table() *Table { return w.table.Load() }

// Err returns the error of the latest read. While it is not nil, Table may be out of date.
func (w *MountWatcher) Err() error { return *w.err.Load() }

func (w *MountWatcher) read() error {
	table, err := ReadTable(w.host)
	if err == nil {
		w.table.Store(table)
	}
	w.err.Store(&err)
	return err
}

// Run follows changes until ctx ends.
func (w *MountWatcher) Run(ctx context.Context) {
	defer func() { _, _ = unix.Close(w.mountinfo), w.stopped.Close() }()
	context.AfterFunc(ctx, func() { _ = w.stop.Close() })
	events := []unix.PollFd{{Fd: int32(w.mountinfo), Events: unix.POLLPRI}, {Fd: int32(w.stopped.Fd()), Events: unix.POLLIN}}
	for ctx.Err() == nil {
		if w.Err() == nil {
			// Any other error of poll could hide a change, so it leads to a read too.
			if _, err := unix.Poll(events, -1); errors.Is(err, unix.EINTR) || ctx.Err() != nil {
				continue
			}
		}
		started, pause := time.Now(), maxPause
		if w.read() == nil {
			pause = min(max(pauseFactor*time.Since(started), minPause), maxPause)
		}
		if w.Changed != nil {
			w.Changed()
		}
		beat.Sleep(ctx, pause)
	}
}
