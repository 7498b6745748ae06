package ledger

import (
	"cmp"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/census"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podusage"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/usage"
)

const (
	// A folder of the host's is named from 1/largeFraction of its disk, and never below minLarge.
	largeFraction, minLarge = 5000, 4 << 20
	// minNotable is the size from which an orphan or a hostPath is named.
	minNotable = 1 << 20
)

// owner is an api.Owner with no numbers.
type owner struct {
	api.Owner
	// Below namedFrom bytes it is counted with the folder around it.
	namedFrom int64
	// freesBytes, if set, is the most that removing it can free.
	freesBytes *int64
	// isSuspect is true if nothing is known to refer to it. toCheck is the evidence that its removal needs, if any.
	isSuspect bool
	toCheck   check
	// isImage is true for what never changes once it is stored.
	isImage bool
}

// ownership is an owner's title to one path, and to what lies below it.
type ownership struct {
	*owner
	// shared is true if others keep the path too, so that removing the owner would not free it.
	shared bool
}

// index says whose each path of one filesystem is. Its paths start at the filesystem's root.
type index struct {
	fspath.Map
	fs         api.Filesystem
	layout     kubelet.Layout
	ownerships map[string]ownership
	// pods is keyed by UID, and trees by the paths of the pods' trees.
	pods  map[string]*owner
	trees map[string]podusage.Tree
	// grouping has the folders that hold a claim, a hostPath or the like. Their other entries are named one by one.
	grouping map[string]bool
	// folders has the owners of the kind Folder that sums have needed.
	folders map[string]*owner
	plan    *census.Plan
}

// sources is what the indexes were made from.
type sources struct {
	mounts    *stats.Table
	cluster   *kube.View
	inventory *cri.Inventory
	firstTree *podusage.Tree
	current   bool
	claims    int
	evidence  *evidence
}

// indexer makes the indexes of all disks, from host paths.
type indexer struct {
	*input
	host    stats.Host
	indexes map[stats.Device]*index
	pods    map[string]*owner
	// evidence is the latest on the suspects. unanswered says which source keeps all of them from being proved unused, if one does.
	evidence   *evidence
	unanswered string
	// volumes is listVolumes, which only a suspect needs.
	volumes func() []volume
}

// refreshIndexes makes every disk's index again if it may be out of date. Where two owners have one path, the first gets it.
func (l *Ledger) refreshIndexes(in *input, trees []podusage.Tree, runtime runtimeState) {
	now := time.Now()
	from := sources{in.Mounts, in.Cluster, runtime.inventory, nil, in.Cluster.Current() && runtime.current(), l.claims.update(in, l.disks), l.investigator.latest.Load()}
	if len(trees) > 0 {
		from.firstTree = &trees[0] // Each search makes a new list.
	}
	if from == l.indexed && now.Sub(l.indexedAt) < indexFor {
		return
	}
	l.indexed, l.indexedAt = from, now
	x := indexer{input: in, host: l.options.Host, indexes: map[stats.Device]*index{}, pods: map[string]*owner{}, evidence: from.evidence}
	inventory := cmp.Or(runtime.inventory, &cri.Inventory{})
	x.volumes = sync.OnceValue(func() []volume {
		return x.listVolumes(l.claims.known, append(x.managedFolders(inventory), inventory.Layers))
	})
	if !from.current {
		x.unanswered = "it may be in use: the API server and the runtime must both answer first"
	}
	for device, d := range l.disks {
		d.index = x.newIndex(device, inventory, l.options.HostWalk)
		x.indexes[device] = d.index
	}
	l.suspects.begin(now, from.current, runtime.confirmedAt)
	l.orphans = x.addPods(trees, inventory, &l.suspects)
	x.addStore(inventory, &l.suspects)
	for _, d := range l.disks {
		x.addStrayLayers(d.index, d.census.Result(), inventory, &l.suspects)
	}
	x.addClaims(l.claims.known)
	x.addJournal()
	x.addHostPaths(inventory)
	x.addHidden()
}

