package volumes

import (
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
)

// This file decides how far a volume's release has come. A healthy one goes through these phases:
//
//	InUse      a pod needs the volume
//	Unpublish  it has yet to leave the folder of a pod that is done; its place there is called a publication
//	Unstage    it has yet to leave its staging folder, where it is mounted once for the whole node
//	Detach     the kubelet is done, and its VolumeAttachment has yet to go
//	phaseGone  nothing is left
//
// The phase Leaked is for a volume that Kubernetes has let go of, and that is still mounted or active in the kernel.

// phaseGone is a volume that has left the node, even if empty folders of it remain.
const phaseGone api.Phase = ""

// releaseState is how far a volume's release has come. Each pass decides it anew.
type releaseState struct {
	phase api.Phase
	// toRelease is the part of the volume that should be removed, and stillUsed is true if the rest should stay.
	toRelease kubelet.Volume
	stillUsed bool
	// unverified is true when the phase rests on something that could not be checked. Such a volume does not become stuck.
	unverified bool
	// lingers is true when the kernel keeps the filesystem active although the kubelet's mounts are gone.
	lingers bool
	// attachmentLookup is what the API server last said of the volume's VolumeAttachment. It is zero until the kubelet
	// is done with the volume.
	attachmentLookup object
}

// decidePhase returns a volume's new state. claimed is true when a pod on the node needs the volume, or may.
func (t *Tracker) decidePhase(node source.Facts, vol *trackedVolume, claimed bool) releaseState {
	st, current := releaseState{toRelease: vol.onNode}, node.Cluster.Current()
	var staying, podsExist bool
	st.toRelease.Publications, staying, podsExist = publicationsToRelease(node, vol, claimed)
	st.stillUsed = staying || claimed || !vol.awaitsPodSince.IsZero()
	if st.stillUsed {
		st.toRelease.Staging = kubelet.Place{}
	}
	// The kubelet lists an attachable volume as in use from before it mounts it until after it unmounts it. So it has
	// forgotten one that is mounted, is not listed, and has no pod.
	forgotten := vol.Attachable && current && !vol.listedInUse && !podsExist && !st.stillUsed && st.toRelease.Mounted()
	switch {
	case forgotten:
		st.phase = api.PhaseLeaked
	case len(st.toRelease.Publications) > 0:
		st.phase = api.PhaseUnpublish
	case st.stillUsed:
		if vol.onNode.Mounted() || vol.listedInUse || vol.attached || staying {
			st.phase = api.PhaseInUse
		}
	case st.toRelease.Mounted():
		// Without the API server, a volume that is staged for a pod that is still starting looks the same.
		st.phase, st.unverified = api.PhaseUnstage, !current && len(vol.Pods) == 0
	case vol.listedInUse:
		st.phase, st.unverified, st.lingers = api.PhaseUnstage, !current, t.lingers(vol)
	default:
		t.decideAfterKubelet(node, vol, &st)
	}
	return st
}

// decideAfterKubelet fills in st for a volume that the kubelet neither has mounted nor lists. Only its attachment, or a
// filesystem that is still active, can be left. If neither is, the phase stays phaseGone.
func (t *Tracker) decideAfterKubelet(node source.Facts, vol *trackedVolume, st *releaseState) {
	st.lingers = t.lingers(vol)
	// The Node's status can drop a volume before it is detached, so the VolumeAttachment is polled until the release is
	// over. After that it is polled only while the status lists the volume as attached.
	wasOverAtLastPass := vol.phase == phaseGone && !vol.pending()
	mayBeAttached := vol.Attachable && (vol.attached || !wasOverAtLastPass)
	if mayBeAttached {
		st.attachmentLookup = t.pollAttachment(node, vol)
	}
	switch {
	case mayBeAttached && !st.attachmentLookup.absent:
		st.phase, st.unverified = api.PhaseDetach, !st.attachmentLookup.exists && !st.lingers
	case st.lingers && t.unstagingInTree(vol):
		st.phase = api.PhaseUnstage
	case st.lingers:
		st.phase = api.PhaseLeaked
	}
}

func (t *Tracker) lingers(vol *trackedVolume) bool {
	return vol.exclusive() && t.examiner.FilesystemActive(vol.Storage)
}

// unstagingInTree reports whether the kubelet has yet to finish with an in-tree volume that is no longer mounted. An
// unmount leaves the mount table before it waits for its last writes, and the kubelet removes the folder only afterwards.
func (t *Tracker) unstagingInTree(vol *trackedVolume) bool {
	if kubelet.IsCSI(vol.Driver) || vol.StagingPath == "" {
		return false
	}
	_, err := os.Lstat(t.opts.Host.Path(vol.StagingPath))
	return err == nil
}

func (t *Tracker) pollAttachment(node source.Facts, vol *trackedVolume) object {
	interval := attachmentSpacing.shortest
	if vol.pending() {
		interval = attachmentSpacing.of(node.Now.Sub(vol.progressAt))
	}
	return t.lookups.poll(kindAttachment, kube.AttachmentName(vol.Driver, vol.Handle, node.Name), interval)
}

// publicationsToRelease returns the volume's mounts in pods' folders that should be removed. It also reports whether any
// should stay, and whether the API server still has a pod of those that should be removed.
func publicationsToRelease(node source.Facts, vol *trackedVolume, claimed bool) (release []kubelet.Publication, staying, podsExist bool) {
	var emptyFolders []kubelet.Publication
	for _, p := range vol.onNode.Publications {
		pod := node.Cluster.Pods[types.UID(p.PodUID)]
		_, knownPod := vol.Pods[p.PodUID]
		// A pod that the API server does not show may exist all the same, unless its release has begun already.
		mayBeUnseen := !vol.awaitsPodSince.IsZero() || !podAbsent(node.Cluster, p.PodUID)
		releaseHasBegun := knownPod && vol.pending()
		mayExist := mayBeUnseen && !releaseHasBegun
		switch {
		case pod != nil && podDone(pod, node.Now):
			release, podsExist = append(release, p), true
		case pod != nil || mayExist:
			staying = true
		case knownPod || len(p.AllMounts()) > 0:
			release = append(release, p)
		default:
			emptyFolders = append(emptyFolders, p)
		}
	}
	// A reboot leaves empty folders of pods that are long gone. They count only while the kubelet may be waiting on them.
	kubeletMayWait := vol.onNode.Mounted() || vol.listedInUse
	if !staying && !claimed && kubeletMayWait {
		release = slices.Concat(release, emptyFolders)
	}
	return release, staying, podsExist
}
