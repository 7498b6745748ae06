package api

import "time"

// ClusterVersion is the version of Cluster's format. Fields may be added within a version.
const ClusterVersion = 1

// Cluster is the whole cluster as its API server shows it. A part that Missing names is left out.
type Cluster struct {
	// Version is the version of this format, now 1. Fields may be added within a version.
	Version int `json:"version"`
	// Time is when this view was made.
	Time time.Time `json:"time"`
	// Verdict says whether the machines of nodes with expired leases should be replaced. It is absent unless the state
	// of every lease is known.
	Verdict Verdict `json:"verdict,omitempty"`
	// Nodes has every Node, in order of name.
	Nodes []ClusterNode `json:"nodes"`
	// Volumes has the volumes that wait to leave a node.
	Volumes []WaitingVolume `json:"volumes"`
	// BlockedPods has an entry for each pod and each of its volumes that is still attached to another node.
	BlockedPods []BlockedPod `json:"blockedPods"`
	// Missing has the parts of the view that could not be made, and why. It is absent when the view is whole.
	Missing []Missing `json:"missing,omitempty"`
}

// The parts of a Cluster, as the Source of a Missing.
const (
	SourceLeases   = "leases"
	SourceBlockers = "blockers"
	SourceVolumes  = "volumes"
)

// Lacks reports whether one part of the view is missing.
func (c *Cluster) Lacks(source string) bool { return lacks(c.Missing, source) }

// Verdict says whether the machines of expired nodes should be replaced.
type Verdict string

// The verdicts.
const (
	// VerdictNormal means that too few leases have expired to suspect a common cause.
	VerdictNormal Verdict = "Normal"
	// VerdictHoldReplacement means that many nodes fell silent while healthy: suspect the network.
	VerdictHoldReplacement Verdict = "HoldReplacement"
	// VerdictReplaceUnhealthy means that many nodes fell silent, and nearly all were sick before.
	VerdictReplaceUnhealthy Verdict = "ReplaceUnhealthy"
)

// LeaseState says whether a node's kubelet still renews its lease.
type LeaseState string

// The states of a lease.
const (
	LeaseFresh   LeaseState = "Fresh"
	LeaseExpired LeaseState = "Expired"
)

// Action is what to do with one node's machine.
type Action string

// The actions. They are advice: Plimsoll replaces no machine.
const (
	// ActionNone means no opinion. The node's lease is fresh, or it has expired with no sign of why, and whatever
	// replaces silent machines may go ahead as usual.
	ActionNone Action = "None"
	// ActionProtect means that the machine should not be replaced yet. It fell silent while healthy, together with many
	// others, so the network is the likelier fault. The observer can mark such a Node so that its machine is kept. After
	// a timeout the action goes back to None.
	ActionProtect Action = "Protect"
	// ActionReplace means that the lease has expired on a node that was unhealthy before.
	ActionReplace Action = "Replace"
)

// ClusterNode is one node in the cluster's view.
type ClusterNode struct {
	// Name is the name of the Node object.
	Name string `json:"name"`
	// Lease says whether the kubelet still renews its lease. It is absent for a node that has none, and while the state
	// is not known.
	Lease LeaseState `json:"lease,omitempty"`
	// Expired is when the lease ran out. It is absent unless it has.
	Expired time.Time `json:"expired,omitzero"`
	// Action is what to do with the node's machine. It is absent while the cluster has no verdict.
	Action Action `json:"action,omitempty"`
	// ProtectedUntil is when the action Protect runs out, by --protect-timeout. It is absent with any other action.
	ProtectedUntil time.Time `json:"protectedUntil,omitzero"`
	// Unhealthy lists those of --unhealthy-conditions that were last known to be True.
	Unhealthy []string `json:"unhealthy,omitempty"`
	// HistoryMissing lists those of --unhealthy-conditions that are Unknown, and whose last value was never seen.
	HistoryMissing []string `json:"historyMissing,omitempty"`
	// Leaving is the sign that the node is being removed, such as "cordoned" or "being deleted", if there is one.
	Leaving string `json:"leaving,omitempty"`
	// Utilization is how much of the node its pods request. It is absent if the view lacks "blockers", or the Node has
	// nothing allocatable.
	Utilization *Utilization `json:"utilization,omitempty"`
	// Blockers has what keeps the node from being removed. It is null if the view lacks "blockers".
	Blockers []Blocker `json:"blockers"`
}

// WaitingVolume is a volume that has yet to leave a node. Its phase is InUse only on a dead node
// whose pod nobody has deleted yet.
type WaitingVolume struct {
	// Node is the name of the node that the volume has yet to leave.
	Node string `json:"node"`
	// PersistentVolume is the volume's name. For an inline volume, which has none, it is that of its VolumeAttachment.
	PersistentVolume string `json:"persistentVolume"`
	// Namespace is that of the volume's claim. It is absent if no claim is known.
	Namespace string `json:"namespace,omitempty"`
	// Claim is the name of its PersistentVolumeClaim, if one is known.
	Claim string `json:"claim,omitempty"`
	// Driver is the volume's storage driver, if that is known.
	Driver string `json:"driver,omitempty"`
	// Phase is the step of the release that it waits in.
	Phase Phase `json:"phase"`
	// Since is the earliest time at which the volume is known to have been waiting. It is absent if nothing shows when
	// the wait began.
	Since time.Time `json:"since,omitzero"`
	// Stuck is true once it has waited for --stuck-after. A volume that is InUse is stuck only if a pod on another node
	// needs it too.
	Stuck bool `json:"stuck"`
	// Cause is why it does not leave. It is absent while none is known and the volume is not stuck.
	Cause Cause `json:"cause,omitempty"`
	// DetachError is the storage back end's last refusal to detach it, in its own words and not escaped.
	DetachError string `json:"detachError,omitempty"`
}

// BlockedPod is a pod that cannot start because its volume is still attached to another node.
type BlockedPod struct {
	// Namespace is that of the pod and of its claim.
	Namespace string `json:"namespace"`
	// Name is the name of the pod that waits.
	Name string `json:"name"`
	// Node is the node on which the pod is to start.
	Node string `json:"node"`
	// PersistentVolume is the name of the volume that it waits for.
	PersistentVolume string `json:"persistentVolume"`
	// Claim is the PersistentVolumeClaim by which the pod asks for that volume.
	Claim string `json:"claim"`
	// AttachedNode is the other node, to which the volume is still attached.
	AttachedNode string `json:"attachedNode"`
	// Since is when the pod was given its node.
	Since time.Time `json:"since"`
}
