package api

import (
	"slices"
	"time"
)

// FilesystemState says how far a filesystem's numbers can be trusted.
type FilesystemState string

// The states of a filesystem.
const (
	StateFresh    FilesystemState = "Fresh"
	StateStale    FilesystemState = "Stale"
	StateHung     FilesystemState = "Hung"
	StateError    FilesystemState = "Error"
	StateUnprobed FilesystemState = "Unprobed"
)

// FaultKind is a way in which a filesystem has failed. Later releases may add kinds.
type FaultKind string

// The kinds of fault. docs/disks.md explains each.
const (
	FaultReadOnly     FaultKind = "ReadOnly"
	FaultShutDown     FaultKind = "ShutDown"
	FaultDisconnected FaultKind = "Disconnected"
	FaultStaleHandle  FaultKind = "StaleHandle"
	FaultIOError      FaultKind = "IOError"
)

// Role is what the node uses a filesystem for.
type Role string

// The roles of a node filesystem.
const (
	RoleNode      Role = "nodefs"
	RoleImage     Role = "imagefs"
	RoleContainer Role = "containerfs"
	RoleLogs      Role = "logs"
)

// Filesystem is one filesystem's latest sample.
type Filesystem struct {
	Mountpoint string `json:"mountpoint"`
	Device     string `json:"device"`
	// DeviceNumber is "major:minor". It joins a pod's parts and a volume to their filesystem.
	DeviceNumber string          `json:"deviceNumber"`
	FSType       string          `json:"fstype"`
	Roles        []Role          `json:"roles,omitempty"`
	State        FilesystemState `json:"state"`
	// HoldsRuntimeState is true for the filesystem, such as /run, without room on which the runtime starts no container. With no
	// role as well, it raises FilesystemNearlyFull alone, and is never a reason to evict.
	HoldsRuntimeState bool `json:"holdsRuntimeState,omitempty"`
	// Remote is true when a server or a FUSE daemon answers for it.
	Remote bool `json:"remote,omitempty"`
	// Detail explains any state but Fresh.
	Detail string `json:"detail,omitempty"`
	// Fault says in words how the filesystem has failed, and FaultKind says it for programs. A healthy one has neither.
	Fault     string    `json:"fault,omitempty"`
	FaultKind FaultKind `json:"faultKind,omitempty"`
	// Stall is set while its disk has I/O waiting and completes none. After 20 s of that it is Hung.
	Stall *Stall `json:"stall,omitempty"`

	// Time is when the measurement of the numbers below started.
	Time           time.Time `json:"time,omitzero"`
	CapacityBytes  *int64    `json:"capacityBytes,omitempty"`
	AvailableBytes *int64    `json:"availableBytes,omitempty"`
	UsedBytes      *int64    `json:"usedBytes,omitempty"`
	Inodes         *int64    `json:"inodes,omitempty"`
	InodesFree     *int64    `json:"inodesFree,omitempty"`

	// BytesPerSecond and InodesPerSecond are how fast it fills; they are negative while it empties.
	BytesPerSecond  *float64 `json:"bytesPerSecond,omitempty"`
	InodesPerSecond *float64 `json:"inodesPerSecond,omitempty"`
	// LineBytes and LineInodes are the eviction line: the least that must stay free.
	LineBytes  *int64 `json:"lineBytes,omitempty"`
	LineInodes *int64 `json:"lineInodes,omitempty"`
	// SecondsToLine is ForecastSeconds, for a filesystem that has a line.
	SecondsToLine *float64 `json:"secondsToLine,omitempty"`
	// SustainedBytesPerSecond and SustainedInodesPerSecond are how fast it keeps filling. They are 0 until that has lasted for a
	// minute, or has led to a forecast.
	SustainedBytesPerSecond  *float64 `json:"sustainedBytesPerSecond,omitempty"`
	SustainedInodesPerSecond *float64 `json:"sustainedInodesPerSecond,omitempty"`
	// ForecastSeconds is when the nearer line is reached; 0 once past it. Where there is no line, it is when nothing is left.
	// It is absent unless there is evidence that the growth will go on for that long.
	ForecastSeconds *float64 `json:"forecastSeconds,omitempty"`
}

// Stall is a disk that has I/O waiting and completes none.
type Stall struct {
	// Seconds is how long this is known to have lasted.
	Seconds float64 `json:"seconds"`
	// Reason names the device that keeps the I/O waiting.
	Reason string `json:"reason"`
	// Shared is true for a disk that is reached over a network or by multipath, whose outage many nodes can share.
	Shared bool `json:"shared,omitempty"`
	// SampleFresh is true while statfs, which is answered from memory, still gives fresh numbers.
	SampleFresh bool `json:"sampleFresh,omitempty"`
}

// HasFreshSample reports whether the filesystem's numbers are fresh. Those of a disk that has stalled can be.
func (f Filesystem) HasFreshSample() bool {
	return f.State == StateFresh || f.Stall != nil && f.Stall.SampleFresh
}

// HasRole reports whether the node uses the filesystem for role.
func (f Filesystem) HasRole(role Role) bool { return slices.Contains(f.Roles, role) }
