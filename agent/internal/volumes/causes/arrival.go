package causes

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// The causes in this file keep a volume from being attached, mounted or grown for a pod. Each has a function that is
// given the Arrival (arrival_evidence.go). The cause is present only if the finding that it returns has evidence;
// otherwise its remedy, command and risk are ignored.

// arrivalRules are in the order in which to mend. The first three are independent, and each is reported if it holds.
// The others mostly explain the same failure, the most specific first, so one of them is reported only if no earlier
// rule holds.
var arrivalRules = []struct {
	cause api.Cause
	find  func(Arrival) finding
}{
	{api.CauseKubeletDown, func(a Arrival) finding { return kubeletDown(Evidence{Phase: a.Phase, Kubelet: a.Kubelet}) }},
	{api.CauseDriverAbsent, func(a Arrival) finding {
		return driverAbsent(Evidence{Driver: a.Driver, NoDriver: a.NoDriver, DriverHasWork: true})
	}},
	{api.CauseAttachedElsewhere, attachedElsewhere},
	{api.CauseSourceMissing, sourceMissing},
	{api.CauseSharedHandle, sharedHandle},
	{api.CauseAttachFailing, attachFailing},
	{api.CauseOwnershipChange, ownershipChange},
	{api.CauseResizeStuck, resizeStuck},
	{api.CauseDeviceMissing, deviceMissing},
	{api.CauseMountFailing, mountFailing},
}

// independentRules is how many of arrivalRules can hold beside another.
const independentRules = 3

// DecideArrival says why a volume does not arrive. It has no findings for one that may just be slow.
func DecideArrival(a Arrival) Verdict {
	v := Verdict{KubeletError: text.Line(a.Kubelet.LastError)}
	for _, gap := range a.Gaps {
		v.Unchecked = append(v.Unchecked, text.Line(gap.Reason))
	}
	for i, r := range arrivalRules {
		if i < independentRules || len(v.Findings) == 0 {
			v.add(r.cause, r.find(a))
		}
	}
	if len(v.Findings) == 0 && a.Overdue {
		v.add(api.CauseUnknown, finding{evidence: []string{"No cause was found."}, remedy: "Read the pod's Events, and the kubelet's log for this volume."})
	}
	return v
}

// standsStill reports whether the arrival has made no progress for long enough that a driver's silence is worth
// reporting.
func (a Arrival) standsStill() bool { return a.Idle >= BlameDriverAfter }

// sourceNotFound matches the kubelet's errors for an object, or a key of one, that a volume is to be made from.
var sourceNotFound = regexp.MustCompile(`(?:secret|configmap) "[^"]+" not found|references non-existent \w+ key.*`)

func sourceMissing(a Arrival) finding {
	f := finding{remedy: "Create what is missing in the pod's namespace, or mend the pod's reference to it. The kubelet tries again by itself.", risk: "None to data."}
	switch missing := sourceNotFound.FindString(a.Kubelet.LastError); {
	case a.NoClaim != "":
		f.evidence = []string{a.NoClaim}
	case missing != "":
		f.evidence = []string{"The kubelet says: " + missing}
	case a.Source != "" && a.Overdue && len(a.Gaps) > 0:
		// For a Secret or a ConfigMap, the one possible gap is that the kubelet's log was not read. With the log there is no need to
		// infer, since the kubelet's own error shows in the case above.
		f.evidence = []string{fmt.Sprintf("This is inferred: the kubelet has not written the files of %s, which is what it does when that does not exist.", a.Source)}
	}
	return f
}

func sharedHandle(a Arrival) finding {
	return finding{
		evidence: onlyIf(a.Twin != "" && a.Phase == api.PhasePublish, fmt.Sprintf(
			"%s and %s both have the handle %s. The kubelet takes them for one volume, and mounts only one of them for the pod.", a.PV, a.Twin, a.Handle)),
		remedy: "Make one of the two PersistentVolumes again with a handle of its own, or have the pod mount one claim twice.",
		risk:   "Set the reclaim policy to Retain before you delete a PersistentVolume, or the storage behind both goes with it.",
	}
}

