package api

import "strings"

// NearLimit is a storage limit that a pod is close to, or will soon reach.
type NearLimit struct {
	// Namespace is the namespace of the pod that has the limit.
	Namespace string `json:"namespace"`
	// Pod is the name of that pod, without its namespace.
	Pod string `json:"pod"`
	// UID is that pod's, as in the report's pods.
	UID string `json:"uid"`
	// Of says whose limit it is: "pod", "container NAME", "emptyDir NAME", "memory emptyDir NAME" or "memory folder /dev/shm".
	Of string `json:"of"`
	// UsedBytes is how much counts against the limit now.
	UsedBytes int64 `json:"usedBytes"`
	// LimitBytes is the limit. Past it the kubelet evicts the pod, or for a memory emptyDir writes fail.
	LimitBytes int64 `json:"limitBytes"`
	// MostIn names the largest part of what counts against it, such as "emptyDir scratch".
	MostIn string `json:"mostIn,omitempty"`
	// ForecastSeconds is the time until the limit. It is absent unless there is evidence that the growth will go on for
	// that long.
	ForecastSeconds *float64 `json:"forecastSeconds,omitempty"`
}

// IsInMemory reports whether the limit is the size of a tmpfs. Writes fail there, and the pod is not evicted.
func (n NearLimit) IsInMemory() bool { return strings.HasPrefix(n.Of, "memory ") }
