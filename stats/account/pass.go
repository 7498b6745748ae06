package account

import (
	"cmp"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
)

// A pass is one update of a disk's account. It learns what has changed, counts that, checks the total against statfs,
// and publishes a Snapshot. disk.go runs the passes. This file has the steps of one, and works out when the next is
// due.
//
// An area is a subtree of the disk that has one size and one timestamp (area.go). A look is how widely a pass searches
// for writes to open files, which bring no event (looks.go).

// pass brings the account up to date, as far as it can in a moment, and publishes it. It returns when the next pass is due if
// nobody asks for one, or the zero time for never.
func (a *account) pass(plan *Plan) (next time.Time) {
	a.now = time.Now()
	if err := a.usePlan(plan); err != nil {
		a.snapshot.Store(&Snapshot{Device: a.device, Plan: plan, Problem: err.Error()})
		return a.now.Add(retryAfter)
	}
	a.noteRefreshes(a.takeRefreshes())
	// If a look leaves something unexplained, the pass is repeated at once with a wider one.
	for look := a.writers.firstLook(a.now); ; {
		wider := a.applyAndCheck(look)
		if wider <= look {
			break
		}
		look, a.now = wider, time.Now()
	}
	a.forgetIdle()
	// Accounts.Snapshots reads it. The agent calls that for each report, from Ledger.Latest.
	a.snapshot.Store(a.publish())
	return a.nextDeadline()
}

// applyAndCheck notes the changes, counts them, and checks the result against statfs. If that does not add up and a
// wider look may explain it, it returns that look.
func (a *account) applyAndCheck(look look) (wider look) {
	before, errBefore := a.mounts.statfs()
	a.noteEvents()
	a.noteWrites(look)
	a.work()
	a.notedUntil = a.now
	after, errAfter := a.mounts.statfs()
	a.statfsErr = cmp.Or(errBefore, errAfter)
	if a.statfsErr != nil {
		// Nothing can be checked. This is the narrowest look, so the pass is not repeated.
		return busyFiles
	}
	return a.check(before, after, look)
}

// recheckEvery is how often passes are made while the disk does not add up, or has areas that get no events.
const recheckEvery = 2 * beat.Period

// nextDeadline returns when the account has something to do of its own accord, or the zero time for never.
func (a *account) nextDeadline() (next time.Time) {
	now := time.Now()
	consider := func(at time.Time) {
		if at.After(now) {
			// The time is moved to a nearby multiple of beat.Period, when the process's other timers wake it anyway.
			at = now.Add(at.Sub(now).Truncate(beat.Period) + beat.Next(beat.Period))
		}
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	for _, area := range a.areas {
		if len(area.round)+len(area.waiting) > 0 {
			consider(later(area.budget.NextAllowed(), now))
		}
		switch reason := a.surveyReasonOf(area); {
		case !reason.isPressing(): // Audits go on in the passes that are made anyway.
		case area.survey != nil && !area.survey.beganAsAudit:
			consider(later(a.surveyBudget(area).NextAllowed(), now))
		default:
			// A survey is called for but has not begun. consider adds up to one Period, so half of one is taken off.
			consider(now.Add(recheckEvery - beat.Period/2))
		}
	}
	// Events whose folders are not known, and new hard links, are work that this pass had no time for.
	if len(a.unplaced.byHandle)+len(a.shared.newLinks) > 0 {
		consider(now.Add(timeSlice))
	}
	if a.writers.owesScan {
		consider(later(a.writers.scanned.at.Add(a.writers.urgentScanGap()), now))
	}
	if a.writers.awaitsScan || a.clones.outdated || a.events.retryAt.After(now) {
		consider(now.Add(recheckEvery))
	}
	return next
}
