package causes

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Arrival is all that was found out about one volume that a pod waits for. Its strings are not escaped.
type Arrival struct {
	Phase api.Phase
	// Idle is how long the arrival has made no progress. Overdue is true once no healthy step takes that long.
	Idle    time.Duration
	Overdue bool
	// PV, Driver and Handle are empty where they are not known.
	PV, Driver, Handle string
	// Source says in words what a node-local volume is made from, such as "the Secret tls".
	Source string
	// Namespace and Pod name the pod that waits.
	Namespace, Pod string
	// NoClaim is a sentence that shows that the claim does not exist or is not bound.
	NoClaim string
	// Twin is another PersistentVolume of the same pod with the same handle.
	Twin string
	// Attachment is this node's VolumeAttachment of the volume, and Elsewhere another node's that keeps it from having one.
	Attachment, Elsewhere kube.Attachment
	// Attached is how many of the driver's volumes the node has, and Slots how many it may have, or 0.
	Attached, Slots int
	// ContainerError is why a container of the pod cannot start, if that is for want of a mount.
	ContainerError string
	// Called is true once the kubelet has been seen to begin this phase's call of the driver.
	Called bool

	ArrivalOnNode
}

// ArrivalOnNode is the part of an Arrival that package evidence finds by examining the node.
type ArrivalOnNode struct {
	Kubelet Kubelet
	// NoDriver is a sentence that shows that the CSI driver is not running. It is empty if the driver may be.
	NoDriver string
	// Disk is the kernel's name of the volume's disk, if one was found. NoDevicePath is true if the VolumeAttachment
	// names a device path, and there is no disk at it.
	Disk         string
	NoDevicePath bool
	// Tools describe the running programs, such as mkfs and fsck, that work on the disk or may.
	Tools []string
	// Ownership is nil unless the kubelet is applying an fsGroup to the volume's files.
	Ownership *Ownership
	Resize    Resize
	Gaps      []Gap
}

// Ownership is how far the kubelet has come in giving a pod's fsGroup to a volume's files. Done is from 0 to 1. Inodes
// is how many files there are, or 0 if that is not known.
type Ownership struct {
	Group, Inodes int64
	Done          float64
}

// Resize is a filesystem that is smaller than its disk.
type Resize struct {
	DiskBytes, FilesystemBytes int64
	FSType, Mountpoint         string
}
