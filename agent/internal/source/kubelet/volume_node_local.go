package kubelet

import (
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/stats"
)

// nodeLocal are the plugins whose volumes live and die with their pod's folder.
var nodeLocal = []string{"configmap", "downward-api", "empty-dir", "git-repo", "projected", "secret"}

// IsNodeLocal reports whether a plugin's volumes live and die with their pod's folder, as an emptyDir or a Secret does.
func IsNodeLocal(plugin string) bool {
	name, inTree := strings.CutPrefix(plugin, inTreePrefix)
	return inTree && slices.Contains(nodeLocal, name)
}

// MountedNodeLocal lists the node-local volumes that are mounts, or have a mount inside. ReadVolumes leaves them out.
func MountedNodeLocal(kubeletRoot string, mounts *stats.Table) (volumes []Volume) {
	pods, index := path.Join(kubeletRoot, "pods"), map[string]int{}
	for _, m := range mounts.Mounts {
		parts := below(pods, m.Point) // UID, "volumes", plugin and name
		if len(parts) < 4 || parts[1] != "volumes" || !IsNodeLocal(unescape(parts[2])) {
			continue
		}
		dir := path.Join(pods, path.Join(parts[:4]...))
		if _, known := index[dir]; !known {
			index[dir] = len(volumes)
			volumes = append(volumes, Volume{PV: parts[3], Driver: unescape(parts[2]), Inline: true, Publications: []Publication{{Place: Place{Path: dir}, PodUID: parts[0]}}})
		}
		if p := &volumes[index[dir]].Publications[0]; m.Point == dir {
			p.Mounts = append(p.Mounts, m)
		}
	}
	return volumes
}
