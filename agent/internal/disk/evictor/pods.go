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

// podsOf joins what is on the disks with what the API server knows.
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
		m, known := e.pods.byUID[sample.UID]
		if known {
			pod = m.pod
			pod.GoneBy = e.clock.steady(m.spaceBackBy)
			pod.Blocked, pod.BudgetUnknown = e.blocked(node, m)
		}
		pod.Usage = e.meter.usageOf(sample.UID, e.clock)
		for i, u := range pod.Usage {
			pod.Usage[i].Cappable = e.cappable(node, m, u.Device, report.Volumes)
		}
		if known {
			pod.BackOff = e.actor.history.backOff(m.object, slices.ContainsFunc(pod.Usage, func(u eviction.Usage) bool { return u.Cappable }), node.Now)
		}
		pods = append(pods, pod)
	}
	// A running pod whose folders have not been found yet gets an empty Usage, which means unknown.
	for uid, m := range e.pods.byUID {
		if !measured[uid] && m.spaceBackBy.IsZero() && m.object.Status.Phase == corev1.PodRunning {
			m.pod.Usage = []eviction.Usage{{}}
			pods = append(pods, m.pod)
		}
	}
	slices.SortFunc(pods[len(onDisk):], func(a, b eviction.Pod) int { return strings.Compare(a.UID, b.UID) })
	return pods
}

// covers reports whether --eviction-namespaces lets the agent act on a namespace's pods.
func (o Options) covers(namespace string) bool {
	return len(o.Namespaces) == 0 || slices.Contains(o.Namespaces, namespace)
}

// offLimits says why no act at all may touch a pod.
func (e *Evictor) offLimits(node source.Facts, pod *corev1.Pod) string {
	if !e.options.covers(pod.Namespace) {
		return "its namespace is not in --eviction-namespaces"
	}
	return e.standsDown(node)
}

// standsDown says why an enforcing agent may not act on this node.
func (e *Evictor) standsDown(node source.Facts) string {
	switch {
	case e.options.Mode != api.EvictionEnforce:
	case node.Cluster.Paused():
		return "the node has the annotation " + kube.PausedAnnotation
	case e.lineIsAssumed(node):
		return assumedLine
	}
	return ""
}

// blocked says why a pod may not be evicted now. No budget holds for one that is being deleted already.
func (e *Evictor) blocked(node source.Facts, m knownPod) (why string, budgetUnknown bool) {
	why = cmp.Or(e.offLimits(node, m.object), m.pod.Blocked, e.actor.forbids(m.object, node.Now))
	if why != "" || m.object.DeletionTimestamp != nil {
		return why, false
	}
	why, known := e.budgetForbids(m.object, node.Now)
	return why, !known
}
