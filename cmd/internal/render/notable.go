package render

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// notableShare is how full a filesystem that is not the node's own must be to be shown.
const notableShare = 0.8

// notable returns the copy of a report that status shows by default, without the conditions, pods and filesystems that
// are healthy or tiny. leftOut counts those, as in "5 conditions, 12 pods".
func notable(whole *api.Report) (_ *api.Report, leftOut string) {
	r := *whole
	var counts []string
	r.Conditions = without(r.Conditions, &counts, "condition", func(c api.Condition) bool { return c.Status == api.StatusFalse })
	r.Pods = without(r.Pods, &counts, "pod", func(pod api.Pod) bool {
		all := withHostPaths(pod)
		// A pod of unknown size is not tiny.
		isTiny := ptr.Deref(all.UsedBytes, notableBytes) < notableBytes && ptr.Deref(all.InodesUsed, 0) < notableInodes
		isSteady := ptr.Deref(all.BytesPerSecond, 0) < notableGrowth
		return isTiny && isSteady && memoryNote(pod) == "" && len(podWarnings(pod)) == 0
	})
	// The node's own disks always stay, and a claim's filesystem is shown in the table of claims anyway. With no
	// kubelet no disk is known to be the node's, so all filesystems stay.
	if slices.ContainsFunc(r.Filesystems, api.Filesystem.IsNodeDisk) {
		r.Filesystems = without(r.Filesystems, &counts, "filesystem", func(fs api.Filesystem) bool { return isWell(fs) && !fs.IsNodeDisk() })
	}
	return &r, strings.Join(counts, ", ")
}

func isWell(fs api.Filesystem) bool {
	return fs.State == api.StateFresh && fs.Fault == "" && fs.Stall == nil && !within(fs.ForecastSeconds, warnAhead) &&
		max(ptr.Deref(bytesShare(fs), 0), ptr.Deref(inodesShare(fs), 0)) < notableShare
}

// without returns a copy of a list without the dull items, and adds their number to counts.
func without[T api.Condition | api.Pod | api.Filesystem](list []T, counts *[]string, noun string, isDull func(T) bool) []T {
	kept := slices.DeleteFunc(slices.Clone(list), isDull)
	if dull := len(list) - len(kept); dull > 0 {
		*counts = append(*counts, counted(dull, noun))
	}
	return kept
}
