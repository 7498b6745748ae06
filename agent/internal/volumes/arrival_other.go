package volumes

import (
	"cmp"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// An arrival is one volume that a starting pod waits for (see arrivals.go). But the agent cannot follow every mount in
// that way: not a hostPath, a subPath, a kind of volume that it does not know, or one that fails after it is mounted.
//
// So a pod that still waits, though none of its volumes is seen to be missing, gets one catch-all arrival for its
// "other mounts". That arrival has no volume name. It shows in the report only once the kubelet or the runtime has
// complained of a mount.

// firstLookAtOtherMounts is how long the catch-all arrival waits for its first examination. Most pods get their sandbox
// sooner, and so cost none.
const firstLookAtOtherMounts = 5 * time.Second

func (s sighting) isOtherMounts() bool { return s.name == "" }

// sightOtherMounts returns the catch-all arrival as a list of one, or none if the pod neither waits for its sandbox nor
// has a container whose mount fails.
func sightOtherMounts(pod *corev1.Pod) []sighting {
	failure := failedMountOf(pod)
	if failure == "" && !awaitsVolumes(pod) {
		return nil
	}
	return []sighting{{
		pod: pod, facts: causes.Arrival{Phase: api.PhasePublish, ContainerError: failure},
		target: evidence.ArrivalTarget{PodUID: string(kube.DiskUID(pod)), Phase: api.PhasePublish},
	}}
}

// failedMountOf returns the error of a container that cannot start for want of a mount.
func failedMountOf(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil || kube.Finished(pod) {
		return ""
	}
	for _, c := range containerStatuses(pod) {
		if waiting := c.State.Waiting; waiting != nil && (api.IsMountError(waiting.Message) || kube.ImageVolumeNamedIn(waiting.Message, pod) != "") {
			return waiting.Message
		}
		for _, ended := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			if c.State.Running == nil && ended != nil && ended.Reason == "StartError" && api.IsMountError(ended.Message) {
				return ended.Message
			}
		}
	}
	return ""
}

// volumeInError finds the name in the kubelet's `for volume "data"` or `for volumeMount "data"`.
var volumeInError = regexp.MustCompile(`for volume(?:Mount)? "([a-z0-9.-]+)"`)

// nameOfFailedMount names the catch-all arrival in the report: after the volume that the error is about, or else
// "mounts".
func (a *arrival) nameOfFailedMount() string {
	if match := volumeInError.FindStringSubmatch(a.facts.ContainerError + a.verdict.KubeletError); match != nil {
		return match[1]
	}
	return cmp.Or(kube.ImageVolumeNamedIn(a.facts.ContainerError, a.pod), "mounts")
}
