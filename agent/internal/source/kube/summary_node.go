package kube

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// TerminatingAnnotation is on a Node while the observer's lifecycle hook delays its machine's termination.
const TerminatingAnnotation = "plimsoll.io/terminating"

// Node is a summary of a node: the fields that bear on removing it.
type Node struct {
	Name, UID, ResourceVersion string
	ProviderID, BootID         string
	Labels, Annotations        map[string]string
	// Leaving is the sign that the node is being removed, or empty.
	Leaving     string
	Allocatable Resources
	Conditions  []Condition
	// InUse is status.volumesInUse: the unique names of the volumes that the kubelet has not unmounted.
	InUse []string
	// OutOfService is the taint by which an operator declares that the machine is off.
	OutOfService bool
	// These are set by annotations: Plimsoll's, cluster-autoscaler's and Karpenter's.
	Paused, ScaleDownDisabled, DoNotDisrupt bool
}

// Condition is one of a node's conditions.
type Condition struct {
	Type   string
	Status corev1.ConditionStatus
	// LastKnown is the latest status other than Unknown, or empty if none was seen.
	LastKnown corev1.ConditionStatus
	// Message and Heartbeat are kept only while the status is True, and not for Ready.
	Message   string
	Heartbeat time.Time
}

// NewNode summarizes a node. before is its previous summary or nil, and supplies the last known status
// of the conditions that the node controller has since reset to Unknown.
func NewNode(node *corev1.Node, before *Node) *Node {
	n := &Node{
		Name: node.Name, UID: string(node.UID), ResourceVersion: node.ResourceVersion,
		ProviderID: node.Spec.ProviderID, BootID: node.Status.NodeInfo.BootID,
		Labels: node.Labels, Annotations: node.Annotations,
		Leaving:           Leaving(node),
		Allocatable:       resourcesOf(node.Status.Allocatable),
		OutOfService:      slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }),
		Paused:            IsAnnotated(node, PausedAnnotation),
		ScaleDownDisabled: node.Annotations[autoscalerPrefix+"scale-down-disabled"] == "true",
		DoNotDisrupt:      node.Annotations[doNotDisrupt] == "true",
	}
	for _, c := range node.Status.Conditions {
		condition := Condition{Type: string(c.Type), Status: c.Status}
		if c.Status == corev1.ConditionTrue && c.Type != corev1.NodeReady {
			condition.Message, condition.Heartbeat = c.Message, c.LastHeartbeatTime.Time
		}
		if c.Status != corev1.ConditionUnknown {
			condition.LastKnown = c.Status
		} else if before != nil && before.UID == n.UID {
			condition.LastKnown = before.Condition(condition.Type).LastKnown
		}
		n.Conditions = append(n.Conditions, condition)
	}
	for _, name := range node.Status.VolumesInUse {
		n.InUse = append(n.InUse, string(name))
	}
	return n
}

// Condition returns the condition of a type, or the zero Condition.
func (n *Node) Condition(conditionType string) Condition {
	for _, c := range n.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{}
}

// Leaving returns, in a few words, the surest sign that a node is being removed, or "".
func Leaving(node *corev1.Node) string {
	if node.DeletionTimestamp != nil {
		return "being deleted"
	}
	for _, taint := range node.Spec.Taints {
		if slices.Contains(leavingTaints, taint.Key) || strings.HasPrefix(taint.Key, "aws-node-termination-handler/") {
			return "tainted " + taint.Key
		}
	}
	for _, c := range node.Status.Conditions {
		if slices.Contains(leavingConditions, c.Type) && c.Status == corev1.ConditionTrue {
			return "marked " + string(c.Type)
		}
		// The kubelet tells of a graceful shutdown only in the words of this message.
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse && strings.Contains(c.Message, "node is shutting down") {
			return "shutting down"
		}
	}
	if _, found := node.Annotations[TerminatingAnnotation]; found {
		return "held by its lifecycle hook"
	}
	// Cluster API and aws-node-termination-handler may give no other sign.
	if node.Spec.Unschedulable {
		return "cordoned"
	}
	return ""
}

// leavingConditions are Gardener's, and those that Kubernetes has for a drain from 1.37.
var leavingConditions = []corev1.NodeConditionType{"Terminating", "DrainInProgress", "Drained", "GracefulNodeShutdownInProgress"}

// leavingTaints are put on a node that is about to be removed. karpenter.sh/disruption is Karpenter's key before its 1.0.
var leavingTaints = []string{
	"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler",
	"cloud.google.com/impending-node-termination", corev1.TaintNodeOutOfService,
}
