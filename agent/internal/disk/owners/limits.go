package owners

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// This file reads a pod's ephemeral-storage limits from its manifest, and works out how much the kubelet counts against
// each. A part (api.Part) is one item of a pod's usage, such as an emptyDir, or a container's layer or logs.

type partName struct {
	kind api.PartKind
	name string
}

// spec is what a pod's manifest says of its storage.
type spec struct {
	workload api.Workload
	// request and limit are the whole pod's, and limits those of its containers and emptyDirs.
	request, limit *int64
	limits         map[partName]*int64
	// hostPaths maps each hostPath that a container may write in to its volume's name.
	hostPaths map[string]string
}

func specOf(pod *corev1.Pod) spec {
	s := spec{workload: kube.WorkloadOf(pod), limits: map[partName]*int64{}, hostPaths: map[string]string{}}
	writable := map[string]bool{}
	// The kubelet holds no init container or sidecar to its own limit. Their limits count only towards the pod's.
	for _, c := range pod.Spec.Containers {
		if limit := c.Resources.Limits.StorageEphemeral(); limit.Sign() > 0 {
			s.limits[partName{api.PartLayer, c.Name}] = new(limit.Value())
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range c.VolumeMounts {
			writable[mount.Name] = writable[mount.Name] || !mount.ReadOnly
		}
	}
	if all := resource.PodLimits(pod, resource.PodResourcesOptions{}); all.StorageEphemeral().Sign() > 0 {
		s.limit = new(all.StorageEphemeral().Value())
	}
	if all := resource.PodRequests(pod, resource.PodResourcesOptions{}); all.StorageEphemeral().Sign() > 0 {
		s.request = new(all.StorageEphemeral().Value())
	}
	for _, v := range pod.Spec.Volumes {
		if v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil && v.EmptyDir.SizeLimit.Sign() > 0 {
			s.limits[partName{api.PartEmptyDir, v.Name}] = new(v.EmptyDir.SizeLimit.Value())
		}
		if v.HostPath != nil && writable[v.Name] {
			s.hostPaths[path.Clean(v.HostPath.Path)] = v.Name
		}
	}
	return s
}

// layersOnNodeDisk reports whether images and the kubelet's folder are on one filesystem. It is true while that is not known.
func layersOnNodeDisk(filesystems []api.Filesystem) bool {
	return !slices.ContainsFunc(filesystems, func(fs api.Filesystem) bool { return fs.HasRole(api.RoleImage) && !fs.HasRole(api.RoleNode) })
}

// seenByKubelet reports whether the kubelet counts a part against its pod's limit.
func seenByKubelet(part api.Part) bool {
	switch part.Kind {
	case api.PartEmptyDir, api.PartLogs:
		return true
	case api.PartLayer:
		return !part.Exited
	case api.PartOther:
		return part.Name == podfolders.OtherConfigMaps || part.Name == podfolders.OtherGitRepos
	}
	return false
}

// fillLimitUsage sets LimitUsedBytes, which is what the kubelet counts against a limit, on a pod and on each of its
// parts that has a limit. It stays nil if any size that it needs is unknown. unlisted has the parts that are too small
// to be in p.Parts.
//
// A container's limit is noted on the part for its layer. Against it the kubelet counts the container's logs. It counts
// the layer too, but only while the container runs and only if layersCount, which means that images have no disk of
// their own.
func fillLimitUsage(p *api.Pod, unlisted []api.Part, layersCount bool) {
	all := slices.Concat(p.Parts, unlisted)
	sumOf := func(counts func(api.Part) bool) *int64 {
		var used partSum
		for _, part := range all {
			if counts(part) {
				used.add(part)
			}
		}
		if used.unknown {
			return nil
		}
		return &used.Bytes
	}
	p.LimitUsedBytes = sumOf(seenByKubelet)
	for i, limited := range p.Parts {
		if limited.LimitBytes != nil {
			p.Parts[i].LimitUsedBytes = sumOf(func(part api.Part) bool {
				if limited.Kind == api.PartLayer {
					isCountedLayer := part.Kind == api.PartLayer && layersCount && !part.Exited
					return part.Name == limited.Name && (part.Kind == api.PartLogs || isCountedLayer)
				}
				return part.Name == limited.Name && part.Kind == limited.Kind
			})
		}
	}
}
