package kubelet

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/stats"
)

// Volume is one volume's folders and mounts on the node. A folder that is left without its mount counts too.
//
// The kubelet mounts most volumes in two steps, which have CSI's names here. It stages the volume once for the node,
// and then publishes it by a bind mount into the folder of each pod that uses it.
type Volume struct {
	// PV is the name under which the kubelet files the volume: its PersistentVolume's or, if Inline,
	// the name in its pod. It is empty for a CSI volume that is only staged.
	PV string
	// Driver is a CSI driver or an in-tree plugin. It and Handle are empty where metadata is lost.
	Driver, Handle string
	// Inline is true for a volume that a pod declares itself, with no PersistentVolume. The folders show that only for
	// CSI and node-local volumes, so it is false for other in-tree ones.
	Inline       bool
	Block        bool
	Publications []Publication
	Staging      Place
}

// Place is one path at which the kubelet has a volume mounted.
type Place struct {
	// Path is empty when there is no such place.
	Path string
	// Mounts are the mounts of the place, the lowest first.
	Mounts []stats.Mount
	// Metadata is the place's vol_data.json, if it should have one. MetadataProblem says why the
	// kubelet cannot use it.
	Metadata, MetadataProblem string
}

// Publication is a volume in one pod's folder.
type Publication struct {
	Place
	PodUID   string
	SubPaths []stats.Mount
}

// AllMounts returns the publication's mounts and its subPaths.
func (p Publication) AllMounts() []stats.Mount { return slices.Concat(p.Mounts, p.SubPaths) }

// Mounts returns every mount of the volume that the kubelet made, the staged ones first.
func (v Volume) Mounts() []stats.Mount {
	mounts := slices.Clone(v.Staging.Mounts)
	for _, p := range v.Publications {
		mounts = append(mounts, p.AllMounts()...)
	}
	return mounts
}

// Mounted reports whether the kernel has the volume published, staged or at a subPath.
func (v Volume) Mounted() bool { return len(v.Mounts()) > 0 }

// Mountpoints returns the paths of Mounts, each once.
func (v Volume) Mountpoints() []string {
	var points []string
	for _, m := range v.Mounts() {
		if !slices.Contains(points, m.Point) {
			points = append(points, m.Point)
		}
	}
	return points
}

// PodUIDs returns the pods in whose folders the volume is.
func (v Volume) PodUIDs() []string {
	var uids []string
	for _, p := range v.Publications {
		uids = append(uids, p.PodUID)
	}
	return uids
}

// sharesFiles reports whether mounts, which are those of one place, show the volume's files or a folder of them. It
// compares the first mount of each: they must be of one device, and the place's root must be within the volume's.
func (v Volume) sharesFiles(mounts []stats.Mount) bool {
	own := v.Mounts()
	if len(own) == 0 || len(mounts) == 0 || own[0].Device != mounts[0].Device {
		return false
	}
	_, within := stats.Beneath(own[0].Root, mounts[0].Root)
	return within
}
