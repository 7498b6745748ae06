package evidence

import (
	"context"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/internal/linux/fusectl"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file tells whether a volume's storage has stalled. One reading cannot show that, since busy storage has requests
// waiting too. So it watches the waiting requests for up to causes.StallAfter, to see whether any completes.

// queuePoll is how often a queue is read while it is watched, so that a busy one is seen to move.
const queuePoll = 25 * time.Millisecond

// queue is one reading of what waits for a FUSE daemon or a server.
type queue struct {
	// waiting counts requests or, for a server, unacknowledged bytes.
	waiting int
	// progress changes whenever a request completes. FUSE keeps no such count.
	progress uint64
}

// watchQueue watches the storage's queue, and returns how much waits in it if it stands still for causes.StallAfter. It
// returns 0 as soon as the queue is empty or moves.
func (x *Examiner) watchQueue(ctx context.Context, control *fusectl.Control, s Storage) (stalled int, err error) {
	last, err := x.readQueue(control, s)
	for started := time.Now(); last.waiting > 0 && time.Since(started) < causes.StallAfter; {
		beat.Sleep(ctx, queuePoll)
		next, _ := x.readQueue(control, s)
		if ctx.Err() != nil || next.waiting < last.waiting || next.progress != last.progress {
			return 0, nil
		}
		last = next
	}
	// A healthy daemon leaves a request for a file lock unanswered while another process has the lock, so those do not
	// count.
	if last.waiting > 0 && s.kind() == stats.FUSE {
		last.waiting -= fusectl.LockWaiters(x.kernel, uint64(s.Device))
	}
	return max(last.waiting, 0), err
}

// readQueue reads a queue once. Only FUSE gives an error: readServer reports what else cannot be read.
func (x *Examiner) readQueue(control *fusectl.Control, s Storage) (queue, error) {
	if s.kind() == stats.FUSE {
		waiting, err := control.Waiting(uint64(s.Device))
		return queue{waiting: waiting}, err
	}
	c, _ := x.connections(s)
	// Any change is taken for progress, since a busy sender's queue grows and shrinks between readings.
	return queue{waiting: c.unacknowledged, progress: uint64(c.unacknowledged)}, nil
}

// watchDisk returns the devices, from the storage's disk down, that keep requests waiting for causes.StallAfter. It
// returns none as soon as the disk is idle or moves. This counts even with no mount: an unmount that waits for its
// last writes has left the mount table already.
func (x *Examiner) watchDisk(ctx context.Context, s Storage) (stuck []block.Device) {
	if !x.present(s) {
		return nil
	}
	first := x.disks.Read(s.Disk)
	// Stuck compares a reading with an earlier one. Comparing the first with itself gives every device that has
	// requests waiting or is stopped, and later readings drop those that have moved.
	stuck = first.Stuck(first)
	for started := time.Now(); len(stuck) > 0 && time.Since(started) < causes.StallAfter; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(queuePoll):
		}
		stuck = x.disks.Read(s.Disk).Stuck(first)
	}
	return stuck
}
