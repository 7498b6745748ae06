package detach

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Volume is a volume that has yet to leave a node. Its strings are printable.
type Volume struct {
	// Name is the PersistentVolume's where that is known, and else the best name there is.
	Name string
	// Claim is "namespace/name", where known.
	Claim string
	Why   string
}

// reasons collects, by a volume's name, why it is still on the node.
type reasons map[string][]string

func (r reasons) add(volume, why string) { r[volume] = append(r[volume], text.Clean(why)) }

// Remaining returns the volumes that are mounted, staged or attached on the node, sorted by name. It
// leaves out those that only serve pods which a drain leaves in place.
func (n Node) Remaining(volumes Volumes) []Volume {
	found := reasons{}
	n.addAttached(found, volumes)
	n.addMounted(found, volumes)
	// A node that is out of service is off, so its kubelet will never report an unmount.
	if !n.MountsRead && (n.Object == nil || !n.Object.OutOfService) {
		n.addProbablyMounted(found, volumes)
	}
	var left []Volume
	for _, name := range slices.Sorted(maps.Keys(found)) {
		// The objects come in no order, and an unchanged node must give an unchanged answer.
		slices.Sort(found[name])
		v := Volume{Name: text.Clean(name), Why: strings.Join(slices.Compact(found[name]), "; ")}
		if claim := volumes.named(name).Claim; claim.Name != "" {
			v.Claim = text.Clean(claim.String())
		}
		left = append(left, v)
	}
	return left
}

// usedByStayingPod reports whether a pod that a drain leaves in place names the volume's claim.
func (n Node) usedByStayingPod(v *kube.Volume) bool {
	return slices.ContainsFunc(n.Pods, func(pod *kube.Pod) bool { return uses(pod, v) && pod.Stays() })
}

// addAttached counts a VolumeAttachment whatever its status says: only its absence means detached.
func (n Node) addAttached(found reasons, volumes Volumes) {
	for _, a := range n.Attachments {
		switch name := cmp.Or(a.Volume, a.Name); {
		case a.DetachError != "":
			found.add(name, "the detach fails: "+a.DetachError)
		case !a.Deleted.IsZero():
			found.add(name, "being detached")
		case n.usedByStayingPod(volumes.named(a.Volume)): // No drain will detach it, so it is not waited for.
		case a.Attached:
			found.add(name, "attached, and no detach has been asked for")
		default:
			found.add(name, "being attached")
		}
	}
}

// addMounted counts each mount for a pod that must go, and a staging mount unless a pod that stays needs it.
func (n Node) addMounted(found reasons, volumes Volumes) {
	for _, m := range n.Mounts {
		stays := n.usedByStayingPod(volumes.named(m.Volume))
		for _, uid := range m.PodUIDs {
			switch pod := n.pod(uid); {
			case pod == nil:
				found.add(m.Volume, "mounted for pod "+uid)
			case pod.Stays():
				stays = true
			default:
				found.add(m.Volume, "mounted for pod "+pod.Key())
			}
		}
		if m.Staged && !stays {
			found.add(m.Volume, "staged on the node")
		}
	}
}

// addProbablyMounted stands in for a mount table that cannot be read. It adds the claims of the pods
// that have yet to go, and the volumes that the kubelet reports as in use.
func (n Node) addProbablyMounted(found reasons, volumes Volumes) {
	for _, pod := range n.Pods {
		if pod.Stays() || pod.Unmounted {
			continue
		}
		for _, name := range pod.Claims {
			claim := kube.Claim{Namespace: pod.Namespace, Name: name}
			volume := cmp.Or(volumes.byClaim[claim], &kube.Volume{Name: claim.String()})
			found.add(volume.Name, "used by pod "+pod.Key())
		}
	}
	if n.Object == nil {
		return
	}
	const why = "the kubelet has not reported it unmounted"
	for _, uniqueName := range n.Object.InUse {
		if a := n.attachment(uniqueName); a == nil {
			found.add(strings.TrimPrefix(uniqueName, "kubernetes.io/"), why)
		} else if !n.usedByStayingPod(volumes.named(a.Volume)) {
			found.add(cmp.Or(a.Volume, a.Name), why)
		}
	}
}
