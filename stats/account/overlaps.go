package account

import (
	"encoding/binary"
	"slices"
)

// A file that has hard links in two areas (subtrees that are measured apart) counts in both, and so do blocks that
// cloned files have in common. An overlap is such space, with the areas that count it. A Snapshot lists the overlaps,
// so that its reader can make the sizes add up to what the disk has in use. clones.go finds those of clones.

// overlap is an Overlap whose areas have no positions yet.
type overlap struct {
	areas     []*area
	size      amount
	elsewhere bool
}

// overlapSums adds up the space that each combination of areas has in common.
type overlapSums map[string]*overlap

func (sums overlapSums) add(areas []*area, size amount) {
	slices.SortFunc(areas, func(x, y *area) int { return x.position - y.position })
	var key []byte
	for _, one := range areas {
		key = binary.AppendUvarint(key, uint64(one.position))
	}
	sum := sums[string(key)]
	if sum == nil {
		// Hard links always come with several areas. One alone is a clone with no known original: see sum in clones.go.
		lacksOriginal := len(areas) == 1
		sum = &overlap{areas: slices.Clone(areas), elsewhere: lacksOriginal}
		sums[string(key)] = sum
	}
	sum.size = sum.size.plus(size)
}

func (sums overlapSums) list() (overlaps []overlap) {
	for _, sum := range sums {
		overlaps = append(overlaps, *sum)
	}
	return overlaps
}

// linkOverlaps returns what the areas have in common through hard links.
func (s *sharedFiles) linkOverlaps() []overlap {
	if s.outdated {
		sums := overlapSums{}
		var areas []*area
		for file := range s.acrossAreas {
			areas = areas[:0]
			for _, h := range file.holders {
				areas = append(areas, h.area)
			}
			sums.add(areas, amount{file.bytes, 1})
		}
		s.overlaps, s.outdated = sums.list(), false
	}
	return s.overlaps
}
