// Package evidence gathers the facts from which package causes decides why a volume cannot be mounted, unmounted or detached.
//
// It reads /proc, /sys, the kubelet's folders and its log. It opens nothing on a volume that is being released, so it
// cannot hang there or make an unmount fail. On one that is arriving it opens only a few folders, while an fsGroup is applied.
//
// It also reads the kernel's log, and connects to the drivers' sockets. Two checks go to a device: one reads an ext4 superblock to
// see a freeze (disk.go), and one, as a last resort, asks loop devices which filesystem their file is on (stacked.go). The kubelet's
// last error comes from the file that it logs to, the host's journal, RKE2's log or /var/log/kubelet.log (log.go).
//
// The scan of the processes is the one thing that can get in an unmount's way. While it reads what a process has open, it keeps
// that file's mount busy for some microseconds. If the process exits and the unmount comes within them, the kubelet has to try again.
//
// # Assumptions
//
// XFS logs a shutdown in one of two ways, and disk.go matches both. That is known only from reading xfs_log.c.
package evidence

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/internal/linux/fusectl"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Target is a volume to examine.
type Target struct {
	// Volume has only those of the volume's mounts and folders that should be removed.
	Volume kubelet.Volume
	// Storage is what the volume is, or was when it was last mounted.
	Storage Storage
	// Exclusive is true when the filesystem or device should be free once those are gone, so that any other use
	// of it blocks the release.
	Exclusive bool
	// Unmanaged is true for a mount that is not Kubernetes'. It is in Volume.Staging.
	Unmanaged bool
	// Pods are the UIDs of the pods that the volume is being released from or, if it is in use, that use it. Their
	// processes are not reported as holders.
	Pods []string

	// Phase, Overdue, Attachment and Gaps are passed on to the causes.Evidence.
	Phase      api.Phase
	Overdue    bool
	Attachment kube.Attachment
	Gaps       []causes.Gap
	// Unpublished is when the volume was seen to leave its last pod, if it was.
	Unpublished time.Time
	// Unlisted is true for a volume that the Node's status is known never to list.
	Unlisted bool
}

// Examiner examines volumes. Only one call of Examine may run at a time, and one of ExamineArrivals beside it.
type Examiner struct {
	host    stats.Host
	kernel  linux.Kernel
	disks   block.Reader
	scanner holders.Scanner
	// reading has a key for each disk on which a call of readDevice is outstanding.
	reading sync.Map
}

// NewExaminer returns an Examiner of the volumes on host.
func NewExaminer(host stats.Host, kernel linux.Kernel) *Examiner {
	return &Examiner{host: host, kernel: kernel, disks: block.Reader{Kernel: kernel, MapperControl: host.Path(block.MapperControl)}, scanner: holders.Scanner{Kernel: kernel}}
}

// examination is the work on one target. Each of its read methods fills in one part of found.
type examination struct {
	*Examiner
	Target
	node   source.Facts
	mounts mountView
	scan   *holders.Result
	// stalled and queueErr are the results of watchQueue.
	stalled  int
	queueErr error
	// swapAreas are all of the node's.
	swapAreas []*procfs.Swap
	// podNames returns the result of PodNames, which is read only if a process needs it.
	podNames func() map[string]string
	found    causes.Evidence
}

// Examine returns the evidence on each target. It scans the node's processes once for all of them,
// and not at all if the kernel has nothing left of any.
func (x *Examiner) Examine(ctx context.Context, node source.Facts, targets []Target) []causes.Evidence {
	hostMounts := holders.Locate(node.Mounts.Mounts, 0)
	podNames := sync.OnceValue(func() map[string]string { return PodNames(x.host, node) })
	control := &fusectl.Control{Fallback: x.kernel.Root + fusectl.Dir}
	defer control.Close()
	// Watching a queue takes up to a second, so all are watched at once, and during the scan.
	var watching sync.WaitGroup
	exams := make([]*examination, len(targets))
	for i, t := range targets {
		e := &examination{Examiner: x, Target: t, node: node, mounts: viewMounts(t, hostMounts, node.Kubelet.Root), podNames: podNames}
		e.mounts.extra = slices.DeleteFunc(e.mounts.extra, e.isCleanedUp)
		e.readTarget()
		if t.Storage.kind() == stats.Local {
			watching.Go(func() { e.found.Disk.Stuck = x.watchDisk(ctx, t.Storage) })
		} else {
			watching.Go(func() { e.stalled, e.queueErr = x.watchQueue(ctx, control, t.Storage) })
		}
		exams[i] = e
	}
	scan, scanErr := x.scanFor(ctx, exams)
	scanned := time.Now()
	var log kubeletLog
	if slices.ContainsFunc(targets, func(t Target) bool { return !t.Unmanaged }) {
		log = x.readKubeletLog(ctx, node)
	}
	watching.Wait()

	found := make([]causes.Evidence, len(exams))
	for i, e := range exams {
		e.scan = scan
		e.addScanGaps(scanErr)
		e.readMounts()
		e.readProcesses()
		if !e.Unmanaged {
			e.readKubelet(ctx, log)
		}
		// These steps use what the ones above have found, such as the kubelet's last error.
		e.readDisk()
		e.readFUSE()
		e.readServer(ctx, scanned)
		e.readStacked()
		found[i] = e.found
	}
	return found
}

