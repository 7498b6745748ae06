package owners

import (
	"cmp"
	"maps"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Trends remembers the recent sizes of the things in the report, such as each emptyDir and each line of a ledger, so
// that they can be given a rate of growth. A Map and a Split are made anew again and again, and this is what lasts
// between them. "A number" in this file is one such size. Its zero value is ready.
type Trends struct{ known map[trendKey]*trend }

// trendKey tells a number from all others, from one report to the next.
type trendKey struct {
	device stats.Device
	// of is the kind of a part or of an owner, or else one of the constants below.
	of              string
	name, uid, path string
}

// These are the numbers that are neither a part nor an owner.
const (
	// ofWholeDisk is all that a disk has in use.
	ofWholeDisk = "disk"
	// ofGrowth is what has been added to one of the host's folders.
	ofGrowth = "growth"
	// ofDeletedGrowth is the size of a folder's deleted files that are held open, other than by a pod.
	ofDeletedGrowth = "deleted growth"
	// ofGuessedGrowth is what has been added to a hostPath by writers that exited before they could be looked up. It is guessed
	// to be of the only pod that mounts the folder.
	ofGuessedGrowth = "guessed growth"
	// ofPodOnDisk is the sum of one pod's parts on one disk.
	ofPodOnDisk = "pod on disk"
)

type trend struct {
	bytes, inodes stats.Series
	// lowest is for aboveLowest.
	lowest stats.Usage
	// isInUse is set by each use, and cleared by ForgetUnused.
	isInUse bool
}

// use returns the trend of a number, which starts at first if it is new.
func (t *Trends) use(key trendKey, first stats.Usage) *trend {
	one := t.known[key]
	if one == nil {
		if t.known == nil {
			t.known = map[trendKey]*trend{}
		}
		one = &trend{lowest: first}
		t.known[key] = one
	}
	one.isInUse = true
	return one
}

// aboveLowest returns how far a number is above the lowest that it has been seen at. That leaves out what was there
// before anyone asked, and is never negative. For a number that is seen at 40, 47, 30 and 35 MiB, it returns 0, 7, 0 and 5 MiB.
func (t *Trends) aboveLowest(key trendKey, used stats.Usage) stats.Usage {
	lowest := &t.use(key, used).lowest
	lowest.Bytes, lowest.Inodes = min(lowest.Bytes, used.Bytes), min(lowest.Inodes, used.Inodes)
	return stats.Usage{Time: used.Time, Bytes: used.Bytes - lowest.Bytes, Inodes: used.Inodes - lowest.Inodes}
}

// rated is a sample with its rates. The report has pointers to four of its fields, which takes one allocation and not four.
type rated struct {
	stats.Usage
	bytesPerSecond, inodesPerSecond float64
	isKnown                         bool
}

// observe adds a sample to the trend of a number, and returns it with the rates so far.
func (t *Trends) observe(key trendKey, used stats.Usage) *rated {
	one := t.use(key, used)
	one.bytes.Observe(used.Time, used.Bytes)
	one.inodes.Observe(used.Time, used.Inodes)
	r := &rated{Usage: used}
	r.bytesPerSecond, r.isKnown = one.bytes.Rate()
	r.inodesPerSecond, _ = one.inodes.Rate()
	return r
}

func (r *rated) rates() (bytesPerSecond, inodesPerSecond *float64) {
	if !r.isKnown {
		return nil, nil
	}
	return &r.bytesPerSecond, &r.inodesPerSecond
}

func (r *rated) fill(part *api.Part) {
	part.Time, part.UsedBytes, part.InodesUsed = r.Time, &r.Bytes, &r.Inodes
	part.BytesPerSecond, part.InodesPerSecond = r.rates()
}

// rateOwners gives each line of a ledger its rates. During the first walk of a disk, sizes rise as files are found,
// which is no growth. So until that walk has ended, only the pods that have been measured get a rate.
func (t *Trends) rateOwners(disk *api.Disk, device stats.Device) {
	for i := range disk.Owners {
		o := &disk.Owners[i]
		if o.Time.IsZero() || disk.Measuring && o.Kind != api.OwnerPods {
			continue
		}
		// Owners with no path can have the same name, as two deleted files do that different processes hold open. The
		// command that lists each, such as "ls -l /proc/812/fd", says where it is, and so tells them apart.
		where := cmp.Or(o.Path, o.ListCommand)
		key := trendKey{device: device, of: "owner " + string(o.Kind), name: o.Name, uid: o.UID, path: where}
		if o.Kind == api.OwnerFolder && o.Path != "" {
			key.name = "" // It changes when another owner turns up inside.
		}
		// An owner's own time is that of its oldest part, and can stand still while another part grows. A Series would ignore that growth.
		o.BytesPerSecond, o.InodesPerSecond = t.observe(key, stats.Usage{Time: disk.Time, Bytes: o.UsedBytes, Inodes: o.InodesUsed}).rates()
	}
}

// ForgetUnused drops the numbers that no view has had since its last call.
func (t *Trends) ForgetUnused() {
	maps.DeleteFunc(t.known, func(_ trendKey, one *trend) bool {
		wasInUse := one.isInUse
		one.isInUse = false
		return !wasInUse
	})
}
