package api

import "time"

// PartKind is a way in which a pod uses a disk.
type PartKind string

// The kinds of a pod's parts. A HostPath part is what the pod has added there since the agent
// started. It outlives the pod, so it is left out of the pod's sums.
const (
	PartEmptyDir    PartKind = "EmptyDir"
	PartLayer       PartKind = "Layer"
	PartLogs        PartKind = "Logs"
	PartDeletedOpen PartKind = "DeletedOpen"
	PartHostPath    PartKind = "HostPath"
	// PartImageVolume is what a container has written in the folders that its image declares as a VOLUME.
	PartImageVolume PartKind = "ImageVolume"
	// PartInlineVolume is an inline CSI volume that its driver has made as a folder on the node's disk.
	PartInlineVolume PartKind = "InlineVolume"
	// PartOther is the rest of the pod's folder, such as its termination messages and ConfigMaps.
	PartOther PartKind = "Other"
	// PartReserved is what XFS sets aside until the pod's latest writes reach the disk.
	PartReserved PartKind = "Reserved"
	// PartMemory is an emptyDir that is backed by memory. It is only ever in Pod.MemoryVolumes.
	PartMemory PartKind = "Memory"
)

// PartState says why a part's numbers lag or are missing. It is empty while they keep up.
type PartState string

// The states of a part that does not keep up.
const (
	// PartMeasuring has not been measured yet.
	PartMeasuring PartState = "Measuring"
	// PartSlow is being measured, but takes long or waits for its share of the CPU.
	PartSlow PartState = "Slow"
	// PartHung is in a call that has not returned.
	PartHung PartState = "Hung"
	// PartLimited has passed one of the agent's limits, and is measured less often.
	PartLimited PartState = "Limited"
	// PartError cannot be read.
	PartError PartState = "Error"
)

// SharedMemory is the name of the memory volume that the runtime gives each pod. No emptyDir can have that name.
const SharedMemory = "/dev/shm"

// Pod is one pod's use of the node's disks. Its Time is that of its oldest part, and its sums are
// unknown while any part is.
type Pod struct {
	// Namespace is the pod's namespace. It is empty while nothing but the UID is known.
	Namespace string `json:"namespace"`
	// Name is the pod's name, or its UID while nothing else is known.
	Name string `json:"name"`
	// UID names the pod's folder under the kubelet's root. For a static pod it differs from the UID that the API server
	// shows.
	UID string `json:"uid"`
	// Workload is what makes the pod, as "Kind/name", such as "Deployment/web". It is absent for a pod that the API
	// server does not know.
	Workload Workload `json:"workload,omitempty"`
	// Time is when its oldest part was measured. It is absent when UsedBytes is.
	Time time.Time `json:"time,omitzero"`
	// UsedBytes is the space that deleting the pod would free. It is absent while the size of any part is unknown.
	UsedBytes *int64 `json:"usedBytes,omitempty"`
	// InodesUsed is how many files and folders it has, apart from those in hostPaths. It is absent when UsedBytes is.
	InodesUsed *int64 `json:"inodesUsed,omitempty"`
	// RequestBytes is the sum of its containers' ephemeral-storage requests. It is absent if they have none.
	RequestBytes *int64 `json:"requestBytes,omitempty"`
	// LimitBytes is the sum of its containers' ephemeral-storage limits. It is absent if they have none.
	LimitBytes *int64 `json:"limitBytes,omitempty"`
	// LimitUsedBytes is what the kubelet counts against LimitBytes, whether or not the pod has a limit. It leaves out
	// what the kubelet does not see, such as deleted files that are still open.
	LimitUsedBytes *int64 `json:"limitUsedBytes,omitempty"`
	// BytesPerSecond is how fast its parts have grown over the last 3 s, and is negative while they shrink. It is
	// absent until they have been measured twice.
	BytesPerSecond *float64 `json:"bytesPerSecond,omitempty"`
	// InodesPerSecond is the same as BytesPerSecond, for files and folders.
	InodesPerSecond *float64 `json:"inodesPerSecond,omitempty"`
	// SecondsToLimit is the time until the pod, or one of its parts, reaches its own limit. It is absent unless there
	// is evidence that the growth will go on for that long.
	SecondsToLimit *float64 `json:"secondsToLimit,omitempty"`
	// SecondsToLine is the time until this pod's growth alone takes a filesystem to its eviction line. It is absent
	// unless there is evidence that the growth will go on for that long.
	SecondsToLine *float64 `json:"secondsToLine,omitempty"`
	// Parts has its emptyDirs, layers, logs and other uses of a disk. A small part of the kind Other or Reserved is in
	// the sums, but is not listed.
	Parts []Part `json:"parts"`
	// MemoryVolumes are its emptyDirs that are backed by memory, and its /dev/shm once that is half full. They are on no
	// disk, and in none of the sums.
	MemoryVolumes []Part `json:"memoryVolumes,omitempty"`
}

