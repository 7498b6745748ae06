package kube

import (
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// WorkloadOf tells a pod's workload from the pod alone, with no request. Its owner's name shows the controller above:
//
//   - The ReplicaSet web-5d9c7b belongs to the Deployment web, if 5d9c7b is the pod's label pod-template-hash.
//     An Argo Rollout names its ReplicaSets likewise, with the label rollouts-pod-template-hash.
//   - The Job backup-29000000 belongs to the CronJob backup. The number is the minute, from 1970, at which it was due.
//
// A bare pod is its own workload, and so is a static pod, whose owner is the Node.
func WorkloadOf(pod *corev1.Pod) api.Workload {
	owner, has := controllerOf(pod)
	if !has || owner.Kind == "Node" {
		return api.NewWorkload("Pod", pod.Name)
	}
	dash := strings.LastIndexByte(owner.Name, '-')
	parent, suffix := owner.Name[:max(dash, 0)], owner.Name[dash+1:]
	switch {
	case parent == "":
	case owner.Kind == "ReplicaSet" && suffix == pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]:
		return api.NewWorkload("Deployment", parent)
	case owner.Kind == "ReplicaSet" && suffix == pod.Labels["rollouts-pod-template-hash"]:
		return api.NewWorkload("Rollout", parent)
	case owner.Kind == "Job" && IsScheduledJob(owner.Name, pod.CreationTimestamp.Time):
		return api.NewWorkload("CronJob", parent)
	}
	return api.NewWorkload(owner.Kind, owner.Name)
}

// IsScheduledJob reports whether a Job's name ends in a number that, as minutes from 1970, is within 30 days of the creation of the
// Job or of its pod. That tells a CronJob's number from a date such as 20260314, or any other that somebody has put in a name.
func IsScheduledJob(name string, created time.Time) bool {
	minute, err := strconv.ParseInt(name[strings.LastIndexByte(name, '-')+1:], 10, 32)
	return err == nil && created.Sub(time.Unix(60*minute, 0)).Abs() < 30*24*time.Hour
}

func controllerOf(object metav1.Object) (corev1.ObjectReference, bool) {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return corev1.ObjectReference{}, false
	}
	return corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: object.GetNamespace(), Name: owner.Name, UID: owner.UID}, true
}
