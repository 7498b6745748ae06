package owners

import (
	"maps"
	"path"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
)

// managedFolders are those in which the kubelet and the runtime keep what they manage themselves.
func (m *mapper) managedFolders() []string {
	return append([]string{path.Join(m.Layout.Root, "pods"), m.Layout.PodLogs}, m.Inventory.Folders...)
}

// addHostPaths gives each folder that a live pod mounts as a hostPath a line in the ledger, with the pods that mount
// it. It leaves out a folder as wide as / or /var/log, and the kubelet's and the runtime's own folders: a pod that
// mounts one of those is not why it is large. A path inside a part of a pod, such as an emptyDir, stays in that pod's
// usage.
func (m *mapper) addHostPaths() {
	mountedBy := map[string][]string{}
	for _, pod := range m.Cluster.Pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath != nil && !kube.Finished(pod) {
				mountedBy[volume.HostPath.Path] = append(mountedBy[volume.HostPath.Path], pod.Namespace+"/"+pod.Name)
			}
		}
	}
	resolved := map[string][]string{}
	for written, pods := range mountedBy {
		dir := m.resolve(written)
		resolved[dir] = append(resolved[dir], pods...)
	}
	managed := m.managedFolders()
	for _, dir := range slices.Sorted(maps.Keys(resolved)) {
		overlapsDir := func(other string) bool { return fspath.Within(other, dir) || fspath.Within(dir, other) }
		if m.Layout.IsGrouping(dir) || slices.ContainsFunc(managed, overlapsDir) {
			continue
		}
		pods := slices.Compact(slices.Sorted(slices.Values(resolved[dir])))
		o := api.Owner{Kind: api.OwnerHostPath, Name: dir, Path: dir, Pods: pods}
		// A folder that has an owner already, such as a claim, keeps it.
		if d, p := m.locate(dir); d != nil && d.titles[p].owner == nil && !d.isInAPart(p) {
			m.giveFolder(&owner{namedFrom: minNotable, Owner: o})
		}
		// Files that a mount hides at this path lie on another disk. They are the hostPath's even if the visible folder
		// is not.
		m.giveHidden(o)
	}
}
