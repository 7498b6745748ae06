// Package apiclient is a client of the API server for the few kinds of object that Plimsoll uses. client-go's Clientset would link
// every version of every API group, which adds a third to a program that each node keeps in memory.
package apiclient

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// Objects reads and writes the objects of one kind, whose lists have the type L. client-go's typed clients implement it.
type Objects[T, L runtime.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// Namespaced returns the objects of one namespace, or for "" those of all.
type Namespaced[T, L runtime.Object] func(namespace string) Objects[T, L]

// Nodes is the client of Nodes.
type Nodes = Objects[*corev1.Node, *corev1.NodeList]

// Client has a field for each kind.
type Client struct {
	Nodes                  Nodes
	PersistentVolumes      Objects[*corev1.PersistentVolume, *corev1.PersistentVolumeList]
	VolumeAttachments      Objects[*storagev1.VolumeAttachment, *storagev1.VolumeAttachmentList]
	StorageClasses         Objects[*storagev1.StorageClass, *storagev1.StorageClassList]
	CSIDrivers             Objects[*storagev1.CSIDriver, *storagev1.CSIDriverList]
	CSINodes               Objects[*storagev1.CSINode, *storagev1.CSINodeList]
	Pods                   Namespaced[*corev1.Pod, *corev1.PodList]
	Events                 Namespaced[*corev1.Event, *corev1.EventList]
	PersistentVolumeClaims Namespaced[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList]
	ReplicationControllers Namespaced[*corev1.ReplicationController, *corev1.ReplicationControllerList]
	ConfigMaps             Namespaced[*corev1.ConfigMap, *corev1.ConfigMapList]
	Deployments            Namespaced[*appsv1.Deployment, *appsv1.DeploymentList]
	ReplicaSets            Namespaced[*appsv1.ReplicaSet, *appsv1.ReplicaSetList]
	StatefulSets           Namespaced[*appsv1.StatefulSet, *appsv1.StatefulSetList]
	DaemonSets             Namespaced[*appsv1.DaemonSet, *appsv1.DaemonSetList]
	Jobs                   Namespaced[*batchv1.Job, *batchv1.JobList]
	PodDisruptionBudgets   Namespaced[*policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudgetList]
	Leases                 Namespaced[*coordinationv1.Lease, *coordinationv1.LeaseList]

	// Evict asks for the eviction of the pod that has the Eviction's name.
	Evict func(context.Context, *policyv1.Eviction) error
	// Core makes any other request of the core group.
	Core rest.Interface
}

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	metav1.AddToGroupVersion(s, schema.GroupVersion{Version: "v1"})
	groups := runtime.NewSchemeBuilder(appsv1.AddToScheme, batchv1.AddToScheme, coordinationv1.AddToScheme, corev1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme)
	utilruntime.Must(groups.AddToScheme(s))
	return s
}()

// Parameters turns options into the query of a request.
var Parameters = runtime.NewParameterCodec(scheme)

// New returns a client whose requests share their connections and config's limit on their rate. It sends none.
func New(config rest.Config) (*Client, error) {
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	// Left to itself, client-go would give the client of each API group a limiter of its own.
	if config.QPS > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(config.QPS, config.Burst)
	}
	connections, err := rest.HTTPClientFor(&config)
	if err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", config.Host, err)
	}
	group := func(path string, version schema.GroupVersion) rest.Interface {
		config.APIPath, config.GroupVersion = path, &version
		client, groupErr := rest.RESTClientForConfigAndClient(&config, connections)
		err = cmp.Or(err, groupErr)
		return client
	}
	core, storage := group("/api", corev1.SchemeGroupVersion), group("/apis", storagev1.SchemeGroupVersion)
	apps, batch := group("/apis", appsv1.SchemeGroupVersion), group("/apis", batchv1.SchemeGroupVersion)
	policy, coordination := group("/apis", policyv1.SchemeGroupVersion), group("/apis", coordinationv1.SchemeGroupVersion)
	if err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", config.Host, err)
	}
	return &Client{
		Nodes:                  objects[corev1.Node, corev1.NodeList](core, "nodes")(""),
		PersistentVolumes:      objects[corev1.PersistentVolume, corev1.PersistentVolumeList](core, "persistentvolumes")(""),
		VolumeAttachments:      objects[storagev1.VolumeAttachment, storagev1.VolumeAttachmentList](storage, "volumeattachments")(""),
		StorageClasses:         objects[storagev1.StorageClass, storagev1.StorageClassList](storage, "storageclasses")(""),
		CSIDrivers:             objects[storagev1.CSIDriver, storagev1.CSIDriverList](storage, "csidrivers")(""),
		CSINodes:               objects[storagev1.CSINode, storagev1.CSINodeList](storage, "csinodes")(""),
		Pods:                   objects[corev1.Pod, corev1.PodList](core, "pods"),
		Events:                 objects[corev1.Event, corev1.EventList](core, "events"),
		PersistentVolumeClaims: objects[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList](core, "persistentvolumeclaims"),
		ReplicationControllers: objects[corev1.ReplicationController, corev1.ReplicationControllerList](core, "replicationcontrollers"),
		ConfigMaps:             objects[corev1.ConfigMap, corev1.ConfigMapList](core, "configmaps"),
		Deployments:            objects[appsv1.Deployment, appsv1.DeploymentList](apps, "deployments"),
		ReplicaSets:            objects[appsv1.ReplicaSet, appsv1.ReplicaSetList](apps, "replicasets"),
		StatefulSets:           objects[appsv1.StatefulSet, appsv1.StatefulSetList](apps, "statefulsets"),
		DaemonSets:             objects[appsv1.DaemonSet, appsv1.DaemonSetList](apps, "daemonsets"),
		Jobs:                   objects[batchv1.Job, batchv1.JobList](batch, "jobs"),
		PodDisruptionBudgets:   objects[policyv1.PodDisruptionBudget, policyv1.PodDisruptionBudgetList](policy, "poddisruptionbudgets"),
		Leases:                 objects[coordinationv1.Lease, coordinationv1.LeaseList](coordination, "leases"),

		Evict: func(ctx context.Context, e *policyv1.Eviction) error {
			return core.Post().Namespace(e.Namespace).Resource("pods").Name(e.Name).SubResource("eviction").Body(e).Do(ctx).Error()
		},
		Core: core,
	}, nil
}

// object and list are the pointers to an API type and to its list.
type (
	object[T any] interface {
		*T
		runtime.Object
		metav1.Object
	}
	list[L any] interface {
		*L
		runtime.Object
	}
)

// objects returns the client of one resource, such as "pods". T and L are its object and list types. PT and PL are the
// pointers to them, which the compiler infers. For a resource with no namespaces, call the result with "".
func objects[T, L any, PT object[T], PL list[L]](group rest.Interface, resource string) Namespaced[PT, PL] {
	return func(namespace string) Objects[PT, PL] {
		return gentype.NewClientWithList(resource, group, Parameters, namespace, func() PT { return new(T) }, func() PL { return new(L) })
	}
}