func (e *examination) readTarget() {
	v := e.Volume
	e.found = causes.Evidence{
		Phase: e.Phase, Unmanaged: e.Unmanaged, Overdue: e.Overdue, PV: v.PV, Driver: v.Driver, Handle: v.Handle,
		Mountpoints: deepestFirst(e.mounts.own), Attachment: e.Attachment, Gaps: slices.Clone(e.Gaps),
		DriverHasWork: e.Phase == api.PhaseUnpublish || e.Phase == api.PhaseUnstage && v.Staging.Path != "",
		Disk:          causes.Disk{Name: e.Storage.Disk, Lingers: len(e.mounts.all) == 0 && e.FilesystemActive(e.Storage)},
	}
}

// needsScan reports whether a process could be in the way. It is false while a healthy release waits only for the cluster.
func (e *examination) needsScan() bool {
	isMounted := len(e.mounts.own)+len(e.mounts.extra) > 0
	if e.found.DriverHasWork || isMounted || e.found.Disk.Lingers {
		return true
	}
	isInTrouble := e.Attachment.DetachError != "" || e.Overdue
	return isInTrouble && e.present(e.Storage)
}

// scanFor scans the processes once for all the examinations. Its result is never nil.
func (x *Examiner) scanFor(ctx context.Context, exams []*examination) (*holders.Result, error) {
	exams = filter(exams, (*examination).needsScan)
	if len(exams) == 0 {
		return &holders.Result{}, nil
	}
	query := holders.Query{Devices: map[stats.Device]bool{}, Pods: map[string]bool{}}
	query.Wants = func(m holders.Mount) bool {
		return slices.ContainsFunc(exams, func(e *examination) bool { return e.mounts.relation(m) != unrelated })
	}
	for _, e := range exams {
		if e.Storage.Device != 0 {
			query.Devices[e.Storage.Device] = true
		}
		for _, uid := range e.Pods {
			query.Pods[uid] = true
		}
	}
	scan, err := x.scanner.Scan(ctx, query)
	if err != nil {
		return &holders.Result{}, err
	}
	return scan, nil
}

// addScanGaps notes the processes that the scan could not look at.
func (e *examination) addScanGaps(scanErr error) {
	seenInProcesses := []api.Cause{
		api.CauseProcessHolder, api.CauseNamespaceLeak, api.CauseContainerRunning, api.CauseFuseDead, api.CauseFrozen,
	}
	switch {
	case scanErr != nil:
		e.addGap(fmt.Sprintf("Processes were not looked at: %v.", scanErr), seenInProcesses...)
	case e.scan.Denied > 0 && os.Geteuid() != 0:
		e.addGap(fmt.Sprintf("Processes of other users were not looked at (%d): that takes root.", e.scan.Denied), seenInProcesses...)
	case e.scan.Denied > 0:
		// A few that even root may not read, such as a sandbox's init, are no reason to doubt the rest.
		e.addGap(fmt.Sprintf("Processes that refuse even root were not looked at (%d).", e.scan.Denied))
	}
	if e.scan.Unread > 0 {
		e.addGap(fmt.Sprintf("The scan ran out of time, so some processes were not looked at in full (%d).", e.scan.Unread), seenInProcesses...)
	}
	if e.scan.Stalled > 0 {
		e.addGap(fmt.Sprintf("Processes whose files in /proc do not answer were not looked at in full (%d).", e.scan.Stalled), seenInProcesses...)
	}
}

// addGap notes something that could not be looked at, and the causes that therefore cannot be ruled out.
func (e *examination) addGap(reason string, hides ...api.Cause) {
	e.found.Gaps = append(e.found.Gaps, causes.Gap{Reason: reason, Hides: hides})
}

// sampled returns what the sampler last knew of the volume's filesystem.
func (e *examination) sampled() (found api.Filesystem) {
	if e.Storage.Raw || len(e.mounts.all) == 0 {
		return found
	}
	device := e.Storage.Device.String()
	for _, f := range e.node.Filesystems {
		// The folders of one NFS export share a device, and are sampled apart.
		if f.DeviceNumber == device && (found.DeviceNumber == "" || f.Device == e.Storage.Source) {
			found = f
		}
	}
	return found
}
