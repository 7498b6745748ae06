// Package blockers tells what keeps a node from being removed, by the rules of cluster-autoscaler
// and Karpenter. It does no I/O and reads no clock.
//
// An agent knows only its own node's pods, so its metrics leave out missing controllers, replica counts, budgets and
// most rules for kube-system. The observer's have them all. Neither knows a node group's minimum size or thresholds.
package blockers

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// longTerminating is how long past its grace period cluster-autoscaler still counts a deleted pod.
const longTerminating = 30 * time.Second

// The autoscalers whose rules are known.
const (
	ClusterAutoscaler = "cluster-autoscaler"
	Karpenter         = "karpenter"
)

// Rules are cluster-autoscaler's settings, each named after its flag, and the choice of autoscaler.
type Rules struct {
	SkipNodesWithSystemPods            bool
	SkipNodesWithLocalStorage          bool
	SkipNodesWithCustomControllerPods  bool
	MinReplicaCount                    int
	BlockingSystemPodDisruptionTimeout time.Duration
	ScaleDownUtilizationThreshold      float64
	ScaleDownGPUUtilizationThreshold   float64
	IgnoreDaemonSetsUtilization        bool
	IgnoreMirrorPodsUtilization        bool
	// Autoscaler is Karpenter, or else ClusterAutoscaler, which is also what empty means.
	Autoscaler string
}

// DefaultRules returns cluster-autoscaler's defaults.
func DefaultRules() Rules {
	return Rules{
		Autoscaler:              ClusterAutoscaler,
		SkipNodesWithSystemPods: true, SkipNodesWithLocalStorage: true, SkipNodesWithCustomControllerPods: true,
		BlockingSystemPodDisruptionTimeout: time.Hour,
		ScaleDownUtilizationThreshold:      0.5, ScaleDownGPUUtilizationThreshold: 0.5,
	}
}

// Validate names each setting that is out of range.
func (r Rules) Validate() error {
	fraction := func(flag string, value float64) error {
		return removal.Require(value >= 0 && value <= 1, fmt.Sprintf("--%s is %v: give a fraction from 0 to 1, such as 0.5", flag, value))
	}
	return errors.Join(
		removal.Require(slices.Contains([]string{"", ClusterAutoscaler, Karpenter}, r.Autoscaler), "--autoscaler must be cluster-autoscaler or karpenter"),
		fraction("scale-down-utilization-threshold", r.ScaleDownUtilizationThreshold),
		fraction("scale-down-gpu-utilization-threshold", r.ScaleDownGPUUtilizationThreshold),
		removal.Require(r.MinReplicaCount >= 0, "--min-replica-count must not be negative"),
		// "distruption" is how cluster-autoscaler spells its flag.
		removal.Require(r.BlockingSystemPodDisruptionTimeout >= 0, "--blocking-system-pod-distruption-timeout must not be negative"))
}

// NodeReasons lists the reasons that Find can give with no Workloads.
func NodeReasons() []api.BlockerReason {
	return []api.BlockerReason{
		api.BlockerScaleDownDisabled, api.BlockerDoNotDisrupt, api.BlockerWaitingForCompletion, api.BlockerNotReplicated,
		api.BlockerNotSafeToEvict, api.BlockerLocalStorage, api.BlockerVolumeStuck,
	}
}

// Reasons lists every reason.
func Reasons() []api.BlockerReason {
	return append(NodeReasons(),
		api.BlockerControllerNotFound, api.BlockerMinReplicasReached, api.BlockerUnmovableKubeSystemPod, api.BlockerNotEnoughPdb)
}

// Facts is what is known of one node.
type Facts struct {
	Node *kube.Node
	Pods []*kube.Pod
	// StuckVolumes names the volumes that are overdue to leave. A name is empty when the caller knows that some volume
	// is stuck, but not which.
	StuckVolumes []string
	// Workloads is nil on a node, which sees no controllers or budgets.
	Workloads *Workloads
}

