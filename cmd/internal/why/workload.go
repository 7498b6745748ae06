package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// Workload is a maker of pods, of whatever kind.
type Workload struct {
	Kind string
	metav1.ObjectMeta
	selector *metav1.LabelSelector
	// wanted is how many pods it should have, and good how many are ready or have completed.
	wanted, good int32
	// complaint is from its own status.
	complaint Quote
}

// WorkloadKinds are those that GetWorkload reads.
var WorkloadKinds = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"}

// GetWorkload reads a workload of one of WorkloadKinds. A read that fails still gives an empty object, so each case
// fills in the Workload and returns the error beside it.
func GetWorkload(ctx context.Context, client *apiclient.Client, kind, namespace, name string) (Workload, error) {
	w, options := Workload{Kind: kind}, metav1.GetOptions{}
	switch kind {
	case "Deployment":
		d, err := client.Deployments(namespace).Get(ctx, name, options)
		// During a rollout ReadyReplicas counts the old pods too, so no more are good than have the new template.
		w.ObjectMeta, w.selector, w.wanted, w.good = d.ObjectMeta, d.Spec.Selector, ptr.Deref(d.Spec.Replicas, 1), min(d.Status.ReadyReplicas, d.Status.UpdatedReplicas)
		for _, c := range d.Status.Conditions {
			if c.Type == "ReplicaFailure" && c.Status == corev1.ConditionTrue {
				w.complaint = quoteFrom("Its condition "+c.Reason, c.Message)
			}
		}
		return w, err
	case "ReplicaSet":
		r, err := client.ReplicaSets(namespace).Get(ctx, name, options)
		w.ObjectMeta, w.selector, w.wanted, w.good = r.ObjectMeta, r.Spec.Selector, ptr.Deref(r.Spec.Replicas, 1), r.Status.ReadyReplicas
		return w, err
	case "StatefulSet":
		s, err := client.StatefulSets(namespace).Get(ctx, name, options)
		w.ObjectMeta, w.selector, w.wanted, w.good = s.ObjectMeta, s.Spec.Selector, ptr.Deref(s.Spec.Replicas, 1), s.Status.ReadyReplicas
		return w, err
	case "DaemonSet":
		d, err := client.DaemonSets(namespace).Get(ctx, name, options)
		w.ObjectMeta, w.selector, w.wanted, w.good = d.ObjectMeta, d.Spec.Selector, d.Status.DesiredNumberScheduled, d.Status.NumberReady
		return w, err
	}
	j, err := client.Jobs(namespace).Get(ctx, name, options)
	w.ObjectMeta, w.selector, w.good = j.ObjectMeta, j.Spec.Selector, j.Status.Succeeded+ptr.Deref(j.Status.Ready, 0)
	// A Job should have the pods that have succeeded, and as many more as it may run at once, up to its completions. One
	// with no completions is done at its first success.
	completions := ptr.Deref(j.Spec.Completions, 1)
	w.wanted = min(completions, j.Status.Succeeded+ptr.Deref(j.Spec.Parallelism, 1))
	for _, c := range j.Status.Conditions {
		if c.Type == "Failed" && c.Status == corev1.ConditionTrue {
			w.complaint, w.wanted = quoteFrom("Its condition "+c.Reason, c.Message), max(completions, w.good+1)
		}
	}
	return w, err
}

