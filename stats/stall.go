package stats

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
)

const (
	// stallInterval is how often the disks' counters are read. They add up, so no completed request is missed.
	stallInterval = 5 * time.Second
	// stallHungAfter is how long a disk must have stalled for its filesystems to be Hung. It is longer than an LVM
	// snapshot or a SCSI path failover takes.
	stallHungAfter = 20 * time.Second
)

// Stall is a local filesystem's disk that has I/O waiting, and completes none. statfs is answered from memory, so no
// probe shows this.
type Stall struct {
	// Duration is how long this is known to have lasted.
	Duration time.Duration
	// Reason names the device that keeps the I/O waiting, which may be one that the disk is built on.
	Reason string
	// Shared is true for a disk that is reached over a network or by multipath, whose outage many machines can share.
	Shared bool
}

// stallWatcher finds the disks that have stalled, from the block layer's counters and from blocked threads.
type stallWatcher struct {
	host   Host
	reader block.Reader
	// stalls is keyed by the filesystem's device. The map is never modified.
	stalls atomic.Pointer[map[Device]*Stall]

	// Only run's goroutine uses these. They are from the last check.
	stacks  map[Device]block.Stack
	blocked blockedThreads
}

// stallOf returns nil unless the disk of a filesystem has stalled.
func (w *stallWatcher) stallOf(device Device) *Stall {
	if stalls := w.stalls.Load(); stalls != nil {
		return (*stalls)[device]
	}
	return nil
}

// run checks the disks of the local filesystems among mounts until ctx ends.
func (w *stallWatcher) run(ctx context.Context, mounts func() []Mount) {
	for beat.Sleep(ctx, beat.Next(stallInterval)) {
		w.check(mounts())
	}
}

// check adds stallInterval to each stall that goes on. Checks are counted and not timed, so that a pause of the whole
// machine is not held against its disks.
func (w *stallWatcher) check(mounts []Mount) {
	stacks, stalls := map[Device]block.Stack{}, map[Device]*Stall{}
	var blocked blockedThreads
	for _, m := range mounts {
		if m.Kind() != Local || stacks[m.Device] != nil {
			continue
		}
		disk := w.host.BlockDevice(w.reader, m)
		stack := w.reader.Read(disk)
		stacks[m.Device] = stack
		// A stack is the disk and all the devices beneath it. The stuck ones have completed nothing since the last
		// check, though they were stopped or had requests.
		stuck := stack.Stuck(w.stacks[m.Device])
		// Requests in flight on a real disk prove that I/O is waiting. A device that is stopped, such as a suspended LVM
		// volume, may just be idle, and the kernel's count for a stacked device can be off. For those, some thread must
		// also be waiting (blocked.go). Blocked threads alone prove nothing: a freeze or a cgroup's I/O limit blocks them
		// on a healthy disk.
		proven := slices.ContainsFunc(stuck, func(d block.Device) bool { return d.InFlight > 0 && !d.Stacked })
		lacksProof := len(stuck) > 0 && !proven
		// Searching /proc is costly, so it is done at most once in a check. A device that has only just stopped is not
		// stuck yet, but the search is made for it, so that the next check has one to compare with.
		if blocked == nil && (stack.Stopped() || lacksProof) {
			blocked = findBlockedThreads(w.reader.Kernel)
		}
		before := w.stallOf(m.Device)
		if len(stuck) == 0 {
			continue
		}
		// A stall that was found at the last check needs no new proof: nothing has completed, so its I/O still waits.
		isStalled := proven || before != nil || blocked.stillWaitOn(w.blocked, m.Device, disk)
		if !isStalled {
			continue
		}
		stalls[m.Device] = &Stall{Duration: stallInterval, Reason: stuck[0].Trouble(), Shared: stack.Shared()}
		if before != nil {
			stalls[m.Device].Duration += before.Duration
		}
	}
	w.stacks, w.blocked = stacks, blocked
	w.stalls.Store(&stalls)
}

// BlockDevice returns the kernel's name for the block device of a local filesystem, or "" if it has none.
func (h Host) BlockDevice(reader block.Reader, m Mount) string {
	name := reader.NameOf(m.Device.String())
	// btrfs has a device number of its own, which is no disk's.
	if name == "" && strings.HasPrefix(m.Source, "/dev/") {
		if source, err := h.Resolve(m.Source); err == nil {
			return path.Base(source)
		}
	}
	return name
}
