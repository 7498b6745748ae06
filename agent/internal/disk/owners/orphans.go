package owners

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file finds the pod folders and the layers that have been left behind. A folder that nothing has referred to for
// orphanAfter becomes a suspect, and advice.go decides whether it is then proved unused, and so an orphan.

// orphanAfter is how long nothing must refer to a thing before it is a suspect. A folder is made a moment before the
// record that refers to it, and is deleted a moment after.
const orphanAfter = 10 * time.Second

// hasLongBeenUnreferenced notes that nothing refers to a thing, and reports whether that has been so for long enough.
// That time starts anew whenever the API server or the runtime does not answer.
func (m *mapper) hasLongBeenUnreferenced(thing string) bool {
	if m.Unanswered != "" {
		return false
	}
	since := cmp.Or(m.UnreferencedSince[thing], m.Now)
	// The time is counted up to the runtime's last confirmation, and not up to now: an older inventory may lack a newer record.
	longEnough := m.InventoryAt.Sub(since) >= orphanAfter
	m.result.UnreferencedSince[thing], m.result.AwaitsSuspect = since, m.result.AwaitsSuspect || !longEnough
	return longEnough
}

// addPodFolders gives each pod its folder under the kubelet's root, and its folder of logs. If neither the API server
// nor the runtime knows the pod, those folders become a suspect.
func (m *mapper) addPodFolders() {
	inRuntime := map[string]bool{}
	for _, item := range m.Inventory.Items {
		if item.Kind == cri.ItemContainer && item.Namespace == "" {
			inRuntime[item.Pods[0]] = true
		}
	}
	for _, p := range m.Pods {
		var dirs []string
		for _, folder := range p.Folders {
			if folder.Kind == api.PartLogs && !slices.Contains(dirs, path.Dir(folder.Path)) {
				dirs = append(dirs, path.Dir(folder.Path))
			} else if folder.Kind == api.PartOther && folder.Name == podfolders.OtherPod {
				dirs = append(dirs, folder.Path)
			}
		}
		pod := m.pod(p.Identity)
		isUnknownPod := m.podName(p.UID) == "" && !inRuntime[p.UID]
		if len(dirs) > 0 && isUnknownPod && m.hasLongBeenUnreferenced(p.UID) {
			m.suspectPod(pod, dirs)
		}
		for _, dir := range dirs {
			m.give(dir, pod)
		}
	}
}

func (m *mapper) suspectPod(pod *owner, dirs []string) {
	slices.Sort(dirs)
	pod.Detail = "the folder of pod " + text.Clean(pod.Name) + ", which neither the API server nor the runtime has"
	pod.Kind, pod.Name, pod.Path, pod.namedFrom, pod.ListCommand = api.OwnerFolder, dirs[0], dirs[0], minNotable, listCommand(dirs...)
	m.markSuspect(pod, deletion("What the pod wrote while a volume was not mounted is in here, and nowhere else.", dirs...))
}

// addStrayLayers finds the folders among the runtime's layers that it has no record of.
func (m *mapper) addStrayLayers() {
	for _, name := range m.LayerFolders {
		dir := path.Join(m.Inventory.Layers, name)
		if d, p := m.locate(dir); d != nil && d.titles[p].owner == nil && m.hasLongBeenUnreferenced(dir) {
			o := &owner{namedFrom: minNotable, Owner: api.Owner{
				Kind: api.OwnerFolder, Name: dir, Path: dir, Detail: "a snapshot's folder that containerd has no record of", ListCommand: listCommand(dir),
			}}
			m.markSuspect(o, deletion("If containerd's database was lost, this may be a container's data.", dir))
			d.give(p, o)
		}
	}
}
