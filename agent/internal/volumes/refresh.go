package volumes

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
	"github.com/plimsoll-io/plimsoll/stats"
)

// refresh brings the volumes up to date with the kubelet's folders and the Node's status. With an error
// it has still done what it could.
func (t *Tracker) refresh(node source.Facts) error {
	found, err := kubelet.ReadVolumes(t.opts.Host, node.Kubelet.Root, node.Mounts)
	left, next := leftovers(node)
	found, t.nextLeftover = append(splitInline(found, node.Cluster, t.volumes), left...), next
	before := make(map[*trackedVolume]kubelet.Volume, len(t.volumes))
	for _, vol := range t.volumes {
		before[vol] = vol.onNode
		// After an error, a volume may be missing from found merely because its folder could not be read. While it is still
		// mounted it keeps what was known of it, or it would pass for released. All others are filled in anew below.
		wasMissed := err != nil && !slices.ContainsFunc(found, vol.is)
		keepsLastReading := wasMissed && slices.ContainsFunc(vol.onNode.Mounts(), node.Mounts.Visible)
		if !keepsLastReading {
			vol.onNode = kubelet.Volume{}
		}
	}
	for _, v := range found {
		vol := t.volumeOf(v)
		vol.takeNamesOf(v)
		vol.onNode = merge(vol.onNode, v)
		// A new mount may be for a pod that the API server has yet to show (see endWaitForPod). But some mounts only look new:
		// all of them at the first reading, and a node-local volume's, which is not found until its pod is done (see leftovers).
		onlyLooksNew := !t.refreshed || kubelet.IsNodeLocal(v.Driver)
		if !onlyLooksNew && hasNewMount(before[vol], v) {
			vol.awaitsPodSince = node.Now
		}
	}
	t.refreshed = true
	t.readNodeStatus(node)
	for _, vol := range t.volumes {
		t.identify(node, vol)
	}
	t.noteSharedDevices()
	return err
}

// noteSharedDevices marks each volume whose device another volume is mounted from, as with two folders of one disk.
func (t *Tracker) noteSharedDevices() {
	mountedFrom := map[stats.Device]int{}
	for _, vol := range t.volumes {
		if vol.onNode.Mounted() {
			mountedFrom[vol.Storage.Device]++
		}
	}
	for _, vol := range t.volumes {
		others := mountedFrom[vol.Storage.Device]
		if vol.onNode.Mounted() {
			others-- // It has counted itself.
		}
		vol.sharesDevice = others > 0
	}
}

// volumeOf returns the tracked volume that v is, and starts to track it if it is new.
func (t *Tracker) volumeOf(v kubelet.Volume) *trackedVolume {
	if i := slices.IndexFunc(t.volumes, func(vol *trackedVolume) bool { return vol.is(v) }); i >= 0 {
		return t.volumes[i]
	}
	t.volumes = append(t.volumes, &trackedVolume{})
	return t.volumes[len(t.volumes)-1]
}

// hasNewMount reports whether a volume has been staged or given to a pod since it was last seen.
func hasNewMount(before, now kubelet.Volume) bool {
	return len(before.Staging.Mounts) == 0 && len(now.Staging.Mounts) > 0 ||
		slices.ContainsFunc(now.PodUIDs(), func(uid string) bool { return !slices.Contains(before.PodUIDs(), uid) })
}

// merge joins two entries that are one volume. When a vol_data.json is lost, the kubelet's folders can list a volume's
// staging mount and its mounts in pods' folders as separate entries. The result has the mounts and folders of both, and
// the names of b. Those of a are in the trackedVolume already.
func merge(a, b kubelet.Volume) kubelet.Volume {
	b.Publications = slices.Concat(a.Publications, b.Publications)
	if b.Staging.Path == "" {
		b.Staging = a.Staging
	}
	return b
}

// readNodeStatus notes which CSI volumes the Node's status lists as in use and as attached.
func (t *Tracker) readNodeStatus(node source.Facts) {
	if node.Cluster.Node == nil {
		return
	}
	for _, vol := range t.volumes {
		vol.listedInUse, vol.attached = false, false
	}
	listed := func(name string) *trackedVolume {
		driver, handle, ok := kube.ParseUniqueName(name)
		if !ok {
			return &trackedVolume{} // It is not a CSI volume, so what is noted of it is thrown away.
		}
		v := kubelet.Volume{Driver: driver, Handle: handle}
		v.Staging.Path = kubelet.StagingPath(node.Kubelet.Root, driver, handle)
		vol := t.volumeOf(v)
		vol.Driver, vol.Handle, vol.Attachable = driver, handle, true
		return vol
	}
	for _, name := range node.Cluster.Node.Status.VolumesInUse {
		listed(string(name)).listedInUse = true
	}
	for _, attached := range node.Cluster.Node.Status.VolumesAttached {
		listed(string(attached.Name)).attached = true
	}
}

// identify notes which device and filesystem a volume is mounted from. Once the mounts are gone nothing else tells
// that, and it is needed to see whether the filesystem is still active.
func (t *Tracker) identify(node source.Facts, vol *trackedVolume) {
	mounts := vol.onNode.Mounts()
	if vol.Block {
		// A driver may stage a raw volume on a filesystem of its own, which is not the volume. So the staging mounts,
		// which come first, are skipped.
		mounts = mounts[len(vol.onNode.Staging.Mounts):]
	}
	if len(mounts) == 0 || vol.Storage.Is(mounts[0]) && t.examiner.SameDisk(vol.Storage) {
		return
	}
	vol.Storage = t.examiner.Identify(mounts[0], vol.Block)
	vol.HostMounted = isHostMounted(node, vol)
}

// isHostMounted reports whether a volume is a bind mount of a filesystem that the host has mounted anyway, such as a folder
// of /mnt/disks. That filesystem stays active after the release, and nothing is wrong with that.
func isHostMounted(node source.Facts, vol *trackedVolume) bool {
	switch {
	case vol.Staged, vol.Block:
		// The filesystem was mounted for this volume, or there is none.
		return false
	case vol.Driver == kubelet.LocalPlugin:
		return true
	case vol.Attachable:
		// Its disk is to be detached, so a mount elsewhere on the host is in the way of the release.
		return false
	}
	return mountedOutside(node, vol.Storage)
}

// mountedOutside reports whether the host has a filesystem mounted anywhere but in a pod's folder,
// under whichever path the kubelet's root shows.
func mountedOutside(node source.Facts, s evidence.Storage) bool {
	return slices.ContainsFunc(node.Mounts.Mounts, func(m stats.Mount) bool {
		return m.Device == s.Device && !strings.Contains(m.Point, "/volumes/kubernetes.io~") && !strings.Contains(m.Point, "/volume-subpaths/")
	})
}
