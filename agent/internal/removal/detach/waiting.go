package detach

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// This file tells, from the API objects alone, how far each volume has come in leaving its node. That is its release,
// which goes through these phases:
//
//	InUse      a pod still needs the volume
//	Unpublish  its pods are deleted, and the kubelet has yet to unmount it from their folders
//	Unstage    its pods are gone, and the kubelet has yet to unmount it from the node
//	Detach     the storage back end has yet to detach it

// Waiting returns the volumes that are being released, and on a dead node all of them. diedAt is zero
// for a live node. Since is left zero where the objects give no time, and Stuck is left to the caller.
func (n Node) Waiting(volumes Volumes, diedAt, now time.Time) []api.WaitingVolume {
	var waiting []api.WaitingVolume
	add := func(v *kube.Volume, a *kube.Attachment) {
		w := api.WaitingVolume{
			Node: n.Name, PersistentVolume: v.Name, Namespace: v.Claim.Namespace, Claim: v.Claim.Name, Driver: v.Driver,
		}
		w.Phase, w.Since = n.phase(v, a, diedAt, now)
		if w.Phase == api.PhaseInUse && diedAt.IsZero() {
			return
		}
		if a != nil {
			w.Driver, w.DetachError = a.Driver, a.DetachError
		}
		w.Cause = n.cause(w, a, !diedAt.IsZero(), now)
		waiting = append(waiting, w)
	}

	var seen []string
	for _, a := range n.Attachments {
		seen = append(seen, a.Volume)
		add(volumes.named(cmp.Or(a.Volume, a.Name)), a)
	}
	// A volume with no attachment shows only as a pod that does not finish terminating. On a live node
	// that proves nothing, since another of the pod's volumes may be the one that is stuck.
	if diedAt.IsZero() {
		return waiting
	}
	for _, pod := range n.Pods {
		if pod.Deleted.IsZero() || pod.Unmounted {
			continue
		}
		for _, claim := range pod.Claims {
			v := volumes.byClaim[kube.Claim{Namespace: pod.Namespace, Name: claim}]
			if v != nil && !slices.Contains(seen, v.Name) {
				seen = append(seen, v.Name)
				add(v, nil)
			}
		}
	}
	return waiting
}

// cause returns why a volume waits, or "" if the objects do not show it. a may be nil.
func (n Node) cause(w api.WaitingVolume, a *kube.Attachment, nodeIsDead bool, now time.Time) api.Cause {
	// Once the kubelet has unmounted the volume, only the back end has work left, and a dead node explains nothing.
	waitsForKubelet := w.Phase != api.PhaseDetach || n.reportedInUse(a)
	switch fromAgent := n.publishedCause(w.PersistentVolume); {
	case fromAgent != "" && fromAgent != api.CauseUnknown && !nodeIsDead:
		return fromAgent
	case w.DetachError != "":
		return api.CauseDetachFailing
	case waitsForKubelet && n.onlyKubeletIsDown(now):
		return api.CauseKubeletDown
	case waitsForKubelet && nodeIsDead:
		return api.CauseNodeUnreachable
	}
	return ""
}

// reportedInUse reports whether the kubelet lists an attachment's volume as not yet unmounted.
func (n Node) reportedInUse(a *kube.Attachment) bool {
	return a != nil && n.Object != nil && slices.ContainsFunc(n.Object.InUse, func(name string) bool { return n.attachment(name) == a })
}

// phase returns how far a volume's release has come, and since when if that is known. a may be nil. Where the objects
// give no time it returns diedAt, which dates the wait on a dead node and is zero on a live one.
func (n Node) phase(v *kube.Volume, a *kube.Attachment, diedAt, now time.Time) (api.Phase, time.Time) {
	if a != nil && !a.Deleted.IsZero() {
		return api.PhaseDetach, a.Deleted
	}
	if a != nil && a.Volume == "" {
		// An inline volume has no PersistentVolume and no claim, so there is no telling whether a pod uses it.
		return api.PhaseInUse, diedAt
	}
	// graceEnds is the latest end of a grace period among the deleted pods that may still have the volume mounted, or zero if there
	// is no such pod. Until then the pod may still be running, so on a live node the volume is not waiting to leave yet.
	var graceEnds time.Time
	for _, pod := range n.Pods {
		switch {
		case !uses(pod, v):
		case pod.Active():
			return api.PhaseInUse, diedAt
		case !pod.Unmounted && pod.Deleted.After(graceEnds):
			graceEnds = pod.Deleted
		}
	}
	switch {
	case graceEnds.After(now) && diedAt.IsZero():
		return api.PhaseInUse, time.Time{}
	case graceEnds.After(now):
		return api.PhaseUnpublish, diedAt
	case !graceEnds.IsZero():
		return api.PhaseUnpublish, graceEnds
	case n.Object == nil || n.reportedInUse(a):
		return api.PhaseUnstage, diedAt
	}
	// No pod needs it and the kubelet does not list it as in use, but no detach has been asked for, so no object gives a time.
	return api.PhaseDetach, time.Time{}
}
