package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// PausedAnnotation on a Node stops every write by that node's agent.
const PausedAnnotation = "plimsoll.io/paused"

// View is the agent's node as the API server last showed it. It is immutable, so a reader can tell a
// change by comparing pointers, and must not modify its objects.
type View struct {
	// Node is nil until it has been read, and while it does not exist.
	Node *corev1.Node
	// Pods is keyed by DiskUID.
	Pods map[types.UID]*corev1.Pod
	// Synced is true once the Node and the pods have both been listed.
	Synced bool
	// Problem says why the view may be missing or out of date. It is empty while both watches run.
	Problem string
	// Changes goes up with each view that differs from the one before by more than the Node's heartbeats. Many kubelets
	// write one every few seconds, and by this a reader can ignore them.
	Changes int
}

// Current reports whether the view is complete and its watches run.
func (v *View) Current() bool { return v.Synced && v.Problem == "" }

// Paused reports whether the operator has stopped this agent's writes.
func (v *View) Paused() bool { return v.Node != nil && IsAnnotated(v.Node, PausedAnnotation) }

func (v *View) differsFrom(other *View) bool {
	return v.Synced != other.Synced || v.Problem != other.Problem || !maps.Equal(v.Pods, other.Pods) ||
		!reflect.DeepEqual(withoutHeartbeats(v.Node), withoutHeartbeats(other.Node))
}

func withoutHeartbeats(node *corev1.Node) *corev1.Node {
	if node == nil {
		return nil
	}
	node = node.DeepCopy()
	node.ResourceVersion, node.ManagedFields = "", nil
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
	}
	return node
}

// Watcher keeps a View of one Node and its pods up to date.
type Watcher struct {
	// Changed, if it is set before Run, is called after each change of the View. It must not block.
	Changed func()

	client *apiclient.Client
	name   string
	node   *Feed[corev1.Node]
	pods   *Feed[corev1.Pod]

	// rebuilding keeps one feed's goroutine from storing an older view over the other's newer one.
	rebuilding sync.Mutex
	view       atomic.Pointer[View]
}

// NewWatcher returns a Watcher of the named Node. With a nil client its View stays empty.
func NewWatcher(client *apiclient.Client, name string) *Watcher {
	w := &Watcher{client: client, name: name}
	if client == nil {
		w.view.Store(&View{Problem: "not connected to a cluster"})
		return w
	}
	options := FeedOptions{OnEveryNode: true, Changed: w.rebuild}
	w.node = NewFeed("the Node", client.Nodes, whole[corev1.Node], options.Where("metadata.name", name))
	w.pods = NewFeed("the pods", client.Pods(""), whole[corev1.Pod], options.Where("spec.nodeName", name))
	w.rebuild()
	return w
}

// whole makes a Feed keep each object as it is, and not a summary.
func whole[T any](object, _ *T) *T { return object }

// View returns the latest view.
func (w *Watcher) View() *View { return w.view.Load() }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	if w.client == nil {
		return
	}
	var running sync.WaitGroup
	running.Go(func() { w.node.Run(ctx) })
	w.pods.Run(ctx)
	running.Wait()
}

func (w *Watcher) rebuild() {
	w.rebuilding.Lock()
	defer w.rebuilding.Unlock()
	// Synced is read before the items, so that a list which ends in between cannot make an empty view look complete.
	view := &View{Synced: !w.node.Listed().IsZero() && !w.pods.Listed().IsZero(), Pods: map[types.UID]*corev1.Pod{}}
	node, nodeErr := w.node.Only()
	pods, podsErr := w.pods.Items()
	view.Node = node
	for _, pod := range pods {
		view.Pods[DiskUID(pod)] = pod
	}
	if err := cmp.Or(nodeErr, podsErr); err != nil {
		view.Problem = err.Error()
	} else if node == nil {
		view.Problem = fmt.Sprintf("there is no Node named %q: check --node-name", w.name)
	}
	if last := w.view.Load(); last != nil {
		view.Changes = last.Changes
		if view.differsFrom(last) {
			view.Changes++
		}
	}
	w.view.Store(view)
	if w.Changed != nil {
		w.Changed()
	}
}
