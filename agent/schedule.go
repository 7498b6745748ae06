package agent

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file decides when the loop ticks, which is to make a report. Most of the time nothing happens on a node and
// nobody reads the report, so making it again would be the agent's main cost. Between ticks the loop therefore only
// checks for news: a change of the mounts, the cluster or the kubelet, or a notable change of a node disk's free space.
// It ticks on news, and whenever a reader (a scrape or a command) asks. pace.go says how often it checks, and how often
// it ticks without either.
//
// Before a tick the sources catch up: they bring their numbers up to the present. A beat is beat.Period, 125 ms.

const (
	// It is news if a disk's free space has changed by 1/newsFraction of the least distance from an eviction line since
	// the sources last caught up: by 512 MiB at a distance of 10 GiB.
	newsFraction = 20

	// How long a tick waits for the sources to catch up: shortWait if their last numbers are recent, and otherwise
	// longWait. If those are too old to give to a reader who is waiting, it is coldWait, which is enough for a very
	// large node.
	shortWait, longWait, coldWait = beat.Period / 2, 2 * beat.Period, time.Second
	// readerWait is the longest that a reader waits. It covers a tick that is under way, and the reader's own.
	readerWait = 2 * coldWait

	// The loop wakes on the beat, and notes the time a little later. So a tick that is due this soon is made now, or
	// else it would miss its beat by that little and come a whole period late.
	tickTolerance = beat.Period * 3 / 4
)

// schedule is what the loop knows of when to tick.
type schedule struct {
	// A reader sets asked, rings wake, and waits for served to pass the time of its question (see awaitReport). After
	// each thorough tick, served becomes the time at which the sources began to catch up for it.
	wake   beat.Alarm
	asked  atomic.Bool
	served beat.Mark

	// Only the loop's goroutine uses the rest.

	// alwaysBusy makes a read-only agent, which a command runs for itself, tick at every beat.
	alwaysBusy bool
	// newsAt is when there last was news, or the loop was busy.
	newsAt time.Time
	// caughtUpAt is when the sources last began to catch up, and spaces is what the node's disks had free then.
	caughtUpAt time.Time
	spaces     []stats.Space
	// thorough is true if that was for a reader or for recent news. The container runtime is then asked too. A tick
	// that comes only because some seconds have passed may skip that, so no reader is served by it.
	thorough bool
}

// awaitTick returns when the next tick is due and the sources are ready for it. last and report are from the tick that
// has just been published. It returns false if ctx has ended.
func (a *agent) awaitTick(ctx context.Context, last source.Facts, report *api.Report) bool {
	s := &a.schedule
	if s.thorough {
		s.served.Set(s.caughtUpAt)
	}
	isBusy := a.isBusy(report)
	if isBusy {
		s.newsAt = last.Now
	}
	distance, tickEvery := leastDistance(report), tickPeriod(isBusy, last.Now.Sub(s.newsAt), report)
	hasRecentNews := tickEvery < movingTick
	for s.wake.Sleep(ctx, beat.Next(min(lookPeriod(distance), tickEvery))) {
		now, nodeChanged := time.Now(), a.nodeHasChanged(last)
		hasNews := nodeChanged || a.disksHaveMoved(ctx, distance)
		if hasNews {
			s.newsAt = now
		}
		sinceCaughtUp := now.Sub(s.caughtUpAt)

		// A change of the node may be the start of an unmount, which the agent must learn of at once to keep out of its
		// way. So the loop ticks without waiting for the sources. In a stream of changes they would then never catch
		// up, so after recent news this is allowed only if they have just done so.
		maySkipCatchUp := !hasRecentNews || sinceCaughtUp < beat.Period/2
		if nodeChanged && maySkipCatchUp {
			if s.asked.Load() {
				// This tick does not serve the reader, whose ring the sleep may have used up. Ringing again brings the
				// next tick at once.
				s.wake.Ring()
			}
			return true
		}

		isAsked, isDue := s.asked.Swap(false), sinceCaughtUp > tickEvery-tickTolerance
		if isAsked || hasNews || isDue {
			wait := s.catchUpWait(sinceCaughtUp, isAsked)
			s.caughtUpAt, s.thorough = now, isAsked || hasNews || hasRecentNews
			a.catchUp(ctx, wait)
			return true
		}
	}
	return false
}

// catchUpWait returns how long the coming tick may wait for the sources.
func (s *schedule) catchUpWait(sinceCaughtUp time.Duration, isAsked bool) time.Duration {
	numbersAreRecent := s.thorough && sinceCaughtUp < longWait+beat.Period/2
	switch {
	case numbersAreRecent:
		return shortWait
	case isAsked && sinceCaughtUp > coldWait:
		return coldWait
	}
	return longWait
}

func (a *agent) nodeHasChanged(last source.Facts) bool {
	kubelet := a.kubelet.State()
	return a.mounts.Table() != last.Mounts || a.cluster.View().Changes != last.Cluster.Changes ||
		kubelet.Layout != last.Kubelet.Layout || kubelet.Health != last.Kubelet.Health
}

// disksHaveMoved samples the node's disks, and reports whether the free space of any has changed enough to be news. A
// sample from the last half beat is taken as it is.
func (a *agent) disksHaveMoved(ctx context.Context, least lineDistance) bool {
	ctx, cancel := context.WithTimeout(ctx, shortWait)
	defer cancel()
	isNear := func(a, b, tolerance int64) bool { return max(a-b, b-a) <= tolerance }
	return !slices.EqualFunc(a.schedule.spaces, a.sampler.CatchUp(ctx, time.Now().Add(-beat.Period/2)), func(was, is stats.Space) bool {
		return isNear(was.AvailableBytes, is.AvailableBytes, max(least.bytes/newsFraction, stillBytes)) &&
			isNear(was.InodesFree, is.InodesFree, max(least.inodes/newsFraction, stillInodes))
	})
}

// catchUp has the sources bring their numbers up to now. The ledger, which measures the pods and all else on the disks,
// gets up to wait. It asks the container runtime only if a reader or an eviction may need the answer.
func (a *agent) catchUp(ctx context.Context, wait time.Duration) {
	within := func(limit time.Duration, do func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		do(ctx)
	}
	within(wait, func(ctx context.Context) { a.ledger.CatchUp(ctx, a.schedule.thorough || a.evictor.Watching()) })
	// The disks come last, since they are the quickest to measure.
	within(shortWait, func(ctx context.Context) { a.schedule.spaces = a.sampler.CatchUp(ctx, time.Now().Add(-beat.Period/8)) })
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
