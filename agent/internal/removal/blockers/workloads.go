package blockers

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Controller is a built-in controller that exists.
type Controller struct {
	Kind, Namespace, Name string
	// Replicas is set only for the kinds that --min-replica-count applies to.
	Replicas *int32
}

// Budget is a summary of a PodDisruptionBudget.
type Budget struct {
	indexKey indexKey
	selector labels.Selector
	// exhausted means that it allows no disruption. With allowsUnready, a pod that is not ready may go all the same.
	exhausted, allowsUnready bool
}

// NewBudget summarizes a budget. It returns nil for one whose selector is invalid, which the Eviction
// API takes to match no pod.
func NewBudget(pdb *policyv1.PodDisruptionBudget) *Budget {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil || pdb.Spec.Selector == nil {
		return nil
	}
	b := &Budget{indexKey: indexKey{namespace: pdb.Namespace}, selector: selector, exhausted: pdb.Status.DisruptionsAllowed < 1}
	b.allowsUnready = ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	// A pod must have every one of the labels to match, so any one of them will do for the budgetIndex.
	for key, value := range pdb.Spec.Selector.MatchLabels {
		b.indexKey.key, b.indexKey.value = key, value
		break
	}
	return b
}

// Workloads is the cluster's controllers and disruption budgets.
type Workloads struct {
	replicas map[controllerName]*int32
	budgets  budgetIndex
}

type controllerName struct{ kind, namespace, name string }

// NewWorkloads indexes controllers and budgets.
func NewWorkloads(controllers []*Controller, budgets []*Budget) *Workloads {
	w := &Workloads{replicas: make(map[controllerName]*int32, len(controllers)), budgets: budgetIndex{}}
	for _, c := range controllers {
		w.replicas[controllerName{c.Kind, c.Namespace, c.Name}] = c.Replicas
	}
	for _, b := range budgets {
		w.budgets[b.indexKey] = append(w.budgets[b.indexKey], b)
	}
	return w
}

// checkController returns a reason if the pod's built-in controller is gone or has too few replicas.
func (w *Workloads) checkController(pod *kube.Pod, minReplicas int) api.BlockerReason {
	if !autoscalerLooksUpController(pod) {
		return ""
	}
	replicas, exists := w.replicas[controllerName{pod.Controller.Kind, pod.Namespace, pod.Controller.Name}]
	switch {
	case !exists:
		return api.BlockerControllerNotFound
	case replicas != nil && int(*replicas) < minReplicas:
		return api.BlockerMinReplicasReached
	}
	return ""
}

// autoscalerLooksUpController reports whether cluster-autoscaler checks that the pod's controller exists. The uneven
// rules are its own: it looks at the API group of DaemonSets and StatefulSets only, and for most kinds it passes over
// a pod that is annotated to count as a DaemonSet's (pod.DaemonSet).
func autoscalerLooksUpController(pod *kube.Pod) bool {
	switch pod.Controller.Kind {
	case "ReplicationController":
		return true
	case "DaemonSet":
		return pod.Controller.Group == "apps"
	case "StatefulSet":
		return pod.Controller.Group == "apps" && !pod.DaemonSet
	case "ReplicaSet", "Job":
		return !pod.DaemonSet
	}
	return false
}

// budgetIndex files each budget under one label that it demands, so that a pod is not tried
// against every budget in its namespace.
type budgetIndex map[indexKey][]*Budget

// indexKey is a label in a namespace. The label is empty for a selector with no matchLabels.
type indexKey struct{ namespace, key, value string }

// covering returns the budgets whose selectors match a pod.
func (index budgetIndex) covering(pod *kube.Pod) []*Budget {
	if len(index) == 0 {
		return nil
	}
	candidates := slices.Clone(index[indexKey{namespace: pod.Namespace}])
	for key, value := range pod.Labels {
		candidates = append(candidates, index[indexKey{pod.Namespace, key, value}]...)
	}
	return slices.DeleteFunc(candidates, func(b *Budget) bool { return !b.selector.Matches(labels.Set(pod.Labels)) })
}
