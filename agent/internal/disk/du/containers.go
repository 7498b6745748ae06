package du

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file translates a host path into the path at which a container sees the file, so that du can print /cache/x in
// place of /var/lib/kubelet/pods/UID/volumes/kubernetes.io~empty-dir/cache/x. A tree is one folder that is walked
// (trees.go).

// view says where a container sees a folder of the host.
type view struct{ onHost, inContainer string }

// containerPath returns where the first container that sees a path of the tree has it, or "" if none is known to.
func (t *tree) containerPath(hostPath string) string {
	for _, v := range t.views {
		if rest, ok := stats.Beneath(v.onHost, hostPath); ok {
			return path.Join("/", v.inContainer, rest)
		}
	}
	return ""
}

// volumeViews returns where a pod's containers mount one of its volumes, whose files are in hostDir.
func volumeViews(pod *corev1.Pod, volume, hostDir string) (views []view) {
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, mount := range container.VolumeMounts {
			// Only the kubelet knows what a subPathExpr came to.
			if mount.Name == volume && mount.SubPathExpr == "" {
				views = append(views, view{path.Join(hostDir, mount.SubPath), mount.MountPath})
			}
		}
	}
	return views
}

// emptyDirViews returns the views of all of a pod's emptyDirs. podDir is the kubelet's folder for the pod. pod is nil if the
// API server does not have it, and then there are no views.
func emptyDirViews(pod *corev1.Pod, podDir string) (views []view) {
	if pod == nil {
		return nil
	}
	for _, v := range pod.Spec.Volumes {
		if v.EmptyDir != nil {
			views = append(views, volumeViews(pod, v.Name, path.Join(podDir, "volumes/kubernetes.io~empty-dir", v.Name))...)
		}
	}
	return views
}

// claimViews returns where the node's pods mount the claim "namespace/name", whose files are in hostDir.
func claimViews(cluster *kube.View, claim, hostDir string) (views []view) {
	for _, uid := range slices.Sorted(maps.Keys(cluster.Pods)) {
		pod := cluster.Pods[uid]
		for _, v := range pod.Spec.Volumes {
			namesClaim := v.PersistentVolumeClaim != nil && claim == pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName
			generatesClaim := v.Ephemeral != nil && claim == pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &v)
			if namesClaim || generatesClaim {
				views = append(views, volumeViews(pod, v.Name, hostDir)...)
			}
		}
	}
	return views
}

// findImageVolumes adds the views of the volumes that a container's image declares. containerd gives their folders
// random names, and only the runtime spec beside a running container's root says where each is mounted.
func (t *tree) findImageVolumes(host stats.Host, mounts *stats.Table) {
	id := t.imageVolumesOf
	i := slices.IndexFunc(mounts.Mounts, func(m stats.Mount) bool { return strings.HasSuffix(m.Point, "/"+id+"/rootfs") })
	if id == "" || i < 0 {
		return
	}
	config := path.Join(mounts.Mounts[i].Point, "../config.json")
	if mounts.KindOnPath(config) != stats.Local {
		return
	}
	var spec struct {
		Mounts []struct{ Source, Destination string }
	}
	// If the container has just ended, its files keep the host's paths.
	if raw, err := os.ReadFile(host.Path(config)); err != nil || json.Unmarshal(raw, &spec) != nil {
		return
	}
	for _, m := range spec.Mounts {
		// The source may reach the tree through a link, so only its end is compared.
		if dir, name := path.Split(m.Source); strings.HasSuffix(dir, "/"+id+"/volumes/") {
			t.views = append(t.views, view{path.Join(t.path, name), m.Destination})
		}
	}
}
