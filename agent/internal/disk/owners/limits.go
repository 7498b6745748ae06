package owners

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
)

type partName struct {
	kind api.PartKind
	name string
}

// spec is what a pod's manifest says of its storage.
type spec struct {
	// limit is the whole pod's, and limits those of its containers and emptyDirs.
	limit  *int64
	limits map[partName]*int64
	// hostPaths maps each hostPath that a container may write in to its volume's name.
	hostPaths map[string]string
}

func specOf(pod *corev1.Pod) spec {
	s := spec{limits: map[partName]*int64{}, hostPaths: map[string]string{}}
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

// soonest is the least of some times, in seconds. It is nil until one is known.
type soonest struct{ seconds *float64 }

func (s *soonest) consider(room int64, perSecond float64) {
	if perSecond <= 0 {
		return
	}
	if seconds := float64(max(room, 0)) / perSecond; s.seconds == nil || seconds < *s.seconds {
		s.seconds = new(seconds)
	}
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

// holdAgainstLimits fills in what the kubelet counts against each of a pod's limits, and when the first will be reached.
// Against a container's limit it counts the logs, and the layer only where images have no disk of their own.
func holdAgainstLimits(p *api.Pod, layersCount bool) {
	var first soonest
	hold := func(limit *int64, counts func(api.Part) bool) *int64 {
		var used partSum
		for _, part := range p.Parts {
			if counts(part) {
				used.add(part)
			}
		}
		if limit != nil {
			first.consider(*limit-used.Bytes, used.bytesPerSecond)
		}
		if used.unknown {
			return nil
		}
		return &used.Bytes
	}
	p.LimitUsedBytes = hold(p.LimitBytes, seenByKubelet)
	for i, limited := range p.Parts {
		if limited.LimitBytes != nil {
			p.Parts[i].LimitUsedBytes = hold(limited.LimitBytes, func(part api.Part) bool {
				if limited.Kind == api.PartLayer {
					return part.Name == limited.Name && (part.Kind == api.PartLogs || part.Kind == api.PartLayer && layersCount)
				}
				return part.Name == limited.Name && part.Kind == limited.Kind
			})
		}
	}
	for _, volume := range p.MemoryVolumes {
		first.consider(*volume.LimitBytes-*volume.UsedBytes, ptr.Deref(volume.BytesPerSecond, 0))
	}
	p.SecondsToLimit = first.seconds
}

// secondsToLine returns when a pod's own growth would bring a disk to its eviction line.
func secondsToLine(p api.Pod, filesystems []api.Filesystem) *float64 {
	var first soonest
	if !slices.ContainsFunc(p.Parts, grows) {
		return nil
	}
	for _, fs := range filesystems {
		var used partSum
		for _, part := range p.Parts {
			if part.DeviceNumber == fs.DeviceNumber {
				used.add(part)
			}
		}
		if fs.LineBytes != nil && fs.AvailableBytes != nil {
			first.consider(*fs.AvailableBytes-*fs.LineBytes, used.bytesPerSecond)
		}
		if fs.LineInodes != nil && fs.InodesFree != nil {
			first.consider(*fs.InodesFree-*fs.LineInodes, used.inodesPerSecond)
		}
	}
	return first.seconds
}

func grows(part api.Part) bool {
	return part.BytesPerSecond != nil && (*part.BytesPerSecond > 0 || *part.InodesPerSecond > 0)
}
