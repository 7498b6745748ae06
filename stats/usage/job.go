package usage

import (
	"errors"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats/usage/internal/index"
)

// maxCadvisorInodes is the largest tree for cAdvisor's walker, which cannot pause for other trees and
// keeps each folder's names in memory.
const maxCadvisorInodes = 100_000

// job is one piece of work on a tree: a walk, or else an update of its index. It has its own copy of
// what it needs from the tree, since it runs without the filesystem's mutex.
type job struct {
	walk, cadvisor bool
	startAudit     bool
	searchSince    time.Time     // for index.StartAudit
	auditFor       time.Duration // the most time to spend on the audit that is under way

	root    mountedRoot
	turn    *pace.Turn
	hints   index.Hints
	hintsTo time.Time // hints has every change up to then

	// The rest is the job's result.
	began               time.Time // when its wait for a worker ended
	total               walk.Total
	born                int64 // of the tree's own folder, as in dirfd.Stat; it is read only for a first size
	first               bool
	readAll, auditEnded bool
	tooLarge            bool // the tree has outgrown its index, and was walked instead
	learnt              index.Result
	cost                time.Duration
}

// prepare gives a job the tree and its hints. The caller must call run, without the filesystem's mutex.
func (t *tree) prepare(now time.Time, j job) (run func()) {
	j.root, j.turn, j.hints, j.hintsTo = t.root, t.fs.pool.NewTurn(t.ctx), t.hints, now
	j.cadvisor = t.fs.tracker.options.Walk && t.root.mountsInside == 0 && t.root.Except == "" && !t.readAt.IsZero() && t.size.inodes <= maxCadvisorInodes
	j.first = t.readAt.IsZero()
	if !t.sweepFrom.IsZero() {
		j.hintsTo = t.updatedTo
	}
	t.hints, t.recheckRoot, t.urgent, t.turn, t.jobStart = index.Hints{}, false, false, j.turn, now
	return func() {
		var err error
		j.cost, err = j.turn.Run(func() error { return t.work(&j) })
		if err != nil {
			t.dropIndex()
		}
		t.finish(&j, err)
	}
}

func (t *tree) work(j *job) error {
	j.began = time.Now()
	host := t.fs.tracker.options.Host
	root, err := dirfd.Open(host.Path("/"), j.root.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	if j.first {
		self, _ := root.Stat() // Without a time of birth, the tree counts as old.
		j.born = self.Born
	}
	if !j.walk {
		err = t.updateIndex(root, j)
		if errors.Is(err, index.ErrReplaced) {
			t.dropIndex()
			err = t.updateIndex(root, j)
		}
		if !errors.Is(err, index.ErrTooLarge) {
			return err
		}
		j.tooLarge = true
	}
	t.dropIndex()
	j.readAll = true
	if j.cadvisor {
		// cAdvisor's walker fails on paths that are too long, among other things. walk.Sum does not.
		j.total, err = t.fs.cadvisor.Sum(host, j.root.mount, j.root.Path)
		if err == nil {
			return nil
		}
	}
	j.total, err = walk.Sum(root, j.root.Except, j.turn)
	return err
}

func (t *tree) updateIndex(root dirfd.Dir, j *job) (err error) {
	if t.index == nil {
		j.readAll = true
		t.index, err = index.New(root, j.root.Except, t)
		if err != nil {
			return err
		}
	} else if j.startAudit {
		t.index.StartAudit(j.searchSince)
	}
	auditing := t.index.Auditing()
	j.learnt, err = t.index.Update(root, j.turn, j.hints, j.auditFor)
	j.auditEnded = auditing && !t.index.Auditing()
	j.total.Bytes, j.total.Inodes = t.index.Usage()
	return err
}

// finish stores a job's result in the tree, and frees the tree for the next job.
func (t *tree) finish(j *job, err error) {
	t.fs.mu.Lock()
	defer t.fs.mu.Unlock()
	t.turn, t.err = nil, err
	switch {
	case t.ctx.Err() != nil:
		t.remove()
	case dirfd.Absent(err):
		t.leaveAccounts()
		t.failedAt, t.readAt, t.readCost = time.Now(), time.Time{}, 0
	case err != nil:
		t.failedAt, t.readCost = time.Now(), j.cost
	default:
		t.recordSize(j)
		t.recordTimes(j)
	}
}

func (t *tree) recordSize(j *job) {
	size := amount{j.total.Bytes, j.total.Inodes}
	// A first size and the result of a long audit show at once. Other results wait for the pass's end.
	if t.readAt.IsZero() || j.auditFor > auditStep {
		t.fs.tracker.changes.Add(1)
	}
	if !j.first && (size.bytes > t.size.bytes || size.inodes > t.size.inodes) {
		t.grewAt = j.began
	}
	// All of a newer tree was written while the tracker ran, and was counted as growth outside the trees until now.
	if j.first && j.born < t.fs.outside.startedAt {
		t.fs.joined = t.fs.joined.plus(size)
		if !t.hints.Empty() || !j.hints.Empty() {
			t.fs.unmeasured.add(size.bytes)
		}
	} else {
		t.wrote = t.wrote.plus(amount{max(size.bytes-t.size.bytes, 0), max(size.inodes-t.size.inodes, int64(j.hints.Files()))})
	}
	t.linksOut = t.linksOut || j.learnt.LinksOut
	t.size, t.inexact = size, j.total.Inexact
	// A tree gets an index again only at half the size that was too large, so that it does not flap.
	if j.tooLarge {
		t.tooLargeAt = max(size.inodes, 1)
	} else if size.inodes < t.tooLargeAt/2 {
		t.tooLargeAt = 0
	}
	t.fs.hintShared(j.learnt.Shared, t)
}

func (t *tree) recordTimes(j *job) {
	if j.startAudit {
		t.auditStart, t.auditCost, t.auditMissed = j.began, 0, 0
	}
	if j.auditFor > 0 {
		t.auditCost += j.cost
		t.auditMissed += j.learnt.MissedBytes
	}
	switch {
	case j.readAll:
		t.readAt, t.checkedAt, t.readCost, t.auditStart = j.began, j.began, j.cost, time.Time{}
	case j.auditEnded:
		if t.auditMissed <= searchTolerance {
			t.checkedAt = t.auditStart
		}
		t.readAt, t.readCost, t.auditStart, t.auditJitter = t.auditStart, t.auditCost, time.Time{}, 1
	}
	// Full reads and long audits are limited by their schedule, and not by the tree's budget.
	sweep := min(j.learnt.SweepTook, j.cost)
	t.fs.recovery.Spend(j.began, sweep, recoveryCPU)
	if !j.readAll && j.auditFor <= auditStep {
		t.budget.Spend(j.began, j.cost-sweep, updateCPU)
	}
	if t.readAt.After(t.overflowedAt) {
		t.sweepFrom, t.overflowedAt = time.Time{}, time.Time{}
	}
	if t.readAt.After(t.eventsLostAt) {
		t.eventsLostAt = time.Time{}
	}
	if t.eventsLostAt.IsZero() && t.index != nil {
		t.updatedTo = j.hintsTo
	}
}
