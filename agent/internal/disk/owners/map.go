package owners

import (
	"cmp"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// This file builds a Map. NewMap lets each kind of owner in turn take a title to its folders, which is the record that
// a path is that owner's (titles.go). Each kind has a file of its own, such as parts.go, store.go or claims.go.

// minNotable is the size from which an orphan or a hostPath is named.
const minNotable = 1 << 20

// Map says whose each folder is. It is immutable.
type Map struct {
	// UnreferencedSince has the things that nothing refers to, for the next Node. AwaitsSuspect is true if one of them has
	// not been so for long enough to be a suspect.
	UnreferencedSince map[string]time.Time
	AwaitsSuspect     bool

	disks map[stats.Device]*diskMap
	// pods is in the order of the report's.
	pods []*pod
	// podOwners is keyed by UID.
	podOwners map[string]*owner
	// parts counts the podFolders of all pods.
	parts int
}

// owner is one future line of the ledger: an api.Owner that has no sizes yet.
type owner struct {
	api.Owner
	// namedFrom is the size in bytes from which it gets a line of its own. Below that it is counted with the folder
	// around it.
	namedFrom int64
	// freesBytes, if set, is the most that removing it can free.
	freesBytes *int64
	// isSuspect is true if nothing is known to refer to it. toCheck is the evidence that its removal needs, if any.
	isSuspect bool
	toCheck   Check
	// isImage is true for what never changes once it is stored.
	isImage bool
}

// isOfAPod reports whether an owner is a pod, what is left of one, or one of its dead containers. Only those have a UID.
func (o *owner) isOfAPod() bool { return o.UID != "" }

// mapper makes a Map, from host paths.
type mapper struct {
	Node
	result *Map
	disks  map[stats.Device]*diskMap
	// specs has what each pod's manifest says of its storage, by UID.
	specs map[string]spec
	// volumes is nil until a suspect needs it.
	volumes []volume
}

// NewMap gives out the titles. Where two owners want one path, the first gets it, so the order matters. Only addPart
// replaces a title.
func NewMap(node Node) *Map {
	m := &mapper{Node: node, disks: map[stats.Device]*diskMap{}, specs: map[string]spec{}}
	m.result = &Map{UnreferencedSince: map[string]time.Time{}, disks: m.disks, podOwners: map[string]*owner{}}
	for uid, object := range node.Cluster.Pods {
		m.specs[string(uid)] = specOf(object)
	}
	for _, device := range node.Disks {
		m.addNodeDisk(device)
	}
	// The pods come before the runtime's store, which knows them only by UID. Their parts need the owners from both.
	m.addPodFolders()
	m.addStore()
	m.addParts()
	// A layer is stray if none of those has it.
	m.addStrayLayers()
	// A pod may mount a claim's folder or the journal as a hostPath. They come first, since their names say more.
	m.addClaims()
	m.addJournal()
	m.addHostPaths()
	// What a mount hides may be offered for deletion, so every other owner has had its turn.
	m.addHidden()
	// This gives no titles.
	m.addHostPathMounts()
	return m.result
}

// Plans returns what has to be measured on each disk.
func (m *Map) Plans() map[stats.Device]*account.Plan {
	plans := map[stats.Device]*account.Plan{}
	for device, d := range m.disks {
		plans[device] = d.plan
	}
	return plans
}

func (m *mapper) addDisk(device stats.Device) *diskMap {
	if m.disks[device] == nil {
		d := &diskMap{Map: fspath.New(m.Mounts, device), titles: map[string]title{}, grouping: map[string]bool{}}
		d.plan = &account.Plan{Mounts: d.Tops(), Marks: map[string]account.Mark{}, Overlays: map[stats.Device]account.Overlay{}}
		m.disks[device] = d
	}
	return m.disks[device]
}

// addNodeDisk plans the measuring of one of the node's own disks: the whole of it if HostWalk is set, and the runtime's
// folders in any case.
func (m *mapper) addNodeDisk(device stats.Device) {
	d := m.addDisk(device)
	d.plan.NamePart = VolumeNamePart
	for _, top := range d.plan.Mounts {
		d.mark(top.Root, account.Mark{Read: m.HostWalk})
		if top.Root == "/" {
			d.group("/")
		}
	}
	each := func(dirs []string, do func(p string)) {
		for _, dir := range dirs {
			if p, here := d.FromHost(dir); here && dir != "" {
				do(p)
			}
		}
	}
	each(m.Layout.GroupingFolders(), d.group)
	each(m.Inventory.Folders, func(p string) { d.mark(p, account.Mark{Read: true}) })
	// The first folder is the runtime's root, such as /var/lib/containerd. The folders beside it are other programs',
	// and so are named one by one.
	each(m.Inventory.Folders[:min(len(m.Inventory.Folders), 1)], func(p string) { d.group(path.Dir(p)) })
	each([]string{m.Inventory.Layers}, func(p string) { d.mark(p, account.Mark{Split: true}) })
	each([]string{m.Inventory.Blobs}, func(p string) { d.mark(p, account.Mark{EveryFile: true}) })
}

// resolve returns a path as somebody wrote it in a spec, with its links followed.
func (m *mapper) resolve(written string) string {
	return cmp.Or(m.Resolved[written], path.Clean(written))
}

// pod returns the owner for a pod.
func (m *mapper) pod(id podfolders.Identity) *owner {
	if m.result.podOwners[id.UID] == nil {
		name := m.podName(id.UID)
		if name == "" && id.Name != "" {
			name = id.Namespace + "/" + id.Name
		}
		m.result.podOwners[id.UID] = &owner{Owner: api.Owner{Kind: api.OwnerPods, Name: cmp.Or(name, id.UID), UID: id.UID}}
	}
	return m.result.podOwners[id.UID]
}

// podName returns "namespace/name", or "" for a pod that the API server does not have.
func (m *mapper) podName(uid string) string {
	if pod := m.Cluster.Pods[types.UID(uid)]; pod != nil {
		return pod.Namespace + "/" + pod.Name
	}
	return ""
}
