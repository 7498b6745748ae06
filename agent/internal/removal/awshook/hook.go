// Package awshook serves an EC2 Auto Scaling lifecycle hook. It holds a terminating instance, which
// is to keep it in the state Terminating:Wait by heartbeats, until its node has no volume left.
//
// It judges the volumes as `wait-detached --allow-local-data` does from a workstation. The annotation
// plimsoll.io/terminating records when a hold began, so that the deadline survives a restart.
//
// # Assumptions
//
// Auto Scaling takes 50 instance IDs in a call, a heartbeat timeout of 30 to 7,200 s, and a wait of at most 48 h or 100
// timeouts. That is known from reading the SDK's docs, and has run only against a fake.
package awshook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll-io/plimsoll/agent/internal/removal"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/detach"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
)

const (
	// checkInterval is how often a held instance's volumes are checked, which sends no request.
	checkInterval = 250 * time.Millisecond
	// slowestPoll bounds the back-off while Auto Scaling refuses.
	slowestPoll = 2 * time.Minute
)

var hookName = regexp.MustCompile(`^[A-Za-z0-9_/-]{0,255}$`)

// Settings name the lifecycle hook and set its timing.
type Settings struct {
	// Hook is the lifecycle hook's name in each group. It is empty when there is none to serve.
	Hook string
	// Interval is the time between asking which instances wait, and between heartbeats.
	Interval time.Duration
	// Deadline is how long an instance is held at most.
	Deadline time.Duration
}

// DefaultSettings returns an Interval that fits two heartbeats within 30 s, the shortest timeout that a hook can have,
// and a Deadline that outlasts the six minutes after which Kubernetes detaches from a dead node by force.
func DefaultSettings() Settings {
	return Settings{Interval: 10 * time.Second, Deadline: 15 * time.Minute}
}

// Validate names each setting that is out of range.
func (s Settings) Validate() error {
	return errors.Join(
		removal.Require(hookName.MatchString(s.Hook), fmt.Sprintf("--lifecycle-hook %q is not a hook's name: up to 255 letters, digits, -, _ and /", s.Hook)),
		removal.Require(s.Interval >= time.Second, "--lifecycle-interval must be at least 1s"),
		removal.Require(s.Deadline > 0 && s.Deadline <= 48*time.Hour,
			"--lifecycle-deadline must be more than zero and at most 48h, the longest that Auto Scaling waits"))
}

// Cluster is the part of the observer's View that the hook needs.
type Cluster interface {
	NodeObjects() []*kube.Node
	// Remaining returns the volumes that have yet to leave a node, or why they are not known.
	Remaining(node string) ([]detach.Volume, error)
	// LocalData names the volumes whose only copy is on a node.
	LocalData(node *kube.Node) []string
}

// Counts is what the hook has done since it started.
type Counts struct {
	// Held is the instances that it holds now.
	Held int64
	// Detached and Overdue count the completions with no volume left, and at the deadline.
	Detached, Overdue int64
	Errors            int64
}

// Hook serves one lifecycle hook for all of a cluster's nodes.
type Hook struct {
	settings Settings
	client   *autoscaling.Client
	nodes    apiclient.Nodes
	latest   func() Cluster
	log      *slog.Logger

	// instances is keyed by instance ID. Only Run's goroutine uses it.
	instances map[string]*instance
	holds     sync.WaitGroup

	held, detached, overdue, failures atomic.Int64
}

// instance is a node's EC2 instance. It is kept until Auto Scaling has forgotten it, since the tool that
// drains the node may delete the Node first.
type instance struct {
	node string
	// endHold stops the instance's hold (hold.go). It is nil unless the instance waits on a hook.
	endHold context.CancelFunc
}

// New reads the AWS settings from the environment. It sends no request.
func New(ctx context.Context, s Settings, nodes apiclient.Nodes, latest func() Cluster, log *slog.Logger) (*Hook, error) {
	client, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Hook{settings: s, client: client, nodes: nodes, latest: latest, log: log, instances: map[string]*instance{}}, nil
}

// Counts returns the hook's counters.
func (h *Hook) Counts() Counts {
	return Counts{Held: h.held.Load(), Detached: h.detached.Load(), Overdue: h.overdue.Load(), Errors: h.failures.Load()}
}

// Run serves the hook until ctx ends. It completes nothing on its way out, so that the next observer
// can take over.
func (h *Hook) Run(ctx context.Context) {
	defer h.holds.Wait()
	initial := wait.Backoff{Duration: h.settings.Interval, Cap: max(slowestPoll, h.settings.Interval), Factor: 2, Jitter: 0.1, Steps: math.MaxInt}
	for backoff := initial; ctx.Err() == nil; {
		if err := h.poll(ctx); err != nil {
			h.logFailure(ctx, "Cannot ask which instances wait to terminate", err)
		} else {
			backoff = initial
		}
		delay := backoff.Step()
		if len(h.instances) == 0 {
			// Just after a restart the Nodes have not been listed yet. Look again soon, since an instance that the
			// previous observer held is waiting for its next heartbeat. A poll with no instances sends no request.
			delay = checkInterval
		}
		beat.Sleep(ctx, delay)
	}
}

// poll asks Auto Scaling about every known instance, and holds those that wait on a hook.
func (h *Hook) poll(ctx context.Context) error {
	nodes := map[string]*kube.Node{}
	for _, node := range h.latest().NodeObjects() {
		if id := instanceID(node.ProviderID); id != "" {
			nodes[id] = node
			if h.instances[id] == nil {
				h.instances[id] = &instance{}
			}
			h.instances[id].node = node.Name
		}
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(h.instances)), batchSize) {
		found, err := h.describe(ctx, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			h.updateHold(ctx, id, found[id], nodes[id])
		}
	}
	return nil
}

// updateHold starts or ends an instance's hold. node is nil once the Node is gone, and s is zero for an instance that Auto Scaling
// does not list in any group. When both are so, the instance is forgotten.
func (h *Hook) updateHold(ctx context.Context, id string, s instanceState, node *kube.Node) {
	known := h.instances[id]
	switch {
	case s.waiting && known.endHold == nil:
		held := &hold{Hook: h, id: id, group: s.group, nodeName: known.node, node: node}
		ctx, cancel := context.WithCancel(ctx)
		known.endHold = cancel
		h.holds.Go(func() { held.run(ctx) })
	case !s.waiting && known.endHold != nil:
		known.endHold()
		known.endHold = nil
	}
	switch {
	case node == nil && s.group == "":
		delete(h.instances, id)
	case node != nil && !s.waiting && !observer.TerminatingSince(node).IsZero():
		// The Node has the annotation of a hold that is over. That happens when an instance returns from a warm pool
		// under the same Node, which would then look as if it were still leaving.
		h.logFailure(ctx, "Cannot take the hook's annotation off", observer.SetTerminating(ctx, h.nodes, node, time.Time{}))
	}
}

// logFailure counts and logs an error, unless there is none or ctx has ended.
func (h *Hook) logFailure(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		h.failures.Add(1)
		h.log.Warn(what, "hook", h.settings.Hook, "error", err)
	}
}
