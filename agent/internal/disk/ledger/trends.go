package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/census"
	"github.com/plimsoll-io/plimsoll/stats"
)

// ownerKey tells an owner from the others on its disk, from one sum to the next.
type ownerKey struct {
	kind            api.OwnerKind
	name, uid, path string
}

type rates struct{ bytes, inodes stats.Rate }

// restedAfter is the time between two sums that counts as a rest.
const restedAfter = 3 * time.Second

func (r *rates) observe(at time.Time, o *api.Owner) {
	r.bytes.Observe(at, o.UsedBytes)
	r.inodes.Observe(at, o.InodesUsed)
}

// addRates gives each owner its growth. What the first pass finds is not growth, so there is none until that has ended.
func (d *disk) addRates(out *api.Disk) {
	rested := out.Time.Sub(d.ratedAt) > restedAfter
	next := make(map[ownerKey]*rates, len(out.Owners))
	for i := range out.Owners {
		o := &out.Owners[i]
		key := ownerKey{o.Kind, o.Name, o.UID, cmp.Or(o.Path, o.ListCommand)}
		if out.Measuring && o.Kind != api.OwnerPods || next[key] != nil {
			continue
		}
		r := d.rates[key]
		if r == nil {
			r = &rates{}
		}
		next[key] = r
		r.observe(out.Time, o)
		if bytes, known := r.bytes.PerSecond(); known {
			inodes, _ := r.inodes.PerSecond()
			o.BytesPerSecond, o.InodesPerSecond = &bytes, &inodes
		}
		// The average over a rest is all that is known now, but it must not go on watering down a writer that has just begun.
		if rested {
			*r = rates{}
			r.observe(out.Time, o)
		}
	}
	d.rates, d.ratedAt = next, out.Time
}

const (
	// A recount is due when the unaccounted space has moved by minLarge, or by 1/driftFraction of what is used if that is
	// more, for driftFor.
	driftFraction, driftFor = 400, 2 * time.Second
)

// drift watches the unaccounted space. Where no event tells of a change, as when a file gets a second hard link or is cut
// short by its path, that is the only sign of it.
type drift struct {
	// settled is the least that was unaccounted since the count that began at countedAt, whatever its sign.
	settled   int64
	countedAt time.Time
	offSince  time.Time
}

func (d *drift) callsForRecount(out api.Disk, counted *census.Result) bool {
	rest := out.Owners[slices.IndexFunc(out.Owners, func(o api.Owner) bool { return o.Kind == api.OwnerUnaccounted })].UsedBytes
	size := func(n int64) int64 { return max(n, -n) }
	if counted.Measuring || counted.Recounting || counted.CountedAt != d.countedAt || size(rest) < size(d.settled) {
		*d = drift{settled: rest, countedAt: counted.CountedAt}
	}
	switch {
	case size(rest-d.settled) < max(minLarge, out.UsedBytes/driftFraction):
		d.offSince = time.Time{}
	case d.offSince.IsZero():
		d.offSince = out.Time
	case out.Time.Sub(d.offSince) >= driftFor:
		*d = drift{settled: rest, countedAt: counted.CountedAt}
		return true
	}
	return false
}