func attachedElsewhere(a Arrival) finding {
	other := a.Elsewhere
	f := finding{
		evidence: onlyIf(other.Node != "", fmt.Sprintf("The node %s has the volume, and only one node can.", other.Node)),
		remedy: fmt.Sprintf("If a pod on %[1]s still uses the claim, delete that pod. If none does, ask why the volume has not left: %[2]s",
			other.Node, text.FromDesk("why", a.PV, other.Node)),
		risk: "Do not delete the other VolumeAttachment while that node runs: two nodes that write to one filesystem destroy it.",
	}
	if other.DetachError != "" {
		f.evidence = append(f.evidence, "Its detach fails: "+other.DetachError)
	} else if !other.Deleted.IsZero() {
		f.evidence = append(f.evidence, "It is being detached from there.")
	}
	return f
}

func attachFailing(a Arrival) finding {
	f := finding{
		remedy: "Mend what the storage back end complains of; the log of the driver's controller has more. Kubernetes keeps trying.",
		risk:   "None to data.",
	}
	switch own := a.Attachment; {
	case a.Phase != api.PhaseAttach:
	case own.AttachError != "":
		f.evidence = []string{fmt.Sprintf("The VolumeAttachment %s has the attach error: %s", own.Name, own.AttachError)}
	case own.Name != "" && !own.Attached && a.standsStill():
		f.evidence = []string{fmt.Sprintf("The driver's controller has reported neither success nor an error on the VolumeAttachment %s.", own.Name)}
		f.remedy = "A cloud can take a minute. After that, check that the driver's controller runs, and read its log."
	case a.Overdue:
		f.evidence, f.remedy = []string{"The attach has not been asked for, or the Node has not been told of it."}, "Check that kube-controller-manager runs, and read its log."
	}
	if len(f.evidence) > 0 && a.Slots > 0 && a.Attached >= a.Slots {
		f.evidence = append(f.evidence, fmt.Sprintf("The node has no slot left: %d of %d volumes of %s are attached.", a.Attached, a.Slots, a.Driver))
		f.remedy = "Move the pod to another node, or move away another pod that has such a volume."
	}
	return f
}

func ownershipChange(a Arrival) finding {
	if a.Ownership == nil {
		return finding{}
	}
	files := "its files"
	if a.Ownership.Inodes > 0 {
		files = "its " + text.Count(a.Ownership.Inodes) + " files"
	}
	return finding{
		evidence: []string{fmt.Sprintf("The volume is mounted, and the kubelet is giving the group %d to %s. It is about %.0f%% of the way through.",
			a.Ownership.Group, files, 100*a.Ownership.Done)},
		remedy: "Wait. To spare later starts, set fsGroupChangePolicy: OnRootMismatch in the pod's securityContext.",
		risk:   "None. A pod that is deleted now starts from the first file again.",
	}
}

func resizeStuck(a Arrival) finding {
	r := a.Resize
	f := finding{
		evidence: onlyIf(a.Phase == api.PhaseResize && a.standsStill(),
			fmt.Sprintf("The disk %s has grown to %s, and its filesystem still has %s.", a.Disk, text.Bytes(r.DiskBytes), text.Bytes(r.FilesystemBytes))),
		remedy: "The kubelet looks about once a minute. After that, read the log of the driver's node plugin, or grow the filesystem by hand.",
		risk:   "None to data, but a filesystem that is mounted cannot be made smaller again.",
	}
	switch {
	case r.FSType == "xfs":
		f.command = text.Shell("xfs_growfs", r.Mountpoint)
	case r.FSType == "btrfs":
		f.command = text.Shell("btrfs", "filesystem", "resize", "max", r.Mountpoint)
	case strings.HasPrefix(r.FSType, "ext"):
		f.command = text.Shell("resize2fs", "/dev/"+a.Disk)
	}
	return f
}

