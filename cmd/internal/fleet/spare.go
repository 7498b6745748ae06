package fleet

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Spare is the result of du with no name: the space that could be freed on all nodes' disks. What running pods use and
// people's own files are not counted.
type Spare struct {
	Version int `json:"version"`
	Coverage
	// Gaps has the nodes that answered, and may have more.
	Gaps Reasons `json:"gaps,omitempty"`
	// SafeBytes can be freed without losing anything but old logs. DoubtfulBytes is unused too, but may be somebody's
	// only copy.
	SafeBytes     int64 `json:"safeBytes"`
	DoubtfulBytes int64 `json:"doubtfulBytes"`
	// Kinds has the sums by kind of owner, and Nodes by node. Both are sorted by SafeBytes, the largest first.
	Kinds []api.Spare `json:"kinds"`
	Nodes []NodeSpare `json:"nodes"`
}

// NodeSpare is one node's part of a Spare.
type NodeSpare struct {
	Name          string      `json:"name"`
	SafeBytes     int64       `json:"safeBytes"`
	DoubtfulBytes int64       `json:"doubtfulBytes"`
	Kinds         []api.Spare `json:"kinds"`
}

// Add takes one node's part.
func (s *Spare) Add(name string, kinds []api.Spare) {
	node := NodeSpare{Name: name, Kinds: sortedBySafeBytes(kinds)}
	for _, of := range kinds {
		i := slices.IndexFunc(s.Kinds, func(sum api.Spare) bool { return sum.Kind == of.Kind })
		if i < 0 {
			i, s.Kinds = len(s.Kinds), append(s.Kinds, api.Spare{Kind: of.Kind})
		}
		s.Kinds[i].SafeBytes += of.SafeBytes
		s.Kinds[i].DoubtfulBytes += of.DoubtfulBytes
		node.SafeBytes, node.DoubtfulBytes = node.SafeBytes+of.SafeBytes, node.DoubtfulBytes+of.DoubtfulBytes
	}
	s.SafeBytes, s.DoubtfulBytes = s.SafeBytes+node.SafeBytes, s.DoubtfulBytes+node.DoubtfulBytes
	if node.SafeBytes+node.DoubtfulBytes > 0 {
		s.Nodes = append(s.Nodes, node)
	}
}

// Sort puts the kinds and the nodes in their order.
func (s *Spare) Sort() {
	s.Kinds = sortedBySafeBytes(s.Kinds)
	slices.SortFunc(s.Nodes, func(a, b NodeSpare) int {
		return cmp.Or(cmp.Compare(b.SafeBytes, a.SafeBytes), cmp.Compare(b.DoubtfulBytes, a.DoubtfulBytes), cmp.Compare(a.Name, b.Name))
	})
}

func sortedBySafeBytes(kinds []api.Spare) []api.Spare {
	slices.SortFunc(kinds, func(a, b api.Spare) int {
		return cmp.Or(cmp.Compare(b.SafeBytes, a.SafeBytes), cmp.Compare(a.Kind, b.Kind))
	})
	return kinds
}
