// Package blockers tells what keeps a node from being removed, by the rules of cluster-autoscaler
// and Karpenter. It does no I/O and reads no clock.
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
	// StuckVolumes has an empty name for a volume that is known only to exist.
	StuckVolumes []string
	// Workloads is nil on a node, which sees no controllers or budgets.
	Workloads *Workloads
}

// Find returns a node's blockers: its annotations, its pods by name, then its volumes.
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
	if workloads != nil && r.SkipNodesWithCustomControllerPods {
		if reason := workloads.checkController(pod, r.MinReplicaCount); reason != "" {
			return reason
		}
	}
	system := r.SkipNodesWithSystemPods && pod.Namespace == metav1.NamespaceSystem
	switch {
	case pod.DaemonSet, pod.SafeToEvict == "true", pod.Finished:
		return ""
	case pod.SafeToEvict == "on-completion":
		return api.BlockerWaitingForCompletion
	case !r.replicated(pod):
		return api.BlockerNotReplicated
	case system && workloads == nil:
		// The agent sees no disruption budgets, which decide whether the rules below apply to a system pod.
		return ""
	case system && len(workloads.budgets.covering(pod)) == 0:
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

// longDeleted reports whether cluster-autoscaler has stopped counting a deleted pod. Like it, this
// counts the grace period twice, since Deleted already includes it.
func longDeleted(pod *kube.Pod, now time.Time) bool {
	return !pod.Deleted.IsZero() && pod.Deleted.Add(pod.Grace+longTerminating).Before(now)
}

func (r Rules) replicated(pod *kube.Pod) bool {
	switch pod.Controller.Kind {
	case "":
		return false
	case "ReplicationController", "ReplicaSet", "StatefulSet", "Job":
		return true
	}
	return !r.SkipNodesWithCustomControllerPods
}

// Utilization returns how much of the node is requested, or nil if it has nothing to allocate.
func (r Rules) Utilization(f Facts, now time.Time) *api.Utilization {
	var requested kube.Resources
	allocatable := f.Node.Allocatable
	for _, pod := range f.Pods {
		switch {
		case pod.Ended():
		case pod.DaemonSet && r.IgnoreDaemonSetsUtilization, pod.Mirror && r.IgnoreMirrorPodsUtilization:
			add(&allocatable, pod.Requests, -1)
		case !longDeleted(pod, now):
			add(&requested, pod.Requests, 1)
		}
	}
	var share, threshold float64
	switch {
	case allocatable.GPUs > 0:
		share, threshold = float64(requested.GPUs)/float64(allocatable.GPUs), r.ScaleDownGPUUtilizationThreshold
	case allocatable.MilliCPU > 0 && allocatable.Memory > 0:
		share = max(float64(requested.MilliCPU)/float64(allocatable.MilliCPU), float64(requested.Memory)/float64(allocatable.Memory))
		threshold = r.ScaleDownUtilizationThreshold
	default:
		return nil
	}
	return &api.Utilization{Requested: share, Underused: share <= threshold}
}

func add(sum *kube.Resources, r kube.Resources, sign int64) {
	sum.MilliCPU += sign * r.MilliCPU
	sum.Memory += sign * r.Memory
	sum.GPUs += sign * r.GPUs
}

// Local finds the blockers that a node's agent can know alone. It summarizes the pods only when the
// view changes, since it is called at every tick.
type Local struct {
	view  *kube.View
	facts Facts
}

// Update returns the node's blockers and its utilization. Until the Node and its pods have been
// listed the only blockers are stuck volumes, and the utilization is nil.
func (l *Local) Update(rules Rules, view *kube.View, volumes []api.Volume, now time.Time) ([]api.Blocker, *api.Utilization) {
	if view != l.view {
		l.view, l.facts = view, Facts{Node: &kube.Node{}}
		if view.Synced && view.Node != nil {
			l.facts.Node = kube.NewNode(view.Node, nil)
			for _, pod := range view.Pods {
				l.facts.Pods = append(l.facts.Pods, kube.NewPod(pod))
			}
		}
	}
	facts := l.facts
	for i := range volumes {
		if volumes[i].Stuck {
			facts.StuckVolumes = append(facts.StuckVolumes, volumes[i].Name())
		}
	}
	return rules.Find(facts, now), rules.Utilization(facts, now)
}
