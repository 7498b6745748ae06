package evidence

import (
	"os"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/stats"
)

// readProcesses lists the processes that use the volume, and those that are left of the pods that it is released from.
func (e *examination) readProcesses() {
	e.found.Holders = slices.DeleteFunc(e.users(e.blocksRelease), e.inOwnPod)
	e.found.ThawWaiters = e.users(func(h holders.Hold) bool { return h.WaitsForThaw() && h.Mount.Device == e.Storage.Device })
	if e.Phase != api.PhaseUnpublish {
		return
	}
	for _, uid := range e.Pods {
		for _, pid := range e.scan.PodProcesses[uid] {
			p, _ := e.scanner.Describe(pid)
			e.found.Containers = append(e.found.Containers, e.process(pid, "container", "")...)
			// A parent outside the pod is the runtime's shim. If a signal has stopped it (the state T), the container
			// cannot end.
			known := slices.ContainsFunc(e.found.StoppedParents, func(o causes.Process) bool { return o.PID == p.Parent })
			if parent, ok := e.scanner.Describe(p.Parent); ok && !known && parent.State == "T" && parent.PodUID != uid {
				e.found.StoppedParents = append(e.found.StoppedParents, e.process(parent.PID, "", "")...)
			}
		}
	}
}

// blocksRelease reports whether a process's use of a mount is in the way of the release.
func (e *examination) blocksRelease(h holders.Hold) bool {
	// No mount table shows what is held: it is a lazily unmounted mount, a socket or the device itself. Only the device
	// is known, and it may be another volume's too unless this one has it to itself.
	if h.Mount.Namespace == 0 {
		return e.Exclusive && h.Mount.Device == e.Storage.Device
	}
	// mountview.go defines the relations. For a mount that is not the kubelet's, a use of an extra mount does not keep
	// it from being unmounted, and is reported with that extra mount instead.
	r := e.mounts.relation(h.Mount)
	isExtraOfManaged := r == extra && !e.Unmanaged
	return r == own || r == nested || isExtraOfManaged
}

// inOwnPod reports whether a process is in one of the volume's own pods. It is then no holder: it either may use the
// volume, or is reported under the cause ContainerRunning.
func (e *examination) inOwnPod(p causes.Process) bool {
	return (e.Phase == api.PhaseUnpublish || e.Phase == api.PhaseInUse) && slices.Contains(e.Pods, p.PodUID)
}

// users returns the processes that use a mount in a way that matches.
func (e *examination) users(matches func(holders.Hold) bool) []causes.Process {
	return e.processesOf(e.scan.Holds, matches)
}

// processesOf returns the processes that have one of the holds that match.
func (e *examination) processesOf(holds []holders.Hold, matches func(holders.Hold) bool) (users []causes.Process) {
	// Two holds can give equal entries, as when several threads wait on one file. The holds are sorted by PID, so a
	// repeat is looked for only among the last few entries, which keeps this fast for thousands of processes.
	const lookBack = 8
	for _, h := range holds {
		if !matches(h) {
			continue
		}
		for _, p := range e.process(h.PID, h.How, h.Path) {
			if !slices.Contains(users[max(len(users)-lookBack, 0):], p) {
				users = append(users, p)
			}
		}
	}
	return users
}

// process describes a process as a list of one, or of none if the process has gone. In the state D it sleeps in a call
// that no signal ends. In the state T it is stopped, and so would not act on SIGTERM.
func (e *examination) process(pid int, how, path string) []causes.Process {
	p, ok := e.scanner.Describe(pid)
	if !ok {
		return nil
	}
	holder := api.Holder{PID: pid, Command: p.Command, PodUID: p.PodUID, Unit: p.Unit, How: how, Path: path}
	if p.PodUID != "" {
		holder.Pod = e.podNames()[p.PodUID]
	}
	return []causes.Process{{Holder: holder, Waiting: how == holders.BlockedCall, Unkillable: p.State == "D", IgnoresTerm: p.IgnoresTerm || p.State == "T"}}
}

// PodNames maps the UIDs of the node's pods to "namespace/name". The folders of their logs name the
// pods that the cluster does not.
func PodNames(host stats.Host, node source.Facts) map[string]string {
	names := map[string]string{}
	if logs := node.Kubelet.PodLogs; logs != "" && node.Mounts.KindOnPath(logs) == stats.Local {
		entries, _ := os.ReadDir(host.Path(logs))
		for _, entry := range entries {
			if pod, ok := kubelet.ParseLogFolder(entry.Name()); ok {
				names[pod.UID] = pod.Namespace + "/" + pod.Name
			}
		}
	}
	for uid, pod := range node.Cluster.Pods {
		names[string(uid)] = pod.Namespace + "/" + pod.Name
	}
	return names
}
