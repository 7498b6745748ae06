package kube

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
)

const (
	autoscalerPrefix = "cluster-autoscaler.kubernetes.io/"
	doNotDisrupt     = "karpenter.sh/do-not-disrupt"
)

// Pod is a summary of a pod: the fields that bear on removing its node.
type Pod struct {
	Namespace, Name, Node string
	// DiskUID names the pod in the kubelet's folders.
	DiskUID string
	Labels  map[string]string
	// Controller is zero for a bare pod.
	Controller Owner
	Phase      corev1.PodPhase
	// Deleted is the end of the grace period, or zero while the pod is not being deleted.
	Created, Scheduled, Started, Deleted time.Time
	// Grace is the grace period in the pod's spec.
	Grace    time.Duration
	Requests Resources
	// Claims are the names of its PersistentVolumeClaims.
	Claims []string
	// SafeToEvict and DoNotDisrupt are the values of those annotations.
	SafeToEvict, DoNotDisrupt string
	Mirror                    bool
	// DaemonSet is also true for a pod that tells cluster-autoscaler to treat it as one.
	DaemonSet bool
	// LocalStorage is a hostPath or a disk emptyDir that the pod has not declared safe to lose.
	LocalStorage bool
	// Finished is cluster-autoscaler's test for a pod whose containers will not be started again.
	Finished bool
	// Unmounted means that the pod has ended and its deletion does not wait for the kubelet to
	// unmount its volumes, though a finalizer may keep the object.
	Unmounted bool
	// Unready means that its condition Ready is False.
	Unready bool
	// ToleratesDisruption means that it tolerates the taint that Karpenter puts on a leaving node.
	ToleratesDisruption bool
}

// Owner names a pod's controller, which is in the pod's namespace.
type Owner struct{ Group, Kind, Name string }

// Resources is an amount of the resources that decide whether a node is underused.
type Resources struct{ MilliCPU, Memory, GPUs int64 }

// Key returns "namespace/name".
func (p *Pod) Key() string { return p.Namespace + "/" + p.Name }

// Ended reports whether the pod's phase is a final one.
func (p *Pod) Ended() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Active reports whether the pod runs or is waiting to.
func (p *Pod) Active() bool { return !p.Ended() && p.Deleted.IsZero() }

// Stays reports whether a drain leaves the pod in place. An autoscaler may evict a DaemonSet's pod
// all the same, and from then on it does not stay.
func (p *Pod) Stays() bool { return p.Active() && (p.Mirror || p.Controller.Kind == "DaemonSet") }

// NewBriefPod is a cheap NewPod, which fills in only DiskUID and enough for Key, Ended, Active and Stays.
func NewBriefPod(pod *corev1.Pod) *Pod {
	p := &Pod{Namespace: pod.Namespace, Name: pod.Name, DiskUID: string(DiskUID(pod)), Phase: pod.Status.Phase, Deleted: timeOf(pod.DeletionTimestamp)}
	_, p.Mirror = pod.Annotations[corev1.MirrorPodAnnotationKey]
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		p.Controller = Owner{schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, ref.Kind, ref.Name}
	}
	return p
}

// NewPod summarizes a pod.
func NewPod(pod *corev1.Pod) *Pod {
	p := NewBriefPod(pod)
	p.Node, p.Labels = pod.Spec.NodeName, pod.Labels
	p.Created, p.Scheduled, p.Started = pod.CreationTimestamp.Time, pod.CreationTimestamp.Time, timeOf(pod.Status.StartTime)
	p.Grace = GracePeriod(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	p.Requests = resourcesOf(resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: true}))
	p.SafeToEvict, p.DoNotDisrupt = pod.Annotations[autoscalerPrefix+"safe-to-evict"], pod.Annotations[doNotDisrupt]
	p.Finished = p.Phase == corev1.PodFailed || p.Phase == corev1.PodSucceeded && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	// The kubelet deletes a pod for good, with a grace period of 0, only once it has unmounted its volumes. An ended
	// pod that nobody has deleted has no deletion grace period, and counts too.
	p.Unmounted = p.Ended() && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	p.DaemonSet = p.Controller.Kind == "DaemonSet" || pod.Annotations[autoscalerPrefix+"daemonset-pod"] == "true"
	p.ToleratesDisruption = slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(&corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule})
	})
	for _, c := range pod.Status.Conditions {
		p.Unready = p.Unready || c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			p.Scheduled = c.LastTransitionTime.Time
		}
	}
	// cluster-autoscaler trims no spaces from this list, so neither may we.
	safe := strings.Split(pod.Annotations[autoscalerPrefix+"safe-to-evict-local-volumes"], ",")
	p.LocalStorage = slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		isOnNodeDisk := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		return isOnNodeDisk && !slices.Contains(safe, v.Name)
	})
	p.Claims = slices.Compact(slices.Sorted(slices.Values(Claims(pod))))
	return p
}

func resourcesOf(list corev1.ResourceList) Resources {
	gpus := list["nvidia.com/gpu"]
	return Resources{MilliCPU: list.Cpu().MilliValue(), Memory: list.Memory().Value(), GPUs: gpus.Value()}
}

func timeOf(t *metav1.Time) time.Time { return ptr.Deref(t, metav1.Time{}).Time }
