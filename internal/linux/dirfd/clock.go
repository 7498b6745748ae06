package dirfd

import (
	"time"

	"golang.org/x/sys/unix"
)

// AwaitFileClock returns once any new file will be dated later than the call. The kernel dates files by its coarse clock,
// which lags some milliseconds behind time.Now.
func AwaitFileClock() {
	// The monotonic coarse clock ticks together with the one for dates, and cannot be set back during the wait.
	for called := readClock(unix.CLOCK_MONOTONIC); readClock(unix.CLOCK_MONOTONIC_COARSE) <= called; {
		time.Sleep(time.Millisecond)
	}
}

func readClock(id int32) (nanoseconds int64) {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // It fails only for a clock that does not exist.
	return now.Nano()
}
