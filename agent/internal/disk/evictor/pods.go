package evictor

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// podsOf returns the planner's pods. It joins what is on the disks with what the API server knows, and adds the reasons
// against evicting each, which are of three strengths. A Protected pod is passed over, and others go instead. If a
// Blocked pod is chosen, nobody goes. A pod with a BackOff goes only if the disk cannot wait.
func (e *Evictor) podsOf(node source.Facts, report *api.Report) []eviction.Pod {
	onDisk := report.Pods
	pods := make([]eviction.Pod, 0, len(onDisk))
	measured := make(map[string]bool, len(onDisk))
	for _, sample := range onDisk {
		measured[sample.UID] = true
		pod := eviction.Pod{
			UID: sample.UID, Name: sample.Namespace + "/" + cmp.Or(sample.Name, sample.UID),
			Protected: "the API server does not know it",
		}
		known, isKnown := e.pods.byUID[sample.UID]
		if isKnown {
			pod = known.pod
			pod.GoneBy = e.clock.steady(known.spaceBackBy)
			pod.Blocked, pod.BudgetUnknown = e.blocked(node, known)
		}
		pod.Usage = e.meter.usageOf(sample.UID, e.clock)
		for i, u := range pod.Usage {
			pod.Usage[i].Cappable = e.cappable(node, known, u.Device, report.Volumes)
		}
		if isKnown {
			pod.BackOff = e.actor.history.backOff(known.object, slices.ContainsFunc(pod.Usage, func(u eviction.Usage) bool { return u.Cappable }), node.Now)
		}
		pods = append(pods, pod)
	}
	// A running pod whose folders have not been found yet gets an empty Usage, which means unknown.
	for uid, known := range e.pods.byUID {
		if !measured[uid] && known.spaceBackBy.IsZero() && known.object.Status.Phase == corev1.PodRunning {
			known.pod.Usage = []eviction.Usage{{}}
			pods = append(pods, known.pod)
		}
	}
	// Those came from a map, and the same state must always give the same facts.
	slices.SortFunc(pods[len(onDisk):], func(a, b eviction.Pod) int { return strings.Compare(a.UID, b.UID) })
	return pods
}

// covers reports whether --eviction-namespaces lets the agent act on a namespace's pods.
func (o Options) covers(namespace string) bool {
	return len(o.Namespaces) == 0 || slices.Contains(o.Namespaces, namespace)
}

// whyUntouchable says why a pod may be neither evicted nor capped, or returns "".
func (e *Evictor) whyUntouchable(node source.Facts, pod *corev1.Pod) string {
	if !e.options.covers(pod.Namespace) {
		return "its namespace is not in --eviction-namespaces"
	}
	return e.whyNoActs(node)
}

// whyNoActs says why an enforcing agent may not act on this node at all, or returns "". An agent that only observes
// goes on planning as if it could.
func (e *Evictor) whyNoActs(node source.Facts) string {
	switch {
	case e.options.Mode != api.EvictionEnforce:
		return ""
	case node.Cluster.Paused():
		return "the node has the annotation " + kube.PausedAnnotation
	case e.lineIsAssumed(node):
		return assumedLine
	}
	return ""
}

// blocked says why a pod may not be evicted now. No budget holds for one that is being deleted already.
func (e *Evictor) blocked(node source.Facts, known knownPod) (why string, budgetUnknown bool) {
	why = cmp.Or(e.whyUntouchable(node, known.object), known.pod.Blocked, e.actor.forbids(known.object, node.Now))
	if why != "" || known.object.DeletionTimestamp != nil {
		return why, false
	}
	why, budgetKnown := e.budgetForbids(known.object, node.Now)
	return why, !budgetKnown
}
