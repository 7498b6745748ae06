package diskio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// about narrows an answer to the disks that a name has to do with, and keeps all users of those disks. The name is that
// of a pod, a claim, a PersistentVolume or a workload as "Kind/name", with or without "namespace/" before it. The pods
// that it matches go into io.Asked. An empty name keeps everything.
func (n *node) about(io api.IO, name string) (api.IO, error) {
	if name == "" {
		return io, nil
	}
	isNamed := func(namespace, own string) bool {
		return strings.EqualFold(name, own) || strings.EqualFold(name, namespace+"/"+own)
	}
	for uid, pod := range n.Cluster.Pods {
		if isNamed(pod.Namespace, pod.Name) || isNamed(pod.Namespace, string(kube.WorkloadOf(pod))) || name == string(uid) {
			io.Asked = append(io.Asked, pod.Namespace+"/"+pod.Name)
		}
	}
	slices.Sort(io.Asked)
	isAsked := func(pod string) bool { return slices.Contains(io.Asked, pod) }
	io.Disks = slices.DeleteFunc(slices.Clone(io.Disks), func(d api.DiskIO) bool {
		hasClaim := slices.ContainsFunc(d.Claims, func(c api.ClaimIO) bool {
			return isNamed(c.Namespace, c.Name) || name == c.PersistentVolume || slices.ContainsFunc(c.Pods, isAsked)
		})
		// A disk with a role is one of the node's own, where every pod has its layers and logs.
		hasPodsFolders := len(io.Asked) > 0 && len(d.Roles) > 0
		hasUser := slices.ContainsFunc(d.Users, func(u api.IOUser) bool { return isAsked(u.Name) })
		return !hasClaim && !hasPodsFolders && !hasUser
	})
	io.Waiting = slices.DeleteFunc(slices.Clone(io.Waiting), func(w api.IOWaiter) bool {
		return !isAsked(w.Name) && !slices.ContainsFunc(io.Disks, func(d api.DiskIO) bool { return d.Device == w.Device })
	})
	if len(io.Disks) > 0 {
		return io, nil
	}
	if len(io.Asked) > 0 || slices.ContainsFunc(n.volumes, func(v api.Volume) bool { return isNamed(v.Namespace, v.Claim) || name == v.PersistentVolume }) {
		return api.IO{}, fmt.Errorf("%q is not in use on a block device or on NFS, and the kernel counts no other I/O", name)
	}
	return api.IO{}, fmt.Errorf("no pod, workload or claim on this node is known as %q", name)
}
