package holders

import "testing"

func TestWhoIgnoresTerm(t *testing.T) {
	for name, c := range map[string]struct {
		status string
		want   bool
	}{
		"a plain process":                 {"NSpid:\t7\t11\n", false},
		"one that ignores the signal":     {"NSpid:\t7\nSigIgn:\t0000000000004000\n", true},
		"an init with no handler":         {"NSpid:\t7\t1\n", true},
		"an init with a handler":          {"NSpid:\t7\t1\nSigBlk:\t0000000000000000\nSigCgt:\t0000000000004000\n", false},
		"an init that waits for it, tini": {"NSpid:\t7\t1\nSigBlk:\t0000000000004000\nSigCgt:\t0000000000000000\n", false},
	} {
		if got := ignoresTerm(c.status); got != c.want {
			t.Errorf("%s: got %t; want %t", name, got, c.want)
		}
	}
}
