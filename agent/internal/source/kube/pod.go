package kube

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
)

// This file answers questions about a whole corev1.Pod. The small summary of one, Pod, is in summary_pod.go.

// DiskUID returns the UID that names a pod in the kubelet's folders and cgroups. For a mirror pod
// that is its static pod's.
func DiskUID(pod *corev1.Pod) types.UID {
	if uid := pod.Annotations[corev1.MirrorPodAnnotationKey]; uid != "" {
		return types.UID(uid)
	}
	return pod.UID
}

// Finished reports whether a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Claims returns the names of a pod's claims, which are in its own namespace.
func Claims(pod *corev1.Pod) []string { return claimsAmong(pod, pod.Spec.Volumes) }

// WritableClaims returns those of Claims that the pod can write to.
func WritableClaims(pod *corev1.Pod) []string { return claimsAmong(pod, WritableVolumes(pod)) }

func claimsAmong(pod *corev1.Pod, volumes []corev1.Volume) (claims []string) {
	for i := range volumes {
		if v := &volumes[i]; v.PersistentVolumeClaim != nil {
			claims = append(claims, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			claims = append(claims, ephemeral.VolumeClaimName(pod, v))
		}
	}
	return claims
}

// WritableVolumes returns a pod's volumes, without those that it declares read-only or mounts only so.
func WritableVolumes(pod *corev1.Pod) []corev1.Volume {
	var mounts []corev1.VolumeMount
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		mounts = append(mounts, c.VolumeMounts...)
	}
	for _, c := range pod.Spec.EphemeralContainers {
		mounts = append(mounts, c.VolumeMounts...)
	}
	mounted, written := map[string]bool{}, map[string]bool{}
	for _, mount := range mounts {
		mounted[mount.Name], written[mount.Name] = true, written[mount.Name] || !mount.ReadOnly
	}
	return slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool {
		isDeclaredReadOnly := v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly
		isMountedReadOnly := mounted[v.Name] && !written[v.Name]
		return isDeclaredReadOnly || isMountedReadOnly
	})
}

// IsAnnotated reports whether an object has one of Plimsoll's switches turned on, which any value but "false" does.
func IsAnnotated(object metav1.Object, annotation string) bool {
	value, set := object.GetAnnotations()[annotation]
	return set && !strings.EqualFold(strings.TrimSpace(value), "false")
}

// GracePeriod turns a grace period in seconds into a duration. It caps it at a year, since a pod may ask for more than
// a time.Duration can represent.
func GracePeriod(n int64) time.Duration {
	const year = 365 * 24 * 60 * 60
	return time.Duration(min(max(n, 0), year)) * time.Second
}
