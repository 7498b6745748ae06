// Package podfolders finds the folders in which each pod uses a disk. It reads the kubelet's and the runtime's own folders,
// and needs no API server. It measures nothing but the emptyDirs that are in memory.
package podfolders

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	emptyDirs = "volumes/kubernetes.io~empty-dir"
	// MaxEmptyDirs bounds a pod's parts, since a manifest can hold thousands of emptyDirs.
	MaxEmptyDirs = 128
	// AllEmptyDirs names the one part that a pod with more than MaxEmptyDirs gets for all of them together.
	AllEmptyDirs = "*"
)

// The names of the parts of the kind Other. OtherPod is the pod's own folder, without its MountFolders.
const (
	OtherPod        = "pod"
	OtherSandbox    = "sandbox"
	OtherConfigMaps = "configMaps"
	OtherGitRepos   = "gitRepos"
)

// MountFolders are the subfolders of a pod's folder in which the kubelet mounts volumes.
var MountFolders = []string{"volumes", "volume-subpaths", "volumeDevices"}

// otherVolumes are the plugins, besides that of emptyDirs, that keep their volumes on the kubelet's disk.
var otherVolumes = map[string]string{"kubernetes.io~configmap": OtherConfigMaps, "kubernetes.io~git-repo": OtherGitRepos}

// Identity is who a pod is. Only UID is always known.
type Identity struct{ UID, Namespace, Name string }

// Pod is what the disks show of a pod.
type Pod struct {
	Identity
	// Present is true while the kubelet has a folder for it.
	Present bool
	Folders []Folder
	Memory  []MemoryVolume
}

// Folder is one part of a pod, and all that is below it.
type Folder struct {
	Path string
	Kind api.PartKind
	Name string
	// ContainerID and Exited are for a layer and an ImageVolume.
	ContainerID string
	Exited      bool
	// Overlay is the device of the overlay that a layer is the upper folder of, or 0 while that is not mounted.
	Overlay stats.Device
}

// Input is what a search starts from.
type Input struct {
	Mounts  *stats.Table
	Layout  kubelet.Layout
	Runtime *cri.Client
	// Since is when any of these last changed.
	Since time.Time
}

// Finder searches the kubelet's and the runtime's folders. One goroutine may use it at a time.
type Finder struct {
	host       stats.Host
	cgroups    *kubelet.Cgroups
	containerd *containerd
	crio       crio
	// layers is every writable layer that was ever seen and still exists, by its folder.
	layers map[string]layer
	// bundles holds, for each mounted overlay, what containerd's bundle beside it says of its container.
	bundles map[mountedLayer]layer
	// criFolder is where containerd keeps the files of containers and sandboxes. It is empty until a bundle has shown it.
	criFolder string
	// modified is when the kubelet's folders of pods and of logs were last modified.
	modified [2]time.Time
	// listed has the subfolders of each folder that this search has listed, and listedBefore those of the last search.
	listed, listedBefore map[string][]string
}

// New returns a Finder. It calls learnt when the runtime has told it something that another search would show.
func New(host stats.Host, cgroups *kubelet.Cgroups, log *slog.Logger, learnt func()) *Finder {
	return &Finder{
		host: host, cgroups: cgroups, layers: map[string]layer{},
		containerd: newContainerd(host, log, learnt), crio: crio{hostMounts: cgroups.Kernel.Process(1, "mountinfo")},
	}
}

// Run asks the runtime what searches need to know, until ctx ends.
func (f *Finder) Run(ctx context.Context) { f.containerd.exited.Run(ctx) }

// Changed reports cheaply whether pods may have come or gone since its last call.
func (f *Finder) Changed(in Input) bool {
	before := f.modified
	for i, dir := range []string{path.Join(in.Layout.Root, "pods"), in.Layout.PodLogs} {
		f.modified[i] = time.Time{}
		if dir != "" && in.Mounts.KindOnPath(dir) == stats.Local {
			if info, err := os.Stat(f.host.Path(dir)); err == nil {
				f.modified[i] = info.ModTime()
			}
		}
	}
	// The result is not needed. The call starts a listing of exited containers if one is wanted and was put off by
	// listInterval.
	f.containerd.layers(in)
	return f.modified != before
}

