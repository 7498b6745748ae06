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
func (l *podList) update(node source.Facts, onDisk []api.Pod) (evicted []*corev1.Pod) {
	if node.Cluster == l.view {
		return nil
	}
	pods := make(map[string]knownPod, len(node.Cluster.Pods))
	for uid, object := range node.Cluster.Pods {
		known := l.byUID[string(uid)]
		if known.object != object {
			known.object, known.pod = object, podOf(object)
			if grace, leaving := graceLeft(object, node.Now); leaving {
				known.expectSpaceBy(node.Now.Add(grace + reclaimTimeout))
			} else {
				known.spaceBackBy = time.Time{}
			}
		}
		pods[string(uid)] = known
	}
	// A pod that the API server has dropped is kept while it has files, since its space is on its way back.
	for _, pod := range onDisk {
		known, wasListed := l.byUID[pod.UID]
		if _, isListed := pods[pod.UID]; wasListed && !isListed {
			known.expectSpaceBy(node.Now.Add(reclaimTimeout))
			pods[pod.UID] = known
		}
	}
	for _, e := range kube.NewlyEvicted(l.view, node.Cluster) {
		if !e.ForLimit { // One that passed its own storage limit was not evicted for want of disk.
			evicted = append(evicted, e.Pod)
		}
	}
	l.view, l.byUID = node.Cluster, pods
	return evicted
}

// expectSpaceBy marks a pod as leaving. The deadline never moves later.
func (known *knownPod) expectSpaceBy(deadline time.Time) {
	// Deleting a mirror pod does nothing to its static pod.
	if !isStatic(known.object) && (known.spaceBackBy.IsZero() || deadline.Before(known.spaceBackBy)) {
		known.spaceBackBy = deadline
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
