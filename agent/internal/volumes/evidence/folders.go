package evidence

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// This file looks in the kubelet's folders for two things that keep it from finishing with a volume: a vol_data.json
// that it cannot use, and files in a mount point that it has to remove.

// readPlaces looks at the mount points that the kubelet is trying to clear in this phase: those in the pods' folders
// for Unpublish, and otherwise the staging folder.
func (e *examination) readPlaces() {
	places := []kubelet.Place{e.Volume.Staging}
	if e.Phase == api.PhaseUnpublish && !e.Volume.Block { // A raw volume has its only vol_data.json where it is staged.
		places = nil
		for _, p := range e.Volume.Publications {
			places = append(places, p.Place)
		}
	}
	for _, place := range places {
		if place.MetadataProblem != "" {
			e.found.Metadata = append(e.found.Metadata, causes.Metadata{
				Path: place.Metadata, Problem: place.MetadataProblem,
				Skipped: e.Phase == api.PhaseUnstage && !e.Volume.Block && place.MetadataProblem == kubelet.MetadataMissing,
			})
		}
		if e.shouldBeEmpty(place) {
			e.readStrayFiles(place.Path)
		}
	}
}

// shouldBeEmpty reports whether any file in a place would be in the kubelet's way.
func (e *examination) shouldBeEmpty(place kubelet.Place) bool {
	isBareFolder := place.Path != "" && len(place.Mounts) == 0 && !e.Volume.Block
	// Some drivers keep a file in the staging folder until they have unmapped the device, and would skip the unmap if
	// it were moved. So files there count only once the kubelet has complained that the folder is not empty.
	mayBeDriversFiles := e.Phase == api.PhaseUnstage && !e.kubeletLogged(unix.ENOTEMPTY)
	// The files in the folder of an emptyDir or the like are the volume itself.
	return isBareFolder && !mayBeDriversFiles && !kubelet.IsNodeLocal(e.Volume.Driver)
}

// readStrayFiles adds a mount point to the evidence if it has files in it.
func (e *examination) readStrayFiles(dir string) {
	names := e.namesBeneath(dir)
	// Some drivers, such as Ceph RBD, mount at a folder that is named after the handle, inside the staging folder. That
	// folder is then the mount point, and no stray file.
	if e.Phase == api.PhaseUnstage && slices.Contains(names, e.Volume.Handle) {
		dir = path.Join(dir, e.Volume.Handle)
		names = e.namesBeneath(dir)
	}
	if len(names) > 0 {
		// The remedy moves ROOT/pods/UID/... to ROOT/rescued-pods-UID-..., where the kubelet leaves it alone.
		rest := strings.TrimPrefix(dir, e.node.Kubelet.Root)
		aside := path.Join(e.node.Kubelet.Root, "rescued"+strings.ReplaceAll(rest, "/", "-"))
		e.found.NonEmpty = append(e.found.NonEmpty, causes.NonEmptyMountpoint{Dir: dir, Names: names, MoveTo: aside})
	}
}

// namesBeneath returns a few of the names in a mount point, unless something has been mounted there.
func (e *examination) namesBeneath(dir string) []string {
	const examples = 5
	parent, err := dirfd.Open(e.host.Path(path.Dir(dir)), "")
	if err != nil {
		return nil
	}
	defer parent.Close()
	fd, err := parent.Sub(path.Base(dir))
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), dir)
	defer file.Close()
	names, _ := file.Readdirnames(examples)
	slices.Sort(names)
	return names
}
