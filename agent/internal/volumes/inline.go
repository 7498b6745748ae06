package volumes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
)

// splitInline gives each inline in-tree volume an entry of its own. An inline volume is one that a pod's spec describes
// itself, with no claim.
//
// The kubelet's folders name such a volume just as they do a PersistentVolume. So if two pods each have an inline NFS
// volume called "data", found has one volume with the PV "data" and two publications (places in a pod's folder), though
// they may be different shares. The pod's spec tells whether it is inline. Once the pod is gone, only the volumes that
// are tracked already do.
func splitInline(found []kubelet.Volume, view *kube.View, volumes []*trackedVolume) []kubelet.Volume {
	var split []kubelet.Volume
	for _, v := range found {
		if kubelet.IsCSI(v.Driver) || len(v.Publications) == 0 {
			split = append(split, v)
			continue
		}
		rest := v
		rest.Publications = nil
		for _, p := range v.Publications {
			inline := slices.ContainsFunc(volumes, func(vol *trackedVolume) bool { return vol.Inline == v.PV && vol.InlinePod == p.PodUID })
			if pod := view.Pods[types.UID(p.PodUID)]; pod != nil {
				inline = slices.ContainsFunc(pod.Spec.Volumes, func(spec corev1.Volume) bool {
					return spec.Name == v.PV && spec.PersistentVolumeClaim == nil && spec.Ephemeral == nil
				})
			}
			if !inline {
				rest.Publications = append(rest.Publications, p)
				continue
			}
			own := v
			own.Inline, own.Publications = true, []kubelet.Publication{p}
			// With several pods it is not known whose the staging mount is, so no inline volume gets it.
			if len(v.Publications) > 1 {
				own.Staging = kubelet.Place{}
			}
			split = append(split, own)
		}
		if len(rest.Publications) > 0 {
			split = append(split, rest)
		}
	}
	return split
}
