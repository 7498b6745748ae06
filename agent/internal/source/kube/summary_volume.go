package kube

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

// Attachment is a summary of a VolumeAttachment.
type Attachment struct {
	Name, Node, Driver string
	// Volume is the PersistentVolume's name. It is empty for an in-tree volume that a pod
	// declares inline and that has been migrated to CSI.
	Volume   string
	Attached bool
	// Deleted is when the detach was asked for, or zero.
	Deleted     time.Time
	DetachError string
	AttachError string
	// DevicePath is where the back end says that the disk appears, if it says.
	DevicePath string
}

// NewAttachment summarizes a VolumeAttachment.
func NewAttachment(va *storagev1.VolumeAttachment) *Attachment {
	a := &Attachment{
		Name: va.Name, Node: va.Spec.NodeName, Driver: va.Spec.Attacher,
		Volume:   ptr.Deref(va.Spec.Source.PersistentVolumeName, ""),
		Attached: va.Status.Attached,
		Deleted:  timeOf(va.DeletionTimestamp), DevicePath: va.Status.AttachmentMetadata["devicePath"],
	}
	if failure := va.Status.AttachError; failure != nil {
		a.AttachError = cmp.Or(failure.Message, "no reason given")
	}
	if failure := va.Status.DetachError; failure != nil {
		a.DetachError = cmp.Or(failure.Message, "no reason given")
	}
	return a
}

// Claim names a PersistentVolumeClaim.
type Claim struct{ Namespace, Name string }

// String returns "namespace/name".
func (c Claim) String() string { return c.Namespace + "/" + c.Name }

// Volume is a summary of a PersistentVolume.
type Volume struct {
	Name string
	// Driver is empty unless it is a CSI volume.
	Driver string
	Claim  Claim
	// Released means that Claim is gone, and that a claim of that name is another one. That includes the phase Failed: a
	// released volume that could not be reclaimed.
	Released bool
	// Shared means that it may be attached to several nodes at once.
	Shared bool
	// PinnedTo has the label values, such as a host name, that a node must have for a bound volume's data to be within reach.
	PinnedTo []string
}

// pinnedTo returns the values that every term of a node affinity requires. Drivers of local disks each have a label of their
// own, but its value is the node's name.
//
// A node need match only one of the terms, so the result is the intersection of what they require. If one term requires
// node-1 and zone-a, and another node-1 and zone-b, it is node-1.
func pinnedTo(affinity *corev1.NodeSelector) (values []string) {
	for i, term := range affinity.NodeSelectorTerms {
		var inEveryTerm []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			requiresOneValue := r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && r.Values[0] != ""
			if !requiresOneValue {
				continue
			}
			inEarlierTerms := i == 0 || slices.Contains(values, r.Values[0])
			if inEarlierTerms {
				inEveryTerm = append(inEveryTerm, r.Values[0])
			}
		}
		values = inEveryTerm
	}
	return values
}

// NewVolume summarizes a PersistentVolume.
func NewVolume(pv *corev1.PersistentVolume) *Volume {
	v := &Volume{
		Name:     pv.Name,
		Released: pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed,
		Shared:   slices.Contains(pv.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(pv.Spec.AccessModes, corev1.ReadOnlyMany),
	}
	if csi := pv.Spec.CSI; csi != nil {
		v.Driver = csi.Driver
	}
	// A CSI volume may be a local disk or a cloud's. The latter is pinned only to a zone, which is no node's name, so
	// detach.Volumes.LocalTo does not find it.
	mayBeLocal := pv.Spec.Local != nil || pv.Spec.HostPath != nil || pv.Spec.CSI != nil
	if affinity := pv.Spec.NodeAffinity; mayBeLocal && pv.Status.Phase == corev1.VolumeBound && affinity != nil && affinity.Required != nil {
		v.PinnedTo = pinnedTo(affinity.Required)
	}
	if ref := pv.Spec.ClaimRef; ref != nil {
		v.Claim = Claim{ref.Namespace, ref.Name}
	}
	return v
}
