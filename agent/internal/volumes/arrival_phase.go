package volumes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// This file finds the volumes that starting pods wait for, and the phase of each:
//
//	Attach   the storage back end has yet to give the node the disk
//	Stage    the driver has yet to mount it for the node, in the staging folder
//	Publish  it has yet to be ready in the pod's folder
//
// The result for one volume of one pod is a sighting: what this pass saw, with no history. arrivals.go defines it, and
// adds the history. A "need" is a volume in the pod's spec (needs.go).

// relistAttachments is the least time between two lists of the cluster's VolumeAttachments for one volume.
const relistAttachments = 5 * time.Minute

// sightStartingPods returns a sighting of each volume that a starting pod still waits for. before has the last pass's
// arrivals.
func (t *Tracker) sightStartingPods(node source.Facts, before map[arrivalKey]*arrival) (waiting []sighting) {
	arrived := map[arrivalKey]bool{}
	for uid, pod := range node.Cluster.Pods {
		var missing []sighting
		if awaitsVolumes(pod) {
			missing = t.sightMissingVolumes(node, string(uid), pod, before, arrived)
		}
		if len(missing) == 0 {
			missing = sightOtherMounts(pod)
		}
		waiting = append(waiting, missing...)
	}
	t.arrived = arrived
	return waiting
}

// sightMissingVolumes returns a sighting of each of a pod's volumes that has not arrived, and notes in arrived those
// that have. One that had arrived by the last pass is not looked for again.
func (t *Tracker) sightMissingVolumes(
	node source.Facts, uid string, pod *corev1.Pod, before map[arrivalKey]*arrival, arrived map[arrivalKey]bool,
) (missing []sighting) {
	atLastPass := func(volume string) *arrival {
		return cmp.Or(before[arrivalKey{uid, volume}], &arrival{progressAt: node.Now})
	}
	var all []sighting
	for _, n := range needsOf(pod) {
		s := sighting{pod: pod, need: n, target: evidence.ArrivalTarget{PodUID: uid, IsInline: n.claim == ""}}
		if t.identifyNeed(&s, attachmentSpacing.of(node.Now.Sub(atLastPass(n.name).progressAt))) {
			all = append(all, s)
		}
	}
	for _, s := range all {
		s.facts.Twin = twinOf(s, all)
		key := arrivalKey{uid, s.name}
		arrived[key] = t.arrived[key] || t.locate(node, &s, atLastPass(s.name))
		if !arrived[key] {
			s.target.Phase = s.facts.Phase
			missing = append(missing, s)
		}
	}
	return missing
}

// twinOf returns the name of another of the pod's PersistentVolumes that has the same driver and handle as s, or "".
// The kubelet takes two such for one volume, and mounts only one of them.
func twinOf(s sighting, ofPod []sighting) string {
	for _, o := range ofPod {
		if s.facts.Handle != "" && o.driver == s.driver && o.facts.Handle == s.facts.Handle && o.facts.PV != s.facts.PV {
			return o.facts.PV
		}
	}
	return ""
}

// identifyNeed finds the PersistentVolume behind a sighting. It reports false while that is not known yet, and for a volume that
// cannot be followed. A claim that does not exist, or is not bound, is asked for again after interval.
func (t *Tracker) identifyNeed(s *sighting, interval time.Duration) bool {
	if s.claim != "" {
		name := s.pod.Namespace + "/" + s.claim
		claim := t.lookups.get(kindClaim, name)
		if claim.pv == "" {
			claim = t.lookups.follow(kindClaim, name, interval)
		}
		switch {
		case claim.absent:
			s.facts.NoClaim = fmt.Sprintf("The claim %s does not exist.", name)
		case claim.exists && claim.pv == "":
			s.facts.NoClaim = fmt.Sprintf("The claim %s is not bound to a PersistentVolume.", name)
		case claim.exists:
			pv := t.lookups.get(kindVolume, claim.pv)
			s.driver, s.block, s.facts.PV, s.facts.Handle = cmp.Or(pv.driver, pv.plugin), pv.block, claim.pv, pv.handle
		}
		s.claimUID = claim.claim.UID
	}
	s.facts.Driver, s.facts.Source = s.driver, s.source
	s.target.Name, s.target.Driver, s.target.Handle = cmp.Or(s.facts.PV, s.name), s.driver, s.facts.Handle
	if security := s.pod.Spec.SecurityContext; security != nil && !s.block {
		s.target.Group, s.target.PodStarted = security.FSGroup, cmp.Or(s.pod.Status.StartTime, &s.pod.CreationTimestamp).Time
	}
	return s.driver != "" || s.facts.NoClaim != ""
}

