package conditions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/detach"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file has the rules (see rules.go) for VolumeUnresponsive, VolumeUnmountStuck, VolumeMountStuck and
// VolumesStillAttached.

func volumeLabel(v api.Volume) string {
	if v.Claim == "" {
		return text.Clean(v.Name())
	}
	return text.Clean(fmt.Sprintf("%s (%s/%s)", v.Name(), v.Namespace, v.Claim))
}

// mountLabel names a filesystem in a message: by its volume if it is one's, and otherwise by its mount point.
func mountLabel(fs api.Filesystem, volumes []api.Volume) string {
	// Volumes can share a device, so a match of the mount point is tried first.
	i := slices.IndexFunc(volumes, func(v api.Volume) bool { return slices.Contains(v.Mountpoints, fs.Mountpoint) })
	if i < 0 {
		i = slices.IndexFunc(volumes, func(v api.Volume) bool { return v.DeviceNumber == fs.DeviceNumber })
	}
	if i < 0 || fs.IsNodeDisk() {
		return filesystemLabel(fs)
	}
	return volumeLabel(volumes[i])
}

// volumeUnresponsive finds the hangs and faults that do not say that this machine is broken: those of volumes, of
// other mounts, and of node disks on shared storage. filesystems.go reports the rest.
func volumeUnresponsive(in input) observation {
	var hung, faulted []string
	soonest := never
	for _, fs := range in.node.Filesystems {
		if how, raiseAfter := hang(in, fs); how != "" && !hangBlamesMachine(fs) {
			hung, soonest = append(hung, mountLabel(fs, in.report.Volumes)+" "+how), min(soonest, raiseAfter)
		} else if fs.Fault != "" && !faultBlamesMachine(fs) {
			faulted = append(faulted, mountLabel(fs, in.report.Volumes)+" "+fs.Fault)
		}
	}
	// With both, the reason is the hang. But a hang that is too short to raise the condition would then keep the
	// fault from raising it, so such a hang gives way.
	hangGivesWay := soonest == never && len(faulted) > 0
	switch {
	case len(hung) > 0 && !hangGivesWay:
		return problem("MountHung", soonest, append(hung, faulted...))
	case len(faulted) > 0:
		return problem("MountFaulted", sampleDelay, faulted)
	case len(in.node.Filesystems) == 0:
		return unknown("NotMeasured", "no filesystem has been sampled yet")
	case in.report.Lacks(api.SourceMounts):
		return unknown("NotMeasured", "the mount table cannot be read")
	}
	return healthy("MountsAnswer", "no volume or other mount hangs or has faulted")
}

// stuckVolumes lists the stuck ones among volumes. Its reason is the cause of the one that has waited longest.
func stuckVolumes(volumes []api.Volume) (_ observation, found bool) {
	var stuck []string
	var oldest api.Volume
	for _, v := range volumes {
		if !v.Stuck {
			continue
		}
		v.Cause = cmp.Or(v.Cause, api.CauseUnknown)
		if len(stuck) == 0 || v.Since.Before(oldest.Since) {
			oldest = v
		}
		stuck = append(stuck, detach.StuckClause(volumeLabel(v), v.Phase, v.Cause))
	}
	return problem(string(oldest.Cause), 0, stuck), len(stuck) > 0
}

// volumesUnread is the verdict while the volumes cannot all be seen, and none that can be is in trouble.
var volumesUnread = unknown("VolumesNotRead", "the node's volumes cannot be read")

func canSeeVolumes(in input) bool {
	return !in.report.Lacks(api.SourceVolumes) && !in.report.Lacks(api.SourceMounts)
}

func unmountStuck(in input) observation {
	if o, found := stuckVolumes(in.report.Volumes); found {
		return o
	} else if !canSeeVolumes(in) {
		return volumesUnread
	}
	return healthy("NoStuckVolume", "no volume's release is overdue")
}

func mountStuck(in input) observation {
	switch o, found := stuckVolumes(in.report.Arrivals); {
	case found:
		return o
	case !in.node.Cluster.Current():
		return unknown("NoClusterView", "the API server has not shown which pods wait for volumes")
	case !canSeeVolumes(in):
		return volumesUnread
	}
	return healthy("NoStuckVolume", "no volume's arrival is overdue")
}

// stillAttached finds the volumes that a node still has while it is being removed.
func stillAttached(in input) observation {
	view := in.node.Cluster
	if !view.Current() || view.Node == nil {
		return unknown("NoClusterView", "the API server has not shown whether the node is leaving")
	}
	sign := kube.Leaving(view.Node)
	if sign == "" {
		return healthy("NotLeaving", "the node shows no sign of being removed")
	}
	var left []string
	for _, v := range nodeAsSeenByAgent(in).Remaining(detach.Volumes{}) {
		left = append(left, v.Name)
	}
	if len(left) == 0 && !canSeeVolumes(in) {
		return volumesUnread
	} else if len(left) == 0 {
		return healthy("NoVolumeLeft", "the node is "+sign+", and has no volume that a drain would move")
	}
	o := problem("NodeLeaving", 0, left)
	o.message = "the node is " + sign + ", and still has " + o.message
	return o
}

// nodeAsSeenByAgent takes the mounts from the report, and the attachments from the Node's status.
func nodeAsSeenByAgent(in input) detach.Node {
	node := detach.Node{MountsRead: true}
	for _, pod := range in.node.Cluster.Pods {
		node.Pods = append(node.Pods, kube.NewBriefPod(pod))
	}
	reported := map[string]bool{}
	for _, v := range in.report.Volumes {
		reported[kube.UniqueName(v.Driver, v.Handle)] = true
		// Remaining leaves out a volume that serves a pod which a drain leaves in place. A volume that is being
		// released (Pending) is given no pods, so that it counts until it has gone.
		mount := detach.Mount{Volume: volumeLabel(v), Staged: true}
		for _, pod := range node.Pods {
			if !v.Pending() && slices.Contains(v.Pods, pod.Key()) {
				mount.PodUIDs = append(mount.PodUIDs, pod.DiskUID)
			}
		}
		node.Mounts = append(node.Mounts, mount)
	}
	// A volume can be attached with nothing of it on the node yet, or any more.
	for _, v := range in.node.Cluster.Node.Status.VolumesAttached {
		if _, handle, isCSI := kube.ParseUniqueName(string(v.Name)); isCSI && !reported[string(v.Name)] {
			node.Attachments = append(node.Attachments, &kube.Attachment{Name: handle, Attached: true})
		}
	}
	return node
}
