package account

import (
	"testing"
	"time"
)

func TestTheCheckVouchesOnlyForWhatWasRightAtTheSameLevel(t *testing.T) {
	const write = 6 * mebibyte
	// Each step is one pass. A survey finds the area to be right at the start of that pass.
	type step struct {
		remainder       int64
		survey, vouches bool
	}
	lasting := func(remainder int64) []step {
		return []step{{remainder: remainder}, {remainder: remainder}, {remainder: remainder}}
	}
	for name, steps := range map[string][]step{
		"drift within the tolerance":      {{stampTolerance, false, true}, {-stampTolerance, false, true}},
		"a hidden write that is found":    {{write, false, false}, {0, false, true}},
		"a hidden cut":                    {{-write, false, false}},
		"a hidden write elsewhere":        append(lasting(write), step{write, true, true}, step{write, false, true}, step{2 * write, false, false}),
		"a survey from before the move":   append([]step{{0, true, true}}, lasting(write)...),
		"a second write of the same size": append(lasting(write), step{write, true, true}, step{0, false, true}, step{write, false, false}),
	} {
		var b balance
		now := time.Now()
		checkedAt := now
		b.update(now, level{}, checkedAt)
		for i, s := range steps {
			if now = now.Add(recheckEvery); s.survey {
				checkedAt = now
			}
			b.update(now, level{low: s.remainder, high: s.remainder}, checkedAt)
			if got := b.vouchesFor(checkedAt, stampTolerance); got != s.vouches {
				t.Errorf("%s: after step %d the check vouches for the area: %t", name, i, got)
			}
		}
	}
}
