package why

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file says why an existing PersistentVolume does not suit a claim, by the rules with which Kubernetes binds them.

// nearMisses says why each of the unbound volumes that come closest does not suit a claim.
func (q *Inquiry) nearMisses(claim *corev1.PersistentVolumeClaim) (sentences []string) {
	list, err := q.client.PersistentVolumes.List(q.ctx, fromCache)
	if !q.wasRead("The volumes that it could be bound to", err) {
		return nil
	}
	spare := slices.DeleteFunc(list.Items, func(pv corev1.PersistentVolume) bool {
		isLeftOverFromAnotherClass := pv.Status.Phase == corev1.VolumeReleased && classMismatch(&pv, claim) != ""
		return pv.Status.Phase == corev1.VolumeBound || pv.DeletionTimestamp != nil || isLeftOverFromAnotherClass
	})
	// Those of other classes matter only where the claim's own has none.
	if own := slices.DeleteFunc(slices.Clone(spare), func(pv corev1.PersistentVolume) bool { return classMismatch(&pv, claim) != "" }); len(own) > 0 {
		spare = own
	}
	for _, pv := range spare[:min(len(spare), maxFollowed)] {
		why := mismatch(&pv, claim)
		if affinity := pv.Spec.NodeAffinity; why == "" && affinity != nil && affinity.Required != nil {
			why = "can be reached only from nodes with " + describeSelector(affinity.Required)
		}
		sentences = append(sentences, "The "+volumeName(pv.Name)+" "+cmp.Or(why, "seems to suit it")+".")
	}
	if len(spare) == 0 {
		return []string{"The cluster has no volume to spare."}
	}
	return sentences
}

func classMismatch(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	if has, wanted := cmp.Or(pv.Annotations[corev1.BetaStorageClassAnnotation], pv.Spec.StorageClassName), classOf(claim); has != wanted {
		return fmt.Sprintf("has the class %q, and the claim %q", has, wanted)
	}
	return ""
}

// mismatch returns the first reason for which a claim cannot be bound to a volume, as words that follow the volume's
// name, such as "is being deleted". It is "" if there is none.
func mismatch(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	has, wanted := pv.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	selector, _ := metav1.LabelSelectorAsSelector(claim.Spec.Selector)
	ref := pv.Spec.ClaimRef
	hasOtherName := ref != nil && (ref.Namespace != claim.Namespace || ref.Name != claim.Name)
	hasOtherUID := ref != nil && ref.UID != "" && ref.UID != claim.UID
	isAnothers := hasOtherName || hasOtherUID
	switch {
	case pv.DeletionTimestamp != nil:
		return "is being deleted"
	case isAnothers && pv.Status.Phase == corev1.VolumeReleased:
		return fmt.Sprintf("is Released: it still refers to an earlier claim, %s/%s", ref.Namespace, ref.Name)
	case isAnothers:
		return fmt.Sprintf("belongs to the claim %s/%s", ref.Namespace, ref.Name)
	case classMismatch(pv, claim) != "":
		return classMismatch(pv, claim)
	case has.Cmp(*wanted) < 0:
		return fmt.Sprintf("has %s, and the claim asks for %s", has, wanted)
	case slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.Spec.AccessModes, mode) }):
		return fmt.Sprintf("offers %s, and the claim asks for %s", text.Join(pv.Spec.AccessModes, ", "), text.Join(claim.Spec.AccessModes, ", "))
	case ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem) != ptr.Deref(pv.Spec.VolumeMode, corev1.PersistentVolumeFilesystem):
		return "has another volumeMode than the claim"
	case claim.Spec.Selector != nil && selector != nil && !selector.Matches(labels.Set(pv.Labels)):
		return "lacks the labels that the claim selects"
	}
	return ""
}
