package account

import (
	"testing"
	"time"
)

func TestWhatAReserveExplains(t *testing.T) {
	const rise = 20 << 10
	// Each step is one pass, five seconds after the last. The first has counted a new file.
	type step struct{ low, high, reserved int64 }
	for name, steps := range map[string][]step{
		"a rise that is sure only in the next pass": {{0, rise, 0}, {rise, rise, rise}},
		"no rise after that":                        {{0, 0, 0}, {0, 0, 0}, {rise, rise, 0}},
		"the end of a passing fall":                 {{rise, rise, rise}, {rise, rise, rise}, {0, 0, 0}, {rise, rise, rise}},
	} {
		written := &area{}
		a := &account{now: time.Now(), areas: []*area{written}}
		a.mounts.xfs.BlockSize = 4096
		a.balance.update(a.now, level{}, a.now)
		a.recordWrite(&folder{area: written}, amount{4096, 1}, 1)
		for i, s := range steps {
			a.now = a.now.Add(5 * time.Second)
			if a.withoutReserves(level{low: s.low, high: s.high}); written.reserve.bytes != s.reserved {
				t.Errorf("%s: after pass %d the reserve is %d, want %d", name, i, written.reserve.bytes, s.reserved)
			}
		}
	}
}

func TestDeletionsExplainNoRise(t *testing.T) {
	cleaned := &area{}
	a := &account{now: time.Now(), areas: []*area{cleaned}}
	a.mounts.xfs.BlockSize = 4096
	a.balance.update(a.now, level{}, a.now)
	a.recordWrite(&folder{area: cleaned}, amount{-1000 * 4096, -1000}, 1000)
	if a.withoutReserves(level{low: 20 << 20, high: 20 << 20}); cleaned.reserve.bytes != 0 {
		t.Errorf("the reserve is %d", cleaned.reserve.bytes)
	}
}
