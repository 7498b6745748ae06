package limits

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file lists a pod's storage limits, each with what counts against it, and words the warning about one. limits.go
// decides when to warn.

// limit is one storage limit of a pod, and what counts against it.
type limit struct {
	// of says what has the limit, such as "pod", "container app" or "emptyDir cache".
	of         string
	size, used int64
	sampled    time.Time
	// forecast is the seconds until it is reached, if there is growth.
	forecast *float64
	// parts has the pod's emptyDirs, layers and logs that count against it, so that the message can name the largest.
	// It is empty for the limit of a single volume.
	parts []api.Part
	// inMemory means that the limit is a filesystem's size: writes fail there, and the pod is not evicted.
	inMemory bool
}

// limitsOf returns those of a pod's limits whose use is known.
func limitsOf(pod api.Pod) (limits []limit) {
	add := func(l limit, size, used *int64) {
		if used != nil && *size > 0 {
			l.size, l.used = *size, *used
			limits = append(limits, l)
		}
	}
	only := func(counts func(api.Part) bool) []api.Part {
		return slices.DeleteFunc(slices.Clone(pod.Parts), func(part api.Part) bool { return !counts(part) })
	}
	for _, part := range pod.Parts {
		switch {
		case part.LimitBytes == nil || part.Exited:
		case part.Kind == api.PartLayer:
			own := only(func(p api.Part) bool {
				return p.Name == part.Name && (p.Kind == api.PartLayer || p.Kind == api.PartLogs)
			})
			// A container's limit covers its layer and its log. But where images have a disk of their own, the kubelet
			// counts only the log. That shows here as a LimitUsedBytes below the sum of the two.
			if ptr.Deref(part.LimitUsedBytes, 0) < sizeOf(own) {
				own = slices.DeleteFunc(own, func(p api.Part) bool { return p.Kind == api.PartLayer })
			}
			add(limit{of: "container " + part.Name, sampled: pod.Time, parts: own}, part.LimitBytes, part.LimitUsedBytes)
		default:
			add(limit{of: "emptyDir " + part.Name, sampled: part.Time}, part.LimitBytes, part.LimitUsedBytes)
		}
	}
	if pod.LimitBytes != nil {
		counted := only(func(p api.Part) bool { return partNames[p.Kind] != "" })
		add(limit{of: "pod", sampled: pod.Time, parts: counted}, pod.LimitBytes, pod.LimitUsedBytes)
	}
	for _, volume := range pod.MemoryVolumes {
		of := "memory emptyDir " + volume.Name
		if volume.Name == api.SharedMemory {
			of = "memory folder " + volume.Name
		}
		if volume.LimitBytes != nil {
			add(limit{of: of, sampled: volume.Time, inMemory: true}, volume.LimitBytes, volume.UsedBytes)
		}
	}
	return limits
}

func sizeOf(parts []api.Part) (bytes int64) {
	for _, part := range parts {
		bytes += ptr.Deref(part.UsedBytes, 0)
	}
	return bytes
}

// partNames has the words for each kind of part that counts against a limit. The part's name follows them.
var partNames = map[api.PartKind]string{
	api.PartEmptyDir: "emptyDir ",
	api.PartLayer:    "the writable layer of container ",
	api.PartLogs:     "the log of container ",
}

// message is for the pod's owners, and names no path.
func (l limit) message() string {
	words := fmt.Sprintf("The %s has used %s of its storage limit of %s (%s)", text.Clean(l.of), text.Bytes(l.used), text.Bytes(l.size), text.Percent(l.share()))
	soon := l.seconds() < 24*time.Hour.Seconds()
	if soon && l.used < l.size {
		words += ", and reaches it in about " + text.Duration(time.Duration(math.Ceil(*l.forecast))*time.Second)
	}
	if l.inMemory {
		words += ". At the limit its writes fail."
	} else {
		words += ". Past the limit the kubelet evicts the pod."
	}
	if len(l.parts) == 0 {
		return words
	}
	rate := func(p api.Part) int64 { return int64(ptr.Deref(p.BytesPerSecond, 0)) }
	if fastest := slices.MaxFunc(l.parts, func(a, b api.Part) int { return cmp.Compare(rate(a), rate(b)) }); soon && rate(fastest) > 0 {
		return fmt.Sprintf("%s What grows is %s, by %s/s.", words, nameOf(fastest), text.Bytes(rate(fastest)))
	}
	return words + " Most of it is in " + l.mostIn() + "."
}

// mostIn names the largest part of what counts against the limit.
func (l limit) mostIn() string {
	if len(l.parts) == 0 {
		return text.Clean(l.of)
	}
	return nameOf(slices.MaxFunc(l.parts, func(a, b api.Part) int { return cmp.Compare(ptr.Deref(a.UsedBytes, 0), ptr.Deref(b.UsedBytes, 0)) }))
}

func nameOf(part api.Part) string { return partNames[part.Kind] + text.Clean(part.Name) }
