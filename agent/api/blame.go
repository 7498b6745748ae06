package api

import (
	"cmp"
	"fmt"
	"slices"
)

// GrowthShares returns a function that gives an owner's growth as a share of the disk: 5 GiB on a disk of 100 GiB is 0.05.
// If the disk was fuller in inodes than in bytes, it goes by inodes. Less than a thousandth is noise, and gives 0. The
// disk's samples are read once, here, so the function is cheap enough to sort by.
func (d DiskHistory) GrowthShares() func(Grown) float64 {
	byInodes := d.wasShorterOfInodes()
	return func(owner Grown) float64 {
		grew, capacity := owner.GrewBytes, d.CapacityBytes
		if byInodes {
			grew, capacity = owner.GrewInodes, d.Inodes
		}
		if capacity <= 0 || grew < capacity/1000 {
			return 0
		}
		return float64(grew) / float64(capacity)
	}
}

func (d DiskHistory) wasShorterOfInodes() bool {
	bytes, inodes := d.Peak()
	return inodes > bytes
}

// Blamed returns the owner that filled the disk, or the zero Grown if the disk has no owners. An incident's summary, a
// search of the history and `why` all go by it, so that they name the same one.
//
// As a rule it is the first owner, which grew most. There are two exceptions, tried in this order:
//
//   - A latecomer. A pod grew by 40 GiB, the disk then stayed level, and a second pod added the last 15 GiB. The
//     second is blamed, provided that it added over a quarter of the first one's growth, and so is more than a
//     last straw. Late growth is recorded only in bytes, so this does not apply to a disk that was shorter of inodes.
//   - A crowd. Five images of 1 GiB together outweigh one pod of 3 GiB. The answer is then the images' sum, which has
//     a name such as "nginx and 4 more like it", and no Kind.
func (d DiskHistory) Blamed() Grown {
	if len(d.Owners) == 0 {
		return Grown{}
	}
	first, share := d.Owners[0], d.GrowthShares()
	late := slices.MaxFunc(d.Owners, func(a, b Grown) int { return cmp.Compare(a.LatelyBytes, b.LatelyBytes) })
	isLatecomer := late.LatelyBytes > max(first.LatelyBytes, first.GrewBytes/4) && share(late) > 0
	if isLatecomer && !d.wasShorterOfInodes() {
		return late.withName()
	}

	// Owners of one kind tie, and MaxFunc then returns the first of them, which is the one that grew most.
	leader := slices.MaxFunc(d.Owners, func(a, b Grown) int {
		sumA, _ := d.growthOfKind(a.Kind, share)
		sumB, _ := d.growthOfKind(b.Kind, share)
		return cmp.Compare(share(sumA), share(sumB))
	}).withName()
	if crowd, count := d.growthOfKind(leader.Kind, share); leader.Kind != first.Kind && count > 1 {
		crowd.Name = fmt.Sprintf("%s and %d more like it", leader.Name, count-1)
		return crowd
	}
	return leader
}

// growthOfKind adds up the owners of one kind that grew by more than noise.
func (d DiskHistory) growthOfKind(kind OwnerKind, share func(Grown) float64) (sum Grown, count int) {
	for _, owner := range d.Owners {
		if owner.Kind == kind && share(owner) > 0 {
			sum.GrewBytes += owner.GrewBytes
			sum.GrewInodes += owner.GrewInodes
			count++
		}
	}
	return sum, count
}

// withName gives an owner that has no name of its own, such as the journal, that of its kind.
func (g Grown) withName() Grown {
	g.Name = cmp.Or(g.Name, Owner{Kind: g.Kind}.Label())
	return g
}
