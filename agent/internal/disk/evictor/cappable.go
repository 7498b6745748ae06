package evictor

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
)

// A cap makes a pod's writes to one disk fail with ENOSPC (package writecap). That is harmless for scratch data, but
// not for data that outlives the pod. This file decides which pods may be capped, and in doubt says no.

// cappable reports whether a pod's writes to a device may be refused. Observe mode never tries the kernel, and assumes that it could.
func (e *Evictor) cappable(node source.Facts, known knownPod, device string, volumes []api.Volume) bool {
	pod := known.object
	if !e.options.CapWrites || pod == nil || known.pod.Protected != "" || optedOut(pod) || e.whyUntouchable(node, pod) != "" {
		return false
	}
	if e.options.Mode == api.EvictionEnforce {
		if _, failed := e.capFailures[targetOf(known.pod.UID, device)]; failed || !e.capper.Ready {
			return false
		}
	}
	// A cap refuses overwrites too, which could hurt data that outlives the pod, such as a database's.
	mayWriteLastingData := mayWriteClaimOn(pod, device, volumes) || mayWriteHostPathOn(pod, device, node.Mounts) || mayWriteInlineVolume(pod)
	return !mayWriteLastingData && !mayMount(pod)
}

// mayMount reports whether a container of a pod has CAP_SYS_ADMIN. A cap lets a process with that right create files, because the
// runtime must create mount points. Such a pod could therefore create a file, fail to write it, and rename it, empty, over a good one.
func mayMount(pod *corev1.Pod) bool {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, debugger := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(debugger.EphemeralContainerCommon))
	}
	return slices.ContainsFunc(containers, hasSysAdmin)
}

func hasSysAdmin(c corev1.Container) bool {
	security := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	for _, added := range ptr.Deref(security.Capabilities, corev1.Capabilities{}).Add {
		if slices.Contains([]string{"SYS_ADMIN", "CAP_SYS_ADMIN", "ALL"}, strings.ToUpper(string(added))) {
			return true
		}
	}
	return ptr.Deref(security.Privileged, false)
}

// mayWriteHostPathOn reports whether a pod has a writable hostPath that is not known to be on other devices alone.
func mayWriteHostPathOn(pod *corev1.Pod, device string, mounts *stats.Table) bool {
	holdsNoFile := []corev1.HostPathType{corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev}
	return slices.ContainsFunc(kube.WritableVolumes(pod), func(v corev1.Volume) bool {
		if v.HostPath == nil || slices.Contains(holdsNoFile, ptr.Deref(v.HostPath.Type, "")) {
			return false
		}
		dir := path.Clean(v.HostPath.Path)
		own, found := mounts.Containing(dir)
		// A path such as /data or /var/lib/db is often a symbolic link to another disk. Links are not read here, so a path
		// may lead to any device, unless it is itself a mount point.
		mayBeAnywhere := !found || own.Point != dir
		mountsDeviceInside := func(m stats.Mount) bool { return fspath.Within(dir, m.Point) && m.Device.String() == device }
		return mayBeAnywhere || own.Device.String() == device || slices.ContainsFunc(mounts.Mounts, mountsDeviceInside)
	})
}

// mayWriteClaimOn reports whether a pod has a writable claim that is not known to be on another device.
func mayWriteClaimOn(pod *corev1.Pod, device string, volumes []api.Volume) bool {
	for _, claim := range kube.WritableClaims(pod) {
		isKnownElsewhere := slices.ContainsFunc(volumes, func(v api.Volume) bool {
			isElsewhere := v.Block || v.DeviceNumber != "" && v.DeviceNumber != device
			return v.Namespace == pod.Namespace && v.Claim == claim && isElsewhere
		})
		if !isKnownElsewhere {
			return true
		}
	}
	return false
}

// mayWriteInlineVolume reports whether a pod has a writable CSI volume with no claim. Only its driver knows where that is, and
// whether it outlives the pod.
func mayWriteInlineVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(kube.WritableVolumes(pod), func(v corev1.Volume) bool { return v.CSI != nil && !ptr.Deref(v.CSI.ReadOnly, false) })
}
