package conditions

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
)

const (
	// With no change, the conditions are written every heartbeat, plus up to heartbeatJitter of it.
	heartbeat, heartbeatJitter = 5 * time.Minute, 0.2
	// statusGap and wordingGap are the least time after a write until one that changes a status, and
	// until one that changes only a reason or message.
	statusGap, wordingGap = time.Second, 10 * time.Second
	// A write that fails, or takes writeTimeout, is tried again after at most about longestRetry.
	writeTimeout, longestRetry = 15 * time.Second, 30 * time.Second
	// checkInterval is how often the agent's conditions are compared with the Node's, besides at each change.
	checkInterval = time.Second
)

// Publisher keeps the Node's conditions equal to the agent's.
type Publisher struct {
	nodes  apiclient.Nodes
	log    *slog.Logger
	latest atomic.Pointer[wanted]
	wake   beat.Alarm
}

type wanted struct {
	view       *kube.View
	conditions []api.Condition
}

// NewPublisher returns a Publisher that writes nothing until Update and Run are called.
func NewPublisher(nodes apiclient.Nodes, log *slog.Logger) *Publisher {
	return &Publisher{nodes: nodes, log: log, wake: make(beat.Alarm, 1)}
}

// Update hands over the latest verdicts. It never blocks.
func (p *Publisher) Update(view *kube.View, conditions []api.Condition) {
	sameStatus := func(a, b api.Condition) bool { return a.Status == b.Status && a.Reason == b.Reason }
	if last := p.latest.Swap(&wanted{view, conditions}); last == nil || !slices.EqualFunc(last.conditions, conditions, sameStatus) {
		p.wake.Ring()
	}
}

// Run writes at once on a change, and otherwise as a jittered heartbeat, until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var lastWrite, retryAt time.Time
	// The watch lags behind a write. While it still shows the Node beforeWrite, afterWrite is newer.
	var beforeWrite, afterWrite *corev1.Node
	initial := kube.Backoff(statusGap, longestRetry)
	nextHeartbeat, backoff := time.Now().Add(wait.Jitter(heartbeat, heartbeatJitter)), initial
	check := func() {
		now, want := time.Now(), p.latest.Load()
		if want == nil || want.view.Node == nil || want.view.Paused() || now.Before(retryAt) {
			return
		}
		node := want.view.Node
		if node == beforeWrite {
			node = afterWrite
		}
		list, due := changes(node, want.conditions, lastWrite, now)
		if len(list) == 0 || !due && now.Before(nextHeartbeat) {
			return
		}
		if result, err := patch(ctx, p.nodes, node.Name, list); err == nil {
			beforeWrite, afterWrite = want.view.Node, result
			lastWrite, nextHeartbeat, backoff = now, now.Add(wait.Jitter(heartbeat, heartbeatJitter)), initial
		} else if ctx.Err() == nil {
			p.log.Warn("Cannot write the node's conditions", "error", err, "retry", backoff.Duration)
			retryAt = time.Now().Add(backoff.Step())
		}
	}
	for p.wake.Sleep(ctx, beat.Next(checkInterval)) {
		check()
	}
}

// changes returns the conditions as the Node should have them, and whether a difference makes a write
// due. Unknown is left out, since some tools replace a machine on it.
func changes(node *corev1.Node, conditions []api.Condition, lastWrite, now time.Time) (list []corev1.NodeCondition, due bool) {
	for _, c := range conditions {
		if c.Status == api.StatusUnknown {
			continue
		}
		next := corev1.NodeCondition{
			Type: corev1.NodeConditionType(c.Type), Status: corev1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message,
			LastHeartbeatTime: metav1.NewTime(now), LastTransitionTime: metav1.NewTime(c.Since),
		}
		if old := written(node, next.Type); old == nil || old.Status != next.Status {
			due = due || now.Sub(lastWrite) >= statusGap
		} else {
			next.LastTransitionTime = old.LastTransitionTime
			reworded := old.Reason != next.Reason || old.Message != next.Message
			due = due || reworded && now.Sub(lastWrite) >= wordingGap
		}
		list = append(list, next)
	}
	return list, due
}

// removal is the strategic merge directive that deletes one condition.
type removal struct {
	Type  api.ConditionType `json:"type"`
	Patch string            `json:"$patch"`
}

// Remove deletes Plimsoll's conditions from a Node, and returns how many it had.
func Remove(ctx context.Context, nodes apiclient.Nodes, node *corev1.Node) (int, error) {
	var entries []removal
	for _, kind := range api.ConditionTypes() {
		if c := written(node, corev1.NodeConditionType(kind)); c != nil {
			entries = append(entries, removal{Type: kind, Patch: "delete"})
		}
	}
	if len(entries) == 0 {
		return 0, nil
	}
	if _, err := patch(ctx, nodes, node.Name, entries); err != nil {
		return 0, err
	}
	return len(entries), nil
}

// patch merges entries into the Node's conditions by type, and so leaves other writers' alone.
func patch[T corev1.NodeCondition | removal](ctx context.Context, nodes apiclient.Nodes, name string, entries []T) (*corev1.Node, error) {
	body, err := json.Marshal(map[string]map[string][]T{"status": {"conditions": entries}})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	node, err := nodes.Patch(ctx, name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	if err != nil {
		return nil, fmt.Errorf("patch the status of node %s: %w", name, err)
	}
	return node, nil
}

// written returns the condition that a Node has, or nil.
func written(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}
