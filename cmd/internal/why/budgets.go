package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// budgetsOver returns the disruption budgets of each namespace in which one of the pods runs.
func (q *Inquiry) budgetsOver(pods []*corev1.Pod) map[string][]policyv1.PodDisruptionBudget {
	budgetsIn := map[string][]policyv1.PodDisruptionBudget{}
	for _, pod := range pods {
		if _, listed := budgetsIn[pod.Namespace]; listed || pod.Status.Phase != corev1.PodRunning {
			continue
		}
		budgetsIn[pod.Namespace] = nil
		if list, err := q.client.PodDisruptionBudgets(pod.Namespace).List(q.ctx, fromCache); q.wasRead("The disruption budgets of "+pod.Namespace, err) {
			budgetsIn[pod.Namespace] = list.Items
		}
	}
	return budgetsIn
}

// heldByBudget returns a problem if a disruption budget would refuse a pod's eviction, by the rules of the Eviction
// API. all has the budgets of the pod's namespace.
func heldByBudget(pod *corev1.Pod, all []policyv1.PodDisruptionBudget) []Problem {
	var budgets []policyv1.PodDisruptionBudget
	var names []string
	for _, budget := range all {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			budgets, names = append(budgets, budget), append(names, budget.Name)
		}
	}
	// The pod is only a link that leads to the budget, so several pods of one budget come to one problem (see isSame).
	p := Problem{Step: Drain, Realm: NotStorage, Evidence: []string{"The " + podName(pod) + " may not be evicted."}, links: 1}
	if len(budgets) == 0 {
		return nil
	} else if len(budgets) > 1 {
		p.Evidence = append(p.Evidence, fmt.Sprintf("Several disruption budgets of %s select it, and that bars any eviction: %s.", pod.Namespace, text.Some(names, 5)))
		p.Remedy = []Act{do("Change their selectors so that one is left.", "")}
		return []Problem{p}
	}
	budget, status := budgets[0], budgets[0].Status
	// A pod that is not ready uses up none of the budget. It may go if the budget's policy always allows that, or if
	// the budget has all the ready pods that it needs.
	alwaysAllows := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	// A budget whose status has yet to be filled in needs 0 pods, which the Eviction API does not take as enough.
	hasEnoughReady := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	mayGoUnready := alwaysAllows || hasEnoughReady
	if status.DisruptionsAllowed > 0 || !isReady(pod) && mayGoUnready {
		return nil
	}
	p.Evidence = append(p.Evidence, fmt.Sprintf("Its disruption budget %s/%s needs %d of its %d pods to be ready, and has %d.",
		budget.Namespace, budget.Name, status.DesiredHealthy, status.ExpectedPods, status.CurrentHealthy))
	p.Risk = "Deleting the pod passes the budget by, and so can take its service down."
	if status.CurrentHealthy < status.ExpectedPods {
		listPods := []string{"kubectl", "get", "pods", "-n", pod.Namespace}
		// An empty selector stands for every pod of the namespace.
		if selector := budget.Spec.Selector; len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
			listPods = append(listPods, "-l", metav1.FormatLabelSelector(selector))
		}
		p.Remedy = []Act{do("Mend its pods that are not ready. To let those be evicted, set unhealthyPodEvictionPolicy: AlwaysAllow in the budget.",
			text.Shell(listPods...))}
	} else {
		p.Remedy = []Act{do("Even with all its pods ready it lets none go. Add a replica to "+string(cluster.WorkloadOf(pod))+", or have its owner loosen the budget.", "")}
	}
	if i := slices.IndexFunc(status.Conditions, func(c metav1.Condition) bool { return c.Reason == policyv1.SyncFailedReason }); i >= 0 {
		p.Quote = quoteFrom("The budget's status", status.Conditions[i].Message)
	}
	return []Problem{p}
}
