package usage

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/pace"
)

const (
	// A tree that has grown within growingFor is walked sqrt(growingWeight) times as often as others.
	growingFor, growingWeight = 10 * time.Second, 64

	minWalkGap      = 700 * time.Millisecond // between full reads of a tree that is not growing, however cheap
	minAuditGap     = 2 * time.Second        // between routine audits of a tree
	minErrorGap     = time.Second            // between tries of a tree that cannot be read
	auditStep       = time.Millisecond       // how much of a routine audit one pass does
	quickJob        = passWait / 10          // the most that a full read may cost for a pass to wait for it
	changeTimeSlack = 2 * time.Second        // a small ext4 keeps times in whole seconds
	jobOverhead     = 50 * time.Microsecond  // what starting a job costs, beyond its measured work

	// Tracker.Refresh reads all of an indexed tree only if it is within both limits. The cost alone is
	// that of the last read, and says nothing of a tree that has grown since.
	maxRefreshCost, maxRefreshInodes = 100 * time.Millisecond, 20_000
)

// schedule spaces the full reads of a group of trees so that together they take a fraction of one core.
// Intervals in proportion to the square root of each tree's cost give the least mean age, and one giant
// tree lengthens the others' intervals by little.
type schedule struct{ sum float64 }

func (s *schedule) add(cost time.Duration, weight float64) {
	s.sum += math.Sqrt(float64(cost+jobOverhead) * weight)
}

// interval returns the time between the reads of one tree, once all of the trees have been added.
func (s *schedule) interval(cost time.Duration, weight, cpu float64) time.Duration {
	return time.Duration(math.Sqrt(float64(cost+jobOverhead)/weight) * s.sum / cpu)
}

func (t *tree) weight(now time.Time) float64 {
	if now.Sub(t.grewAt) < growingFor {
		return growingWeight
	}
	return 1
}

// startJobs makes a job for each tree that needs one. It starts the long ones, and returns the quick
// ones for the pass to run. scanned says that this pass has scanned all of /proc.
func (fs *filesystem) startJobs(now time.Time, scanned bool) (quick []func()) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.passOnLinked()
	recovering := fs.recovery.Allows(now, 0)
	var walks, audits schedule
	for _, t := range fs.all {
		if t.indexed() {
			audits.add(t.readCost, 1)
		} else {
			walks.add(t.readCost, t.weight(now))
		}
	}
	for _, t := range fs.all {
		backingOff := t.err != nil && now.Sub(t.failedAt) < max(minErrorGap, pace.Interval(t.readCost, walkCPU))
		if t.turn != nil || backingOff || t.ctx.Err() != nil {
			continue
		}
		j, needed := job{walk: true}, !t.indexed() && t.walkDue(now, walks)
		if t.indexed() {
			if recovering && !t.sweepFrom.IsZero() && t.hints.ChangedSince.IsZero() {
				t.hints.ChangedSince, t.sweepFrom = t.sweepFrom.Add(-changeTimeSlack), time.Time{}
			}
			j, needed = t.planUpdate(now, audits, scanned, fs.unexplained.needsAudit || fs.balance.suspects(t.checkedAt))
		}
		switch {
		case !needed:
		case !j.walk && j.auditFor <= auditStep || t.readCost < quickJob:
			quick = append(quick, t.prepare(now, j))
		default:
			go t.prepare(now, j)()
		}
	}
	return quick
}

// runQuickJobs runs jobs one after another, which wakes few threads. If they take longer than quickJob,
// it starts the rest side by side, and waits for them up to passWait.
func runQuickJobs(jobs []func()) {
	if len(jobs) == 0 {
		return
	}
	var taken, ended atomic.Int64
	total, done := int64(len(jobs)), make(chan struct{})
	work := func() {
		for i := taken.Add(1); i <= total; i = taken.Add(1) {
			jobs[i-1]()
			if ended.Add(1) == total {
				close(done)
			}
		}
	}
	go work()
	select {
	case <-done:
		return
	case <-time.After(quickJob):
	}
	for range total - taken.Load() {
		go work()
	}
	select {
	case <-done:
	case <-time.After(passWait):
	}
}

// walkDue reports whether a tree that has no index should be walked now.
func (t *tree) walkDue(now time.Time, walks schedule) bool {
	age, weight := now.Sub(t.readAt), t.weight(now)
	switch {
	case t.readAt.IsZero() || t.err != nil:
		return true
	case t.urgent || t.recheckRoot:
		// However often it is asked for, a tree is walked for at most half of the time.
		return age >= 2*t.readCost
	case weight == 1 && age < minWalkGap:
		return false
	}
	return age >= walks.interval(t.readCost, weight, walkCPU)
}

// planUpdate returns the next job of an indexed tree, and whether to run it now. A tree with nothing to
// do is marked as up to date.
func (t *tree) planUpdate(now time.Time, audits schedule, scanned, needsAudit bool) (job, bool) {
	if t.index == nil {
		return job{}, true
	}
	j := t.planAudit(now, audits, needsAudit)
	// The files that grow with no descriptor open are looked at with each scan, and at each pass while the tree grows.
	t.hints.Eventless = t.hints.Eventless || (scanned || now.Sub(t.grewAt) < growingFor) && t.index.HasEventless()
	if j.auditFor == 0 && t.hints.Empty() && !t.recheckRoot {
		t.urgent = false
		if !t.lacksHints() {
			t.updatedTo = now
		}
		return j, false
	}
	return j, t.urgent || j.auditFor > auditStep || t.budget.Allows(now, updateCredit)
}

// planAudit decides how much of a tree its next job reads again: all of it after lost hints or on
// request, a large piece while growth is unexplained, and a small piece in a routine audit, which an overflow brings forward.
func (t *tree) planAudit(now time.Time, audits schedule, needsAudit bool) job {
	age, underWay, lost := now.Sub(t.readAt), !t.auditStart.IsZero(), !t.eventsLostAt.IsZero()
	cheap, routineCPU := t.readCost < maxRefreshCost && t.size.inodes < maxRefreshInodes, t.fs.tracker.limits.auditCPU
	if !t.overflowedAt.IsZero() {
		routineCPU = t.fs.tracker.limits.afterOverflowCPU
	}
	switch {
	case t.urgent && (lost || cheap), lost && age >= audits.interval(t.readCost, 1, recoveryCPU):
		return job{startAudit: true, auditFor: math.MaxInt64}
	case lost:
		return job{}
	case needsAudit && (underWay || age >= max(minWalkGap, audits.interval(t.readCost, 1, walkCPU))):
		// An audit that began before the gap last moved proves nothing of that move, but it is ended first all the same.
		return job{startAudit: !underWay, searchSince: now.Add(-growingFor), auditFor: passWait}
	case routineCPU == 0 && !underWay:
		return job{}
	case underWay || age >= max(minAuditGap, time.Duration(t.auditJitter*float64(audits.interval(t.readCost, 1, routineCPU)))):
		return job{startAudit: !underWay, auditFor: auditStep}
	}
	return job{}
}
