package volumes

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// This file tells from the API server's pods whether they still need their volumes.

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

// podDone reports whether a pod no longer needs its volumes. A deleted pod keeps them until its
// containers have stopped or its grace period, which ends at its deletion timestamp, is over.
func podDone(pod *corev1.Pod, now time.Time) bool {
	if kube.Finished(pod) {
		return true
	}
	if pod.DeletionTimestamp == nil {
		return false
	}
	return !now.Before(pod.DeletionTimestamp.Time) ||
		!slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

// podDoneAt estimates when podDone became true: when the pod's deletion was asked for or its last container ended,
// whichever is later. For a deleted pod with a container that still runs, it is the end of the grace period. It is zero
// if the status does not tell.
func podDoneAt(pod *corev1.Pod) (at time.Time) {
	if deleted := pod.DeletionTimestamp; deleted != nil && pod.DeletionGracePeriodSeconds != nil && !kube.Finished(pod) {
		at = deleted.Add(-kube.GracePeriod(*pod.DeletionGracePeriodSeconds))
	}
	for _, c := range containerStatuses(pod) {
		if c.State.Running != nil && pod.DeletionTimestamp != nil {
			return pod.DeletionTimestamp.Time
		}
		if ended := c.State.Terminated; ended != nil && ended.FinishedAt.After(at) {
			at = ended.FinishedAt.Time
		}
	}
	// A container whose end the runtime did not record can have 1970 as its time.
	if at.Unix() <= 0 {
		return time.Time{}
	}
	return at
}

// podAbsent reports whether the cluster is known not to have a pod. That is never known of a static pod, which can run
// without the API server showing it. Its UID is a hash, and so has no dashes.
func podAbsent(view *kube.View, uid string) bool {
	return view.Pods[types.UID(uid)] == nil && view.Current() && strings.Contains(uid, "-")
}

// podEnding reports whether the kubelet may unmount a pod's volumes at any moment.
func podEnding(view *kube.View, uid string) bool {
	pod := view.Pods[types.UID(uid)]
	isEnding := pod != nil && (pod.DeletionTimestamp != nil || kube.Finished(pod))
	return podAbsent(view, uid) || isEnding
}

// wantedClaims returns the "namespace/name" of every claim that a pod on the node still needs.
func wantedClaims(view *kube.View, now time.Time) map[string]bool {
	wanted := map[string]bool{}
	for _, pod := range view.Pods {
		for _, claim := range kube.Claims(pod) {
			if !podDone(pod, now) {
				wanted[pod.Namespace+"/"+claim] = true
			}
		}
	}
	return wanted
}

// longestWatchSilence is longer than client-go takes to notice a connection that has gone dead.
const longestWatchSilence = time.Minute

// endWaitForPod clears vol.awaitsPodSince once there is no more reason to wait. wanted is true if a pod needs the
// volume's claim.
//
// The kubelet can mount a volume for a pod that the agent has not heard of, because the agent's watch is behind or has
// fallen silent with no error. The mount would then look like one that the kubelet forgot. So refresh sets
// awaitsPodSince at each new mount, and the volume counts as in use for as long as that is set.
func (t *Tracker) endWaitForPod(node source.Facts, vol *trackedVolume, wanted bool) {
	uids := vol.onNode.PodUIDs()
	shown := len(uids) > 0 && !slices.ContainsFunc(uids, func(uid string) bool { return node.Cluster.Pods[types.UID(uid)] == nil })
	isUnused := !vol.onNode.Mounted() && len(uids) == 0
	timedOut := node.Now.Sub(vol.awaitsPodSince) >= min(longestWatchSilence, t.opts.StuckAfter)
	if wanted || shown || isUnused || timedOut {
		vol.awaitsPodSince = time.Time{}
	}
}
