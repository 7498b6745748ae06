package du

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file turns the name that the user gave, of a pod, a claim, a volume or a path, into the folders to walk. It
// works from the agent's latest report (node, in du.go).

// target is what a name stands for.
type target struct {
	trees []*tree
	// folderless are a pod's parts that no walk can see, such as its deleted files.
	folderless []api.Tree
	// podUIDs and claims are those of a pod.
	podUIDs, claims []string
}

// tree is one folder to walk.
type tree struct {
	name, path string
	// followLinks is true for a path that a person typed. The links in it are followed, and those below it are not.
	followLinks bool
	// imageVolumesOf is a container's ID, if the tree holds the volumes that its image declares.
	imageVolumesOf string
	views          []view

	// total and err are the outcome of the scan, and usedByDf what the filesystem had in use at its end.
	total    tally
	err      error
	usedByDf *int64
}

// lookUp finds what a name stands for. A pod and a claim of one name are both walked. It does no I/O.
func (n *node) lookUp(name string, scope Scope) (target, error) {
	if path.IsAbs(name) {
		return target{trees: []*tree{{name: name, path: name, followLinks: true}}}, nil
	}
	var found target
	for _, pod := range n.report.Pods {
		if name == strings.TrimPrefix(pod.Namespace+"/"+pod.Name, "/") {
			n.addPod(&found, pod, scope)
		}
	}
	volumes, err := n.volumeTrees(name)
	if len(volumes) > 0 {
		found.trees = append(found.trees, volumes...)
		found.claims = slices.DeleteFunc(found.claims, func(claim string) bool { return claim == name })
	}
	if len(found.trees)+len(found.folderless) > 0 {
		return found, nil
	}
	hint := `write a pod or a claim as namespace/name, and begin a path with "/" or "./"`
	if strings.Contains(name, "/") {
		hint = "a pod has none before it starts or after it has been removed, and du with no name shows the whole node"
	}
	return target{}, cmp.Or(err, fmt.Errorf("this node has no pod, claim or volume with files that is named %q: %s", name, hint))
}

// addPod adds a tree for each part of a pod, such as an emptyDir or a layer. A part with no folder is only listed with
// its size, and so is a volume in memory if the scope forbids a look inside.
func (n *node) addPod(to *target, pod api.Pod, scope Scope) {
	spec := n.Cluster.Pods[types.UID(pod.UID)] // It is nil without the API server.
	to.podUIDs = append(to.podUIDs, pod.UID)
	emptyDirs := emptyDirViews(spec, path.Join(n.Kubelet.Root, "pods", pod.UID))
	for _, part := range slices.Concat(pod.Parts, pod.MemoryVolumes) {
		name := partName(part)
		t := &tree{name: name, path: part.Path, views: emptyDirs}
		switch {
		case part.Path == "", part.Kind == api.PartMemory && scope == DisksAndClaims:
			to.folderless = append(to.folderless, api.Tree{
				Name: text.Clean(name), UsedBytes: part.UsedBytes, InodesUsed: part.InodesUsed, BytesPerSecond: part.BytesPerSecond,
			})
			continue
		case part.Kind == api.PartLayer:
			t.views = []view{{onHost: part.Path, inContainer: "/"}}
		case part.Kind == api.PartImageVolume:
			t.imageVolumesOf = part.ContainerID
		}
		to.trees = append(to.trees, t)
	}
	if spec != nil {
		for _, claim := range kube.Claims(spec) {
			to.claims = append(to.claims, text.Clean(spec.Namespace+"/"+claim))
		}
	}
}

// partName leaves out a name that is only the number of the part's device.
func partName(part api.Part) string {
	if part.Name == part.DeviceNumber {
		return string(part.Kind)
	}
	return string(part.Kind) + " " + part.Name
}

// volumeTrees returns the trees of a claim or a PersistentVolume. It has two sources.
//
// The first is the disks' ledgers, which have the folder of a local volume even while no pod mounts it. They may also
// have the folder that a deleted claim of the same name has left. The second is the volume's mount. That is walked only
// if no ledger has a folder for the claim on the same device, since a walk of the plain folder keeps no mount busy.
func (n *node) volumeTrees(name string) (trees []*tree, _ error) {
	volumes := n.report.AllVolumes()
	i := slices.IndexFunc(volumes, func(v api.Volume) bool {
		isItsName := name != "" && name == v.Name()
		isItsClaim := v.Claim != "" && name == v.Namespace+"/"+v.Claim
		return isItsName || isItsClaim
	})
	var volume api.Volume
	if i >= 0 {
		volume = volumes[i]
	}
	if volume.Claim != "" {
		name = volume.Namespace + "/" + volume.Claim
	}
	claimAt := func(dir string) *tree {
		return &tree{name: "Claim " + name, path: dir, views: claimViews(n.Cluster, name, dir)}
	}
	inLedger := false
	for _, disk := range n.report.Disks {
		for _, owner := range disk.Owners {
			if owner.Kind == api.OwnerClaim && owner.Name == name && owner.Path != "" {
				trees, inLedger = append(trees, claimAt(owner.Path)), inLedger || disk.DeviceNumber == volume.DeviceNumber
			}
		}
	}
	switch {
	case i < 0 || inLedger:
		return trees, nil
	case volume.Block:
		return trees, fmt.Errorf("%q is a raw block volume, which has no files", name)
	case len(volume.Mountpoints) == 0:
		return trees, fmt.Errorf("%q is not mounted on this node", name)
	case volume.Claim == "":
		return append(trees, &tree{name: "Volume " + name, path: n.bestMount(volume)}), nil
	}
	return append(trees, claimAt(n.bestMount(volume))), nil
}

// bestMount prefers a mount that shows what a pod sees, all of it, and is not about to be unmounted. A staging mount
// may show more, and a subPath less.
func (n *node) bestMount(volume api.Volume) string {
	for _, point := range volume.Mountpoints {
		if strings.Contains(point, "/volumes/kubernetes.io~") && !slices.Contains(n.releasing, point) {
			return point
		}
	}
	return volume.Mountpoints[0]
}