// Workload answers for a workload. It looks into its least healthy pods, and then for a reason why some were never
// made.
func (q *Inquiry) Workload(w Workload) Answer {
	f := finding{summary: fmt.Sprintf("has %d of its %d pods ready or done", min(w.good, w.wanted), w.wanted), isWaiting: w.good < w.wanted}
	options := fromCache
	options.LabelSelector = metav1.FormatLabelSelector(w.selector)
	list, err := q.client.Pods(w.Namespace).List(q.ctx, options)
	if !q.wasRead("Its pods", err) {
		list = &corev1.PodList{}
	}
	evicted := q.lastEviction(list.Items)
	// A pod that has succeeded needs no look. One that has failed matters while the workload is short of good pods, or
	// if its replacement is likely to be evicted as it was.
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		isOver := pod.DeletionTimestamp == nil && cluster.Finished(&pod)
		return isOver && pod.Name != evicted && (!f.isWaiting || pod.Status.Phase == corev1.PodSucceeded)
	})
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return inspectionOrder(&a) - inspectionOrder(&b) })
	for _, pod := range firstFew(q, pods, "of its pods") {
		found := q.pod(&pod)
		sentence := "The " + podName(&pod) + " " + found.summary + "."
		f.problems = append(f.problems, because(sentence, found.problems)...)
		f.isWaiting = f.isWaiting || found.isWaiting
		if len(found.problems) == 0 {
			q.note(sentence)
		}
	}
	// A Job's pods that have succeeded count as good but were left out of pods, so for a Job that count shows nothing.
	lacksPods := w.Kind != "Job" && len(pods) < int(w.wanted)
	if w.good < w.wanted && (len(f.problems) == 0 || lacksPods) {
		if words := cmp.Or(w.complaint, quoteEvent(q.eventsOf(w.Kind, w.ObjectMeta).latestOf("FailedCreate"))); words.Words != "" {
			p := Problem{Step: Create, Realm: NotStorage, Evidence: []string{"It does not make all of its pods."}, Quote: words}
			if storageWords.MatchString(words.Words) {
				p.Realm, p.Remedy = Storage, []Act{do("Mend what these words name. Kubernetes tries again by itself.", "")}
			}
			f.problems = append(f.problems, p)
		}
	}
	if w.good >= w.wanted && evicted != "" {
		f.summary += ", but has lately lost a pod for want of storage"
	} else if w.good >= w.wanted && len(f.problems) > 0 {
		f.summary += ", but one of its pods is in trouble"
	}
	if w.DeletionTimestamp != nil && len(f.problems) == 0 {
		f.summary, f.problems = "was deleted "+q.ago(w.DeletionTimestamp.Time)+" ago, and is still there", q.finalizers(strings.ToLower(w.Kind), w.ObjectMeta)
	}
	return q.answer(w.Kind+" "+w.Namespace+"/"+w.Name, f)
}

// evictionMatters is how long after an eviction its replacement is still in doubt.
const evictionMatters = 30 * time.Minute

// lastEviction notes how many of a workload's pods were evicted for storage. A workload in a loop of evictions has all
// its pods ready for most of the time, so it also returns the name of the last of them, if that is likely to happen
// again: it was lately, and a pod from the same template has taken its place. Otherwise it returns "".
func (q *Inquiry) lastEviction(pods []corev1.Pod) string {
	evicted := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodFailed || !diskEvictionWords.MatchString(pod.Status.Message)
	})
	if len(evicted) == 0 {
		return ""
	}
	// A pod that the kubelet refused has no conditions, and ended as it was made.
	endOf := func(pod corev1.Pod) time.Time {
		return cmp.Or(conditionOf(&pod, corev1.PodReady).LastTransitionTime.Time, pod.CreationTimestamp.Time)
	}
	last := slices.MaxFunc(evicted, func(a, b corev1.Pod) int { return endOf(a).Compare(endOf(b)) })
	q.note(fmt.Sprintf("The kubelet has evicted %d of its pods because of storage, the last %s ago.", len(evicted), q.ago(endOf(last))))
	// A Deployment makes a new ReplicaSet for each change of its template, such as a higher limit.
	isReplacedAlike := slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return !cluster.Finished(&pod) && controllerOf(&pod).UID == controllerOf(&last).UID
	})
	if isReplacedAlike && q.now.Sub(endOf(last)) < evictionMatters {
		return last.Name
	}
	return ""
}

// inspectionOrder ranks a workload's pods, since only the first few are looked into. Those that are not ready or are
// terminating come first, then those that have failed, and then those that are ready.
func inspectionOrder(pod *corev1.Pod) int {
	switch {
	case cluster.Finished(pod) && pod.DeletionTimestamp == nil:
		return 1
	case isReady(pod) && pod.DeletionTimestamp == nil:
		return 2
	}
	return 0
}
