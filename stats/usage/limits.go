package usage

import (
	"time"

	"github.com/plimsoll-io/plimsoll/stats/usage/internal/notify"
)

const (
	passEvery = 250 * time.Millisecond // how often a filesystem's changes are applied
	restFor   = 5 * time.Second        // the same while nobody asks and little changes
	passWait  = 100 * time.Millisecond // how long a pass waits for its jobs before it goes on without them
	slowAfter = 2 * time.Second        // the age of a timestamp, or of a job, that makes a tree Slow
	hungAfter = 5 * time.Second        // the time in one system call that makes a tree Hung
)

// CPU budgets, as fractions of one core. All but updateCPU are for a whole filesystem.
const (
	updateCPU      = 0.1    // applying the changes of one tree
	walkCPU        = 0.1    // walks, and audits while growth is unexplained
	recoveryCPU    = 0.25   // finding the changes whose fanotify events were lost
	auditCPU       = 0.0005 // audits while all growth is explained
	quietPollCPU   = 0.01   // measuring the open files that have not changed lately
	scanCPU        = 0.1    // scans of /proc while the changes do not add up
	walkingScanCPU = 0.02   // the same without fanotify, where no timestamp waits for a scan
	routineScanCPU = 0.0003 // scans of /proc while the changes do add up

	// Work may run this far ahead of its budget, so that a short burst is not delayed.
	updateCredit, scanCredit = 5 * time.Second, time.Second
)

// limits has the settings that a test needs to change.
type limits struct {
	treeMemory, allMemory int64         // the most bytes for one index, and for all of them together
	auditCPU              float64       // 0 turns routine audits off
	afterOverflowCPU      float64       // in place of auditCPU, for the audit that follows an overflow
	maxRoutineScanGap     time.Duration // the longest time between two scans of /proc while a block is unaccounted for
	noNotify              bool          // acts as a kernel without fanotify
	probeOverlays         func() error
}

func defaultLimits() limits {
	return limits{
		treeMemory: 48 << 20, allMemory: 128 << 20, auditCPU: auditCPU, afterOverflowCPU: walkCPU,
		maxRoutineScanGap: 5 * time.Minute, probeOverlays: notify.ProbeOverlays,
	}
}
