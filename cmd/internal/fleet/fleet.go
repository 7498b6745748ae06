// Package fleet is what the plugin knows of many nodes at once. It reads that from the agents' summaries, and does no I/O of its own.
package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Version is that of the JSON forms here. Fields may be added within a version.
const Version = 1

// Node is what one node's agent said, or else what the API server holds of the node.
type Node struct {
	Name string `json:"name"`
	State
}

// State is a Node without its name, so that it can be added to the node's entry in the cluster's view.
type State struct {
	// Unanswered says why the agent's numbers are missing.
	Unanswered string `json:"unanswered,omitempty"`
	// Time is that of the agent's report, by the node's clock.
	Time time.Time `json:"time,omitzero"`
	// Disks are the node filesystems, the worst first.
	Disks []Disk `json:"disks,omitempty"`
	// Conditions are those that are True, and NotReady. A message is the one that the Node has.
	Conditions []api.Condition `json:"conditions,omitempty"`
	Claims     []Claim         `json:"-"`
}

// Space is how full a filesystem is. It has no numbers if the agent's sample was old.
type Space struct {
	CapacityBytes  *int64 `json:"capacityBytes,omitempty"`
	AvailableBytes *int64 `json:"availableBytes,omitempty"`
	Inodes         *int64 `json:"inodes,omitempty"`
	InodesFree     *int64 `json:"inodesFree,omitempty"`
	// ForecastSeconds is the time until a node disk reaches its eviction line, or a claim is full.
	ForecastSeconds *float64 `json:"forecastSeconds,omitempty"`
}

// Disk is one node filesystem.
type Disk struct {
	Mountpoint string `json:"mountpoint"`
	Space
	LargestOwner      string `json:"largestOwner,omitempty"`
	LargestOwnerBytes int64  `json:"largestOwnerBytes,omitempty"`
}

// Claim is one PersistentVolumeClaim. If no agent has measured it, it has no Node, and its capacity is the API server's.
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
	// Unbound is true while it has no volume.
	Unbound bool `json:"unbound,omitempty"`
}

// urgency is 1 for a claim that is stuck or has a warning, and otherwise 0.
func (c Claim) urgency() int { return min(len(c.StuckIn)+len(c.Warnings), 1) }

// Full returns the share of the bytes that a pod can no longer take, or that of the inodes if it is higher. It is nil if not known.
func (s Space) Full() (share *float64, ofInodes bool) {
	bytes, inodes := taken(s.AvailableBytes, s.CapacityBytes), taken(s.InodesFree, s.Inodes)
	if inodes != nil && (bytes == nil || *inodes > *bytes) {
		return inodes, true
	}
	return bytes, false
}

func taken(free, all *int64) *float64 {
	if free == nil || all == nil || *all <= 0 {
		return nil
	}
	return new(1 - float64(*free)/float64(*all))
}

// urgentWithin is the forecast up to which a filesystem that fills is worse than any that is merely fuller.
const urgentWithin = time.Hour

// compare puts the worse one first, and one that is not known last.
func (s Space) compare(other Space) int {
	left := func(s Space) float64 {
		if s.ForecastSeconds == nil {
			return urgentWithin.Seconds()
		}
		return min(*s.ForecastSeconds, urgentWithin.Seconds())
	}
	full := func(s Space) float64 {
		if share, _ := s.Full(); share != nil {
			return *share
		}
		return math.Inf(-1)
	}
	return cmp.Or(cmp.Compare(left(s), left(other)), cmp.Compare(full(other), full(s)))
}

// Worst returns the disk that is nearest to trouble. It is the zero Disk if there is none.
func (s State) Worst() Disk {
	if len(s.Disks) == 0 {
		return Disk{}
	}
	return s.Disks[0]
}

// WorstFirst sorts nodes: those with a condition, those that will soon reach a line, those that are not known, and the rest by fullness.
func WorstFirst(nodes []Node) {
	group := func(n Node) int {
		disk := n.Worst()
		switch share, _ := disk.Full(); {
		case len(n.Conditions) > 0:
			return 0
		case disk.ForecastSeconds != nil && *disk.ForecastSeconds < urgentWithin.Seconds():
			return 1
		case share == nil:
			return 2
		}
		return 3
	}
	slices.SortFunc(nodes, func(a, b Node) int {
		return cmp.Or(group(a)-group(b), a.Worst().compare(b.Worst().Space), cmp.Compare(a.Name, b.Name))
	})
}

// Claims returns the claims of one namespace, or of all if it is empty, those in trouble first, and then the one that fills next. It
// adds those of listed that no agent has measured. A claim that several nodes share appears once, as the node with the worst news has it.
func Claims(nodes []Node, listed []Claim, namespace string) []Claim {
	all := []Claim{}
	for _, node := range nodes {
		all = append(all, node.Claims...)
	}
	all = append(all, listed...)
	slices.SortStableFunc(all, func(a, b Claim) int {
		return cmp.Or(b.urgency()-a.urgency(), a.compare(b.Space), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	seen := map[[2]string]bool{}
	return slices.DeleteFunc(all, func(c Claim) bool {
		key := [2]string{c.Namespace, c.Name}
		repeated := seen[key]
		seen[key] = true
		return repeated || namespace != "" && c.Namespace != namespace
	})
}

// LastKnown is what the API server holds of a node whose agent cannot be asked.
type LastKnown struct {
	Version int    `json:"version"`
	Node    string `json:"node"`
	// Missing has the source "agent", and any of the rest that could not be read.
	Missing    []api.Missing    `json:"missing"`
	Conditions []HeardCondition `json:"conditions"`
	// Events are the latest, oldest first.
	Events []Event `json:"events"`
}

// HeardCondition is a condition on the Node, with the time at which its writer last confirmed it.
type HeardCondition struct {
	api.Condition
	Heard time.Time `json:"heard,omitzero"`
}

// Event is a Kubernetes Event.
type Event struct {
	Time    time.Time `json:"time"`
	Object  string    `json:"object"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
