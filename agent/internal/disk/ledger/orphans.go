package ledger

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/census"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podusage"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// orphanAfter is how long nothing must refer to a thing before it is a suspect. A folder is made a moment before the
// record that refers to it, and is deleted a moment after.
const orphanAfter = 10 * time.Second

// suspects remembers since when nothing has referred to each thing. It forgets them all whenever the API server or the
// runtime is not current.
type suspects struct {
	since, before map[string]time.Time
	// now is zero while a source is not current. confirmedAt is when the runtime's inventory was last known to be right.
	now, confirmedAt time.Time
	// waiting is true if a suspect of this round has yet to be confirmed.
	waiting bool
}

// begin starts a round. A thing that is not asked about in a round is no longer a suspect.
func (s *suspects) begin(now time.Time, current bool, confirmedAt time.Time) {
	s.since, s.before, s.now, s.confirmedAt = map[string]time.Time{}, s.since, now, confirmedAt
	s.waiting = false
	if !current {
		s.now = time.Time{}
	}
}

// confirmed notes that nothing refers to a thing, and reports whether that has been so for long enough.
func (s *suspects) confirmed(thing string) bool {
	if s.now.IsZero() {
		return false
	}
	s.since[thing] = cmp.Or(s.before[thing], s.now)
	confirmed := s.confirmedAt.Sub(s.since[thing]) >= orphanAfter
	s.waiting = s.waiting || !confirmed
	return confirmed
}

// addPods gives the pods their trees, and their folders in the kubelet's. It returns the UIDs of those that no longer exist.
func (x indexer) addPods(trees []podusage.Tree, inventory *cri.Inventory, suspects *suspects) (orphans map[string]bool) {
	folders := map[string][]string{}
	for _, tree := range trees {
		x.pod(tree.PodUID, tree.Pod)
		if ix, p := x.locate(tree.Path); ix != nil {
			ix.trees[p], ix.plan.Trees[p] = tree, tree.Except
		}
		dir := tree.Path
		if tree.Kind == api.PartLogs {
			dir = path.Dir(dir)
		}
		if (tree.Kind == api.PartLogs || tree.Except != "") && !slices.Contains(folders[tree.PodUID], dir) {
			folders[tree.PodUID] = append(folders[tree.PodUID], dir)
		}
	}
	inRuntime := map[string]bool{}
	for _, item := range inventory.Items {
		if item.Kind == cri.ItemContainer && item.Namespace == "" {
			inRuntime[item.Pods[0]] = true
		}
	}
	orphans = map[string]bool{}
	for uid, dirs := range folders {
		if x.podName(uid) == "" && !inRuntime[uid] && suspects.confirmed(uid) {
			orphans[uid] = true
			x.suspectPod(x.pods[uid], dirs)
		}
		for _, dir := range dirs {
			x.give(dir, x.pods[uid])
		}
	}
	return orphans
}

func (x indexer) suspectPod(pod *owner, dirs []string) {
	slices.Sort(dirs)
	pod.Detail = "the folder of pod " + text.Clean(pod.Name) + ", which neither the API server nor the runtime has"
	pod.Kind, pod.Name, pod.Path, pod.namedFrom, pod.ListCommand = api.OwnerFolder, dirs[0], dirs[0], minNotable, listing(dirs...)
	x.suspect(pod, deletion("What the pod wrote while a volume was not mounted is in here, and nowhere else.", dirs...))
}

// addStrayLayers finds the folders among the runtime's layers that it has no record of.
func (x indexer) addStrayLayers(ix *index, counted *census.Result, inventory *cri.Inventory, suspects *suspects) {
	layers, here := ix.FromHost(inventory.Layers)
	if !here || inventory.Layers == "" {
		return
	}
	for _, layer := range counted.Entries(layers) {
		dir := path.Join(inventory.Layers, path.Base(layer.Path))
		if ix.ownerships[layer.Path].owner == nil && suspects.confirmed(dir) {
			o := &owner{namedFrom: minNotable, Owner: api.Owner{
				Kind: api.OwnerFolder, Name: dir, Path: dir, Detail: "a snapshot's folder that containerd has no record of", ListCommand: listing(dir),
			}}
			x.suspect(o, deletion("If containerd's database was lost, this may be a container's data.", dir))
			ix.give(layer.Path, o)
		}
	}
}
