package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
)

// This file finds why a volume is not attached to its pod's node. detaching.go finds why one does not leave a node.

const riskOfTwoNodes = "Do not delete a VolumeAttachment, or its finalizer, while its node runs: two nodes that write to one filesystem destroy it."

// attaching returns what keeps a bound claim's volume from being attached to its pod's node. If the node has a
// VolumeAttachment for it, that has the answer. Otherwise Kubernetes may be refusing to attach it because another node
// has it, and the search goes on to the pod or the unfinished detach that keeps it there.
func (q *Inquiry) attaching(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) []Problem {
	node, name := pod.Spec.NodeName, claim.Spec.VolumeName
	isRefused := strings.Contains(lastObstacle(q.eventsOf("Pod", pod.ObjectMeta)).Message, `Multi-Attach error for volume "`+name+`"`)
	pv, _ := get(q, q.client.PersistentVolumes, name, volumeName(name))
	if pv != nil && pv.Spec.CSI != nil {
		own, isAbsent := get(q, q.client.VolumeAttachments, cluster.AttachmentName(pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeHandle, node), "attachment of "+name)
		if own != nil {
			return q.ownAttachment(own)
		}
		// Kubernetes reports a Multi-Attach error only once, and the Event expires. The same refusal shows in the attachments: a volume
		// that cannot be shared has none on this node, and has one on another.
		if !isRefused && isAbsent && !isShared(pv) {
			isRefused = len(q.attachmentsOf(name)) > 0
		}
	}
	if !isRefused {
		return nil
	}
	var problems []Problem
	for _, other := range q.usersOf(claim) {
		isElsewhere := other.Spec.NodeName != "" && other.Spec.NodeName != node
		// A Pending pod may be waiting for the volume too. But one on the node that has it keeps it there, as when it cannot pull its image.
		isPendingWithIt := other.Status.Phase == corev1.PodPending && slices.ContainsFunc(q.attachmentsOf(name), func(a *storagev1.VolumeAttachment) bool {
			return a.Spec.NodeName == other.Spec.NodeName && a.DeletionTimestamp == nil
		})
		mayHoldVolume := other.Status.Phase == corev1.PodRunning || other.DeletionTimestamp != nil || isPendingWithIt
		if isElsewhere && mayHoldVolume {
			problems = append(problems, q.otherUser(claim, pod, other)...)
		}
	}
	if len(problems) == 0 {
		problems = q.released(name).problems
	}
	return because("It needs the "+claimName(claim)+", which only one node can have, and another has it.", problems)
}

func isShared(pv *corev1.PersistentVolume) bool {
	return slices.Contains(pv.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(pv.Spec.AccessModes, corev1.ReadOnlyMany)
}

// ownAttachment returns what is wrong with the VolumeAttachment on the pod's own node.
func (q *Inquiry) ownAttachment(a *storagev1.VolumeAttachment) []Problem {
	p := Problem{Step: Attach, Since: a.CreationTimestamp.Time, Realm: Storage, Cause: api.CauseAttachFailing}
	subject := fmt.Sprintf("The %s is not attached to %s.", volumeName(pvOf(a)), a.Spec.NodeName)
	switch {
	case a.DeletionTimestamp != nil:
		return because("An earlier attachment to this node has yet to go.", q.detaching(a))
	case a.Status.Attached:
		return nil
	case a.Status.AttachError != nil:
		p.Evidence, p.Quote = []string{subject}, quoteFrom("The driver "+a.Spec.Attacher, a.Status.AttachError.Message)
		p.Remedy = []Act{do("Mend what these words name. The log of the driver's controller has more, and Kubernetes keeps trying.", "")}
	case q.isOverdue(p.Since):
		p.Evidence = []string{subject + " The driver has reported neither success nor an error."}
		p.Remedy = []Act{do("Check that the controller of "+a.Spec.Attacher+" runs, and read its log.", "")}
		if _, isAbsent := get(q, q.client.CSIDrivers, a.Spec.Attacher, "CSIDriver "+a.Spec.Attacher); isAbsent {
			p.Evidence = append(p.Evidence, "It has no CSIDriver object, so Kubernetes assumes that its volumes must be attached.")
			p.Remedy = append(p.Remedy, do("If it attaches nothing, create its CSIDriver with attachRequired: false, and replace the pod.", ""))
		}
	default:
		return nil
	}
	return []Problem{p}
}

// otherUser returns the problem of pod, which waits for a claim that the pod other is using on another node.
func (q *Inquiry) otherUser(claim *corev1.PersistentVolumeClaim, pod, other *corev1.Pod) []Problem {
	has := fmt.Sprintf("The %s has it on %s", podName(other), other.Spec.NodeName)
	if other.DeletionTimestamp != nil {
		found := q.pod(other)
		return because(has+", and "+found.summary+".", found.problems)
	}
	if silent := q.silentNode(other.Spec.NodeName); len(silent) > 0 {
		return because(has+".", silent)
	}
	p := Problem{Step: Attach, Realm: Storage, Cause: api.CauseAttachedElsewhere, Evidence: []string{has + "."}, Risk: riskOfTwoNodes}
	owner, othersOwner := controllerOf(pod), controllerOf(other)
	switch deployment := deploymentOf(pod); {
	case owner.UID != "" && owner.UID == othersOwner.UID:
		p.Remedy = []Act{do("Both are replicas of one workload. Run one replica, give each a claim of its own as a StatefulSet does, or use a volume that is ReadWriteMany.", "")}
	case deployment != "" && deployment == deploymentOf(other):
		p.Remedy = []Act{do("A rolling update waits for the new pod before it stops the old one. Have it stop the old one first, which is a short outage.",
			kubectl("patch", "deployment", pod.Namespace, deployment, "-p", `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`))}
	default:
		p.Remedy = []Act{do(fmt.Sprintf("Run both pods on one node, or stop the one that should not have the claim %s.", claim.Name), "")}
	}
	return []Problem{p}
}

// deploymentOf returns the name of a pod's Deployment, or "". It needs no request, since a Deployment names its
// ReplicaSets NAME-HASH, and the pod has the hash as a label.
func deploymentOf(pod *corev1.Pod) string {
	owner := controllerOf(pod)
	if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		return name
	}
	return ""
}

// pvOf names the volume of an attachment. An inline volume has no PersistentVolume, and goes by the attachment's own name.
func pvOf(a *storagev1.VolumeAttachment) string {
	return cmp.Or(ptr.Deref(a.Spec.Source.PersistentVolumeName, ""), a.Name)
}

// attachmentsThat returns the VolumeAttachments that match. The API server cannot select them by node or by volume, so
// all are listed, once in an inquiry.
func (q *Inquiry) attachmentsThat(matches func(*storagev1.VolumeAttachment) bool) (found []*storagev1.VolumeAttachment) {
	if q.attachments == nil {
		list, err := q.client.VolumeAttachments.List(q.ctx, fromCache)
		q.attachments = &storagev1.VolumeAttachmentList{}
		if q.wasRead("The cluster's VolumeAttachments", err) {
			q.attachments = list
		}
	}
	for i := range q.attachments.Items {
		if a := &q.attachments.Items[i]; matches(a) {
			found = append(found, a)
		}
	}
	return found
}

func (q *Inquiry) attachmentsOf(pv string) []*storagev1.VolumeAttachment {
	return q.attachmentsThat(func(a *storagev1.VolumeAttachment) bool { return pvOf(a) == pv })
}
