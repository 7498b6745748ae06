package ledger

import (
	"maps"
	"path"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
)

// managedFolders are those in which the kubelet and the runtime keep what they manage themselves.
func (x indexer) managedFolders(inventory *cri.Inventory) []string {
	return append([]string{path.Join(x.Kubelet.Root, "pods"), x.Kubelet.PodLogs}, inventory.Folders...)
}

// addHostPaths leaves out a path as wide as / or /var/log, and the kubelet's and the runtime's own folders: a pod that
// mounts one of those is not why it is large.
func (x indexer) addHostPaths(inventory *cri.Inventory) {
	mountedBy := map[string][]string{}
	for _, pod := range x.Cluster.Pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath != nil && !kube.Finished(pod) {
				mountedBy[volume.HostPath.Path] = append(mountedBy[volume.HostPath.Path], pod.Namespace+"/"+pod.Name)
			}
		}
	}
	resolved := map[string][]string{}
	for written, pods := range mountedBy {
		dir := fspath.Resolve(x.host, x.Mounts, written)
		resolved[dir] = append(resolved[dir], pods...)
	}
	managed := x.managedFolders(inventory)
	for _, dir := range slices.Sorted(maps.Keys(resolved)) {
		if x.Kubelet.IsGrouping(dir) || slices.ContainsFunc(managed, func(own string) bool { return fspath.Within(own, dir) || fspath.Within(dir, own) }) {
			continue
		}
		pods := slices.Compact(slices.Sorted(slices.Values(resolved[dir])))
		o := api.Owner{Kind: api.OwnerHostPath, Name: dir, Path: dir, Pods: pods}
		if ix, p := x.locate(dir); ix != nil && ix.ownerships[p].owner == nil {
			x.giveFolder(&owner{namedFrom: minNotable, Owner: o})
		}
		x.giveHidden(o)
	}
}
