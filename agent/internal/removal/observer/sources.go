package observer

import (
	"cmp"
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/leases"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// sources is a feed of each kind of object that the view is made from.
type sources struct {
	nodes       *kube.Feed[kube.Node]
	leases      *kube.Feed[leases.Lease]
	pods        *kube.Feed[kube.Pod]
	attachments *kube.Feed[kube.Attachment]
	volumes     *kube.Feed[kube.Volume]
	budgets     *kube.Feed[blockers.Budget]
	controllers []*kube.Feed[blockers.Controller]
}

// newSources makes the feeds. renewed, if set, is called after each change in the feed of the leases.
func newSources(client *apiclient.Client, rules blockers.Rules, renewed func()) *sources {
	none := kube.FeedOptions{}
	s := &sources{
		nodes:       kube.NewFeed("nodes", client.Nodes, kube.NewNode, none),
		leases:      kube.NewFeed("leases", client.Leases(corev1.NamespaceNodeLease), summarizeLease, kube.FeedOptions{Changed: renewed}),
		pods:        kube.NewFeed("pods", client.Pods(""), kube.Stateless(kube.NewPod), kube.FeedOptions{FieldSelector: "spec.nodeName!="}),
		attachments: kube.NewFeed("VolumeAttachments", client.VolumeAttachments, kube.Stateless(kube.NewAttachment), none),
		volumes:     kube.NewFeed("PersistentVolumes", client.PersistentVolumes, kube.Stateless(kube.NewVolume), none),
		budgets:     kube.NewFeed("PodDisruptionBudgets", client.PodDisruptionBudgets(""), kube.Stateless(blockers.NewBudget), none),
	}
	// Only cluster-autoscaler looks a pod's controller up, and only with this setting. Otherwise five watches are
	// saved.
	if rules.SkipNodesWithCustomControllerPods && rules.Autoscaler != blockers.Karpenter {
		s.controllers = []*kube.Feed[blockers.Controller]{
			controllers("ReplicationController", client.ReplicationControllers(""), func(c *corev1.ReplicationController) *int32 { return c.Spec.Replicas }),
			controllers("ReplicaSet", client.ReplicaSets(""), func(c *appsv1.ReplicaSet) *int32 { return c.Spec.Replicas }),
			controllers("StatefulSet", client.StatefulSets(""), func(*appsv1.StatefulSet) *int32 { return nil }),
			controllers("DaemonSet", client.DaemonSets(""), func(*appsv1.DaemonSet) *int32 { return nil }),
			controllers("Job", client.Jobs(""), func(*batchv1.Job) *int32 { return nil }),
		}
	}
	return s
}

// controllers returns the feed of one kind of controller. replicas returns nil for a kind that --min-replica-count does
// not apply to.
func controllers[O metav1.Object, L runtime.Object](kind string, client kube.ListWatcher[L], replicas func(O) *int32) *kube.Feed[blockers.Controller] {
	return kube.NewFeed(kind+"s", client, kube.Stateless(func(c O) *blockers.Controller {
		return &blockers.Controller{Kind: kind, Namespace: c.GetNamespace(), Name: c.GetName(), Replicas: replicas(c)}
	}), kube.FeedOptions{})
}

func stampOf(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return lease.CreationTimestamp.Time
	}
	return lease.Spec.RenewTime.Time
}

// summarizeLease keeps the previous summary through any change that is not a renewal. So Seen stays the time of the
// renewal, and a new pointer always means a renewal, which View.statuses relies on.
func summarizeLease(lease *coordinationv1.Lease, before *leases.Lease) *leases.Lease {
	if before != nil && before.Stamp.Equal(stampOf(lease)) {
		return before
	}
	return &leases.Lease{Node: lease.Name, Stamp: stampOf(lease), Seen: time.Now()}
}

// feed is a kube.Feed of any kind of object.
type feed interface {
	Run(context.Context)
	Load(context.Context)
}

// each calls use for all feeds at once, and waits for it.
func (s *sources) each(use func(feed)) {
	all := []feed{s.nodes, s.leases, s.pods, s.attachments, s.volumes, s.budgets}
	for _, c := range s.controllers {
		all = append(all, c)
	}
	var running sync.WaitGroup
	for _, f := range all {
		running.Go(func() { use(f) })
	}
	running.Wait()
}

// objects is the cluster at one instant, and why each part of the view cannot be made from it.
type objects struct {
	nodes       []*kube.Node
	leases      []*leases.Lease
	pods        []*kube.Pod
	attachments []*kube.Attachment
	volumes     []*kube.Volume
	budgets     []*blockers.Budget
	controllers []*blockers.Controller

	// Each of these stands for one part of the view, and is the first error among the feeds that the part needs.
	nodesErr, leasesErr, blockersErr, volumesErr error
}

func (s *sources) read() objects {
	var o objects
	var leasesErr, podsErr, attachmentsErr, volumesErr, budgetsErr error
	o.nodes, o.nodesErr = s.nodes.Items()
	o.leases, leasesErr = s.leases.Items()
	o.pods, podsErr = s.pods.Items()
	o.attachments, attachmentsErr = s.attachments.Items()
	o.volumes, volumesErr = s.volumes.Items()
	o.budgets, budgetsErr = s.budgets.Items()
	o.leasesErr = cmp.Or(o.nodesErr, leasesErr)
	o.volumesErr = cmp.Or(o.nodesErr, podsErr, attachmentsErr, volumesErr)
	o.blockersErr = cmp.Or(o.nodesErr, podsErr, budgetsErr)
	for _, f := range s.controllers {
		list, err := f.Items()
		o.controllers, o.blockersErr = append(o.controllers, list...), cmp.Or(o.blockersErr, err)
	}
	return o
}
