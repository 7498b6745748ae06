package agent

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Most of the time nothing happens on a node and nobody reads the report, so making it again would be the agent's main cost. The
// loop therefore only looks for news: a change of the mounts, the cluster or the kubelet, or a notable move of a node disk. After
// news, and while something is under way, it is alert and ticks at every look. Otherwise it is calm, and ticks when a reader asks
// or some seconds have passed. Before a tick the sources catch up with the present.

const (
	// A look is a statfs of each node disk. A calm loop looks as often as the fastest writer could use up the room that is left,
	// within these bounds. An alert one takes the quickest, or every beat while something is under way.
	quickestLook, slowestLook = 2 * beat.Period, time.Second
	fastestWriter             = 1 << 30 // bytes a second

	// A calm loop ticks every movingTick, or every stillTick while no filesystem changes by this much a second.
	movingTick, stillTick   = 2 * time.Second, 5 * time.Second
	stillBytes, stillInodes = 32 << 10, 8
	// alertFor is long enough for the sources to have acted on news, and for a burst's rate to have fallen again.
	alertFor = 4 * time.Second
	// followFor is how long a release or an arrival that is not stuck keeps the loop alert.
	followFor = 5 * time.Minute
	// It is news if a disk's free bytes or inodes move by 1/newsFraction between two ticks. At a slower pace they last for minutes.
	newsFraction = 200

	// How long a tick waits for each source. A calm loop waits longer, since their last numbers are older.
	alertWait, calmWait = beat.Period / 2, 2 * beat.Period
	// readerWait covers a tick that is under way, and the reader's own.
	readerWait = time.Second
)

// schedule is what the loop knows of when to tick.
type schedule struct {
	// A reader sets asked, rings wake, and waits for served.
	wake   beat.Alarm
	asked  atomic.Bool
	served beat.Mark

	// Only the loop's goroutine uses the rest. The last three are from the last time that the sources caught up.
	alwaysAlert bool
	alertUntil  time.Time
	caughtUpAt  time.Time
	wasWanted   bool // it was for a reader or while alert, and not just because some seconds had passed
	spaces      []stats.Space
}

// awaitTick returns when the next tick is due and the sources are ready for it. It reports whether ctx goes on.
func (a *agent) awaitTick(ctx context.Context, last source.Facts, report *api.Report) bool {
	s := &a.schedule
	if s.wasWanted {
		s.served.Set(s.caughtUpAt)
	}
	lookEvery, tickEvery, wait := lookPeriod(report), stillTick, calmWait
	isMoving := slices.ContainsFunc(report.Filesystems, isChanging)
	if isMoving {
		tickEvery = movingTick
	}
	// A disk that is near its line and still needs no attention. One that moves does, and the most if the agent may have to act.
	isClosingIn := a.evictor.Watching() && isMoving
	if s.alwaysAlert || s.caughtUpAt.IsZero() || a.isUnderWay(report) || isClosingIn && report.Eviction.Mode == api.EvictionEnforce {
		s.alertUntil, lookEvery = last.Now.Add(alertFor), beat.Period
	} else if isClosingIn {
		s.alertUntil = last.Now.Add(alertFor)
	}
	calm := !last.Now.Before(s.alertUntil)
	if !calm {
		lookEvery = min(lookEvery, quickestLook)
	}
	if !calm && last.Now.Sub(s.caughtUpAt) < calmWait && s.wasWanted {
		wait = alertWait
	}
	for s.wake.Sleep(ctx, beat.Next(lookEvery)) {
		now, changed := time.Now(), a.nodeHasChanged(last)
		if changed || a.disksHaveMoved(ctx) {
			s.alertUntil = now.Add(alertFor)
		}
		// This may be a volume's release, which the agent must learn of at once to keep out of its way. So nothing is waited for.
		// Only an alert loop whose numbers are older catches up first, or else a stream of changes would keep it from ever doing so.
		if changed && (calm || now.Sub(s.caughtUpAt) < beat.Period/2) {
			if s.asked.Load() {
				s.wake.Ring()
			}
			return true
		}
		isWanted := s.asked.Swap(false) || now.Before(s.alertUntil)
		if isWanted || now.Sub(s.caughtUpAt) > tickEvery-beat.Period/2 {
			s.caughtUpAt, s.wasWanted = now, isWanted
			a.catchUp(ctx, wait)
			return true
		}
	}
	return false
}

// lookPeriod returns how often a calm loop looks at the node's disks.
func lookPeriod(report *api.Report) time.Duration {
	period := slowestLook
	for _, fs := range report.Filesystems {
		if len(fs.Roles) > 0 && fs.AvailableBytes != nil && fs.LineBytes != nil {
			room := float64(*fs.AvailableBytes - *fs.LineBytes)
			for period > quickestLook && room < fastestWriter*period.Seconds() {
				period /= 2
			}
		}
	}
	return period
}

func isChanging(fs api.Filesystem) bool {
	return math.Abs(ptr.Deref(fs.BytesPerSecond, 0)) >= stillBytes || math.Abs(ptr.Deref(fs.InodesPerSecond, 0)) >= stillInodes
}

// isUnderWay reports whether something goes on that must be followed closely.
func (a *agent) isUnderWay(report *api.Report) bool {
	moving := func(v api.Volume) bool { return !v.Stuck && report.Time.Sub(v.Since) < followFor }
	return a.evictor.Busy() || a.conditions.Raising() ||
		slices.ContainsFunc(report.Volumes, moving) || slices.ContainsFunc(report.Arrivals, moving)
}

func (a *agent) nodeHasChanged(last source.Facts) bool {
	kubelet := a.kubelet.State()
	return a.mounts.Table() != last.Mounts || a.cluster.View().Changes != last.Cluster.Changes ||
		kubelet.Layout != last.Kubelet.Layout || kubelet.Health != last.Kubelet.Health
}

func (a *agent) disksHaveMoved(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, alertWait)
	defer cancel()
	return !slices.EqualFunc(a.schedule.spaces, a.sampler.CatchUp(ctx, time.Now().Add(-beat.Period/2)), isNear)
}

func isNear(a, b stats.Space) bool {
	near := func(a, b int64) bool { return max(a-b, b-a) <= min(a, b)/newsFraction }
	return near(a.AvailableBytes, b.AvailableBytes) && near(a.InodesFree, b.InodesFree)
}

// catchUp has the sources bring their numbers up to now. The runtime is left alone unless somebody or some decision may need its answer.
func (a *agent) catchUp(ctx context.Context, wait time.Duration) {
	within := func(limit time.Duration, do func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		do(ctx)
	}
	within(wait, func(ctx context.Context) { a.ledger.CatchUp(ctx, a.schedule.wasWanted || a.evictor.Watching()) })
	// The disks come last, since they are the quickest to measure.
	within(alertWait, func(ctx context.Context) { a.schedule.spaces = a.sampler.CatchUp(ctx, time.Now().Add(-beat.Period/8)) })
}

// awaitReport returns when the loop has published a report that is at most a beat older than the call, or after readerWait.
func (s *schedule) awaitReport() {
	since := time.Now().Add(-beat.Period)
	if s.served.Reached(since) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), readerWait)
	defer cancel()
	s.asked.Store(true)
	s.wake.Ring()
	s.served.Wait(ctx, since)
}
