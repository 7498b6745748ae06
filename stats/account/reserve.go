package account

import "time"

// XFS allocates blocks only at writeback. Until then it reserves, besides the data's own blocks, enough for the largest map of
// extents that the data could need. statfs counts that reserve and no file's size does, so a writer of small files fills the
// disk six times as fast as its files grow.
//
// Nothing tells how large the reserve is. So when the remainder rises just after some writes, as much of the rise as they can have
// caused is booked to their areas. When it falls, the fall is taken from what is booked. For example, a new file of 4 KiB may
// explain a rise of up to 24 KiB. If the remainder rises by 20 KiB, that is the area's reserve until the remainder falls again.

const (
	// The most that XFS reserves: some blocks for each file, and a share of the data.
	reservedBlocksPerFile, reservedDataFraction = 6, 128
	// A write can come between a pass's two readings of statfs, and its rise is then sure only in the next pass. So it
	// explains a rise until two periods have ended. While passes come fast, that is between once and twice this long.
	// When they are seconds apart, it is for one or two more passes.
	explainsFor = 100 * time.Millisecond
	// Writeback begins after 30 s by default, so the reserve of a write is gone after between once and twice this long.
	reservedFor = time.Minute
)

// reserve is the space that XFS holds for one area's unwritten data.
type reserve struct {
	bytes int64
	// mayRise is how much more its latest writes can explain, and ceiling the most that its recent writes can have reserved.
	mayRise, ceiling recentSum
}

// recentSum adds up the amounts of the present period and the one before.
type recentSum struct {
	present, previous int64
	periodStart       time.Time
}

func (s *recentSum) total() int64 { return s.present + s.previous }

// age starts a new period if the present one has lasted long enough. It moves on by only one, however long that was, so
// that an amount always lasts into the next pass.
func (s *recentSum) age(now time.Time, period time.Duration) {
	if now.Sub(s.periodStart) >= period {
		*s = recentSum{previous: s.present, periodStart: now}
	}
}

// spend takes an amount out, from the older period first. A negative amount goes into the present period.
func (s *recentSum) spend(amount int64) {
	older := min(max(amount, 0), s.previous)
	s.present, s.previous = s.present-(amount-older), s.previous-older
}

func (r *reserve) takeOver(other *reserve) {
	r.bytes, r.ceiling.present = r.bytes+other.bytes, r.ceiling.present+other.bytes
	*other = reserve{}
}

// noteWritten takes the difference that a job has made to a folder, and the number of names that it was told of.
func (a *account) noteWritten(f *folder, difference amount, names int) {
	area := f.area
	if area == nil {
		return
	}
	if difference.bytes > 0 || difference.inodes > 0 {
		area.grewAt = a.now
	}
	if blockSize := int64(a.mounts.xfs.BlockSize); blockSize > 0 {
		files := max(difference.inodes, int64(names))
		most := files*reservedBlocksPerFile*blockSize + max(difference.bytes, 0)/reservedDataFraction
		area.reserve.mayRise.present += most
		area.reserve.ceiling.present += most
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
			r.ceiling.age(a.now, reservedFor)
			r.bytes = min(r.bytes, r.ceiling.total())
			active, seen = append(active, r), seen.plus(-r.bytes)
		}
	}
	// A rise is shared out by how much each reserve may yet rise, and a fall by how much each has. Both most and share have the
	// sign of the move.
	moved := a.balance.moved(seen)
	most := func(r *reserve) int64 {
		if moved > 0 {
			return r.mayRise.total()
		}
		return -r.bytes
	}
	var mostOfAll int64
	for _, r := range active {
		mostOfAll += most(r)
	}
	for _, r := range active {
		if mostOfAll != 0 {
			share := int64(float64(most(r)) * min(float64(moved)/float64(mostOfAll), 1))
			r.bytes, seen = r.bytes+share, seen.plus(-share)
			// A rise uses mayRise up, and a fall adds to it, since the fall may not be writeback at all. Say 20 KiB are
			// deleted, and one pass sees that in statfs before it has counted it. The remainder falls, and the reserve
			// loses 20 KiB that XFS still holds. The next pass counts the deletion, and the remainder rises again with
			// no write to explain it. The reserve must be able to take those 20 KiB back.
			r.mayRise.spend(share)
		}
		r.mayRise.age(a.now, explainsFor)
	}
	return seen
}
