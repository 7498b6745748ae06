package fleet

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// IO is the I/O of a workload's nodes. Those with a slow disk come first.
type IO struct {
	Version int      `json:"version"`
	Nodes   []api.IO `json:"nodes"`
	Coverage
}

// Add takes one node's answer, which is zero if it gave none.
func (all *IO) Add(one api.IO) {
	if one.Time.IsZero() {
		return
	}
	at, _ := slices.BinarySearchFunc(all.Nodes, one, func(a, b api.IO) int {
		return cmp.Or(trueFirst(hasSlowDisk(a), hasSlowDisk(b)), cmp.Compare(a.Node, b.Node))
	})
	all.Nodes = slices.Insert(all.Nodes, at, one)
}

// hasSlowDisk relies on the agent giving a verdict only on a disk that is slow.
func hasSlowDisk(io api.IO) bool {
	return slices.ContainsFunc(io.Disks, func(d api.DiskIO) bool { return d.Verdict != nil })
}
