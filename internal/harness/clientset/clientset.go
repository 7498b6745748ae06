// Package clientset makes an apiclient.Client from client-go's Clientset, so that a test can use the fake one.
package clientset

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// Adapt returns a client that sends its requests through c.
func Adapt(c kubernetes.Interface) *apiclient.Client {
	core, storage, apps := c.CoreV1(), c.StorageV1(), c.AppsV1()
	return &apiclient.Client{
		Nodes:                  core.Nodes(),
		PersistentVolumes:      core.PersistentVolumes(),
		VolumeAttachments:      storage.VolumeAttachments(),
		StorageClasses:         storage.StorageClasses(),
		CSIDrivers:             storage.CSIDrivers(),
		CSINodes:               storage.CSINodes(),
		Pods:                   namespaced[*corev1.Pod, *corev1.PodList](core.Pods),
		Events:                 namespaced[*corev1.Event, *corev1.EventList](core.Events),
		PersistentVolumeClaims: namespaced[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList](core.PersistentVolumeClaims),
		ReplicationControllers: namespaced[*corev1.ReplicationController, *corev1.ReplicationControllerList](core.ReplicationControllers),
		ConfigMaps:             namespaced[*corev1.ConfigMap, *corev1.ConfigMapList](core.ConfigMaps),
		Deployments:            namespaced[*appsv1.Deployment, *appsv1.DeploymentList](apps.Deployments),
		ReplicaSets:            namespaced[*appsv1.ReplicaSet, *appsv1.ReplicaSetList](apps.ReplicaSets),
		StatefulSets:           namespaced[*appsv1.StatefulSet, *appsv1.StatefulSetList](apps.StatefulSets),
		DaemonSets:             namespaced[*appsv1.DaemonSet, *appsv1.DaemonSetList](apps.DaemonSets),
		Jobs:                   namespaced[*batchv1.Job, *batchv1.JobList](c.BatchV1().Jobs),
		PodDisruptionBudgets:   namespaced[*policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudgetList](c.PolicyV1().PodDisruptionBudgets),
		Leases:                 namespaced[*coordinationv1.Lease, *coordinationv1.LeaseList](c.CoordinationV1().Leases),

		Evict: func(ctx context.Context, e *policyv1.Eviction) error { return core.Pods(e.Namespace).EvictV1(ctx, e) },
		Core:  core.RESTClient(),
	}
}

func namespaced[T, L runtime.Object, C apiclient.Objects[T, L]](typed func(string) C) apiclient.Namespaced[T, L] {
	return func(namespace string) apiclient.Objects[T, L] { return typed(namespace) }
}
