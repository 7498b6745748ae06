package kubelet

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/stats"
)

// This file finds the volumes in the kubelet's root, which is laid out as follows. A * marks where a volume is mounted,
// and CSI stands for plugins/kubernetes.io/csi.
//
//	pods/UID/volumes/PLUGIN/NAME *                   an in-tree volume, published for a pod
//	pods/UID/volumes/kubernetes.io~csi/NAME/mount *  a CSI volume, published for a pod
//	pods/UID/volume-subpaths/NAME/CONTAINER/N *      a subPath of either
//	CSI/DRIVER/HASH/globalmount *                    a CSI volume, staged for the node
//	CSI/volumeDevices/staging/NAME *                 a raw block volume, staged
//	CSI/volumeDevices/publish/NAME/UID *             the same, published by its driver
//	CSI/volumeDevices/NAME/dev/UID *                 the same, bound again by the kubelet
//	plugins/kubernetes.io/PLUGIN/... *               an in-tree volume, staged
//
// A CSI volume's metadata, vol_data.json, has its driver and handle. It lies beside "mount" and "globalmount". A crash
// can lose it, and such a volume is the likeliest to be stuck, so each step has another way to tell which volume it has
// met.

// ReadVolumes lists the volumes beneath the kubelet's root. With an error it also returns what it could
// find, which may not be all.
func ReadVolumes(host stats.Host, kubeletRoot string, mounts *stats.Table) ([]Volume, error) {
	if kubeletRoot == "" {
		return nil, nil
	}
	if mounts.KindOnPath(kubeletRoot) != stats.Local {
		return nil, fmt.Errorf("the kubelet's root %s is on a network or FUSE mount, which could hang", kubeletRoot)
	}
	r := reader{folders: folders{host: host, table: mounts}, root: kubeletRoot, at: map[string][]stats.Mount{}}
	for _, m := range mounts.Mounts {
		if _, ok := stats.Beneath(kubeletRoot, m.Point); ok {
			r.mounts = append(r.mounts, m)
			r.at[m.Point] = append(r.at[m.Point], m)
		}
	}
	for _, uid := range r.list(path.Join(r.root, "pods")) {
		r.readPod(uid)
	}
	r.readStaged()
	r.readBlock()
	r.findInTreeStaging()
	r.findSubPaths()

	volumes := make([]Volume, len(r.volumes))
	for i, v := range r.volumes {
		volumes[i] = *v
	}
	if r.err != nil {
		return volumes, fmt.Errorf("read the kubelet's folders: %w", r.err)
	}
	return volumes, nil
}

// reader gathers the volumes. One volume shows in several folders (in each of its pods', and where it is
// staged), so each step either finds a volume that an earlier step added, or adds it.
type reader struct {
	folders
	root string
	// mounts are those beneath root, and at has them by mount point.
	mounts  []stats.Mount
	at      map[string][]stats.Mount
	volumes []*Volume
}

func (r *reader) place(p string) Place { return Place{Path: p, Mounts: r.at[p]} }

// find returns the first volume that matches, or nil.
func (r *reader) find(matches func(*Volume) bool) *Volume {
	if i := slices.IndexFunc(r.volumes, matches); i >= 0 {
		return r.volumes[i]
	}
	return nil
}

// add returns the known volume that is the same as v, by driver and handle or else by PV, and fills in
// the names that it lacked. If there is none, it adds v.
func (r *reader) add(v Volume) *Volume {
	known := r.find(func(o *Volume) bool {
		if v.Handle != "" && o.Handle != "" {
			return v.Driver == o.Driver && v.Handle == o.Handle
		}
		inTree := func(driver string) bool { return strings.HasPrefix(driver, inTreePrefix) }
		isSamePV := v.PV != "" && v.PV == o.PV && !v.Inline && !o.Inline
		// A CSI volume that has lost its metadata has no driver, so two that may be CSI need not agree on it.
		driversFit := v.Driver == o.Driver || !inTree(v.Driver) && !inTree(o.Driver)
		return isSamePV && driversFit
	})
	if known == nil {
		r.volumes = append(r.volumes, &v)
		return &v
	}
	known.PV, known.Driver, known.Handle = cmp.Or(known.PV, v.PV), cmp.Or(known.Driver, v.Driver), cmp.Or(known.Handle, v.Handle)
	return known
}

