package api

import (
	"time"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// OwnerKind is a sort of thing that takes space on a node's disk. Later releases may add kinds.
type OwnerKind string

// The kinds of owner. docs/disks.md says what each holds, and how it is named.
const (
	OwnerPods           OwnerKind = "Pods"
	OwnerImagesInUse    OwnerKind = "ImagesInUse"
	OwnerImagesUnused   OwnerKind = "ImagesUnused"
	OwnerPulls          OwnerKind = "Pulls"
	OwnerDeadContainers OwnerKind = "DeadContainers"
	OwnerOrphans        OwnerKind = "Orphans"
	OwnerClaim          OwnerKind = "Claim"
	OwnerHostPath       OwnerKind = "HostPath"
	OwnerJournal        OwnerKind = "Journal"
	OwnerDeletedOpen    OwnerKind = "DeletedOpen"
	OwnerFolder         OwnerKind = "Folder"
	OwnerOverhead       OwnerKind = "Overhead"
	OwnerUnaccounted    OwnerKind = "Unaccounted"
)

// Disk is the ledger of one node filesystem: the list of who owns its space. No byte has two owners, and the owners add
// up to the space in use.
type Disk struct {
	// Mountpoint is where the filesystem is mounted.
	Mountpoint string `json:"mountpoint"`
	// DeviceNumber is "major:minor", as in Filesystem.
	DeviceNumber string `json:"deviceNumber"`
	// Time is when UsedBytes and InodesUsed were sampled. Each owner has a time of its own.
	Time time.Time `json:"time"`
	// UsedBytes is the space in use on the whole filesystem.
	UsedBytes int64 `json:"usedBytes"`
	// InodesUsed is how many inodes are in use on it. It is 0 for a filesystem that keeps no count.
	InodesUsed int64 `json:"inodesUsed"`
	// Measuring is true until the first pass over the host's folders has ended.
	Measuring bool `json:"measuring,omitempty"`
	// Gaps say what could not be measured or asked. The space concerned is counted as Unaccounted, or as a plain
	// Folder.
	Gaps []string `json:"gaps,omitempty"`
	// Owners has everything that takes space on it, the largest first. One of them is of the kind Unaccounted.
	Owners []Owner `json:"owners"`
}

// Owner is one pod, image, folder or other thing on one disk. Its sentences are safe to print. Its name and path are
// not escaped, and may contain any character. Only one that is not UTF-8 is escaped, as in Go.
type Owner struct {
	// Kind is the sort of thing that takes the space. Later releases may add kinds.
	Kind OwnerKind `json:"kind"`
	// Name is "namespace/name" for a pod or a claim, a reference for an image, and a path for most others.
	Name string `json:"name"`
	// Path is the host's folder that holds it, if it is one folder. Other owners may lie inside.
	Path string `json:"path,omitempty"`
	// ID is the runtime's name for an image or a container.
	ID string `json:"id,omitempty"`
	// UID is a pod's, as in Pod.
	UID string `json:"uid,omitempty"`
	// Pods are the "namespace/name" of the pods that mount a claim or a hostPath, or that run an image or wait for it.
	Pods []string `json:"pods,omitempty"`
	// Time is that of the oldest measurement in its numbers. It is absent until all of it has been read once.
	Time time.Time `json:"time,omitzero"`
	// UsedBytes is the space that it takes. It is negative only for Unaccounted, when space has been freed since its
	// owner was last measured.
	UsedBytes int64 `json:"usedBytes"`
	// InodesUsed is how many files and folders it has. Like UsedBytes, it can be negative only for Unaccounted.
	InodesUsed int64 `json:"inodesUsed"`
	// ReclaimableBytes is what removing this owner alone would free now. That leaves out what it shares with others.
	// It is unknown for Unaccounted.
	ReclaimableBytes *int64 `json:"reclaimableBytes,omitempty"`
	// Garbage is true for an image or a container that the kubelet removes when it needs the room.
	Garbage bool `json:"garbage,omitempty"`
	// MayNotComeBack is true for an unused image that no registry is known to have, such as one that was loaded by
	// hand.
	MayNotComeBack bool `json:"mayNotComeBack,omitempty"`
	// BytesPerSecond is how fast it has grown over the last 3 s, and is negative while it shrinks. It is absent until
	// it has been measured twice.
	BytesPerSecond *float64 `json:"bytesPerSecond,omitempty"`
	// InodesPerSecond is the same as BytesPerSecond, for files and folders.
	InodesPerSecond *float64 `json:"inodesPerSecond,omitempty"`
	// Detail says more exactly what it is.
	Detail string `json:"detail,omitempty"`
	// Command is a command for a root shell on the node that removes the owner. It is given only where there is
	// evidence that nothing uses it.
	Command string `json:"command,omitempty"`
	// ListCommand is a command that shows what is in the owner, and changes nothing.
	ListCommand string `json:"listCommand,omitempty"`
	// Risk says what Command can do to data.
	Risk string `json:"risk,omitempty"`
}

// DiskOn returns the ledger of the filesystem with a device number.
func (r *Report) DiskOn(deviceNumber string) (Disk, bool) {
	for _, disk := range r.Disks {
		if disk.DeviceNumber == deviceNumber {
			return disk, true
		}
	}
	return Disk{}, false
}

// ClaimDetail begins the Detail of an Owner that is a claim, as in "PersistentVolume pv-1".
const ClaimDetail = "PersistentVolume "

// Label names an owner in text that is written to the Node, such as a condition. Many people can read that, so it gives
// no file's name or path.
func (o Owner) Label() string {
	switch o.Kind {
	case OwnerPods:
		return "pod " + text.Clean(o.Name)
	case OwnerClaim:
		return "claim " + text.Clean(o.Name)
	case OwnerImagesInUse:
		return "image " + text.Clean(o.Name)
	case OwnerImagesUnused:
		return "unused image " + text.Clean(o.Name)
	case OwnerPulls:
		return "a pull of " + text.Clean(o.Name)
	case OwnerDeadContainers:
		return "a dead container"
	case OwnerOrphans:
		return "orphaned data"
	case OwnerHostPath:
		return "a hostPath"
	case OwnerJournal:
		return "the journal"
	case OwnerDeletedOpen:
		return "deleted data that is still open"
	case OwnerFolder:
		return "a folder of the host's"
	case OwnerOverhead:
		return "the filesystem's overhead"
	case OwnerUnaccounted:
	}
	return "an unknown owner"
}
