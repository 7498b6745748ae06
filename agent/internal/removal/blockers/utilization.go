package blockers

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Utilization returns how much of the node is requested, as cluster-autoscaler counts it, or nil if the node has
// nothing to allocate. A node with GPUs is judged by those alone, and any other by the larger of its shares of CPU and
// memory.
func (r Rules) Utilization(f Facts, now time.Time) *api.Utilization {
	var requested kube.Resources
	allocatable := f.Node.Allocatable
	for _, pod := range f.Pods {
		switch {
		case pod.Ended():
		case pod.DaemonSet && r.IgnoreDaemonSetsUtilization, pod.Mirror && r.IgnoreMirrorPodsUtilization:
			// An ignored pod shrinks the node. With 4 cores, an ignored pod of 1 and another pod of 1, the share is
			// 1/3.
			add(&allocatable, pod.Requests, -1)
		case !longDeleted(pod, now):
			add(&requested, pod.Requests, 1)
		}
	}
	var share, threshold float64
	switch {
	case allocatable.GPUs > 0:
		share, threshold = float64(requested.GPUs)/float64(allocatable.GPUs), r.ScaleDownGPUUtilizationThreshold
	case allocatable.MilliCPU > 0 && allocatable.Memory > 0:
		share = max(float64(requested.MilliCPU)/float64(allocatable.MilliCPU), float64(requested.Memory)/float64(allocatable.Memory))
		threshold = r.ScaleDownUtilizationThreshold
	default:
		return nil
	}
	return &api.Utilization{Requested: share, Underused: share <= threshold}
}

func add(sum *kube.Resources, r kube.Resources, sign int64) {
	sum.MilliCPU += sign * r.MilliCPU
	sum.Memory += sign * r.Memory
	sum.GPUs += sign * r.GPUs
}
