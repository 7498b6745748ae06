package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Eviction is a pod that the kubelet evicted because of storage.
type Eviction struct {
	Pod *corev1.Pod
	// ForLimit is true if the pod went over a limit of its own, and false if the node was short of disk.
	ForLimit bool
	// Message is the kubelet's.
	Message string
}

// Only the kubelet's words tell these evictions from each other, from those for memory, and from pods that were refused at admission.
var (
	diskWords  = []string{"low on resource: ephemeral-storage", "low on resource: inodes"}
	limitWords = []string{"ephemeral local storage usage exceeds the total limit", "exceeded its local ephemeral storage limit", "Usage of EmptyDir volume"}
)

// NewlyEvicted returns the pods that were not yet evicted in one view, and are in a later one. The first view may be nil.
func NewlyEvicted(before, after *View) []Eviction {
	if before == nil || before == after {
		return nil
	}
	var list []Eviction
	for uid, pod := range after.Pods {
		// A pod that the earlier view lacks may have been evicted long ago, as in the first list after a start, so it is left out.
		if old := before.Pods[uid]; old != nil && old != pod && evictionOf(old).Pod == nil {
			if e := evictionOf(pod); e.Pod != nil {
				list = append(list, e)
			}
		}
	}
	return list
}

// evictionOf returns the zero Eviction for a pod that has not been evicted because of storage.
func evictionOf(pod *corev1.Pod) Eviction {
	// The kubelet puts its words in the status, and for an eviction under node pressure in the condition DisruptionTarget too.
	messages := []string{pod.Status.Message}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.DisruptionTarget {
			messages = append(messages, c.Message)
		}
	}
	for _, message := range messages {
		if forLimit := SaysOverOwnLimit(message); forLimit || containsAny(message, diskWords) {
			return Eviction{pod, forLimit, message}
		}
	}
	return Eviction{}
}

// SaysOverOwnLimit reports whether the kubelet's message is that of an eviction for the storage limit of the pod, of one of its
// containers or of an emptyDir.
func SaysOverOwnLimit(message string) bool { return containsAny(message, limitWords) }

func containsAny(message string, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
