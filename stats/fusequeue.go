package stats

import (
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/fusectl"
)

// A statfs call that a FUSE daemon has read and never answers cannot be killed, so by default FUSE mounts are not
// probed. A hang is told from the kernel's count of the mount's unanswered requests instead. A daemon that works makes
// the count fall now and then: 4, 3, 5 is healthy. If it only stands or grows, as in 1, 1, 3, the mount is Hung after
// queueHungAfter.
//
// A request that waits for a file lock may rightly go unanswered for hours, so those are left out of the count.

const (
	// queueHungAfter is how long a FUSE queue may go without shrinking. It is longer than hungAfter, because a busy
	// daemon's queue can look the same for a while.
	queueHungAfter = 10 * time.Second
	// lockSearchInterval spaces the searches for threads that wait for a file lock, which read all of /proc.
	lockSearchInterval = 30 * time.Second
)

// fuseQueue follows a FUSE connection's count of unanswered requests, which shows a hang without a probe.
type fuseQueue struct {
	// waiting is the count at the last reading, without the requests that wait for a lock.
	waiting int
	// stuckSince is when waiting last fell, or rose from zero. It is the zero time while waiting is zero.
	stuckSince time.Time
	// due is the time of the next reading.
	due time.Time
	// locks is how many requests were found to wait for a file lock, by the search at locksAt.
	locks   int
	locksAt time.Time
}

// locksDue reports whether to search for lock waiters: once before the queue is called hung, and then from time to time
// while it stands still or has such waiters.
func (q *fuseQueue) locksDue(now time.Time) bool {
	stuck := !q.stuckSince.IsZero() && now.Sub(q.stuckSince) > queueHungAfter/2
	needsFirstSearch := stuck && q.locksAt.Before(q.stuckSince)
	needsAnother := (stuck || q.locks > 0) && now.Sub(q.locksAt) >= lockSearchInterval
	return needsFirstSearch || needsAnother
}

// observe takes one reading of the kernel's count.
func (q *fuseQueue) observe(now time.Time, waiting int) {
	q.locks = min(q.locks, waiting)
	waiting -= q.locks
	switch {
	case waiting == 0:
		q.stuckSince = time.Time{}
	case waiting < q.waiting || q.waiting == 0:
		q.stuckSince = now
	}
	q.waiting = waiting
}

// readFUSEQueue reads a FUSE queue once. While requests wait, it is due again at the next tick, so that a busy queue is
// seen to move.
func (s *Sampler) readFUSEQueue(t *target, device Device) {
	// A counter that cannot be read is no sign of a hang.
	waiting, _ := s.control.Waiting(uint64(device))
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if t.queue.locksDue(now) {
		s.mu.Unlock()
		// A request that waits for a file lock is no sign of a hang. Counting those reads all of /proc.
		locks := fusectl.LockWaiters(s.faults.kernel, uint64(device))
		s.mu.Lock()
		t.queue.locks, t.queue.locksAt = locks, now
	}
	t.queue.observe(now, waiting)
	t.queue.due = now
	if t.queue.waiting == 0 {
		t.queue.due = now.Add(localInterval)
	}
}
