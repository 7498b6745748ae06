package causes

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
)

// StallAfter is how long a queue must stand still to count as stalled. Healthy storage completes a request much sooner.
const StallAfter = time.Second

// Evidence is all that was found out about one volume. Its strings are not escaped.
type Evidence struct {
	Phase api.Phase
	// Idle is how long the release has made no progress. Overdue is true once no healthy step
	// takes that long.
	Idle    time.Duration
	Overdue bool
	// Asked is true when a person has asked, and so gets an answer even if it is Unknown.
	Asked bool
	// Unmanaged is true for a mount that Kubernetes does not manage.
	Unmanaged bool
	// PV, Driver and Handle are empty where they are not known.
	PV, Driver, Handle string
	// Mountpoints are the volume's own mounts, in an order in which they can be unmounted.
	Mountpoints []string
	// DriverHasWork is true while the kubelet waits for a CSI driver to unpublish or unstage.
	DriverHasWork bool
	// JustCleared is a cause that went away so recently that the kubelet may not have tried again.
	JustCleared api.Cause

	Disk   Disk
	FUSE   FUSE
	Server Server

	// Holders use the volume's mounts. Containers are the processes left of its own pods, and
	// StoppedParents those of their parents that a signal has stopped.
	Holders, Containers, StoppedParents []Process
	// ThawWaiters are blocked until the frozen filesystem is thawed.
	ThawWaiters []Process
	Stacked     []Stacked
	// Nested are the mount points inside the volume, and SubPaths the kubelet's subPath mounts of it. Both list a path
	// once for each mount on it, the deepest first.
	Nested, SubPaths []string
	// InMemory has the entries of Nested whose files are kept nowhere else, such as those of a tmpfs.
	InMemory []string
	Extra    []Extra
	Leaks    []Leak

	NonEmpty []NonEmptyMountpoint
	Metadata []Metadata
	Kubelet  Kubelet
	// NoDriver is a sentence that shows that the CSI driver is not running. It is empty if the driver may be.
	NoDriver string
	// Attachment is the volume's VolumeAttachment. It is zero if that is gone or was not read.
	Attachment kube.Attachment

	Gaps []Gap
}

// Process is a process and how it uses the volume.
type Process struct {
	api.Holder
	// Unkillable is true while it sleeps in a call that no signal ends, and IgnoresTerm if SIGTERM would not end it.
	Unkillable, IgnoresTerm bool
	// Waiting is true when it uses the volume only by a call that has not returned.
	Waiting bool
}

// Disk is the state of the block device and the filesystem on it.
type Disk struct {
	// Name is the kernel's, such as "nvme1n1".
	Name string
	// Lingers is true when the kernel keeps the filesystem active although the host has no mount of it.
	Lingers bool
	// Gone says how the device or the filesystem is known to have failed.
	Gone string
	// Frozen is true when the superblock on the disk shows that the filesystem is frozen.
	Frozen bool
	// Stuck lists the devices, of the disk and what it is built on, that completed nothing for StallAfter while they
	// were stopped or had requests in flight. The likeliest cause is first.
	Stuck []block.Device
}

// Stalled reports whether the disk keeps its requests waiting.
func (d Disk) Stalled() bool { return len(d.Stuck) > 0 }

// FUSE is the state of a FUSE volume's connection.
type FUSE struct {
	Connection uint32
	// Waiting counts the requests of a queue that did not shrink for StallAfter.
	Waiting int
	// Dead says how the daemon is known to be gone.
	Dead   string
	Daemon []Process
	// ControlMounted is true if the host has fusectl mounted.
	ControlMounted bool
}

// Server is the state of a network volume's server.
type Server struct {
	Source string
	// Signs are sentences that show that the server does not answer.
	Signs []string
	// Stranded are the kubelet's processes that still wait for the server, in a call on a mount that is gone.
	Stranded []Process
}

// Stacked is something that the kernel has built on the volume or on a file in it.
type Stacked struct {
	Kind StackedKind
	// Name is a device, a device-mapper name or a swap file. On is what it sits on.
	Name, On string
	// Mountpoints are where it is mounted in turn.
	Mountpoints []string
}

// StackedKind is a kind of Stacked, in words.
type StackedKind string

// The kinds of Stacked.
const (
	Loop   StackedKind = "loop device"
	Mapper StackedKind = "device-mapper device"
	LUKS   StackedKind = "LUKS device"
	RAID   StackedKind = "RAID array"
	Swap   StackedKind = "swap area"
	Other  StackedKind = "device"
	// Filesystem is one that the host has mounted straight from a raw volume.
	Filesystem StackedKind = "filesystem"
)

// Extra is a mount on the host that is not the kubelet's.
type Extra struct {
	Point string
	// Overlay is true for an overlay that has a layer in the volume.
	Overlay bool
	Users   []Process
}

// Leak is a mount namespace that has the volume mounted where the kubelet cannot reach.
type Leak struct {
	Namespace uint64
	// Entry is a file through which to enter the namespace, and BoundAt a bind mount that keeps it alive.
	Entry, BoundAt string
	Points         []string
	// Keepers keep the namespace alive. Users use the mounts in it.
	Keepers, Users []Process
}

// NonEmptyMountpoint is a mount point that has no mount and yet has files, so that the kubelet cannot remove it.
type NonEmptyMountpoint struct {
	Dir   string
	Names []string
	// MoveTo is a path on the same filesystem to which Dir can be moved.
	MoveTo string
}

// Metadata is a vol_data.json that the kubelet cannot use.
type Metadata struct {
	Path, Problem string
	// Skipped is true where the kubelet takes the file's absence to mean that the volume is unstaged, and never asks again.
	Skipped bool
}

// Kubelet is the state of the kubelet.
type Kubelet struct {
	PID int
	// Unit is its systemd service, if it is known to have one.
	Unit string
	// Dead is true when it has no process, Stopped when a signal has stopped it, and Frozen when it
	// does nothing for any reason.
	Dead, Stopped, Frozen bool
	// Restarted is true when it started after the volume's last pod had left.
	Restarted bool
	// LastError is the last that it logged about the volume.
	LastError string
}

// Gap is something that could not be looked at, and the causes that it could hide.
type Gap struct {
	Reason string
	Hides  []api.Cause
}
