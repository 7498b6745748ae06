package account

import (
	"time"

	"github.com/plimsoll-io/plimsoll/stats/account/internal/notify"
)

// This file bounds the CPU and the memory of one disk's account. An area is a subtree of the disk that has one size and
// one timestamp (area.go). The areas with Priority are the pods', and a survey reads all of one area's folders.

// The shares of one core that the work may use.
const (
	// followCPU is for the changes of one area. It is also what the first reading of a disk gets, apart from the areas with Priority.
	followCPU = 0.2
	// searchCPU is for finding a change that brought no event: by scans of /proc, and by surveys of the areas with Priority.
	searchCPU = 0.1
	// recountCPU is for the same surveys of all other areas.
	recountCPU = 0.01
	// auditCPU is for the scans and the surveys that nothing calls for.
	auditCPU = 0.0003
)

const (
	// slowAfter is how long an area may lag before it is called Slow.
	slowAfter = 2 * time.Second
	// Nobody waits for a pass that has run for stuckAfter, and after hungAfter its areas are called Hung.
	stuckAfter, hungAfter = 250 * time.Millisecond, 5 * time.Second
)

// limits has the settings that a test needs to change.
type limits struct {
	// These bound memory. A folder takes about 300 bytes, a shared file 150, and a file in a changing folder 50. One area
	// may have two thirds of each.
	folders, sharedFiles, indexedFiles int
	// auditCPU replaces the constant. With 0 there are no audits.
	auditCPU float64
	// latestDriftScan replaces the constant.
	latestDriftScan time.Duration
	// noEvents acts as a kernel without fanotify.
	noEvents bool
	// probeOverlays finds out whether the kernel reports files that are closed through an overlay.
	probeOverlays func() error
}

func defaultLimits() limits {
	return limits{
		folders: 150_000, sharedFiles: 300_000, indexedFiles: 1_500_000,
		auditCPU: auditCPU, latestDriftScan: latestDriftScan, probeOverlays: notify.ProbeOverlays,
	}
}

// hasRoom reports whether an area may remember one more folder or file, given how many it has and how many the whole
// disk has. With a limit of 150,000, an area may have 100,000 while the disk is under the limit. It may always have
// 150, so that large areas cannot leave a small one with nothing.
func hasRoom(inArea, onDisk, limit int) bool {
	guaranteed, mostForOneArea := limit/1000, limit*2/3
	return inArea < guaranteed || inArea < mostForOneArea && onDisk < limit
}
