package account

import "time"

// XFS allocates blocks only at writeback. Until then it reserves, besides the data's own blocks, enough for the largest map of
// extents that the data could need. statfs counts that reserve and no file's size does, so a writer of small files fills the
// disk six times as fast as its files grow.
//
// Nothing tells how large the reserve is, so it is inferred from the remainder: what statfs shows in use, less all that
// the account has counted (balance.go). Left in the remainder, it would look like a missed write. So when the remainder
// rises just after some writes, as much of the rise as they can have caused is booked to their areas, the subtrees that
// they were in. When it falls, the fall is taken from what is booked.
//
// For example, a new file of 4 KiB can have reserved up to 24 KiB. With passes 5 s apart, its area's reserve is, in KiB:
//
//	Pass  What it sees                                bytes  roomToRise                 ceiling
//	1     the file, but no sure rise yet              0      24                         24
//	2     the remainder has risen by 20               20     4, which then expires      24
//	3     writeback: the remainder has fallen by 20   0      20, in case it comes back  24
//
// Had no pass seen the fall, the 20 KiB would have gone when the ceiling expired.

const (
	// The most that XFS reserves: some blocks for each file, and a share of the data.
	reservedBlocksPerFile, reservedDataFraction = 6, 128
	// riseWindow is the window of roomToRise. While passes come fast, a write explains a rise for 100 to 200 ms. When they
	// are seconds apart, it does so in the pass that counts it and in the next.
	riseWindow = 100 * time.Millisecond
	// ceilingWindow is the window of ceiling. Writeback begins after 30 s by default, so a write has no reserve left when it
	// expires, after one to two minutes.
	ceilingWindow = time.Minute
)

// reserve is the space that XFS holds for one area's unwritten data.
type reserve struct {
	// bytes is what is booked to the area.
	bytes int64
	// roomToRise is how much more of a rise its latest writes can explain.
	roomToRise expiringSum
	// ceiling is the most that its recent writes can have reserved, and so bounds bytes.
	ceiling expiringSum
}

// expiringSum adds up the amounts of the present window of time and the one before. Older amounts have expired.
type expiringSum struct {
	present, previous int64
	windowStart       time.Time
}

func (s *expiringSum) total() int64 { return s.present + s.previous }

func (s *expiringSum) add(amount int64) { s.present += amount }

// take removes an amount, from the older window first.
func (s *expiringSum) take(amount int64) {
	older := min(amount, s.previous)
	s.present, s.previous = s.present-(amount-older), s.previous-older
}

// expire starts a new window if the present one has lasted long enough. It moves on by only one, however long that was, so
// an amount always outlasts the first call after it was added.
func (s *expiringSum) expire(now time.Time, window time.Duration) {
	if now.Sub(s.windowStart) >= window {
		*s = expiringSum{previous: s.present, windowStart: now}
	}
}

func (r *reserve) takeOver(other *reserve) {
	r.bytes += other.bytes
	r.ceiling.add(other.bytes)
	*other = reserve{}
}

// recordWrite takes by how much a folder has just been found to have changed, and how many of its names had changes. It
// marks the folder's area as growing, and on XFS raises how much the area can have reserved.
func (a *account) recordWrite(f *folder, difference amount, names int) {
	area := f.area
	if area == nil {
		return
	}
	if difference.bytes > 0 || difference.inodes > 0 {
		area.grewAt = a.now
	}
	if blockSize := int64(a.mounts.xfs.BlockSize); blockSize > 0 {
		// Each new or changed name may be a file with unwritten data, apart from those that were deleted.
		gone := max(-difference.inodes, 0)
		files := max(difference.inodes, int64(names)-gone, 0)
		most := files*reservedBlocksPerFile*blockSize + max(difference.bytes, 0)/reservedDataFraction
		area.reserve.roomToRise.add(most)
		area.reserve.ceiling.add(most)
	}
}

// withoutReserves books a move of the remainder to the reserves, as far as they can have caused it, and returns the remainder
// without them. A rise is shared by what each area has just written, and a fall by what each holds.
func (a *account) withoutReserves(seen level) level {
	if a.mounts.xfs.BlockSize == 0 || a.balance.present.since.IsZero() {
		return seen
	}
	var active []*reserve
	for _, area := range a.areas {
		if r := &area.reserve; r.ceiling.total() > 0 {
			// This expires before its use, since writeback goes by the clock and does not wait for a pass.
			r.ceiling.expire(a.now, ceilingWindow)
			r.bytes = min(r.bytes, r.ceiling.total())
			active, seen = append(active, r), seen.plus(-r.bytes)
		}
	}
	// limit is how far one reserve can follow the move, with the move's sign. If the remainder has risen by 30 KiB and
	// two reserves may rise by 20 and 40, they get 10 and 20. Of a rise by 90 KiB they get 20 and 40, and 30 stay
	// unexplained.
	moved := a.balance.offset(seen)
	limit := func(r *reserve) int64 {
		if moved > 0 {
			return r.roomToRise.total()
		}
		return -r.bytes
	}
	var sumOfLimits int64
	for _, r := range active {
		sumOfLimits += limit(r)
	}
	for _, r := range active {
		if sumOfLimits != 0 {
			share := int64(float64(limit(r)) * min(float64(moved)/float64(sumOfLimits), 1))
			r.bytes, seen = r.bytes+share, seen.plus(-share)
			if share > 0 {
				r.roomToRise.take(share)
			} else {
				// The fall may not be writeback at all. Say 20 KiB are deleted, and one pass sees that in statfs before
				// it has counted it. The remainder falls, and the reserve loses 20 KiB that XFS still holds. The next
				// pass counts the deletion, and the remainder rises again with no write to explain it. The reserve must
				// be able to take those 20 KiB back.
				r.roomToRise.add(-share)
			}
		}
		// This expires after its use, so that a write still counts in the next pass, however late that is. A write can come
		// between a pass's two readings of statfs, and its rise is then sure only in the next.
		r.roomToRise.expire(a.now, riseWindow)
	}
	return seen
}
