package account

import (
	"time"

	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// A write to a file that stays open brings no event, so each pass of the account has to look for such writes
// (writers.go). This file decides how widely. Polling the few busy files is cheap, polling all known open files costs
// more, and scanning /proc for unknown ones costs most.
//
// A pass begins narrow, and looks wider if the remainder has moved. The remainder is what statfs shows in use, less all
// that the account has counted. It moves only when a change has been missed (balance.go).

// look is how widely a pass looks. Each includes those before it.
type look int

const (
	busyFiles    look = iota // the known files that have changed lately
	quietFiles               // all the known files
	everyProcess             // and a scan of /proc for more
)

// A scan of /proc is costly, so each trigger waits for a gap after the start of the last scan. The gap is what holds the scans
// to a share of one core, but lies between an earliest and a latest. The first pass after the gap makes the scan.
//
//	Scan     Trigger                                    Earliest  Latest  Share
//	urgent   the remainder has moved far, or a refresh  200 ms    2 s     searchCPU, 10%
//	urgent   the same, on a disk without fanotify       200 ms    10 min  recountCPU, 1%
//	drift    the remainder has moved at all             1 s       1 min   auditCPU, 0.03%
//	routine  none: changes can cancel out               10 min    10 min
//
// If a scan costs 30 ms, for example, an urgent one may follow after 300 ms, or 3 s without fanotify. One for a drift would
// follow after 100 s, which is cut to 1 min.
const (
	earliestUrgentScan, latestUrgentScan = 200 * time.Millisecond, 2 * time.Second
	earliestDriftScan, latestDriftScan   = time.Second, time.Minute
	routineScanGap                       = 10 * time.Minute
	// maxUrgentScanCPU overrules latestUrgentScan: scans that cost 3 s are 6 s apart.
	maxUrgentScanCPU = 0.5
)

const (
	// The remainder calls for a scan when it has moved by more than an average pass's changes, within these bounds.
	minScanTolerance, maxScanTolerance = 64 << 10, stampTolerance
	averagedPasses                     = 8
	// Changes that cancel out do not move the remainder. So the quiet files are polled this often in any case.
	routinePollGap = 10 * time.Second
)

// lastLook is the last time that one kind of look was made, and what it cost.
type lastLook struct {
	at   time.Time
	cost time.Duration
	// level is where the remainder stood afterwards.
	level level
}

// firstLook returns how widely a pass looks before it knows the remainder.
func (w *writers) firstLook(now time.Time) look {
	sinceScan := now.Sub(w.scanned.at)
	isRoutineDue := sinceScan >= routineScanGap
	isDriftDue := w.hasDrifted && sinceScan >= w.driftScanGap()
	isUrgentDue := w.owesScan && sinceScan >= w.urgentScanGap()
	switch {
	case isRoutineDue, isDriftDue, isUrgentDue:
		return everyProcess
	case now.Sub(w.polled.at) >= routinePollGap:
		return quietFiles
	}
	return busyFiles
}

func (w *writers) urgentScanGap() time.Duration {
	if !w.hasEvents {
		return w.scanGap(recountCPU, earliestUrgentScan, routineScanGap)
	}
	// Timestamps wait for this scan. If the gap had no bound, one pod with many descriptors could make every area's numbers old.
	latest := max(latestUrgentScan, pace.Interval(w.scanned.cost, maxUrgentScanCPU))
	return w.scanGap(searchCPU, earliestUrgentScan, latest)
}

func (w *writers) driftScanGap() time.Duration {
	return w.scanGap(auditCPU, earliestDriftScan, w.latestDriftScan)
}

// scanGap returns the gap at which scans like the last one take a share of one core, within two bounds.
func (w *writers) scanGap(cpu float64, earliest, latest time.Duration) time.Duration {
	return min(max(pace.Interval(w.scanned.cost, cpu), earliest), latest)
}

// recordLook takes the outcome of a pass: the look that it made, the remainder that it saw, and all that is counted now.
func (w *writers) recordLook(done look, seen level, counted int64) {
	// This is a moving average: each pass takes it 1/averagedPasses of the way to its own change.
	w.usualChange += (abs(counted-w.lastCounted) - w.usualChange) / averagedPasses
	w.lastCounted = counted

	// Each kind of look has a level from which later moves are measured. Making the look sets it, and other passes narrow it.
	if done >= quietFiles {
		w.polled.level = seen
	} else {
		w.polled.level = w.polled.level.narrowedBy(seen)
	}
	if done == everyProcess {
		// If the disk changed during the scan, the level is a range, and a move within that range would never show.
		w.scanned.level, w.hasDrifted = seen, seen.low != seen.high
	} else {
		w.scanned.level = w.scanned.level.narrowedBy(seen)
		w.hasDrifted = w.hasDrifted || !seen.isNear(w.scanned.level, 0)
	}
}

// callsForScan reports whether the remainder has moved far since the last scan. Far is more than 64 KiB on a quiet disk.
// On a busy one, writes that a pass catches halfway move it too, so far is more than a pass's usual changes. But a move
// that stops timestamps is always far, and so are minNotableInodes new inodes.
func (w *writers) callsForScan(seen level) bool {
	tolerance := min(max(w.usualChange, minScanTolerance), maxScanTolerance)
	return !seen.isNear(w.scanned.level, tolerance) || seen.inodes-w.scanned.level.inodes >= minNotableInodes
}

// widerLook returns the look that may explain a move of the remainder, or done if the pass is to look no further.
//
//	The remainder has moved             The next look
//	not at all                          none
//	a little since the last poll        quietFiles, as often as its cost allows
//	far since the last scan             quietFiles, and if that does not explain it, everyProcess
//
// awaitsScan is true if that scan is needed, and the last one is too recent to allow it.
func (w *writers) widerLook(now time.Time, done look, seen level, isLagging bool) (wider look, awaitsScan bool) {
	callsForScan := w.callsForScan(seen)
	switch {
	case done == everyProcess:
		return done, false
	case isLagging && now.Sub(w.scanned.at) < latestUrgentScan:
		// The changes that are still to be counted are the likelier cause, so the scan is put off to its latest.
		return done, false
	case callsForScan && done == busyFiles:
		// The cheaper look comes first.
		return quietFiles, false
	case callsForScan && now.Sub(w.scanned.at) >= w.urgentScanGap():
		return everyProcess, false
	case callsForScan:
		// With no events, timestamps rest on surveys and need not wait.
		return done, w.hasEvents
	case !seen.isNear(w.polled.level, 0) && now.Sub(w.polled.at) >= pace.Interval(w.polled.cost, recountCPU):
		// A move that is too small for a scan is still worth a poll.
		return quietFiles, false
	}
	return done, false
}
