// Package fleet is what the plugin knows of many nodes at once. It adds up the agents' answers, and does no I/O of its own.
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
	// Paused is true while the node has the annotation plimsoll.io/paused.
	Paused bool `json:"paused,omitempty"`
	// Tainted is true while the agent keeps new pods away after an eviction.
	Tainted bool `json:"tainted,omitempty"`
	// Disks are the node filesystems, the worst first.
	Disks []Disk `json:"disks,omitempty"`
	// Conditions are those that are True, and NotReady. One that is True on the Node too has the Node's message.
	Conditions []api.Condition `json:"conditions,omitempty"`
	Claims     []Claim         `json:"-"`
}

// Space is how full a filesystem is. It has no numbers if the agent's sample was old.
type Space struct {
	CapacityBytes  *int64 `json:"capacityBytes,omitempty"`
	AvailableBytes *int64 `json:"availableBytes,omitempty"`
	UsedBytes      *int64 `json:"usedBytes,omitempty"`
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

// Full returns the share of the bytes that a pod can no longer take, or that of the inodes if it is higher. It is nil if not known.
func (s Space) Full() (share *float64, ofInodes bool) {
	bytes, inodes := shareTaken(s.AvailableBytes, s.CapacityBytes), shareTaken(s.InodesFree, s.Inodes)
	if inodes != nil && (bytes == nil || *inodes > *bytes) {
		return inodes, true
	}
	return bytes, false
}

// shareTaken returns the share of all that is not free, from 0 to 1, or nil if that is not known.
func shareTaken(free, all *int64) *float64 {
	if free == nil || all == nil || *all <= 0 {
		return nil
	}
	return new(1 - float64(*free)/float64(*all))
}

// urgentWithin separates the forecasts that decide the order from those that do not. A disk at 50% that fills in ten
// minutes is worse than a steady one at 90%. If it fills in two hours, the one at 90% is worse.
const urgentWithin = time.Hour

// compare puts the worse one first, and one that is not known last.
func (s Space) compare(other Space) int {
	secondsLeft := func(s Space) float64 {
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
	return cmp.Or(cmp.Compare(secondsLeft(s), secondsLeft(other)), cmp.Compare(full(other), full(s)))
}

// Worst returns the disk that is nearest to trouble. It is the zero Disk if there is none.
func (s State) Worst() Disk {
	if len(s.Disks) == 0 {
		return Disk{}
	}
	return s.Disks[0]
}

// NotReady is no condition of Kubernetes. The plugin lists it for a node whose condition Ready is not True, so that
// every entry in State.Conditions means trouble.
const NotReady api.ConditionType = "NotReady"

// Has reports whether one of some conditions is raised.
func (s State) Has(types ...api.ConditionType) bool {
	return slices.ContainsFunc(s.Conditions, func(c api.Condition) bool { return slices.Contains(types, c.Type) })
}

// trouble is how bad a node's state is. The lower is the worse.
type trouble int

const (
	down       trouble = iota // All its pods are lost, or out of reach.
	broken                    // Its own disk or its kubelet has failed.
	short                     // Its disk is nearly full, so any pod may be evicted.
	stuck                     // Some other condition is raised, which is about one volume or pod.
	filling                   // Its disk will reach the line within urgentWithin.
	unmeasured                // Nothing is known of its disk.
	well
)

func (s State) trouble() trouble {
	disk := s.Worst()
	switch share, _ := disk.Full(); {
	case s.Has(NotReady):
		return down
	case s.Has(api.FilesystemFaulted, api.FilesystemUnresponsive, api.KubeletUnresponsive):
		return broken
	case s.Has("DiskPressure", api.FilesystemNearlyFull):
		return short
	case len(s.Conditions) > 0:
		return stuck
	case disk.ForecastSeconds != nil && *disk.ForecastSeconds < urgentWithin.Seconds():
		return filling
	case share == nil:
		return unmeasured
	}
	return well
}

// WorstFirst sorts nodes by their trouble, and those with the same by their disks.
func WorstFirst(nodes []Node) {
	slices.SortFunc(nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.trouble(), b.trouble()), a.Worst().compare(b.Worst().Space), cmp.Compare(a.Name, b.Name))
	})
}
