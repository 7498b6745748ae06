package history

import (
	"fmt"
	"maps"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// loss is a pod that the kubelet evicted, and the incident that it belongs to.
type loss struct {
	topic    topic
	pod      api.LostPod
	workload api.Workload
}

// losses finds the pods that the kubelet evicts. It looks at every tick, since an evicted pod can be deleted at once.
type losses struct {
	// found passes the losses from the agent's loop to the Recorder's goroutine.
	found chan loss
	// view is the cluster at the last tick. An eviction shows as a difference from it.
	view *kube.View
	// fullest has, by UID, the nearest that each pod has lately come to a storage limit. By the time that a pod's
	// status tells of its eviction its files are gone, so this is the only way to say what had grown.
	fullest map[string]nearLimit
}

type nearLimit struct {
	api.NearLimit
	seen time.Time
}

func shareOf(near api.NearLimit) float64 { return float64(near.UsedBytes) / float64(near.LimitBytes) }

func newLosses() losses {
	return losses{found: make(chan loss, maxLost), fullest: map[string]nearLimit{}}
}

func (l *losses) update(node source.Facts, report *api.Report) {
	for _, near := range report.NearLimits {
		if near.IsInMemory() {
			continue // Nobody is evicted at such a limit.
		}
		// Keep the peak. The nearest of a pod's limits can become another one as its files go, so they are compared by share.
		if before, known := l.fullest[near.UID]; known && shareOf(before.NearLimit) > shareOf(near) {
			near = before.NearLimit
		}
		l.fullest[near.UID] = nearLimit{near, node.Now}
	}
	for _, e := range kube.NewlyEvicted(l.view, node.Cluster) {
		found := loss{pressure, api.LostPod{Time: node.Now, Pod: e.Pod.Namespace + "/" + e.Pod.Name, By: "kubelet", Why: e.Message}, kube.WorkloadOf(e.Pod)}
		if e.ForLimit {
			found.topic = limits
		}
		if near, known := l.fullest[string(kube.DiskUID(e.Pod))]; known && e.ForLimit {
			found.pod.Grew = fmt.Sprintf("It reached %s of %s, most of it in %s.", text.Bytes(near.UsedBytes), text.Bytes(near.LimitBytes), near.MostIn)
		}
		select {
		case l.found <- found:
		default: // More have been lost than an incident keeps.
		}
	}
	l.view = node.Cluster
	maps.DeleteFunc(l.fullest, func(_ string, near nearLimit) bool { return node.Now.Sub(near.seen) > rejoinWithin })
}
