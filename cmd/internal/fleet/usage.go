package fleet

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Usage is who uses the nodes' disks, over the whole cluster.
type Usage struct {
	Version int `json:"version"`
	Coverage
	// Label is the one that the groups are by. Without it they are namespaces.
	Label string `json:"label,omitempty"`
	Total Sum    `json:"total"`
	// Groups and Workloads have the largest first.
	Groups    []Sum `json:"groups"`
	Workloads []Sum `json:"workloads"`
}

// Sum adds up some pods.
type Sum struct {
	// Group is a namespace, or the value of the label. That is empty for the pods without the label.
	Group     string       `json:"group,omitempty"`
	Namespace string       `json:"namespace,omitempty"`
	Workload  api.Workload `json:"workload,omitempty"`
	Pods      int          `json:"pods"`
	// Unmeasured counts the pods whose size is not known, and which therefore add nothing to UsedBytes.
	Unmeasured     int     `json:"unmeasured,omitempty"`
	UsedBytes      int64   `json:"usedBytes"`
	InodesUsed     int64   `json:"inodesUsed"`
	BytesPerSecond float64 `json:"bytesPerSecond"`
	Request        Promise `json:"request"`
	Limit          Promise `json:"limit"`
}

// Promise is the sum of some pods' ephemeral-storage requests, or of their limits, and how many of the pods have one.
type Promise struct {
	Bytes int64 `json:"bytes"`
	Pods  int   `json:"pods"`
}

func (p *Promise) add(bytes *int64) {
	if bytes != nil {
		p.Bytes, p.Pods = p.Bytes+*bytes, p.Pods+1
	}
}

func (s *Sum) add(pod api.PodUsage) {
	s.Pods++
	if pod.UsedBytes == nil {
		s.Unmeasured++
	}
	s.UsedBytes += ptr.Deref(pod.UsedBytes, 0)
	s.InodesUsed += ptr.Deref(pod.InodesUsed, 0)
	s.BytesPerSecond += ptr.Deref(pod.BytesPerSecond, 0)
	s.Request.add(pod.RequestBytes)
	s.Limit.add(pod.LimitBytes)
}

// Tally adds up pods as their nodes answer, so that no more than the sums is kept.
type Tally struct {
	label string
	// sums has one entry for each group, and one for each workload within a group. A key is a Sum in which only Group,
	// Namespace and Workload are set. The key of a whole group has only Group.
	sums  map[Sum]*Sum
	total Sum
}

// NewTally returns a Tally that groups by a label, or by namespace if that is empty.
func NewTally(label string) *Tally { return &Tally{label: label, sums: map[Sum]*Sum{}} }

// Add takes one node's pods.
func (t *Tally) Add(pods []api.PodUsage) {
	for _, pod := range pods {
		group := pod.Namespace
		if t.label != "" {
			group = pod.Label
		}
		for _, names := range []Sum{{Group: group}, {Group: group, Namespace: pod.Namespace, Workload: pod.Workload}} {
			if t.sums[names] == nil {
				t.sums[names] = new(names)
			}
			t.sums[names].add(pod)
		}
		t.total.add(pod)
	}
}

// Usage returns the sums.
func (t *Tally) Usage(coverage Coverage) Usage {
	u := Usage{Version: Version, Coverage: coverage, Label: t.label, Total: t.total, Groups: []Sum{}, Workloads: []Sum{}}
	for _, sum := range t.sums {
		if sum.Workload == "" {
			u.Groups = append(u.Groups, *sum)
		} else {
			u.Workloads = append(u.Workloads, *sum)
		}
	}
	for _, list := range [][]Sum{u.Groups, u.Workloads} {
		slices.SortFunc(list, func(a, b Sum) int {
			return cmp.Or(cmp.Compare(b.UsedBytes, a.UsedBytes), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
		})
	}
	return u
}
