package volumes

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// savedVolume is the part of a volume that must be remembered, because the node stops showing it as the release goes
// on. It is stored across restarts (saved.go).
//
// The words are those of CSI: a volume is staged when it is mounted once for the node, and published when it is mounted
// in a pod's folder. Handle is the driver's ID for it.
type savedVolume struct {
	PV string `json:"pv,omitempty"`
	// Inline is the name of an inline volume in its pod, and InlinePod that pod's UID.
	Inline    string `json:"inline,omitempty"`
	InlinePod string `json:"inlinePod,omitempty"`
	Driver    string `json:"driver,omitempty"`
	Handle    string `json:"handle,omitempty"`
	Block     bool   `json:"block,omitempty"`

	Namespace string    `json:"namespace,omitempty"`
	Claim     string    `json:"claim,omitempty"`
	ClaimUID  types.UID `json:"claimUID,omitempty"`
	// Pods maps a UID to "namespace/name": the pods that use the volume, or those that it is being released from.
	Pods map[string]string `json:"pods,omitempty"`

	Storage     evidence.Storage `json:"storage,omitzero"`
	StagingPath string           `json:"stagingPath,omitempty"`
	// Staged is true once the volume has been mounted at StagingPath.
	Staged bool `json:"staged,omitempty"`
	// HostMounted is true for a volume that is a bind mount of something that the host has mounted anyway.
	HostMounted bool `json:"borrowed,omitempty"`
	// Attachable is true for a volume that has a VolumeAttachment, and that the Node's status lists.
	Attachable bool `json:"attachable,omitempty"`

	// Timeline is empty unless a release is pending. Unpublished is when the volume was seen to leave its last pod.
	Timeline    []api.Step `json:"timeline,omitempty"`
	Unpublished time.Time  `json:"unpublished,omitzero"`
	// Announced is the cause in the last Event that called this release stuck, or empty if there was none.
	Announced api.Cause `json:"announced,omitempty"`
}

// trackedVolume is one volume, from its first sign on the node to its last.
type trackedVolume struct {
	savedVolume
	releaseState
	diagnosis

	// onNode is what the latest pass found of the volume in the kubelet's folders and the mount table.
	onNode kubelet.Volume
	// listedInUse and attached say whether the Node's status has the volume in volumesInUse and in volumesAttached.
	listedInUse, attached bool
	// neverListed is true if the status is known never to list the volume, because its driver attaches nothing.
	neverListed bool
	// sharesDevice is true if another volume is mounted from the same device.
	sharesDevice bool
	// awaitsPodSince is when the kubelet mounted the volume for a pod that the API server has not shown yet.
	awaitsPodSince time.Time
	// sawStart is true if this process saw the volume in use, and so saw the start of any release.
	sawStart bool
	// diskBytes is the size of its disk at the last pass, and baseline what resize.go compares that with.
	diskBytes int64
	baseline  sizes
}

// diagnosis is what is known of why a pending release does not end. Its life cycle is this:
//
//  1. The release begins or makes progress. That sets fingerprint, progressAt and due, and drops the evidence
//     (release.go).
//  2. If it still stands at due, it is examined. That sets evidence, examined, earliest and the next due (diagnose.go).
//  3. Each pass decides verdict and stuck from the evidence, and notes lastCause (verdict.go).
//  4. The release ends, and all of it is cleared.
type diagnosis struct {
	// fingerprint sums up what is left to remove. It changes when the release makes progress, last at progressAt.
	fingerprint string
	progressAt  time.Time

	// evidence is from the examination that started at examined. It is nil if there has been progress since.
	evidence *causes.Evidence
	examined time.Time
	// The next examination starts at due. If a process that held the volume exits, it may start as soon as earliest.
	due, earliest time.Time

	verdict causes.Verdict
	stuck   bool
	// mendedAt is when a stuck release last made progress, or lost its cause. It then gets more time to finish.
	mendedAt time.Time
	// lastCause is the last cause that was observed and not merely inferred, and lastCauseAt when it last was.
	lastCause   api.Cause
	lastCauseAt time.Time
}

// is reports whether v, which was found on the node, is this volume. The kubelet's folders can lack some of a volume's
// names, so it compares the most telling one that both have. For an inline volume, v.PV is its name in the pod.
func (vol *savedVolume) is(v kubelet.Volume) bool {
	switch {
	case kubelet.IsCSI(v.Driver) && v.Handle != "" && vol.Handle != "":
		return v.Driver == vol.Driver && v.Handle == vol.Handle
	case v.Inline || vol.Inline != "":
		return v.PV == vol.Inline && slices.Contains(v.PodUIDs(), vol.InlinePod)
	case v.Staging.Path != "" && v.Staging.Path == vol.StagingPath:
		return true
	}
	return v.PV != "" && v.PV == vol.PV
}

// takeNamesOf copies the names of a volume that was found on the node.
func (vol *savedVolume) takeNamesOf(v kubelet.Volume) {
	if v.Inline {
		vol.Inline, vol.InlinePod = v.PV, v.Publications[0].PodUID
	} else if vol.Inline == "" {
		vol.PV = cmp.Or(vol.PV, v.PV)
	}
	vol.Driver, vol.Handle, vol.Block = cmp.Or(v.Driver, vol.Driver), cmp.Or(v.Handle, vol.Handle), vol.Block || v.Block
	vol.StagingPath, vol.Staged = cmp.Or(v.Staging.Path, vol.StagingPath), vol.Staged || len(v.Staging.Mounts) > 0
}

// pending reports whether a release has begun and not ended.
func (vol *savedVolume) pending() bool { return len(vol.Timeline) > 0 }

// since returns when the pending release began.
func (vol *savedVolume) since() time.Time {
	if !vol.pending() {
		return time.Time{}
	}
	return vol.Timeline[0].Time
}

func (vol *savedVolume) claimName() string { return vol.Namespace + "/" + vol.Claim }

// exclusive reports whether the volume's device should be free once the kubelet has unmounted it.
func (vol *trackedVolume) exclusive() bool {
	return vol.Storage.Whole() && !vol.HostMounted && !vol.sharesDevice
}

// entry returns the volume as the report shows it.
func (vol *trackedVolume) entry() api.Volume {
	v := api.Volume{
		PersistentVolume: vol.PV, Inline: vol.Inline, Namespace: vol.Namespace, Claim: vol.Claim, Driver: vol.Driver, Handle: vol.Handle,
		Block: vol.Block, Mountpoints: vol.onNode.Mountpoints(),
		Phase: vol.phase, Since: vol.since(), Timeline: slices.Clone(vol.Timeline), Stuck: vol.stuck, Examined: vol.examined,
	}
	v.Pods = slices.DeleteFunc(slices.Sorted(maps.Values(vol.Pods)), func(name string) bool { return name == "" })
	hasFilesystem := vol.Storage.Device != 0 && !vol.Storage.Raw
	if hasFilesystem && (vol.onNode.Mounted() || vol.lingers) {
		v.DeviceNumber = vol.Storage.Device.String()
	}
	vol.verdict.Apply(&v)
	return v
}
