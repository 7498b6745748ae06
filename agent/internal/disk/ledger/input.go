package ledger

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
)

// input is what the agent's loop hands to the gatherer (gather.go) at each tick. An unchanged mount table keeps its
// pointer, so tables are compared with ==.
type input struct {
	source.Facts
	volumes []api.Volume
}

// hasNewsSince reports whether anything differs that a Map is made from.
func (in *input) hasNewsSince(last *input) bool {
	sameVolume := func(a, b api.Volume) bool {
		return a.Claim == b.Claim && a.Inline == b.Inline && len(a.Mountpoints) == len(b.Mountpoints)
	}
	if last == nil || in.movesPodsSince(last) {
		return true
	}
	clusterChanged := in.Cluster.Changes != last.Cluster.Changes || in.Cluster.Current() != last.Cluster.Current()
	return clusterChanged || !slices.EqualFunc(in.volumes, last.volumes, sameVolume)
}

// movesPodsSince reports whether pods may have other folders. A container that starts or exits changes the mount table.
func (in *input) movesPodsSince(last *input) bool {
	return last == nil || in.Mounts != last.Mounts || in.Kubelet.Layout != last.Kubelet.Layout || in.Kubelet.Runtime != last.Kubelet.Runtime
}

// nodeDisks returns the local filesystems that the kubelet and the runtime keep their data on.
func (in *input) nodeDisks() (devices []stats.Device) {
	for _, dir := range in.Kubelet.Folders() {
		mount, found := in.Mounts.Containing(dir)
		if found && in.Mounts.KindOnPath(dir) == stats.Local && !slices.Contains(devices, mount.Device) {
			devices = append(devices, mount.Device)
		}
	}
	return devices
}

func (in *input) isNodeDisk(device stats.Device) bool { return slices.Contains(in.nodeDisks(), device) }

// folderOf returns the folder on a node disk that a mounted volume shows, or "" if the volume is anything else.
func (in *input) folderOf(v api.Volume) string {
	// A volume can have several mounts, and that of a subPath shows only a subfolder. The one with the shortest Root
	// shows it all.
	var widest stats.Mount
	for _, point := range v.Mountpoints {
		if mount, _ := in.Mounts.Containing(point); mount.Point == point && (widest.Root == "" || len(mount.Root) < len(widest.Root)) {
			widest = mount
		}
	}
	if widest.Root == "" || !in.isNodeDisk(widest.Device) {
		return ""
	}
	dir, _ := fspath.New(in.Mounts, widest.Device).ToHost(widest.Root)
	return dir
}

// withInlineVolumes adds to the pods their inline CSI volumes that are folders on a node disk. A driver might also
// mount a shared folder that outlasts the pod, which is not the pod's usage. So a folder counts only if its path has
// the volume's handle in it.
func (in *input) withInlineVolumes(pods []podfolders.Pod) []podfolders.Pod {
	pods = slices.Clone(pods)
	for _, v := range in.volumes {
		if v.Inline == "" || v.Handle == "" || len(v.Mountpoints) == 0 {
			continue
		}
		i := slices.IndexFunc(pods, func(p podfolders.Pod) bool { return strings.Contains(v.Mountpoints[0], "/pods/"+p.UID+"/") })
		if mount, _ := in.Mounts.Containing(v.Mountpoints[0]); i < 0 || !strings.Contains(mount.Root, v.Handle) {
			continue
		}
		if dir := in.folderOf(v); dir != "" {
			pods[i].Folders = append(slices.Clone(pods[i].Folders), podfolders.Folder{Path: dir, Kind: api.PartInlineVolume, Name: v.Inline})
		}
	}
	return pods
}
