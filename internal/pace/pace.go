// Package pace holds background work to a share of one core.
package pace

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// waitDiscount makes time spent waiting cost a tenth of CPU time.
	waitDiscount = 10
	// A disk counts as slow if the average wait for it takes slowWait or more.
	slowWait = 5 * time.Millisecond
)

// Cost runs work, and returns what it is to be charged. Work that waits for a disk uses little CPU but keeps the disk
// busy, so waiting counts too:
//
//   - Normally the cost is the CPU time, or a tenth of the elapsed time if that is more. Work that took 50 ms with 2 ms
//     of CPU costs 5 ms.
//   - If the work read from a slow disk, the cost is all the elapsed time. A budget of a tenth of a core then also
//     takes at most a tenth of that disk's time.
func Cost(work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	started, cpuBefore, before := time.Now(), threadCPU(), threadUsage()
	work()
	cpu, took := threadCPU()-cpuBefore, time.Since(started)
	if took-cpu >= slowWait {
		after := threadUsage()
		// Inblock counts the blocks that the thread has read from disks, and Nvcsw the times that it has gone to sleep.
		hasRead, sleeps := after.Inblock > before.Inblock, after.Nvcsw-before.Nvcsw
		if hasRead && sleeps > 0 && (took-cpu)/time.Duration(sleeps) >= slowWait {
			return took
		}
	}
	return max(cpu, took/waitDiscount)
}

func threadUsage() (usage unix.Rusage) {
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // It fails only for a bad argument.
	return usage
}

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // This clock always exists.
	return time.Duration(now.Nano())
}

// Interval returns how far apart pieces of work that take cost must be, to use the fraction cpu of a core.
func Interval(cost time.Duration, cpu float64) time.Duration {
	return time.Duration(float64(cost) / cpu)
}

// credit is how far work may run ahead of its budget, so that a short burst is not delayed. At a tenth of a core, for
// example, half a second of work runs at once.
const credit = 5 * time.Second

// Budget limits work to a fraction of one core.
type Budget struct {
	CPU float64
	// paidUntil is the time by which the work so far will have been paid for. At a CPU of 0.1, each 10 ms of work move
	// it on by 100 ms. More work is allowed while it is no further ahead than credit.
	paidUntil time.Time
}

// Spend records work that began at now.
func (b *Budget) Spend(now time.Time, cost time.Duration) {
	if b.paidUntil.Before(now) {
		b.paidUntil = now
	}
	b.paidUntil = b.paidUntil.Add(Interval(cost, b.CPU))
}

// NextAllowed returns the time from which more work may be done.
func (b *Budget) NextAllowed() time.Time { return b.paidUntil.Add(-credit) }

// Allows reports whether more work may be done now.
func (b *Budget) Allows(now time.Time) bool { return !b.NextAllowed().After(now) }