// Part is one emptyDir, layer or other piece of a pod's usage, on one filesystem.
type Part struct {
	// Kind is the way in which the pod uses the space. A HostPath part is what the pod has added there since the agent
	// started, and is left out of the pod's sums.
	Kind PartKind `json:"kind"`
	// Name is the volume's for an emptyDir and the container's for a layer, an ImageVolume or logs. The layer of a
	// container that has been replaced is "name@id". Other parts are named by their filesystem's
	// device number, or by their hostPath volume where that is known.
	Name string `json:"name"`
	// Path is the folder that was measured, if the part is one.
	Path string `json:"path,omitempty"`
	// DeviceNumber is the "major:minor" of the filesystem that it is on. An emptyDir in memory has none.
	DeviceNumber string `json:"deviceNumber,omitempty"`
	// ContainerID is the runtime's name for the container of a layer or an ImageVolume.
	ContainerID string `json:"containerID,omitempty"`
	// Exited marks the layer and the ImageVolume of a container that no longer runs.
	Exited bool `json:"exited,omitempty"`
	// State says why the numbers lag or are missing. It is absent while they keep up.
	State PartState `json:"state,omitempty"`
	// Detail explains State.
	Detail string `json:"detail,omitempty"`
	// Time is the latest time at which the numbers are known to have been true. It is absent until it has been
	// measured.
	Time time.Time `json:"time,omitzero"`
	// UsedBytes is the space that it takes. It is absent until it has been measured.
	UsedBytes *int64 `json:"usedBytes,omitempty"`
	// InodesUsed is how many files and folders it has. It is absent until it has been measured.
	InodesUsed *int64 `json:"inodesUsed,omitempty"`
	// SharedBytes is how much of UsedBytes would stay if the part were deleted, because of hard links or shared
	// extents. The pod's sum leaves it out.
	SharedBytes int64 `json:"sharedBytes,omitempty"`
	// LimitBytes is an emptyDir's sizeLimit, or on a layer its container's ephemeral-storage limit.
	LimitBytes *int64 `json:"limitBytes,omitempty"`
	// LimitUsedBytes is what the kubelet holds against LimitBytes. For a container that is its logs, and its layer too
	// unless the images have a disk of their own.
	LimitUsedBytes *int64 `json:"limitUsedBytes,omitempty"`
	// BytesPerSecond is how fast it has grown over the last 3 s, and is negative while it shrinks. It is absent until
	// it has been measured twice.
	BytesPerSecond *float64 `json:"bytesPerSecond,omitempty"`
	// InodesPerSecond is the same as BytesPerSecond, for files and folders.
	InodesPerSecond *float64 `json:"inodesPerSecond,omitempty"`
}

// The ways in which pods are measured.
const (
	// MethodNotify looks again only where the kernel reports a change.
	MethodNotify = "notify"
	// MethodWalk measures whole trees in turn.
	MethodWalk = "walk"
)

// Usage says how pods are measured, and what is on their disks besides them.
type Usage struct {
	// Method is "notify" if pods are measured by following changes on every filesystem, and else "walk".
	Method string `json:"method"`
	// Reason says why the method is "walk". It is absent otherwise.
	Reason string `json:"reason,omitempty"`
	// Filesystems has an entry for each filesystem on which pods are measured.
	Filesystems []FilesystemUsage `json:"filesystems,omitempty"`
}

// FilesystemUsage is what no pod accounts for on one of the node's filesystems.
type FilesystemUsage struct {
	// DeviceNumber is the filesystem's "major:minor", as in Filesystem.
	DeviceNumber string `json:"deviceNumber"`
	// Method is how pods are measured on it: "notify" looks again only where the kernel reports a change, and "walk"
	// measures whole trees in turn.
	Method string `json:"method"`
	// Reason says why the method is "walk". It is absent otherwise.
	Reason string `json:"reason,omitempty"`
	// Time is that of the oldest measurement that went into UnownedBytes and UnownedInodes.
	Time time.Time `json:"time,omitzero"`
	// UnownedBytes is the space in use that is in no pod's sums: images, hostPaths and the host's own files. It is
	// absent while the size of any pod's part on the filesystem is unknown.
	UnownedBytes *int64 `json:"unownedBytes,omitempty"`
	// UnownedInodes is the same as UnownedBytes, for inodes. It is also absent if the filesystem keeps no count of
	// them.
	UnownedInodes *int64 `json:"unownedInodes,omitempty"`
	// UnownedBytesPerSecond is how fast UnownedBytes has grown over the last 3 s. It is absent while that is not known.
	UnownedBytesPerSecond *float64 `json:"unownedBytesPerSecond,omitempty"`
	// UnownedInodesPerSecond is how fast UnownedInodes has grown over the last 3 s. It is absent while that is not
	// known.
	UnownedInodesPerSecond *float64 `json:"unownedInodesPerSecond,omitempty"`
	// UnexplainedBytes is recent growth that has been traced neither to a pod nor to a folder, so any pod may turn out
	// to own it. It returns to zero once it is found, or once every pod has been measured again without finding it.
	UnexplainedBytes int64 `json:"unexplainedBytes"`
	// UnexplainedInodes is the same as UnexplainedBytes, for inodes.
	UnexplainedInodes int64 `json:"unexplainedInodes"`
	// Growing lists where the unowned space has grown most.
	Growing []Growth `json:"growing,omitempty"`
	// Overflows counts the times that the kernel dropped notifications.
	Overflows int64 `json:"overflows"`
}

// Growth is how much a folder outside every pod has grown since the agent started.
type Growth struct {
	// Path is the deepest folder of the host's that is known to have nearly all of the growth.
	Path string `json:"path"`
	// Deleted marks files that are gone from Path and that a host process holds open.
	Deleted bool `json:"deleted,omitempty"`
	// Bytes is the space that the folder has gained, and not its size.
	Bytes int64 `json:"bytes"`
	// Inodes is how many files and folders it has gained.
	Inodes int64 `json:"inodes"`
	// BytesPerSecond is how fast it has grown over the last 3 s. It is absent until it has been measured twice.
	BytesPerSecond *float64 `json:"bytesPerSecond,omitempty"`
}

// FilesystemOn returns the filesystem with a device number. Where project quotas give the device
// several, it prefers one that the node uses.
func (r *Report) FilesystemOn(deviceNumber string) (Filesystem, bool) {
	var best Filesystem
	found := false
	for _, fs := range r.Filesystems {
		if fs.DeviceNumber == deviceNumber && (!found || len(fs.Roles) > len(best.Roles)) {
			best, found = fs, true
		}
	}
	return best, found
}
