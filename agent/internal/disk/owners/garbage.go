package owners

import (
	"slices"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// This file tells which of the runtime's images and containers (cri.Item) are garbage, and which a pod still needs.

// containerKey names a container across its restarts. Each restart is a new item with the same key.
type containerKey struct{ podUID, name string }

// containerKeyOf takes an item that is a container, whose Pods has only the UID of its own pod.
func containerKeyOf(container cri.Item) containerKey {
	return containerKey{container.Pods[0], container.Name}
}

// Needs is what the pods that are bound to a node need of its runtime.
type Needs struct {
	// images has the UIDs of the live pods that name each image, by the runtime's spelling of its name.
	images map[string][]string
	// live has the UIDs of the pods that have not ended.
	live map[string]bool
	// lastDead has the newest dead container of each name in each pod.
	lastDead map[containerKey]cri.Item
}

// NeedsOf returns what pods need of an inventory's items.
func NeedsOf(pods []*corev1.Pod, items []cri.Item) Needs {
	n := Needs{images: map[string][]string{}, live: map[string]bool{}, lastDead: map[containerKey]cri.Item{}}
	for _, pod := range pods {
		uid := string(kube.DiskUID(pod))
		n.live[uid] = !kube.Finished(pod)
		if !n.live[uid] {
			continue
		}
		for _, name := range imagesOf(pod) {
			n.images[name] = append(n.images[name], uid)
			// To the runtime, nginx is docker.io/library/nginx:latest.
			if full, err := reference.ParseDockerRef(name); err == nil && full.String() != name {
				n.images[full.String()] = append(n.images[full.String()], uid)
			}
		}
	}
	for _, item := range items {
		if item.Kind == cri.ItemContainer && !item.Live {
			if key := containerKeyOf(item); !item.Created.Before(n.lastDead[key].Created) {
				n.lastDead[key] = item
			}
		}
	}
	return n
}

func imagesOf(pod *corev1.Pod) (names []string) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, c.Image)
	}
	for _, c := range pod.Spec.EphemeralContainers {
		names = append(names, c.Image)
	}
	for _, v := range pod.Spec.Volumes {
		if v.Image != nil {
			names = append(names, v.Image.Reference)
		}
	}
	return names
}

// namedBy returns the UIDs of the pods that name an image, to run it or to mount it.
func (n Needs) namedBy(image cri.Item) (uids []string) {
	for _, name := range image.Names {
		uids = append(uids, n.images[name]...)
	}
	return uids
}

// IsGarbage reports whether the kubelet would remove an item when it needed the room, and no pod would miss it. A pod
// that has not ended keeps the last dead container of each name, which holds its restart count and its previous log.
func (n Needs) IsGarbage(item cri.Item) bool {
	switch {
	// An item with a Namespace is in another of containerd's namespaces than Kubernetes' own, so the kubelet never removes it.
	case item.Live || item.Namespace != "":
		return false
	case item.Kind == cri.ItemImage:
		return len(n.namedBy(item)) == 0
	case item.Kind != cri.ItemContainer:
		return false
	}
	key := containerKeyOf(item)
	podHasEnded, hasNewerDead := !n.live[key.podUID], n.lastDead[key].ID != item.ID
	return podHasEnded || hasNewerDead
}