// deviceNotFound matches the ways in which the drivers of EBS, GCE PD, Azure Disk, vSphere and Longhorn say that they cannot find a disk.
var deviceNotFound = regexp.MustCompile(`(?i)to find (and re-link |the )?(device|disk) |no such disk|disk: \S+ not attached|hasn't been attached|device \S+ (not found|does not exist)`)

// deviceMissing finds a volume that Kubernetes calls attached, and whose disk the node does not have. Either the driver
// says so in its error, or its call hangs while there is nothing at the device's path.
func deviceMissing(a Arrival) finding {
	// Somebody may run the command long after it was printed, when it would detach a volume in use. So it first checks
	// that the pod still has no sandbox, which the kubelet makes only once all of its volumes are mounted.
	stillWaits := text.Shell("kubectl", "wait", "--namespace", a.Namespace, "pod/"+a.Pod, "--for=condition=PodReadyToStartContainers=false", "--timeout=0")
	f := finding{
		remedy:  "A disk can take a minute to appear. After that, have it attached anew: the controller does so within a minute of this.",
		command: andThen(stillWaits, text.Shell("kubectl", "delete", "volumeattachment", a.Attachment.Name)),
		risk:    "None to data while nothing on this node has the volume mounted. The command refuses once the pod has started.",
	}
	lacksAttachedDisk := a.Phase == api.PhaseStage && a.Attachment.Attached && a.Disk == ""
	driverSaysSo := deviceNotFound.MatchString(a.Kubelet.LastError)
	hangsWithoutIt := a.NoDevicePath && a.Called && a.standsStill() && a.Kubelet.LastError == "" && len(a.Tools) == 0
	if isMissing := lacksAttachedDisk && (driverSaysSo || hangsWithoutIt); !isMissing {
		return finding{}
	}
	f.evidence = []string{fmt.Sprintf("The VolumeAttachment %s says that the volume is attached, and the driver has not found its disk.", a.Attachment.Name)}
	f.evidence = append(f.evidence, onlyIf(a.Kubelet.LastError != "", a.Kubelet.LastError)...)
	if a.NoDevicePath {
		f.evidence = append(f.evidence, fmt.Sprintf("There is nothing at %s, where it should be.", a.Attachment.DevicePath))
	}
	return f
}

func mountFailing(a Arrival) finding {
	call, actor := "The mount", "the kubelet"
	if kubelet.IsCSI(a.Driver) {
		call, actor = "Node"+string(a.Phase)+"Volume", "the node plugin of "+a.Driver
	}
	// Some drivers go on, after the staging mount, to grow the filesystem or change its owner in the same call. The
	// phase is then Publish already, but an error that names MountDevice, the kubelet's word for staging, is from
	// NodeStageVolume.
	if kubelet.IsCSI(a.Driver) && strings.Contains(a.Kubelet.LastError, "MountDevice") {
		call = "NodeStageVolume"
	}
	f := finding{remedy: fmt.Sprintf("Mend what the error names; the log of %s has more. The kubelet tries again by itself.", actor), risk: "None to data."}
	switch {
	case a.Phase != api.PhaseStage && a.Phase != api.PhasePublish:
		return finding{}
	case a.ContainerError != "":
		f.evidence = []string{"A container's own mount fails.", a.ContainerError}
	// An arrival with no driver stands for the pod's other mounts, such as a hostPath.
	case a.Driver == "" && a.Kubelet.LastError != "":
		f.evidence = []string{"The kubelet cannot make one of the pod's mounts.", a.Kubelet.LastError}
	case a.Kubelet.LastError != "":
		f.evidence = []string{call + " fails: " + a.Kubelet.LastError}
	case a.Called && a.standsStill():
		f.evidence = []string{call + " has begun, and has not succeeded."}
		f.remedy = fmt.Sprintf("Read the log of %s on this node, and check that the node reaches the storage.", actor)
	default:
		return finding{}
	}
	if len(a.Tools) > 0 {
		f.evidence = append(f.evidence, a.Tools...)
		f.remedy, f.risk = "Wait for that program: a large disk takes minutes.", "Ending it, or restarting the driver, can leave the filesystem damaged or half made."
	}
	return f
}
