package fleet

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Claim is one PersistentVolumeClaim. If no agent has measured it, its capacity is the API server's.
type Claim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
	// Time is that of the agent's report, by the node's clock.
	Time time.Time `json:"time,omitzero"`
	Space
	Warnings []api.WarningReason `json:"warnings,omitempty"`
	// StuckIn is the phase in which its arrival or release is stuck, and Cause why.
	StuckIn api.Phase `json:"stuckIn,omitempty"`
	Cause   api.Cause `json:"cause,omitempty"`
	// Unbound is true while the claim has no volume. Unused is true if it has one, and every pod that names it has
	// ended, or there is no such pod.
	Unbound bool `json:"unbound,omitempty"`
	Unused  bool `json:"unused,omitempty"`
	// MostlyEmpty is true if under a tenth of its bytes and of its inodes is in use.
	MostlyEmpty bool `json:"mostlyEmpty,omitempty"`
	// ClaimedBytes is the claim's size in the API server. It is present only if the filesystem is larger than that, as
	// when many claims are folders of one NFS export. The other numbers are then those of the whole filesystem.
	ClaimedBytes *int64 `json:"claimedBytes,omitempty"`
	// Unmeasured says why it has no numbers.
	Unmeasured string `json:"unmeasured,omitempty"`
}

// ClaimKey identifies a claim in a cluster.
type ClaimKey struct{ Namespace, Name string }

// Key returns the claim's namespace and name, for use in a map.
func (c Claim) Key() ClaimKey { return ClaimKey{c.Namespace, c.Name} }

func (s Space) isMostlyEmpty() bool {
	hasFewBytes := s.UsedBytes != nil && *s.UsedBytes < ptr.Deref(s.CapacityBytes, 0)/10
	hasFewInodes := ptr.Deref(shareTaken(s.InodesFree, s.Inodes), 0) < 0.1
	return hasFewBytes && hasFewInodes
}

// WastedBytes is the size of a claim that no pod uses, or the free space of one that is mostly empty.
func (c Claim) WastedBytes() int64 {
	switch {
	case c.Unused:
		return ptr.Deref(c.CapacityBytes, 0)
	case c.MostlyEmpty:
		return *c.CapacityBytes - *c.UsedBytes
	}
	return 0
}

// isInTrouble reports whether the claim is stuck or has a warning.
func (c Claim) isInTrouble() bool { return c.StuckIn != "" || len(c.Warnings) > 0 }

// trueFirst is a comparison for sorting that puts true before false.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// Claims merges the claims that the nodes' agents report with those that the API server lists. It returns the claims of
// one namespace, or of all if namespace is empty, in the order of SortClaims.
//
// A claim may come from the API server and from several nodes. Only the copy that sorts first is kept, which is the one
// in the worst state. If that copy has no capacity, it gets the one that the API server has.
func Claims(nodes []Node, listed []Claim, namespace string) []Claim {
	all := []Claim{}
	for _, node := range nodes {
		all = append(all, node.Claims...)
	}
	all = append(all, listed...)
	SortClaims(all)
	seen, sizes := map[ClaimKey]bool{}, map[ClaimKey]*int64{}
	for _, c := range listed {
		sizes[c.Key()] = c.CapacityBytes
	}
	all = slices.DeleteFunc(all, func(c Claim) bool {
		repeated := seen[c.Key()]
		seen[c.Key()] = true
		return repeated || namespace != "" && c.Namespace != namespace
	})
	for i, c := range all {
		claimed := sizes[c.Key()]
		all[i].CapacityBytes = cmp.Or(c.CapacityBytes, claimed)
		// A filesystem on a volume of its own is a little smaller than the volume. The tenth allows for G written for Gi.
		if claimed != nil && *all[i].CapacityBytes > *claimed+*claimed/10 {
			all[i].ClaimedBytes, all[i].MostlyEmpty = claimed, false
		}
	}
	return all
}

// SortClaims puts those in trouble first, then the one that fills next, and then the fullest. Those that no pod uses come last,
// the largest first.
func SortClaims(claims []Claim) {
	slices.SortStableFunc(claims, func(a, b Claim) int {
		return cmp.Or(
			trueFirst(a.isInTrouble(), b.isInTrouble()),
			a.compare(b.Space),
			trueFirst(!a.Unused, !b.Unused),
			cmp.Compare(b.WastedBytes(), a.WastedBytes()),
			cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Name, b.Name),
		)
	})
}

// ClaimTotals adds up claims.
type ClaimTotals struct {
	// All has their sizes, Measured what is in use of those that have numbers of their own, and the other two their WastedBytes.
	All         ClaimSum `json:"all"`
	Measured    ClaimSum `json:"measured"`
	Unused      ClaimSum `json:"unused"`
	MostlyEmpty ClaimSum `json:"mostlyEmpty"`
}

// ClaimSum is some claims, and some bytes of theirs.
type ClaimSum struct {
	Claims int   `json:"claims"`
	Bytes  int64 `json:"bytes"`
}

// TotalsOf adds up claims.
func TotalsOf(claims []Claim) (t ClaimTotals) {
	add := func(sum *ClaimSum, counts bool, bytes int64) {
		if counts {
			sum.Claims, sum.Bytes = sum.Claims+1, sum.Bytes+bytes
		}
	}
	for _, c := range claims {
		add(&t.All, true, ptr.Deref(cmp.Or(c.ClaimedBytes, c.CapacityBytes), 0))
		add(&t.Measured, c.UsedBytes != nil && c.ClaimedBytes == nil, ptr.Deref(c.UsedBytes, 0))
		add(&t.Unused, c.Unused, c.WastedBytes())
		add(&t.MostlyEmpty, c.MostlyEmpty, c.WastedBytes())
	}
	return t
}
