package evictor

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

const (
	// taintLasts is how long the taint stays after the last eviction, and after the last pressure. The kubelet keeps its
	// DiskPressure taint for as long.
	taintLasts = 5 * time.Minute
	// firstLookTakes is the time that a new agent has to see whether the disk is still past its line.
	firstLookTakes = 30 * time.Second
)

// tainter keeps a victim's replacement off the node, as the kubelet's DiskPressure does. An eviction alone would not
// stop a pod that has a controller: its replacement would be back in seconds, and write on.
//
// The actor adds the taint with set, just before it evicts (evict.go). That eviction, and each later tick on which a
// disk is past its eviction line, moves until forward. Once until has passed, update has the goroutine of run remove
// the taint.
type tainter struct {
	client *apiclient.Client
	log    *slog.Logger
	// until is when the taint is no longer wanted, and askedAt when its removal was last asked for. Only the loop uses them.
	until, askedAt time.Time
	// lift carries the node's name to run.
	lift chan string
	// writing keeps a removal that is under way from overtaking an addition.
	writing sync.Mutex
	// failure is the error of the last write.
	failure atomic.Pointer[error]
}

// newTainter keeps a taint that the last agent added for an eviction, and otherwise lifts it at once.
func newTainter(options Options, past history) *tainter {
	t := &tainter{client: options.Client, log: options.Log, lift: make(chan string, 1)}
	if len(past) > 0 {
		// The history has the last eviction, but not how long the pressure went on after it. So the taint stays at
		// least until this agent has seen the disks for itself.
		t.until = slices.MaxFunc([]time.Time{past[len(past)-1].At.Add(taintLasts), time.Now().Add(firstLookTakes)}, time.Time.Compare)
	}
	return t
}

// hold keeps the taint, if there is one, for taintLasts from now.
func (t *tainter) hold(now time.Time) {
	t.until = now.Add(taintLasts)
	// A removal that run has not begun is called off.
	select {
	case <-t.lift:
	default:
	}
}

// update has the taint lifted once it is no longer wanted. isPastLine prolongs it. The annotation that pauses
// the agent's acts ends it.
func (t *tainter) update(node source.Facts, isPastLine bool) {
	switch {
	case !HasTaint(node.Cluster.Node):
	case node.Cluster.Paused() || !node.Now.Before(t.until):
		// The Node shows the taint until the removal has gone through, so the request is repeated only now and then.
		if node.Now.Sub(t.askedAt) >= retryAfter && len(t.lift) == 0 {
			t.askedAt = node.Now
			t.lift <- node.Name
		}
	case isPastLine:
		t.hold(node.Now)
	}
}

// problem says why the last write failed, for as long as that matters.
func (t *tainter) problem(node source.Facts) string {
	failure := t.failure.Load()
	switch isTainted, isWanted := HasTaint(node.Cluster.Node), node.Now.Before(t.until); {
	case failure == nil || *failure == nil || isTainted == isWanted:
		return ""
	case isWanted:
		return fmt.Sprintf("an evicted pod may come back to this node: %v", *failure)
	}
	return fmt.Sprintf("no pod is scheduled here until you run `kubectl taint node %s %s-`: %v", node.Name, api.Taint, *failure)
}

func (t *tainter) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case node := <-t.lift:
			t.set(ctx, node, false)
		}
	}
}

// set adds or lifts the taint. A failure holds up no eviction.
func (t *tainter) set(ctx context.Context, node string, wanted bool) {
	t.writing.Lock()
	defer t.writing.Unlock()
	err := SetTaint(ctx, t.client.Nodes, node, wanted)
	if t.failure.Store(&err); err != nil {
		t.log.Warn("The node's taint is not as it should be", "wanted", wanted, "error", err)
	} else {
		t.log.Info("The node's taint is set", "taint", api.Taint, "present", wanted)
	}
}

func isOurTaint(taint corev1.Taint) bool { return taint.Key == api.Taint }

// HasTaint reports whether an agent has tainted a node, which may be nil.
func HasTaint(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, isOurTaint)
}

// SetTaint adds api.Taint to a Node, or removes it.
func SetTaint(ctx context.Context, nodes apiclient.Nodes, name string, wanted bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil || HasTaint(node) == wanted {
			return err
		}
		// A patch replaces the whole list. With the version, it cannot undo a change that somebody else has just made.
		var patch struct {
			Metadata struct {
				ResourceVersion string `json:"resourceVersion"`
			} `json:"metadata"`
			Spec struct {
				Taints []corev1.Taint `json:"taints"`
			} `json:"spec"`
		}
		patch.Metadata.ResourceVersion, patch.Spec.Taints = node.ResourceVersion, slices.DeleteFunc(node.Spec.Taints, isOurTaint)
		if wanted {
			patch.Spec.Taints = append(patch.Spec.Taints, corev1.Taint{Key: api.Taint, Effect: corev1.TaintEffectNoSchedule})
		}
		body, err := json.Marshal(patch)
		if err == nil {
			_, err = nodes.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
		}
		return err
	})
}
