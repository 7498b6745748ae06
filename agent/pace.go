package agent

import (
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/beat"
)

// This file sets the loop's pace from the last report: how often it ticks (makes a report) when nobody asks, and how
// often it looks at the disks in between. awaitTick in schedule.go uses both. News is a change of the node or of a
// disk's free space, and a beat is beat.Period, 125 ms.

const (
	// A look is a statfs of each node disk, to see whether there is news. The loop looks often enough that the fastest
	// writer could not reach an eviction line between two looks, within these bounds.
	quickestLook, slowestLook = 2 * beat.Period, time.Second
	fastestWriter             = 1 << 30 // bytes a second

	// Long after any news the loop ticks every movingTick, or every stillTick while all filesystems are still.
	movingTick, stillTick = 2 * time.Second, 5 * time.Second
	// A filesystem is still while it changes by less than this a second.
	stillBytes, stillInodes = 32 << 10, 8
	// followFor is how long a volume's release or arrival that is not stuck counts as under way.
	followFor = 5 * time.Minute
)

// isBusy reports whether the loop must tick at every beat.
func (a *agent) isBusy(report *api.Report) bool {
	mayHaveToAct := report.Eviction.Mode == api.EvictionEnforce && a.evictor.Watching() && slices.ContainsFunc(report.Filesystems, isChanging)
	return a.schedule.alwaysBusy || a.schedule.caughtUpAt.IsZero() || mayHaveToAct || a.isUnderWay(report)
}

// isUnderWay reports whether something goes on that must be followed closely.
func (a *agent) isUnderWay(report *api.Report) bool {
	// A volume that is simply in use has a zero Since, which is longer ago than followFor.
	moving := func(v api.Volume) bool { return !v.Stuck && report.Time.Sub(v.Since) < followFor }
	return a.evictor.Busy() || a.conditions.Raising() ||
		slices.ContainsFunc(report.Volumes, moving) || slices.ContainsFunc(report.Arrivals, moving)
}

// tickPeriod returns how long the loop may go without a tick if there is neither news nor a reader. The sources take a
// while to act on news, so the period starts short and doubles: 250 ms until the news is 500 ms old, 500 ms until it is
// 1 s old, and so on up to movingTick.
func tickPeriod(isBusy bool, sinceNews time.Duration, report *api.Report) time.Duration {
	if isBusy {
		return beat.Period
	}
	for period := quickestLook; period <= movingTick; period *= 2 {
		if sinceNews < 2*period {
			return period
		}
	}
	if slices.ContainsFunc(report.Filesystems, isChanging) {
		return movingTick
	}
	return stillTick
}

func isChanging(fs api.Filesystem) bool {
	return math.Abs(ptr.Deref(fs.BytesPerSecond, 0)) >= stillBytes || math.Abs(ptr.Deref(fs.InodesPerSecond, 0)) >= stillInodes
}

// lineDistance is how far the nearest of the node's disks is from its eviction line, on either side of it.
type lineDistance struct {
	bytes, inodes int64
	isPastALine   bool
}

// leastDistance measures the lineDistance in a report. A disk with no line counts as having one at zero free.
func leastDistance(report *api.Report) lineDistance {
	least := lineDistance{bytes: math.MaxInt64, inodes: math.MaxInt64}
	lower := func(to, free, line *int64) {
		if free != nil {
			distance := *free - ptr.Deref(line, 0)
			*to, least.isPastALine = min(*to, max(distance, -distance)), least.isPastALine || distance < 0
		}
	}
	for _, fs := range report.Filesystems {
		if fs.IsNodeDisk() {
			lower(&least.bytes, fs.AvailableBytes, fs.LineBytes)
			lower(&least.inodes, fs.InodesFree, fs.LineInodes)
		}
	}
	return least
}

// lookPeriod returns how often the loop looks at the node's disks.
func lookPeriod(least lineDistance) time.Duration {
	period := slowestLook
	for period > quickestLook && (least.isPastALine || float64(least.bytes) < fastestWriter*period.Seconds()) {
		period /= 2
	}
	return period
}
