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

// wanted is the agent's latest conditions, and the view of the Node to compare them with.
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
	writes := writeState{nextHeartbeat: heartbeatAfter(time.Now()), backoff: firstBackoff()}
	for p.wake.Sleep(ctx, beat.Next(checkInterval)) {
		p.writeIfDue(ctx, &writes)
	}
}

// writeState is what Run remembers of its earlier writes.
type writeState struct {
	// lastWrite is when the last write that worked began, and nextHeartbeat when one is due even with no change.
	lastWrite, nextHeartbeat time.Time
	// After a failure nothing is tried before retryAt. backoff gives the delay after the next failure.
	retryAt time.Time
	backoff wait.Backoff
	// beforeWrite is the Node that the watch showed at the last write, and afterWrite the one that the write
	// returned. The watch lags, so while it still shows the first, the second is compared with. Otherwise the same
	// change would be written twice.
	beforeWrite, afterWrite *corev1.Node
}

func heartbeatAfter(now time.Time) time.Time { return now.Add(wait.Jitter(heartbeat, heartbeatJitter)) }

func firstBackoff() wait.Backoff { return kube.Backoff(statusGap, longestRetry) }

// writeIfDue patches the Node if its conditions differ from the agent's, or if it is time for a heartbeat.
func (p *Publisher) writeIfDue(ctx context.Context, w *writeState) {
	now, want := time.Now(), p.latest.Load()
	if want == nil || want.view.Node == nil || want.view.Paused() || now.Before(w.retryAt) {
		return
	}
	node := want.view.Node
	if node == w.beforeWrite {
		node = w.afterWrite
	}
	list, changeIsDue := changes(node, want.conditions, w.lastWrite, now)
	heartbeatIsDue := !now.Before(w.nextHeartbeat)
	if len(list) == 0 || !changeIsDue && !heartbeatIsDue {
		return
	}
	if result, err := patch(ctx, p.nodes, node.Name, list); err == nil {
		w.beforeWrite, w.afterWrite = want.view.Node, result
		w.lastWrite, w.nextHeartbeat, w.backoff = now, heartbeatAfter(now), firstBackoff()
	} else if ctx.Err() == nil {
		p.log.Warn("Cannot write the node's conditions", "error", err, "retry", w.backoff.Duration)
		w.retryAt = time.Now().Add(w.backoff.Step())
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
		if old := conditionOnNode(node, next.Type); old == nil || old.Status != next.Status {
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
		if c := conditionOnNode(node, corev1.NodeConditionType(kind)); c != nil {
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

// conditionOnNode returns the condition that a Node has, or nil.
func conditionOnNode(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}
