package account

import "time"

// This file decides how far each area's timestamp advances. An area is a subtree of the disk that has one size and one
// timestamp (area.go). A survey, which reads all its folders, shows that its size was right at that time. Afterwards
// the size is kept up from events, and the timestamp can move on with no new survey for as long as nothing was missed.
//
// The test for that is the remainder: what statfs shows in use, less all that the account has counted. It moves only
// when a change has been missed (balance.go). For example:
//
//	10:00  A survey of the area starts, and finds nothing missing.  checkedAt is 10:00.
//	10:05  The remainder has not moved in any pass.                 vouchedAt and the timestamp are 10:05.
//	10:06  It moves by 6 MiB, which could be in any area.           doubtedSince is 10:06, and the timestamp stops.
//
// The doubt ends when the 6 MiB are found, or when a new survey of this area shows that they are not in it.

// evidence is what an area's timestamp rests on.
type evidence struct {
	// checkedAt is the start of its last survey that found nothing missing.
	checkedAt time.Time
	// vouchedAt is the start of the last pass in which the remainder showed that it can have missed no change.
	vouchedAt time.Time
	// noEventLostUntil is the time before which none of its fanotify events was lost, or a survey has made up for them.
	noEventLostUntil time.Time
	// doubtedSince is when the remainder moved far enough for a survey. It is zero while the area is not in doubt.
	doubtedSince time.Time
	// remainderAtStamp is where the remainder stood when the area was last known to be right.
	remainderAtStamp amount
}

// isInDoubt reports whether the area has been doubted for settleTime. Most doubts end sooner by themselves.
func (e *evidence) isInDoubt(now time.Time) bool {
	return !e.doubtedSince.IsZero() && now.Sub(e.doubtedSince) >= settleTime
}

// check compares the account with what statfs showed before and after the pass, and advances the areas' evidence as far
// as that allows. done is how widely the pass has looked for writes to open files (looks.go). If a wider look might
// explain a move of the remainder, check returns that look, and the pass is repeated with it.
func (a *account) check(before, after amount, done look) (wider look) {
	b := &a.balance
	// Files that are older than the account are left out, so that finding them does not move the remainder. Files that
	// are deleted and still open are in no folder, but take space.
	counted := a.total.minus(a.discovered).plus(a.writers.sumDeleted())
	// Blocks that reflinked files share are counted for each of them, and used once.
	counted.bytes -= a.clones.doubledBytes
	remainder := func(used amount) int64 {
		// XFS counts its inodes as used space, and ext4 does not.
		return used.bytes - used.inodes*int64(a.mounts.xfs.InodeSize) - counted.bytes
	}
	seen := level{
		low:    min(remainder(before), remainder(after)),
		high:   max(remainder(before), remainder(after)),
		inodes: after.inodes - counted.inodes,
	}
	seen = a.withoutReserves(seen)

	oldestCheck := a.now
	b.used, b.usedAt, b.isLagging = after, a.now, len(a.unplaced.byHandle) > 0
	for _, area := range a.areas {
		b.isLagging = b.isLagging || len(area.round)+len(area.waiting) > 0
		if area.hasPriority && area.isMeasured() && !a.getsNoEvents(area) {
			oldestCheck = earlier(oldestCheck, area.checkedAt)
		}
	}
	b.update(a.now, seen, oldestCheck)

	a.writers.recordLook(done, seen, counted.bytes)
	wider, a.writers.awaitsScan = a.writers.widerLook(a.now, done, seen, b.isLagging)
	if wider > done {
		// The pass looks wider at once and checks again, so no area is doubted for a move that this may explain.
		return wider
	}
	for _, area := range a.areas {
		a.updateEvidence(area)
	}
	return wider
}

// updateEvidence records what this pass has shown of one area. An area with no events rests on its surveys alone.
func (a *account) updateEvidence(area *area) {
	if !area.isMeasured() || a.getsNoEvents(area) {
		return
	}
	if !a.hasLostEvents(area) {
		area.noEventLostUntil = a.now
	}
	// A small move would be within the tolerance. But if it has called for a scan of /proc, a write is known to be
	// uncounted, and the scan will soon give its size. So the timestamp waits for that.
	if a.balance.vouchesFor(area.checkedAt, stampTolerance) && !a.writers.awaitsScan {
		area.vouchedAt, area.remainderAtStamp = a.now, a.balance.latest.highest()
	}
	if a.balance.vouchesFor(area.checkedAt, searchTolerance) {
		area.doubtedSince = time.Time{}
	} else if area.doubtedSince.IsZero() {
		area.doubtedSince = a.now
	}
}

// stampOf returns the latest instant at which the size of an area that is between two rounds is known to have been
// true. It cannot be later than a change that is still to be counted: one that waits in this area, or an event whose
// folder is not known yet and so may be in any. It is never earlier than the last survey.
func (a *account) stampOf(area *area) time.Time {
	followedUntil := earlier(area.vouchedAt, area.noEventLostUntil)
	if len(a.unplaced.byHandle) > 0 {
		followedUntil = earlier(followedUntil, a.unplaced.since)
	}
	if len(area.waiting) > 0 {
		followedUntil = earlier(followedUntil, area.waitingSince)
	}
	return later(area.lastSurvey.started, followedUntil)
}

// Growth counts as unexplained from 1/notableFraction of the disk, which is 50 MB of 100 GB, and never below these
// amounts.
const notableFraction, minNotableBytes, minNotableInodes = 2000, 4 << 20, 256

// unexplained returns how far the remainder has risen since the oldest timestamp of an area with Priority.
func (a *account) unexplained() (risen amount) {
	for _, area := range a.areas {
		wasVouchedFor := area.remainderAtStamp != (amount{})
		if area.hasPriority && area.isMeasured() && wasVouchedFor {
			risen.bytes = max(risen.bytes, a.balance.latest.low-area.remainderAtStamp.bytes)
			risen.inodes = max(risen.inodes, a.balance.latest.inodes-area.remainderAtStamp.inodes)
		}
	}
	if risen.bytes < max(a.mounts.capacity.bytes/notableFraction, minNotableBytes) {
		risen.bytes = 0
	}
	countsInodes := a.balance.used.inodes > 0 // btrfs reports none.
	if !countsInodes || risen.inodes < max(a.mounts.capacity.inodes/notableFraction, minNotableInodes) {
		risen.inodes = 0
	}
	return risen
}
