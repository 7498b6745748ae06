package podfolders

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file finds each container's writable layer, which is the upper folder of the overlay that is its root.
//
// While a container runs, the mount table names that folder. With containerd, the mount point is BUNDLE/rootfs, and
// BUNDLE/config.json, the OCI runtime spec, says whose container it is. After the container exits, the mount and the
// bundle go, but the layer stays on the disk. Layers that were never seen mounted come from containerd.go and crio.go.

// maxRuntimeFile bounds what is read of a runtime's JSON file.
const maxRuntimeFile = 16 << 20

// layer is a container's writable layer. A sandbox's has no container, and is not counted.
type layer struct {
	pod           Identity
	container, id string
	// upper is its folder, free of links.
	upper   string
	created time.Time
	// sandbox is the ID of its sandbox, and shm the tmpfs that the runtime has made for its /dev/shm, if its bundle was seen.
	sandbox, shm string
}

type mountedLayer struct{ point, upperdir string }

// findLayers adds each writable layer to its pod. A layer is remembered from when it is first seen, in
// a mount or in a runtime's list, until its folder is deleted.
func (f *Finder) findLayers(in Input, exited map[string]layer, pods podSet) {
	overlays := f.readMounts(in)
	for _, l := range slices.AppendSeq(f.crio.layers(f.host, in, overlays), maps.Values(exited)) {
		if _, known := f.layers[l.upper]; !known {
			f.layers[l.upper] = l
		}
	}
	// Forget the layers of no pod's container, and those whose folders are gone. A mounted one needs no look, and one
	// that is not on a local filesystem gets none, since that could hang.
	maps.DeleteFunc(f.layers, func(upper string, l layer) bool {
		if l.container == "" || l.pod.UID == "" {
			return true
		}
		if overlays[upper] != 0 || in.Mounts.KindOnPath(upper) != stats.Local {
			return false
		}
		_, err := os.Lstat(f.host.Path(upper))
		return errors.Is(err, fs.ErrNotExist)
	})

	// A restarted container has several layers. The one that runs, or else the newest, gets the container's
	// name, and the others get their IDs added to it.
	runningFirst := func(l layer) int {
		if overlays[l.upper] != 0 {
			return 0
		}
		return 1
	}
	newestFirst := slices.SortedFunc(maps.Values(f.layers), func(a, b layer) int {
		return cmp.Or(cmp.Compare(runningFirst(a), runningFirst(b)), b.created.Compare(a.created), cmp.Compare(a.id, b.id))
	})
	named := map[[2]string]bool{}
	for _, l := range newestFirst {
		name, key := l.container, [2]string{l.pod.UID, l.container}
		if named[key] {
			name += "@" + l.id[:min(len(l.id), 12)]
		}
		named[key] = true
		p := pods.of(l.pod)
		own := Folder{Path: l.upper, Overlay: overlays[l.upper], Kind: api.PartLayer, Name: name, ContainerID: l.id, Exited: overlays[l.upper] == 0}
		p.Folders = append(p.Folders, own)
		f.findRuntimeFolders(in, p, own, l.sandbox)
		if shm := (MemoryVolume{api.SharedMemory, l.shm}); l.shm != "" && !own.Exited && !slices.Contains(p.Memory, shm) {
			p.Memory = append(p.Memory, shm)
		}
	}
}

// findRuntimeFolders adds what else containerd lets a container write in: its image's VOLUMEs, and its sandbox's
// resolv.conf and hostname.
func (f *Finder) findRuntimeFolders(in Input, p *Pod, layer Folder, sandbox string) {
	if f.criFolder == "" {
		return
	}
	volumes := layer
	volumes.Path, volumes.Kind, volumes.Overlay = path.Join(f.criFolder, "containers", layer.ContainerID, "volumes"), api.PartImageVolume, 0
	if len(f.subfolders(in.Mounts, volumes.Path)) > 0 {
		p.Folders = append(p.Folders, volumes)
	}
	files := Folder{Path: path.Join(f.criFolder, "sandboxes", sandbox), Kind: api.PartOther, Name: OtherSandbox}
	if sandbox != "" && !slices.ContainsFunc(p.Folders, func(other Folder) bool { return other.Kind == files.Kind && other.Name == files.Name }) {
		p.Folders = append(p.Folders, files)
	}
}

// readMounts learns the layers of running containerd containers, and returns every overlay's device
// by its upper folder.
func (f *Finder) readMounts(in Input) map[string]stats.Device {
	overlays, bundles := map[string]stats.Device{}, map[mountedLayer]layer{}
	for _, m := range slices.Concat(in.Mounts.Mounts, f.crio.privateMounts(in)) {
		if m.FSType != "overlay" {
			continue
		}
		upperdir, writable := m.SuperOption("upperdir")
		if !writable || !path.IsAbs(upperdir) || in.Mounts.KindOnPath(upperdir) != stats.Local {
			continue
		}
		key := mountedLayer{m.Point, upperdir}
		l, known := f.bundles[key]
		if !known {
			var err error
			if bundle, name := path.Split(m.Point); name == "rootfs" && in.Mounts.KindOnPath(bundle) == stats.Local {
				l, err = f.readBundle(bundle)
			}
			upper, linkErr := f.host.Resolve(upperdir)
			if linkErr != nil {
				continue
			}
			// A bundle that could not be read is not remembered, so the next search tries again.
			l.upper, known = upper, err == nil
		}
		overlays[l.upper] = m.Device
		if known {
			bundles[key] = l
		}
		if l.container != "" {
			f.layers[l.upper] = l
		}
	}
	f.bundles = bundles
	return overlays
}

// readBundle reads who a container is from the runtime spec that containerd keeps beside its root.
func (f *Finder) readBundle(bundle string) (layer, error) {
	var spec struct {
		Annotations map[string]string
		Linux       struct{ CgroupsPath string }
		Mounts      []struct{ Source string }
	}
	written, err := readJSON(f.host.Path(path.Join(bundle, "config.json")), &spec)
	const prefix = "io.kubernetes.cri."
	// The ID becomes part of a path. If the annotation is missing, Base gives ".", which the Trim below turns into "" for no sandbox.
	sandbox := path.Base(spec.Annotations[prefix+"sandbox-id"])
	var shm string
	// The sources of two of the container's mounts show where its /dev/shm is, and where containerd keeps its
	// sandboxes' files.
	for _, mount := range spec.Mounts {
		if strings.HasSuffix(mount.Source, "/sandboxes/"+sandbox+"/shm") {
			shm = mount.Source
		}
		if root, _, found := strings.Cut(mount.Source, "/"+cri.FilesFolder+"/sandboxes/"+sandbox+"/hostname"); found {
			f.criFolder, _ = f.host.Resolve(path.Join(root, cri.FilesFolder))
		}
	}
	// Older versions of containerd do not note the pod's UID.
	uid, _ := f.cgroups.Owner(spec.Linux.CgroupsPath)
	uid = cmp.Or(spec.Annotations[prefix+"sandbox-uid"], uid)
	return layer{
		pod:       Identity{uid, spec.Annotations[prefix+"sandbox-namespace"], spec.Annotations[prefix+"sandbox-name"]},
		container: spec.Annotations[prefix+"container-name"], id: path.Base(bundle), created: written, sandbox: strings.Trim(sandbox, "./"), shm: shm,
	}, err
}

// readJSON decodes a file, and returns when it was written.
func readJSON[T any](name string, into *T) (time.Time, error) {
	file, err := os.Open(name)
	if err != nil {
		return time.Time{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), json.NewDecoder(io.LimitReader(file, maxRuntimeFile)).Decode(into)
}