// Search returns the pods in the order of their UIDs.
func (f *Finder) Search(in Input) []Pod {
	pods := podSet{}
	f.listed, f.listedBefore = map[string][]string{}, f.listed
	f.findPodFolders(in, pods)
	f.findLogs(in, pods)
	f.findLayers(in, f.containerd.layers(in), pods)
	list := make([]Pod, 0, len(pods))
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		p := pods[uid]
		slices.SortFunc(p.Folders, func(a, b Folder) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
		list = append(list, *p)
	}
	return list
}

type podSet map[string]*Pod

// of returns the pod with that UID, having added it, or any name that it lacked.
func (s podSet) of(id Identity) *Pod {
	p := s[id.UID]
	if p == nil {
		p = &Pod{Identity: id}
		s[id.UID] = p
	}
	p.Namespace, p.Name = cmp.Or(p.Namespace, id.Namespace), cmp.Or(p.Name, id.Name)
	return p
}

func (f *Finder) findPodFolders(in Input, pods podSet) {
	all := path.Join(in.Layout.Root, "pods")
	for _, uid := range f.subfolders(in.Mounts, all) {
		p, dir := pods.of(Identity{UID: uid}), path.Join(all, uid)
		p.Present = true
		p.Folders = append(p.Folders, Folder{Path: dir, Kind: api.PartOther, Name: OtherPod})
		for _, plugin := range f.subfolders(in.Mounts, path.Join(dir, "volumes")) {
			if name, onDisk := otherVolumes[plugin]; onDisk {
				p.Folders = append(p.Folders, Folder{Path: path.Join(dir, "volumes", plugin), Kind: api.PartOther, Name: name})
			}
		}
		f.findEmptyDirs(in, p, path.Join(dir, emptyDirs))
	}
}

func (f *Finder) findEmptyDirs(in Input, p *Pod, dir string) {
	names := f.subfolders(in.Mounts, dir)
	if len(names) > MaxEmptyDirs {
		p.Folders = append(p.Folders, Folder{Path: dir, Kind: api.PartEmptyDir, Name: AllEmptyDirs})
		return
	}
	for _, name := range names {
		// The kubelet mounts a filesystem on one that is backed by memory.
		root := path.Join(dir, name)
		if mount, _ := in.Mounts.Containing(root); mount.Point == root && inMemory(mount) {
			p.Memory = append(p.Memory, MemoryVolume{name, root})
		} else {
			p.Folders = append(p.Folders, Folder{Path: root, Kind: api.PartEmptyDir, Name: name})
		}
	}
}

func inMemory(m stats.Mount) bool {
	return m.FSType == "tmpfs" || m.FSType == "hugetlbfs" || m.FSType == "ramfs"
}

func (f *Finder) findLogs(in Input, pods podSet) {
	for _, entry := range f.subfolders(in.Mounts, in.Layout.PodLogs) {
		named, ok := kubelet.ParseLogFolder(entry)
		if !ok {
			continue
		}
		p, dir := pods.of(Identity{named.UID, named.Namespace, named.Name}), path.Join(in.Layout.PodLogs, entry)
		for _, container := range f.subfolders(in.Mounts, dir) {
			p.Folders = append(p.Folders, Folder{Path: path.Join(dir, container), Kind: api.PartLogs, Name: container})
		}
	}
}

// subfolders lists the folders in dir. It leaves out links, and does not stat the entries, since a
// filesystem that hangs may be mounted on one.
func (f *Finder) subfolders(mounts *stats.Table, dir string) []string {
	if dir == "" || mounts.KindOnPath(dir) != stats.Local {
		return nil
	}
	entries, err := os.ReadDir(f.host.Path(dir))
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	// Most pods have no emptyDirs, and any folder may go meanwhile. Any other failure does not show that a folder has gone.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		names = f.listedBefore[dir]
	}
	f.listed[dir] = names
	return names
}
