package detach

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Blocked returns the pods that have a node and cannot start there, because a volume that can be
// attached to only one node is attached to another.
func Blocked(pods []*kube.Pod, all []*kube.Attachment, volumes Volumes) []api.BlockedPod {
	byVolume := make(map[string][]*kube.Attachment, len(all))
	for _, a := range all {
		byVolume[a.Volume] = append(byVolume[a.Volume], a)
	}
	blocked := []api.BlockedPod{}
	for _, pod := range pods {
		if pod.Phase != corev1.PodPending || pod.Node == "" || !pod.Active() {
			continue
		}
		for _, claim := range pod.Claims {
			v := volumes.byClaim[kube.Claim{Namespace: pod.Namespace, Name: claim}]
			if v == nil || v.Shared {
				continue
			}
			if other := otherNode(byVolume[v.Name], pod.Node); other != "" {
				blocked = append(blocked, api.BlockedPod{
					Namespace: pod.Namespace, Name: pod.Name, Node: pod.Node,
					PersistentVolume: v.Name, Claim: claim, AttachedNode: other, Since: pod.Scheduled,
				})
			}
		}
	}
	slices.SortFunc(blocked, func(a, b api.BlockedPod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Claim, b.Claim))
	})
	return blocked
}

// otherNode is given one volume's attachments, and returns a node other than node that has one. It returns "" if there
// is none, or if the volume is already attached to node. Of several it picks the last by name, so that the answer does
// not depend on their order.
func otherNode(list []*kube.Attachment, node string) (other string) {
	for _, a := range list {
		if a.Node != node {
			other = max(other, a.Node)
		} else if a.Attached {
			return ""
		}
	}
	return other
}
