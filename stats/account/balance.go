package account

import "time"

// This file follows the remainder, which shows whether the account has missed a change. check.go uses it to advance the
// timestamp of each area, which is a subtree with one size. A survey is a reading of all of an area's folders.
//
// The remainder is what statfs shows in use, less all that the account has counted. It is not zero, because of the filesystem's
// own blocks and of what is not read. But every change that is counted moves both sides alike, so the remainder moves only when
// a change has been missed. An area that was right while the remainder stood at some level is therefore right for as long as the
// remainder stays there, and its timestamp advances without a look at its files.
//
// Say the remainder has stood at 40 MiB. That level is both the trusted and the present one, as balance calls them. A process
// now adds 6 MiB to a file through a memory map:
//
//  1. The next pass sees 46 MiB. All timestamps stop, and leftAt is set.
//  2. After settleTime, 46 MiB is the present level. The trusted one is still 40 MiB.
//  3. If a survey finds the file, the remainder is back at the trusted level, and all timestamps go on.
//  4. If not, each area that has been surveyed since step 2 goes on by itself, for as long as the remainder stays at the
//     present level. Once all areas with Priority have been, 46 MiB is the trusted level.

const (
	// stampTolerance is how far the remainder may move before timestamps stop. Surveys begin at searchTolerance, so that
	// slow drift seldom stops them.
	stampTolerance  = 1 << 20
	searchTolerance = stampTolerance / 2
	// A move counts once it has lasted for settleTime. Most end sooner, as when a large file's blocks are still being freed.
	settleTime = 375 * time.Millisecond
	// A level is trusted once it has lasted for trustAfter.
	trustAfter = 2 * time.Second
)

// level is where the remainder stands, as a range of bytes. statfs is read before and after a pass, and the pass counts
// the files at some moment in between. If 2 MiB are written meanwhile, the level is a range 2 MiB wide.
type level struct {
	low, high int64
	// inodes is the same remainder in inodes. It stops no timestamp, since no file is made without an event. It is only reported.
	inodes int64
}

func (l level) highest() amount { return amount{l.high, l.inodes} }

func (l level) plus(bytes int64) level { return level{l.low + bytes, l.high + bytes, l.inodes} }

// beyond returns the gap between two ranges: positive if l is above other, negative if below, and zero if they overlap.
// 46..48 is 5 beyond 40..41.
func (l level) beyond(other level) int64 {
	return max(l.low-other.high, 0) + min(l.high-other.low, 0)
}

func (l level) isNear(other level, tolerance int64) bool { return abs(l.beyond(other)) <= tolerance }

// narrowedBy returns what l has in common with other, or l if that is nothing. A level that was taken during a burst of writes is
// wide, and would otherwise hide a change of that size for good.
func (l level) narrowedBy(other level) level {
	if l.beyond(other) != 0 {
		return l
	}
	return level{max(l.low, other.low), min(l.high, other.high), l.inodes}
}

// plateau is a level at which the remainder has stood since some time.
type plateau struct {
	level
	since time.Time
}

// balance follows the remainder from pass to pass.
type balance struct {
	// used is what statfs last showed. latest and previous are the levels of the last two passes.
	used             amount
	usedAt           time.Time
	latest, previous level
	// present is where the remainder stands, apart from moments. leftAt is when it moved away, or zero while it is there.
	present plateau
	leftAt  time.Time
	// trusted is the last level at which every area with Priority was found to be right.
	trusted plateau
	// isLagging is true while some area has changes that are not counted yet.
	isLagging bool
}

// update takes one pass's level. oldestCheck is the time since which every area with Priority has been found to be right.
func (b *balance) update(now time.Time, seen level, oldestCheck time.Time) {
	if b.present.since.IsZero() {
		// The areas are first read from now on, so none can be wrong yet.
		b.trusted, b.present, b.latest = plateau{seen, now}, plateau{seen, now}, seen
	}
	b.previous, b.latest = b.latest, seen
	// One pass alone may have caught a write halfway. So the levels are narrowed only to what two passes in a row allow, and only
	// if those two agree, which shows that the remainder stood still between them.
	if b.previous.isNear(seen, 0) && !b.isLagging {
		// narrowedBy keeps the part of each level that lies within the span of these two passes.
		both := level{min(seen.low, b.previous.low), max(seen.high, b.previous.high), 0}
		b.trusted.level, b.present.level = b.trusted.narrowedBy(both), b.present.narrowedBy(both)
	}
	switch {
	case seen.isNear(b.trusted.level, searchTolerance):
		// It is at the trusted level: nothing was missed, or it has been found. The present level is dropped. If 46 MiB were
		// kept, the next hidden write of 6 MiB would lead back to it, and timestamps would advance over that write.
		b.present, b.leftAt = b.trusted, time.Time{}
	case seen.isNear(b.present.level, searchTolerance):
		// It stays at a new level. That is trusted once it has lasted, and no area with Priority holds the missed change.
		b.leftAt = time.Time{}
		if !oldestCheck.Before(b.present.since) && now.Sub(b.present.since) >= trustAfter && !b.isLagging {
			b.trusted = b.present
		}
	case b.leftAt.IsZero():
		// It has just left both levels, perhaps for only a moment.
		b.leftAt = now
	case now.Sub(b.leftAt) >= settleTime:
		// It has stayed away, so this is the new present level.
		b.present, b.leftAt = plateau{seen, now}, time.Time{}
	}
}

// vouchesFor reports whether an area that was found to be right at checkedAt still is, to within a tolerance.
func (b *balance) vouchesFor(checkedAt time.Time, tolerance int64) bool {
	for _, s := range [...]plateau{b.trusted, b.present} {
		if !checkedAt.Before(s.since) && b.latest.isNear(s.level, tolerance) {
			return true
		}
	}
	return false
}

// offset returns how far a level is from the nearer of the two that the remainder is known to stand at.
func (b *balance) offset(seen level) int64 {
	if fromTrusted := seen.beyond(b.trusted.level); abs(fromTrusted) < abs(seen.beyond(b.present.level)) {
		return fromTrusted
	}
	return seen.beyond(b.present.level)
}
