package usage

import "time"

// accounted is the space whose whereabouts the tracker knows.
type accounted struct {
	total    amount
	complete bool // every tree has been measured
	lagging  bool // some tree has changes that total may lack
	// Every tree has been read in full since oldestRead, and found to be right since oldestCheck.
	oldestRead, oldestCheck time.Time
	unmeasured
}

// unmeasured is what happened since the last pass to files whose earlier size is not known. It changes the space in use
// by an amount that total lacks, and yet is no hidden write in a tree.
type unmeasured struct {
	grownBytes int64 // the most by which such files can have grown
	freed      bool  // some may have been deleted or cut short
}

// add notes a change of files that may have shrunk by any amount, or grown by at most so many bytes.
func (u *unmeasured) add(grownBytes int64) { u.grownBytes, u.freed = u.grownBytes+grownBytes, true }

func (u unmeasured) plus(other unmeasured) unmeasured {
	return unmeasured{u.grownBytes + other.grownBytes, u.freed || other.freed}
}

// accountedFor adds the filesystem's trees to what is known outside them.
func (fs *filesystem) accountedFor(outside amount) accounted {
	now := time.Now()
	sum := accounted{
		total: outside.minus(fs.joined), complete: true, oldestRead: now, oldestCheck: now,
		unmeasured: fs.unmeasured.plus(fs.outside.unmeasured),
	}
	fs.unmeasured, fs.outside.unmeasured = unmeasured{}, unmeasured{}
	for _, t := range fs.all {
		sum.total = sum.total.plus(t.size)
		if t.err == nil {
			sum.complete = sum.complete && !t.readAt.IsZero()
			sum.lagging = sum.lagging || t.turn != nil || !t.indexed() || !t.hints.Empty() || t.lacksHints()
			sum.oldestRead, sum.oldestCheck = earlier(sum.oldestRead, t.readAt), earlier(sum.oldestCheck, t.checkedAt)
		}
	}
	return sum
}

// leaveAccounts takes a tree's size out of the accounts. Its files may stay, or be deleted already.
func (t *tree) leaveAccounts() {
	fs := t.fs
	fs.joined, fs.unmeasured.freed = fs.joined.minus(t.size), fs.unmeasured.freed || t.size != amount{}
	fs.hostReserve.add(t.reserve)
	t.size, t.reserve = amount{}, reserve{}
}