// readPod finds the volumes in pods/UID/volumes/PLUGIN/NAME.
func (r *reader) readPod(uid string) {
	dir := path.Join(r.root, "pods", uid, "volumes")
	for _, folder := range r.list(dir) {
		plugin := unescape(folder)
		if IsNodeLocal(plugin) {
			continue
		}
		for _, name := range r.list(path.Join(dir, folder)) {
			own := path.Join(dir, folder, name)
			found, place := Volume{PV: unescape(name), Driver: plugin}, r.place(own)
			if plugin == csiPlugin {
				place = r.place(path.Join(own, "mount"))
				data := r.metadata(own, &place)
				found.Driver, found.Handle, found.Inline = data.Driver, data.Handle, data.Mode == "Ephemeral"
			}
			v := r.add(found)
			v.Publications = append(v.Publications, Publication{Place: place, PodUID: uid})
		}
	}
}

// readStaged finds the CSI volumes that are staged with a filesystem.
func (r *reader) readStaged() {
	const byName = "pv" // the layout before Kubernetes 1.24
	for _, driver := range r.list(csiDir(r.root)) {
		if driver == "volumeDevices" {
			continue
		}
		for _, name := range r.list(path.Join(csiDir(r.root), driver)) {
			dir := path.Join(csiDir(r.root), driver, name)
			place := r.stagingPlace(path.Join(dir, "globalmount"))
			data := r.metadata(dir, &place)
			found := Volume{Driver: cmp.Or(data.Driver, driver), Handle: data.Handle}
			if driver == byName {
				found.PV, found.Driver = name, data.Driver
			}
			// Look for the volume among those found in the pods' folders, without relying on the metadata here. One
			// whose handle is known has a known staging path. One that has lost its own metadata is recognized by
			// showing the same files.
			v := r.find(func(v *Volume) bool {
				if v.Handle != "" {
					return StagingPath(r.root, v.Driver, v.Handle) == place.Path
				}
				return v.Driver == "" && v.Staging.Path == "" && v.sharesFiles(place.Mounts)
			})
			if v == nil {
				v = r.add(found)
			}
			v.Driver, v.Handle = cmp.Or(v.Driver, found.Driver), cmp.Or(v.Handle, found.Handle)
			if len(v.Staging.Mounts) == 0 {
				v.Staging = place
			}
		}
	}
}

// stagingPlace allows for drivers that mount one level below the path that they are given.
func (r *reader) stagingPlace(p string) Place {
	place := r.place(p)
	if len(place.Mounts) == 0 {
		for _, m := range r.mounts {
			if len(below(p, m.Point)) == 1 {
				place.Mounts = append(place.Mounts, m)
			}
		}
	}
	return place
}

// readBlock finds raw block volumes, which the kubelet binds once for the driver and once for itself.
func (r *reader) readBlock() {
	dir := path.Join(csiDir(r.root), "volumeDevices")
	for _, name := range r.list(dir) {
		if name == "staging" || name == "publish" {
			continue
		}
		staging := r.stagingPlace(path.Join(dir, "staging", name))
		data := r.metadata(path.Join(dir, name, "data"), &staging)
		v := r.add(Volume{PV: unescape(name), Driver: data.Driver, Handle: data.Handle, Block: true})
		v.Staging = staging
		r.publishBlock(v, path.Join(dir, "publish", name), path.Join(dir, name, "dev"))
	}
	dir = path.Join(r.root, "plugins", "kubernetes.io~local-volume", "volumeDevices")
	for _, name := range r.list(dir) {
		r.publishBlock(r.add(Volume{PV: name, Driver: LocalPlugin, Block: true}), path.Join(dir, name))
	}
}

