package volumes

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
)

// This file finds each volume's PersistentVolume and claim. The kubelet's folders never name the claim, and of a volume
// that is only staged or attached the node may know just the driver's ID for it, the handle. These ways are tried, in
// order:
//
//   - takeNamesFrom: the PersistentVolume, if its name is known, names its claim.
//   - nameFromPods: the volume is in the folder of a pod that has only one claim.
//   - nameFromClaims: a claim that one of the node's pods needs leads to a PersistentVolume with this handle.
//   - nameByHandle: the VolumeAttachment, or the handle itself, names the PersistentVolume.
//
// Requests to the API server are answered in the background (lookups.go), so naming a volume can take several passes.

// provisionedName matches the name of a provisioned PersistentVolume, which many drivers put in the handle.
var provisionedName = regexp.MustCompile(`pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// unnamed reports whether the volume is on the node and nothing says which claim or pod it belongs to.
func (vol *trackedVolume) unnamed() bool {
	isOnNode := len(vol.onNode.Staging.Mounts) > 0 || vol.listedInUse || vol.attached || vol.pending()
	return vol.Claim == "" && vol.Inline == "" && isOnNode
}

func (vol *trackedVolume) unnamedAndUnpublished() bool {
	return vol.unnamed() && len(vol.onNode.Publications) == 0
}

// nameVolumes names the volumes as far as it can. wanted has the "namespace/name" of the claims that the node's pods
// need. unmatched is true if one of those may yet turn out to be an unnamed volume's, which must then not be taken for
// unused.
func (t *Tracker) nameVolumes(node source.Facts, wanted map[string]bool) (unmatched bool) {
	for _, vol := range t.volumes {
		lacksClaim := vol.PV != "" && vol.ClaimUID == ""
		if lacksClaim && (vol.onNode.Mounted() || vol.phase != phaseGone) {
			vol.takeNamesFrom(t.lookups.get(kindVolume, vol.PV))
		}
		vol.nameFromPods(node)
	}
	if !slices.ContainsFunc(t.volumes, (*trackedVolume).unnamedAndUnpublished) {
		return false
	}
	unmatched, waiting := t.nameFromClaims(wanted)
	for _, vol := range t.volumes {
		if !waiting && vol.unnamed() && vol.PV == "" && kubelet.IsCSI(vol.Driver) && vol.Handle != "" {
			t.nameByHandle(node, vol)
		}
	}
	return unmatched
}

// takeNamesFrom copies the names of a PersistentVolume and its claim, unless its handle shows it to be another volume.
func (vol *savedVolume) takeNamesFrom(pv object) {
	handlesAreComparable := kubelet.IsCSI(vol.Driver) && vol.Handle != "" && !pv.migrated
	if !pv.exists || handlesAreComparable && pv.handle != vol.Handle {
		return
	}
	vol.PV, vol.Driver, vol.Handle = pv.pv, cmp.Or(vol.Driver, pv.driver), cmp.Or(vol.Handle, pv.handle)
	if pv.claim.Name != "" {
		vol.Namespace, vol.Claim, vol.ClaimUID = pv.claim.Namespace, pv.claim.Name, pv.claim.UID
	}
}

// nameFromPods names the claim with no request, where the volume's pod has only one.
func (vol *trackedVolume) nameFromPods(node source.Facts) {
	for _, uid := range vol.onNode.PodUIDs() {
		pod := node.Cluster.Pods[types.UID(uid)]
		if pod == nil || vol.Claim != "" {
			continue
		}
		if claims := kube.Claims(pod); vol.Inline != "" {
			vol.Namespace = pod.Namespace
		} else if len(claims) == 1 {
			vol.Namespace, vol.Claim = pod.Namespace, claims[0]
		}
	}
}

// nameFromClaims looks up the PersistentVolume of each wanted claim that has no volume yet, and names the volume that
// matches it. It reports whether any claim stays unmatched, and whether a first reply is still awaited.
func (t *Tracker) nameFromClaims(wanted map[string]bool) (unmatched, waiting bool) {
	for claim := range wanted {
		if slices.ContainsFunc(t.volumes, func(vol *trackedVolume) bool { return vol.claimName() == claim }) {
			continue
		}
		// target is the claim's PersistentVolume or, until that is known, the claim itself.
		target := t.lookups.get(kindClaim, claim)
		if target.pv != "" {
			target = t.lookups.get(kindVolume, target.pv)
		}
		for _, vol := range t.volumes {
			sameHandle := target.handle != "" && vol.Driver == target.driver && vol.Handle == target.handle
			samePV := vol.PV != "" && vol.PV == target.pv
			if vol.unnamed() && (sameHandle || samePV) {
				vol.takeNamesFrom(target)
			}
		}
		// A migrated PersistentVolume has no CSI handle to compare, so any unnamed volume may be this claim's, as when nothing is known yet.
		isUnknown := !target.exists && !target.absent
		unmatched = unmatched || isUnknown || target.migrated
		waiting = waiting || !target.answered()
	}
	return unmatched, waiting
}

// nameByHandle names a volume of which the node knows only the handle: by its VolumeAttachment, or else by a guess at the
// PersistentVolume's name.
func (t *Tracker) nameByHandle(node source.Facts, vol *trackedVolume) {
	attachment := t.lookups.get(kindAttachment, kube.AttachmentName(vol.Driver, vol.Handle, node.Name))
	vol.PV = attachment.pv
	if !attachment.absent {
		// The attachment has named the volume, or its request has yet to succeed. The guess is only for a volume that has none.
		return
	}
	guess := cmp.Or(provisionedName.FindString(vol.Handle), strings.ToLower(vol.Handle))
	if len(validation.IsDNS1123Subdomain(guess)) == 0 {
		if pv := t.lookups.get(kindVolume, guess); pv.handle == vol.Handle {
			vol.takeNamesFrom(pv)
		}
	}
}