func (x indexer) newIndex(device stats.Device, inventory *cri.Inventory, hostWalk bool) *index {
	fs, _ := nodeFilesystem(x.input, device)
	ix := &index{
		Map: fspath.New(x.Mounts, device), fs: fs, layout: x.Kubelet.Layout, ownerships: map[string]ownership{}, pods: x.pods,
		trees: map[string]podusage.Tree{}, grouping: map[string]bool{"/": true}, folders: map[string]*owner{},
	}
	ix.plan = &census.Plan{
		Mounts: ix.Tops(), Trees: map[string]string{}, Keep: map[string]bool{}, Split: map[string]bool{},
		Large: max(*fs.CapacityBytes/largeFraction, minLarge),
	}
	// The runtime's folders are read first, since a plan to evict waits for the size of the unused images.
	for _, dir := range inventory.Folders {
		p, here := ix.FromHost(dir)
		if here && !slices.ContainsFunc(ix.plan.Roots, func(root string) bool { return fspath.Within(root, p) }) {
			ix.plan.Roots = append(ix.plan.Roots, p)
			ix.group(p)
		}
	}
	for _, top := range ix.plan.Mounts {
		if hostWalk && !slices.Contains(ix.plan.Roots, top.Root) {
			ix.plan.Roots = append(ix.plan.Roots, top.Root)
		}
	}
	for _, dir := range []string{inventory.Layers, inventory.Blobs} {
		if p, here := ix.FromHost(dir); here && dir != "" {
			ix.plan.Split[p] = true
		}
	}
	for _, dir := range x.Kubelet.Folders() {
		if p, here := ix.FromHost(dir); here && !slices.Contains(inventory.Folders, dir) {
			ix.group(p)
		}
	}
	return ix
}

// locate returns the index of the disk that a host path is on, or nil, and its path there.
func (x indexer) locate(hostPath string) (*index, string) {
	mount, _ := x.Mounts.Containing(hostPath)
	return x.indexes[mount.Device], fspath.Through(mount, hostPath)
}

// give makes a host path an owner's, if it is on a node disk.
func (x indexer) give(hostPath string, to *owner) {
	if ix, p := x.locate(hostPath); ix != nil {
		ix.give(p, to)
	}
}

// giveFolder is give for one of the host's own folders, whose neighbours are then named too.
func (x indexer) giveFolder(to *owner) {
	if ix, p := x.locate(to.Path); ix != nil {
		ix.give(p, to)
		ix.group(p)
	}
}

func (ix *index) give(p string, to *owner) {
	if first, taken := ix.ownerships[p]; taken {
		ix.ownerships[p] = ownership{first.owner, first.shared || first.owner != to}
		return
	}
	ix.ownerships[p] = ownership{owner: to}
	if !ix.plan.Split[path.Dir(p)] {
		ix.plan.Keep[p] = true
	}
}

// group marks the folders above p as grouping.
func (ix *index) group(p string) {
	for p != "/" {
		p = path.Dir(p)
		ix.grouping[p] = true
	}
}

// ownershipAround returns the ownership of p, or of the nearest folder above it that has one.
func (ix *index) ownershipAround(p string) (ownership, bool) {
	for ; p != "/"; p = path.Dir(p) {
		if h, found := ix.ownerships[p]; found {
			return h, true
		}
	}
	return ownership{}, false
}

// folder returns the owner of a file or folder that is nobody else's.
func (ix *index) folder(region *census.Region) *owner {
	if ix.folders[region.Path] == nil {
		o := &owner{Owner: api.Owner{Kind: api.OwnerFolder}, namedFrom: ix.plan.Large}
		o.Path, _ = ix.ToHost(region.Path)
		o.Name = cmp.Or(o.Path, region.Path)
		ix.grouping[region.Path] = ix.grouping[region.Path] || o.Path != "" && ix.layout.IsGrouping(o.Path)
		if ix.grouping[region.Path] && region.IsDir {
			o.Detail = "what is in it and has no line of its own"
		}
		ix.folders[region.Path] = o
	}
	return ix.folders[region.Path]
}

// progress picks what the census needs from a snapshot.
func (ix *index) progress(fs usage.Filesystem, snapshot *usage.Snapshot) census.Progress {
	progress := census.Progress{ToldUntil: fs.ToldUntil, UntracedAt: fs.UntracedAt, Trees: make(map[string]census.TreeSize, len(ix.trees))}
	for p, tree := range ix.trees {
		progress.Trees[p] = census.TreeSize{Bytes: snapshot.Trees[tree.Path].Bytes, LinksOut: snapshot.Trees[tree.Path].LinksOut}
	}
	return progress
}

// pod returns the owner for a pod. name is its "namespace/name" if the disks tell that.
func (x indexer) pod(uid, name string) *owner {
	if x.pods[uid] == nil {
		x.pods[uid] = &owner{Owner: api.Owner{Kind: api.OwnerPods, Name: cmp.Or(x.podName(uid), name, uid), UID: uid}}
	}
	return x.pods[uid]
}

// podName returns "namespace/name", or "" for a pod that the API server does not have.
func (x indexer) podName(uid string) string {
	if pod := x.Cluster.Pods[types.UID(uid)]; pod != nil {
		return pod.Namespace + "/" + pod.Name
	}
	return ""
}
