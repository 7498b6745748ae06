package evictor

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
)

const (
	// optOutAnnotation on a pod leaves its eviction to the kubelet.
	optOutAnnotation = "plimsoll.io/do-not-evict"
	// criticalPriority is the priority from which the kubelet never evicts a pod.
	criticalPriority = 2_000_000_000
)

// podList is what the API server has said of each pod. A pod stays on it after its deletion for as
// long as it has files.
type podList struct {
	// view is the one that byUID was made from.
	view  *kube.View
	byUID map[string]knownPod
}

type knownPod struct {
	object *corev1.Pod
	// pod is the planner's form of object. podsOf adds the usage, and any reason from elsewhere not to
	// evict it.
	pod eviction.Pod
	// spaceBackBy is when the space of a pod that is leaving should be free. It is zero for other pods.
	spaceBackBy time.Time
}

// update brings the list up to date with the cluster, and returns the pods that the kubelet has just evicted for want of disk.
func (r *podList) update(node source.Facts, onDisk []api.Pod) (evicted []*corev1.Pod) {
	if node.Cluster == r.view {
		return nil
	}
	pods := make(map[string]knownPod, len(node.Cluster.Pods))
	for uid, object := range node.Cluster.Pods {
		m := r.byUID[string(uid)]
		if m.object != object {
			m.object, m.pod = object, podOf(object)
			if grace, leaving := graceLeft(object, node.Now); leaving {
				m.expectSpaceBy(node.Now.Add(grace + reclaimTimeout))
			} else {
				m.spaceBackBy = time.Time{}
			}
		}
		pods[string(uid)] = m
	}
	for _, pod := range onDisk {
		m, was := r.byUID[pod.UID]
		if _, is := pods[pod.UID]; was && !is {
			m.expectSpaceBy(node.Now.Add(reclaimTimeout))
			pods[pod.UID] = m
		}
	}
	for _, e := range kube.NewlyEvicted(r.view, node.Cluster) {
		if !e.ForLimit {
			evicted = append(evicted, e.Pod)
		}
	}
	r.view, r.byUID = node.Cluster, pods
	return evicted
}

// expectSpaceBy marks a pod as leaving. The deadline never moves later.
func (m *knownPod) expectSpaceBy(deadline time.Time) {
	// Deleting a mirror pod does nothing to its static pod.
	if !isStatic(m.object) && (m.spaceBackBy.IsZero() || deadline.Before(m.spaceBackBy)) {
		m.spaceBackBy = deadline
	}
}

// graceLeft reports whether a pod is leaving, and how long it may yet run. The deletion timestamp is
// on the API server's clock, so it is believed only within the grace period.
func graceLeft(pod *corev1.Pod, now time.Time) (time.Duration, bool) {
	if kube.Finished(pod) || pod.DeletionTimestamp == nil {
		return 0, kube.Finished(pod)
	}
	return min(max(pod.DeletionTimestamp.Sub(now), 0), kube.GracePeriod(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))), true
}

// podOf returns the planner's form of a pod, with the reasons not to evict it that the object shows.
func podOf(object *corev1.Pod) eviction.Pod {
	request := resource.PodRequests(object, resource.PodResourcesOptions{})[corev1.ResourceEphemeralStorage]
	pod := eviction.Pod{
		UID: string(kube.DiskUID(object)), Name: object.Namespace + "/" + object.Name,
		Priority: ptr.Deref(object.Spec.Priority, 0), Request: request.Value(),
		Grace: kube.GracePeriod(corev1.DefaultTerminationGracePeriodSeconds),
	}
	if grace := object.Spec.TerminationGracePeriodSeconds; grace != nil {
		pod.Grace = kube.GracePeriod(*grace)
	}
	switch owner := metav1.GetControllerOfNoCopy(object); {
	case isStatic(object):
		pod.Protected = "it is a static pod"
	case pod.Priority >= criticalPriority:
		pod.Protected = "it is critical"
	case optedOut(object):
		pod.Blocked = "it has the annotation " + optOutAnnotation
	case owner != nil && owner.Kind == "DaemonSet" && object.DeletionTimestamp == nil:
		pod.Blocked = "it belongs to a DaemonSet, which would put it straight back"
	}
	return pod
}

func optedOut(pod *corev1.Pod) bool { return kube.IsAnnotated(pod, optOutAnnotation) }

func isStatic(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	source, sourced := pod.Annotations["kubernetes.io/config.source"]
	return mirror || sourced && source != "api"
}
