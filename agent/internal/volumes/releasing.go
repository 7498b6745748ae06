package volumes

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

// The agent probes each mounted filesystem with statfs, and an unmount fails with EBUSY while such a call is in flight.
// This file lists the mount points that the agent must therefore leave alone, for Tracker.Releasing.

// mountedVolume is a volume's mounts as of the last pass, and whether its release is pending.
type mountedVolume struct {
	kubelet.Volume
	pending bool
}

// releasing returns the mount points that the kubelet may unmount at any moment. It goes by the cluster's latest view,
// not by the last pass, so that no probe starts after a pod's deletion is known.
func releasing(mounted []mountedVolume, node source.Facts) []string {
	var mounts []stats.Mount
	for _, v := range mounted {
		mounts = append(mounts, v.mountsAboutToGo(node.Cluster)...)
	}
	return withAliases(mounts, node)
}

// mountsAboutToGo returns the volume's mounts in the folders of pods that are ending. If no pod keeps the volume, it
// adds the staging mounts, which the kubelet removes next.
func (v mountedVolume) mountsAboutToGo(view *kube.View) (mounts []stats.Mount) {
	// A volume that is in no pod's folder, and is not being released, is staged for a pod that is starting.
	staying := len(v.Publications) == 0 && !v.pending
	// Without the API server it is not known which pods are ending, so in a pending release all are taken to be.
	allMayEnd := v.pending && !view.Current()
	for _, p := range v.Publications {
		if podEnding(view, p.PodUID) || allMayEnd {
			mounts = append(mounts, p.AllMounts()...)
		} else {
			staying = true
		}
	}
	if !staying {
		mounts = append(mounts, v.Staging.Mounts...)
	}
	return mounts
}

// withAliases returns every path at which the mounts show. If /var/lib/kubelet is a bind mount of /data/kubelet, a
// mount at /var/lib/kubelet/pods/X also shows at /data/kubelet/pods/X, and a call on either keeps both busy. So it
// takes each mount of the same device whose path ends in the same /pods/X.
func withAliases(mounts []stats.Mount, node source.Facts) (points []string) {
	suffixes := map[stats.Device][]string{}
	for _, m := range mounts {
		suffixes[m.Device] = append(suffixes[m.Device], strings.TrimPrefix(m.Point, node.Kubelet.Root))
	}
	for _, m := range node.Mounts.Mounts {
		if slices.ContainsFunc(suffixes[m.Device], func(suffix string) bool { return strings.HasSuffix(m.Point, suffix) }) {
			points = append(points, m.Point)
		}
	}
	return points
}
