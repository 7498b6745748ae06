package volumes

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
)

// A node-local volume, such as an emptyDir, a Secret or a ConfigMap, keeps its pod from going if it cannot be
// unmounted, or has a mount inside. Every pod has such volumes, too many to track. So one is tracked only once it is a
// leftover: still mounted a while after its deleted pod was done.

// leftoverAfter is how long the kubelet gets to take down the mounts of a pod that is done.
const leftoverAfter = 3 * time.Second

// leftovers returns the volumes that are leftovers now. next is the earliest time at which another could become one, so
// that a pass can be made then. It is zero if none could.
func leftovers(node source.Facts) (found []kubelet.Volume, next time.Time) {
	for _, v := range kubelet.MountedNodeLocal(node.Kubelet.Root, node.Mounts) {
		pod := node.Cluster.Pods[types.UID(v.Publications[0].PodUID)]
		if pod == nil || pod.DeletionTimestamp == nil {
			continue
		}
		// A pod that is not done yet will be at the end of its grace period, which is its deletion timestamp.
		due := pod.DeletionTimestamp.Time
		if podDone(pod, node.Now) {
			due = podDoneAt(pod)
		}
		due = due.Add(leftoverAfter)
		if !due.After(node.Now) {
			found = append(found, v)
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return found, next
}

// hidden reports whether the volume is left out of the report: it is gone, or it is a leftover that nothing holds. Such
// a leftover only waits for something else, such as a container that does not end.
func (vol *trackedVolume) hidden() bool {
	ownTrouble := func(f api.Finding) bool {
		return f.Cause == api.CauseNestedMount || f.Cause == api.CauseProcessHolder || f.Cause == api.CauseDeviceHeld
	}
	return vol.phase == phaseGone || kubelet.IsNodeLocal(vol.Driver) && !slices.ContainsFunc(vol.verdict.Findings, ownTrouble)
}