// locate sets a sighting's phase, or reports that the volume has arrived. last is the arrival as of the last pass.
func (t *Tracker) locate(node source.Facts, s *sighting, last *arrival) (arrived bool) {
	s.facts.Phase = api.PhasePublish
	if s.facts.NoClaim != "" {
		s.facts.Phase = api.PhaseAttach
		return false
	} else if kubelet.IsNodeLocal(s.driver) {
		return t.filesWritten(node, s.target.PodUID, s.need)
	}
	vol, publication := t.findOnNode(s)
	if len(publication.Mounts) > 0 {
		// The kubelet applies an fsGroup after the mount, so it takes an examination to tell that it is done.
		s.target.Published = publication.Mounts[len(publication.Mounts)-1]
		wasExaminedMounted := last.target.Published.ID != 0 && last.evidence != nil
		isGroupApplied := wasExaminedMounted && last.evidence.Ownership == nil
		return s.target.Group == nil || isGroupApplied
	}
	interval := attachmentSpacing.of(node.Now.Sub(last.progressAt))
	needsAttach := s.facts.Handle != "" && !t.lookups.get(kindDriver, s.driver).noAttach
	onlyPublishIsFollowed := s.facts.Handle == "" // It is in-tree or inline.
	hasPodFolder := publication.Path != "" && !s.block
	isStaged := len(vol.onNode.Staging.Mounts) > 0
	// The kubelet makes a folder just before it calls the driver, so the folder shows that the call has begun (Called).
	// It removes the folder after each failure, so the phase Publish, and Called within one phase, are kept from the
	// last pass once they have been seen.
	switch {
	case onlyPublishIsFollowed, hasPodFolder, isStaged, last.facts.Phase == api.PhasePublish:
		s.facts.Called = publication.Path != ""
	case needsAttach && !vol.attached:
		s.facts.Phase = api.PhaseAttach
	default:
		s.facts.Phase, s.facts.Called = api.PhaseStage, vol.onNode.Staging.Path != ""
	}
	s.facts.Called = s.facts.Called || last.facts.Called && last.facts.Phase == s.facts.Phase
	// A quick arrival costs no request. For a slow one, asking at half time has the answer ready for its first
	// examination.
	if needsAttach && s.facts.Phase != api.PhasePublish && node.Now.Sub(last.progressAt) >= firstExamination/2 {
		t.readAttachments(node, s, interval)
	}
	return false
}

// findOnNode returns what the node has of a sighting's volume, and of its place in the pod's folder. Either may be empty.
func (t *Tracker) findOnNode(s *sighting) (*trackedVolume, kubelet.Publication) {
	found := &trackedVolume{}
	for _, vol := range t.volumes {
		sameHandle := s.facts.Handle != "" && vol.Driver == s.driver && vol.Handle == s.facts.Handle
		if sameHandle {
			found = vol
		}
		for _, p := range vol.onNode.Publications {
			// Two PersistentVolumes with one handle are one volume to the tracker, and only the folder tells them apart.
			inOwnFolder := p.Path == "" || s.facts.Twin == "" || slices.Contains(strings.Split(p.Path, "/"), s.facts.PV)
			isTheVolume := sameHandle || cmp.Or(vol.Inline, vol.PV) == s.target.Name
			if p.PodUID == s.target.PodUID && isTheVolume && inOwnFolder {
				return vol, p
			}
		}
	}
	return found, kubelet.Publication{}
}

// readAttachments adds to s what the API server says of its attach: this node's VolumeAttachment and, in the phase
// Attach, how many volumes the node has and may have. If this node has no VolumeAttachment and only one node can have
// the volume, it looks for another node's, which would be in the way.
func (t *Tracker) readAttachments(node source.Facts, s *sighting, interval time.Duration) {
	own := t.lookups.follow(kindAttachment, kube.AttachmentName(s.driver, s.facts.Handle, node.Name), interval)
	s.facts.Attachment, s.target.DevicePath = own.attachment, own.attachment.DevicePath
	if s.facts.Phase != api.PhaseAttach {
		return
	}
	s.facts.Attached, s.facts.Slots = attachedCount(node.Cluster, s.driver), t.lookups.follow(kindCSINode, node.Name, interval).slots[s.driver]
	if !own.absent || t.lookups.get(kindVolume, s.facts.PV).shared {
		return
	}
	for _, name := range t.lookups.follow(kindAttachmentsOf, s.facts.PV, relistAttachments).attachments {
		if other := t.lookups.poll(kindAttachment, name, interval); other.exists && other.attachment.Node != node.Name {
			s.facts.Elsewhere = other.attachment
		}
	}
}

// attachedCount returns how many of a driver's volumes the node has attached.
func attachedCount(view *kube.View, driver string) int {
	return len(slices.DeleteFunc(slices.Clone(view.Node.Status.VolumesAttached), func(v corev1.AttachedVolume) bool {
		own, _, _ := kube.ParseUniqueName(string(v.Name))
		return own != driver
	}))
}