// publishBlock adds the pods to which a block volume is bound. Each has a file in dirs named by its UID.
func (r *reader) publishBlock(v *Volume, dirs ...string) {
	for _, dir := range dirs {
		for _, uid := range r.list(dir) {
			p := v.publication(uid)
			p.Path = cmp.Or(p.Path, path.Join(dir, uid))
			p.Mounts = append(p.Mounts, r.at[path.Join(dir, uid)]...)
		}
	}
}

// publication returns the volume's publication for a pod, having added it if there was none.
func (v *Volume) publication(uid string) *Publication {
	i := slices.Index(v.PodUIDs(), uid)
	if i < 0 {
		i, v.Publications = len(v.Publications), append(v.Publications, Publication{PodUID: uid})
	}
	return &v.Publications[i]
}

// findInTreeStaging finds the mounts that iSCSI, Fibre Channel and local block devices have in their
// plugin's folder.
func (r *reader) findInTreeStaging() {
	for _, m := range r.mounts {
		// The mount is at PLUGIN/NAME or PLUGIN/FOLDER/NAME. CSI and raw block volumes have been read already.
		parts := below(path.Join(r.root, "plugins", inTreePrefix), m.Point)
		if len(parts) < 2 || len(parts) > 3 || parts[0] == "csi" || parts[1] == "volumeDevices" {
			continue
		}
		plugin, place := inTreePrefix+parts[0], r.place(m.Point)
		v := r.find(func(v *Volume) bool { return v.Driver == plugin && v.sharesFiles(place.Mounts) })
		switch {
		case v != nil:
		case plugin == LocalPlugin:
			v = r.add(Volume{PV: path.Base(m.Point), Driver: plugin})
		default:
			v = r.add(Volume{Handle: path.Base(m.Point), Driver: plugin})
		}
		if v.Staging.Path == "" {
			v.Staging = place
		}
	}
}

// findSubPaths adds each subPath mount to its volume, which may have no other mount left.
func (r *reader) findSubPaths() {
	mountedOutsideSubPaths := map[stats.Device]bool{}
	for _, m := range r.table.Mounts {
		if !strings.Contains(m.Point, "/volume-subpaths/") {
			mountedOutsideSubPaths[m.Device] = true
		}
	}
	for _, m := range r.mounts {
		sub, ok := ParseSubPath(r.root, m.Point)
		if !ok {
			continue
		}
		v := r.find(func(v *Volume) bool { return v.PV == sub.Volume && slices.Contains(v.PodUIDs(), sub.PodUID) })
		if v == nil {
			v = r.find(func(v *Volume) bool { return v.Staging.Path != "" && v.sharesFiles([]stats.Mount{m}) })
		}
		// A subPath of no known volume is all that is left of one, if it is the last mount of a block device. The
		// subPath of an emptyDir, a ConfigMap or a host path is not, since its filesystem is mounted elsewhere too.
		if v == nil && !mountedOutsideSubPaths[m.Device] && strings.HasPrefix(m.Source, "/dev/") {
			v = r.add(Volume{PV: sub.Volume})
		}
		if v != nil {
			v.PV = cmp.Or(v.PV, sub.Volume)
			p := v.publication(sub.PodUID)
			p.SubPaths = append(p.SubPaths, m)
		}
	}
}

// StagedDrivers returns the CSI drivers for which the kubelet has ever staged a volume.
func StagedDrivers(host stats.Host, kubeletRoot string, mounts *stats.Table) []string {
	names := (&folders{host: host, table: mounts}).list(csiDir(kubeletRoot))
	return slices.DeleteFunc(names, func(name string) bool { return name == "pv" || name == "volumeDevices" })
}
