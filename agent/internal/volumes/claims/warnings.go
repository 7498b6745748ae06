package claims

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// reasons has every reason, the worst first. The messages in this file complete a sentence that begins "The claim
// NAME".
var reasons = []api.WarningReason{api.WarningOnNodeDisk, api.WarningStale, api.WarningReadOnly, api.WarningFull, api.WarningFilling}

// A claim is full with under fullShare of it free.
const fullShare = 0.01

// horizons say how soon a claim must be forecast to fill for a warning: any claim within 5 minutes, one with at most
// half free within an hour, and one with at most 15% free within four days. The fuller the claim is, the less likely
// its writer is to stop in time.
var horizons = []struct {
	freeShare float64
	ahead     time.Duration
}{{1, 5 * time.Minute}, {0.5, time.Hour}, {0.15, 4 * 24 * time.Hour}}

// spaceWarnings says whether a claim is filling up, or is full. One on a node filesystem is left to that disk's condition.
func spaceWarnings(fs api.Filesystem) []api.Warning {
	if fs.CapacityBytes == nil || fs.IsNodeDisk() {
		return nil
	}
	freeShare := float64(*fs.AvailableBytes) / float64(*fs.CapacityBytes)
	left := fmt.Sprintf("%s of %s free", text.Bytes(*fs.AvailableBytes), text.Bytes(*fs.CapacityBytes))
	if fs.Inodes != nil && float64(*fs.InodesFree)/float64(*fs.Inodes) < freeShare {
		freeShare, left = float64(*fs.InodesFree)/float64(*fs.Inodes), fmt.Sprintf("%s of %s inodes free", text.Count(*fs.InodesFree), text.Count(*fs.Inodes))
	}
	switch {
	// This comes before the test for a fresh sample: a claim that was full stays so until a sample shows room.
	case freeShare < fullShare:
		return []api.Warning{{Reason: api.WarningFull, Message: "is full, with " + left + "."}}
	case !fs.HasFreshSample():
		return nil
	// A forecast of zero is that of a claim with nothing left, whether or not anything writes to it.
	case fs.ForecastSeconds == nil, *fs.ForecastSeconds == 0:
		return nil
	}
	for _, h := range horizons {
		if freeShare <= h.freeShare && *fs.ForecastSeconds < h.ahead.Seconds() {
			soon := text.Duration(time.Duration(*fs.ForecastSeconds * float64(time.Second)))
			return []api.Warning{{Reason: api.WarningFilling, Message: "will be full in " + soon + " at its present rate, and has " + left + "."}}
		}
	}
	return nil
}

// isReadOnly reports whether a claim is known to take no writes on this node, by its pods' specs or else by its mounts.
func isReadOnly(node source.Facts, v api.Volume) bool {
	users := podsOf(node.Cluster, v)
	writes := func(pod *corev1.Pod) bool { return slices.Contains(kube.WritableClaims(pod), v.Claim) }
	if len(users) > 0 && !slices.ContainsFunc(users, writes) {
		return true
	}
	isWritable := func(point string) bool {
		mount, _ := mountAt(node.Mounts, point)
		_, mountReadOnly := mount.Option("ro")
		_, filesystemReadOnly := mount.SuperOption("ro")
		return !mountReadOnly && !filesystemReadOnly
	}
	return len(v.Mountpoints) > 0 && !slices.ContainsFunc(v.Mountpoints, isWritable)
}

// mountWarnings says whether the pods that run on a claim really have it, and whether it still works.
func mountWarnings(node source.Facts, v api.Volume, fs api.Filesystem, pods []*corev1.Pod) (warnings []api.Warning) {
	add := func(reason api.WarningReason, message string) {
		warnings = append(warnings, api.Warning{Reason: reason, Message: message})
	}
	if len(pods) == 0 {
		return nil
	}
	const remount = " Delete the pod, so that the volume is mounted anew."
	switch fs.FaultKind {
	case api.FaultReadOnly, api.FaultShutDown:
		add(api.WarningReadOnly, "can no longer be written, after an error of its filesystem or its disk."+remount)
	case api.FaultStaleHandle, api.FaultDisconnected:
		add(api.WarningStale, "has lost what it was mounted from, and calls on it fail."+remount)
	default:
	}
	if !kubelet.IsCSI(v.Driver) || v.PersistentVolume == "" {
		return warnings
	}
	// A CSI driver mounts the volume once at its staging folder (staged), and bind-mounts that into each pod's folder
	// (published). The rest compares the two.
	staging := kubelet.StagingPath(node.Kubelet.Root, v.Driver, v.Handle)
	staged, isStaged := mountAt(node.Mounts, staging)
	if !isStaged {
		staged, isStaged = mountAt(node.Mounts, path.Join(staging, v.Handle)) // Ceph RBD mounts there.
	}
	for _, pod := range pods {
		point := path.Join(kubelet.PodVolumeDir(node.Kubelet.Root, string(kube.DiskUID(pod)), v.Driver, v.PersistentVolume), "mount")
		switch published, isPublished := mountAt(node.Mounts, point); {
		case !isPublished:
		case showsStagingFolder(published, v):
			add(api.WarningOnNodeDisk, "was given to its pod before it was mounted, so the pod writes to the node's disk. Copy its data out before the pod is deleted.")
		case folderWasDeleted(published), isStaged && wasStagedAgain(staged, published):
			add(api.WarningStale, "is no longer what its pod has mounted."+remount)
		}
	}
	return warnings
}

// folderWasDeleted reports whether the folder that a bind mount shows has been deleted, as the kernel marks it.
func folderWasDeleted(m stats.Mount) bool { return strings.HasSuffix(m.Root, "//deleted") }

// wasStagedAgain reports whether the volume has been mounted anew from another disk, while the pod still has the old
// one.
func wasStagedAgain(staged, published stats.Mount) bool {
	return staged.Device != published.Device && staged.FSType == published.FSType && staged.Kind() == stats.Local
}

func mountAt(table *stats.Table, point string) (stats.Mount, bool) {
	m, found := table.Containing(point)
	return m, found && m.Point == point
}

// showsStagingFolder reports whether a mount is of the bare staging folder, on the node's disk. That happens when a
// driver bind-mounts the folder for a pod while the volume is not mounted on it. The folder is
// .../DRIVER/HASH/globalmount, so the hash of the handle then shows in the mount's root.
func showsStagingFolder(m stats.Mount, v api.Volume) bool {
	handleHash := path.Base(path.Dir(kubelet.StagingPath("/", v.Driver, v.Handle)))
	return slices.Contains(strings.Split(m.Root, "/"), handleHash)
}
