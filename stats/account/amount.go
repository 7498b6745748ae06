package account

import (
	"time"

	"github.com/plimsoll-io/plimsoll/stats"
)

// amount is a size with no time.
type amount struct{ bytes, inodes int64 }

func (a amount) plus(b amount) amount  { return amount{a.bytes + b.bytes, a.inodes + b.inodes} }
func (a amount) minus(b amount) amount { return amount{a.bytes - b.bytes, a.inodes - b.inodes} }
func (a amount) times(n int64) amount  { return amount{a.bytes * n, a.inodes * n} }

func (a amount) at(t time.Time) stats.Usage {
	return stats.Usage{Time: t, Bytes: a.bytes, Inodes: a.inodes}
}

func abs(n int64) int64 { return max(n, -n) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