// Find returns a node's blockers: its annotations, its pods by name, then its volumes.
//
// ClusterAutoscaler is the default, so it is also in force on a cluster that runs Karpenter and has not said so. Karpenter's
// annotation is therefore reported under either. Karpenter is only ever chosen on purpose, and it ignores cluster-autoscaler's
// annotations, so those are left out then.
func (r Rules) Find(f Facts, now time.Time) []api.Blocker {
	found := []api.Blocker{}
	podReason := r.autoscalerReason
	if r.Autoscaler == Karpenter {
		podReason = karpenterReason
	} else if f.Node.ScaleDownDisabled {
		found = append(found, api.Blocker{Reason: api.BlockerScaleDownDisabled})
	}
	if f.Node.DoNotDisrupt {
		found = append(found, api.Blocker{Reason: api.BlockerDoNotDisrupt})
	}
	for _, pod := range f.Pods {
		if reason := podReason(pod, f.Workloads, now); reason != "" {
			found = append(found, api.Blocker{Reason: reason, Pod: pod.Key()})
		}
		if doNotDisrupt(pod, now) {
			found = append(found, api.Blocker{Reason: api.BlockerDoNotDisrupt, Pod: pod.Key()})
		}
	}
	slices.SortStableFunc(found, func(a, b api.Blocker) int { return cmp.Compare(a.Pod, b.Pod) })
	for _, name := range f.StuckVolumes {
		found = append(found, api.Blocker{Reason: api.BlockerVolumeStuck, Volume: name})
	}
	return found
}

// autoscalerReason applies cluster-autoscaler's rules in their order. The first that applies decides.
func (r Rules) autoscalerReason(pod *kube.Pod, workloads *Workloads, now time.Time) api.BlockerReason {
	if pod.Mirror || longDeleted(pod, now) {
		return ""
	}
	// The flag does more than its name says. With it off, cluster-autoscaler takes any controller on trust and looks none up, not
	// even a built-in one. So it finds none that is gone or has too few replicas.
	if workloads != nil && r.SkipNodesWithCustomControllerPods {
		if reason := workloads.checkController(pod, r.MinReplicaCount); reason != "" {
			return reason
		}
	}
	isGuardedSystemPod := r.SkipNodesWithSystemPods && pod.Namespace == metav1.NamespaceSystem
	switch {
	case pod.DaemonSet, pod.SafeToEvict == "true", pod.Finished:
		return ""
	case pod.SafeToEvict == "on-completion":
		return api.BlockerWaitingForCompletion
	case !r.replicated(pod):
		return api.BlockerNotReplicated
	case isGuardedSystemPod && workloads == nil:
		// The agent sees no disruption budgets, which decide whether the rules below apply to a system pod.
		return ""
	case isGuardedSystemPod && len(workloads.budgets.covering(pod)) == 0:
		// A kube-system pod with no budget blocks the node only while it is young: for its first hour, by default.
		if now.After(pod.Created.Add(r.BlockingSystemPodDisruptionTimeout)) {
			return ""
		}
		return api.BlockerUnmovableKubeSystemPod
	case pod.SafeToEvict == "false":
		return api.BlockerNotSafeToEvict
	case pod.LocalStorage && r.SkipNodesWithLocalStorage:
		return api.BlockerLocalStorage
	case workloads != nil && slices.ContainsFunc(workloads.budgets.covering(pod), func(b *Budget) bool { return b.exhausted }):
		return api.BlockerNotEnoughPdb
	}
	return ""
}

// longDeleted reports whether cluster-autoscaler has stopped counting a deleted pod. pod.Deleted is already the end of
// the grace period, and cluster-autoscaler adds the period again. So a pod with 60 s of grace counts for 60 + 60 + 30 s
// after its deletion was asked for.
func longDeleted(pod *kube.Pod, now time.Time) bool {
	return !pod.Deleted.IsZero() && pod.Deleted.Add(pod.Grace+longTerminating).Before(now)
}

// replicated reports whether cluster-autoscaler trusts the pod's controller to make it again on another node.
func (r Rules) replicated(pod *kube.Pod) bool {
	switch pod.Controller.Kind {
	case "":
		return false
	case "ReplicationController", "ReplicaSet", "StatefulSet", "Job":
		return true
	}
	return !r.SkipNodesWithCustomControllerPods
}
