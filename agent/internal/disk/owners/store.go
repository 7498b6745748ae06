package owners

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file finds owners for what the container runtime stores: images, containers, pulls, and containerd's leases and
// snapshots. Each is a cri.Item, which is Live if it runs or is in use, and has a Namespace only if it is not
// Kubernetes' own.

// addStore gives the runtime's files to its images and containers. A layer that several have goes to the one that is the
// least likely to be removed. So the unused images together own just what removing them all would free.
func (m *mapper) addStore() {
	items := slices.Clone(m.Inventory.Items)
	needs := NeedsOf(slices.Collect(maps.Values(m.Cluster.Pods)), items)
	// An image that a pod names is in use, even before the pod has a container of it.
	for i, item := range items {
		if uids := needs.namedBy(item); len(uids) > 0 {
			items[i].Live, items[i].Pods = true, slices.Concat(uids, item.Pods)
		}
	}
	for _, item := range m.leastRemovableFirst(items) {
		o := m.ownerOf(item)
		// Until the pods have been listed, needs knows of none, and would take what they need for garbage.
		o.Garbage = m.Cluster.Synced && needs.IsGarbage(item)
		// exclusive has the paths that no item before it has, which are all that its removal can delete.
		var exclusive []string
		for _, dir := range item.Paths {
			if d, p := m.locate(dir); d != nil && d.titles[p].owner == nil {
				exclusive = append(exclusive, dir)
			}
			m.give(dir, o)
		}
		m.advise(o, item, exclusive)
	}
}

// advise gives an item the runtime's command that removes it, if nothing needs it. exclusive has the paths that the
// command would delete. An image and a pull need no evidence on their files: the command deletes only a record, and the
// runtime itself keeps each layer that anything else refers to. A dead container and a snapshot must be proved unused
// first (see advice.go).
func (m *mapper) advise(o *owner, item cri.Item, exclusive []string) {
	remove := removal{folders: visibleFolders(exclusive), kind: o.Kind, command: text.Shell(item.Remove...)}
	if item.RemoveWithPlimsoll != nil {
		remove.command = text.Shell(m.Program) + " " + text.Shell(item.RemoveWithPlimsoll...)
	}
	switch {
	case remove.command == "":
		// The runtime has no command for it.
	case o.Kind == api.OwnerImagesUnused && m.Unanswered == "":
		o.Command, o.Risk = remove.command, "It is pulled again when a pod needs it."
		if o.MayNotComeBack {
			o.Risk = "It may not come back. Export it first, unless you have a copy."
		}
	case o.Kind == api.OwnerPulls && !item.Live && len(o.Pods) == 0 && m.Unanswered == "":
		o.Command, o.Risk = remove.command, "The next pull of this image starts from the beginning."
	case o.Kind == api.OwnerDeadContainers && !o.Garbage:
		o.Detail += "; the kubelet keeps it to know how it ended, and might otherwise run it again"
	case o.Kind == api.OwnerDeadContainers:
		remove.risk = "Its files and its log are lost."
		m.markSuspect(o, remove)
	case item.Kind == cri.ItemSnapshot && m.hasLongBeenUnreferenced(item.Paths[0]):
		o.Name, o.Path, o.ListCommand = item.Name, item.Paths[0], listCommand(item.Paths[0])
		o.Detail = "a snapshot in containerd's namespace " + text.Clean(item.Namespace) + " that no container, image or lease refers to"
		remove.kind, remove.risk = api.OwnerOrphans, "A program that uses containerd directly has asked it to keep this, and may want it later."
		m.markSuspect(o, remove)
	}
}

// leastRemovableFirst returns the items in the order of their removability, and then of their names.
func (m *mapper) leastRemovableFirst(items []cri.Item) (sorted []cri.Item) {
	byRank := map[int][]cri.Item{}
	for _, item := range items {
		rank := m.removability(item)
		byRank[rank] = append(byRank[rank], item)
	}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		slices.SortFunc(byRank[rank], func(a, b cri.Item) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
		sorted = append(sorted, byRank[rank]...)
	}
	return sorted
}

// removability ranks images in use first, then whatever else is live, then dead containers and leases, then other namespaces'
// unused images, and then those that the kubelet removes. Last comes a snapshot that has only just lost its user, as that of a
// removed container has. containerd is about to delete it, so it keeps none of its image's layers.
func (m *mapper) removability(item cri.Item) int {
	switch {
	case item.Kind == cri.ItemSnapshot && !m.hasLongBeenUnreferenced(item.Paths[0]):
		return 5
	case item.Kind == cri.ItemImage && item.Live:
		return 0
	case item.Live:
		return 1
	case item.Kind != cri.ItemImage:
		return 2
	case item.Namespace != "":
		return 3
	}
	return 4
}

func (m *mapper) ownerOf(item cri.Item) *owner {
	o := &owner{Owner: api.Owner{Name: item.Name, ID: item.ID}, isImage: item.Kind == cri.ItemImage}
	if item.Namespace != "" {
		o.Detail = "in containerd's namespace " + text.Clean(item.Namespace) + ", and not the kubelet's to remove"
	}
	switch {
	case item.Kind == cri.ItemImage && item.Live:
		o.Kind, o.freesBytes = api.OwnerImagesInUse, new(int64(0))
		for _, uid := range item.Pods {
			if name := m.podName(uid); name != "" {
				o.Pods = append(o.Pods, name)
			}
		}
		o.Pods = slices.Compact(slices.Sorted(slices.Values(o.Pods)))
	case item.Kind == cri.ItemImage:
		o.Kind, o.MayNotComeBack = api.OwnerImagesUnused, !item.Pulled
		if o.MayNotComeBack {
			o.Detail = strings.TrimPrefix(o.Detail+"; no registry is known to have it, so it may not come back", "; ")
		}
	case item.Kind == cri.ItemPull:
		m.describePull(o, item)
	case item.Kind == cri.ItemContainer && item.Namespace == "" && item.Live:
		return m.pod(podfolders.Identity{UID: item.Pods[0]})
	case item.Kind == cri.ItemContainer && item.Namespace == "":
		o.Kind, o.UID = api.OwnerDeadContainers, item.Pods[0]
		o.Name += "@" + item.ID[:min(len(item.ID), shortID)]
		o.Detail = "a container that has exited"
	default:
		what := map[cri.ItemKind]string{cri.ItemContainer: "container", cri.ItemLease: "lease", cri.ItemSnapshot: "snapshot"}[item.Kind]
		o.Kind, o.Name, o.namedFrom = api.OwnerFolder, "containerd "+what+" "+item.Name, minNotable
	}
	return o
}

// shortID is how much of a container's ID people use.
const shortID = 12
