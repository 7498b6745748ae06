package evidence

import (
	"path"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file sorts mounts by what they have to do with one volume. It goes by devices and the mount tree, since one
// mount can show under many paths. A new mount namespace starts with a copy of each of the host's mounts, and
// propagation makes more copies. mounts.go turns the result into evidence.

// relation is what a mount in any namespace has to do with a volume.
type relation int

const (
	unrelated relation = iota
	// own is a mount that the kubelet should remove, or a copy of one in another namespace.
	own
	// nested is mounted inside an own mount.
	nested
	// extra is another mount of the volume on the host, or a copy of one.
	extra
	// foreign is a mount of the volume that the host's table knows nothing of.
	foreign
)

// mountKey is the same for a mount and its copies: it is the folder that they cover, and the device that they show.
type mountKey struct {
	site   fspath.Place
	device stats.Device
}

func keyOf(m holders.Mount) mountKey { return mountKey{m.Site, m.Device} }

// mountView sorts the host's mounts by what they have to do with one volume.
type mountView struct {
	storage Storage
	// exclusive is true if nothing should be left of the filesystem after the release, so that any mount of it is in
	// the way.
	exclusive bool
	// all are the host's mounts of the volume's filesystem, whichever of its folders they show.
	all []holders.Mount
	// own, nested and extra are the host's mounts with those relations.
	own, nested, extra []holders.Mount
	relations          map[mountKey]relation
	// copies are the IDs of the mounts that go away with those in nested.
	copies map[int]bool
}

// viewMounts sorts the host's mounts for one target.
func viewMounts(t Target, host []holders.Mount, kubeletRoot string) mountView {
	v := mountView{storage: t.Storage, exclusive: t.Exclusive, relations: map[mountKey]relation{}, copies: map[int]bool{}}
	// Something else may be mounted at one of the kubelet's mount points too, and is not the volume's own mount.
	isOwnID := map[int]bool{}
	for _, m := range t.Volume.Mounts() {
		isOwnID[m.ID] = v.shows(m)
	}
	for _, m := range host {
		if isOwnID[m.ID] {
			v.own, v.relations[keyOf(m)] = append(v.own, m), own
		}
		if m.Device == t.Storage.Device && !t.Storage.Raw {
			v.all = append(v.all, m)
		}
	}
	v.addNested(host, isOwnID)
	if len(v.own) == 0 && kubelet.IsNodeLocal(t.Volume.Driver) {
		v.addMountsInside(t.Volume.Publications, host)
	}
	for _, m := range v.all {
		// relation calls a mount foreign until it is noted here. Since this one is on the host, it is extra.
		if v.relation(m) == foreign || t.Phase == api.PhaseUnstage && v.blocksUnstage(m, kubeletRoot) {
			v.extra, v.relations[keyOf(m)] = append(v.extra, m), extra
		}
	}
	return v
}

// addNested walks down the mount tree from the volume's own mounts, and notes all that it finds.
func (v *mountView) addNested(host []holders.Mount, isOwnID map[int]bool) {
	children := map[int][]holders.Mount{}
	for _, m := range host {
		children[m.Parent] = append(children[m.Parent], m)
	}
	for queue := slices.Clone(v.own); len(queue) > 0; queue = queue[1:] {
		for _, m := range children[queue[0].ID] {
			// The root of the mount tree can be its own parent, and an own mount that is stacked on another is in the queue already.
			if m.ID == m.Parent || isOwnID[m.ID] {
				continue
			}
			// With shared propagation, a tmpfs that is mounted in the pod's mount of the volume also shows in the
			// staging mount, and one unmount clears both. So only the first of them is listed.
			if v.relations[keyOf(m)] == unrelated || !m.Propagates {
				v.nested = append(v.nested, m)
			} else {
				v.copies[m.ID] = true
			}
			v.relations[keyOf(m)], queue = nested, append(queue, m)
		}
	}
}

// addMountsInside finds what is nested in a volume that is a plain folder, as an emptyDir on disk is.
func (v *mountView) addMountsInside(publications []kubelet.Publication, host []holders.Mount) {
	for _, p := range publications {
		for _, m := range host {
			if _, inside := stats.Beneath(p.Path, m.Point); inside {
				v.nested, v.relations[keyOf(m)] = append(v.nested, m), nested
			}
		}
	}
}

// blocksUnstage reports whether the kubelet refuses to unstage because of m, as it does for any other mount of the same
// root. Mounts beneath the kubelet's root are left out: they belong to other volumes that share the superblock.
func (v mountView) blocksUnstage(m holders.Mount, kubeletRoot string) bool {
	return len(v.own) > 0 && m.Root == v.storage.Root && v.relation(m) == unrelated &&
		!slices.ContainsFunc(v.all, func(o holders.Mount) bool {
			_, beneath := stats.Beneath(kubeletRoot, o.Point)
			return beneath && keyOf(o) == keyOf(m)
		})
}

// shows reports whether a mount shows any of the volume's files.
func (v mountView) shows(m stats.Mount) bool {
	if v.storage.Raw {
		return v.storage.Is(m) || path.Base(deviceNode(m)) == v.storage.Disk
	}
	_, within := stats.Beneath(v.storage.Root, m.Root)
	return m.Device == v.storage.Device && (within || v.storage.Root == m.Root)
}

// relation tells what a mount of any namespace has to do with the volume. A copy has the relation of the host's mount.
func (v mountView) relation(m holders.Mount) relation {
	if r := v.relations[keyOf(m)]; r != unrelated {
		return r
	}
	if v.exclusive && !v.storage.Raw && v.shows(m.Mount) {
		return foreign
	}
	return unrelated
}
