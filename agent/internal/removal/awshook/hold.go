package awshook

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// hold keeps one instance from terminating until its node has no volume left.
//
// Auto Scaling keeps a terminating instance waiting for as long as our hook's lifecycle action is open. A heartbeat
// restarts the action's timeout, and completing the action lets the instance go. Hook.updateHold (hook.go) starts a
// hold when it sees an instance wait. Each has its own goroutine, so that a slow call for one instance does not delay
// another's heartbeat.
type hold struct {
	*Hook
	id, group, nodeName string
	// node is nil if the Node was gone when the wait was found.
	node *kube.Node

	// active is true from a heartbeat that Auto Scaling accepts until it says that our action is not open, or until a
	// try to complete the action fails. Only an active hold may complete it.
	active bool
	// since is when the first heartbeat was accepted, perhaps from an earlier observer. The deadline counts from it.
	since time.Time
	// recorded is true once since is in the Node's annotation, where a restarted observer finds it.
	recorded bool
}

// run sends heartbeats until it has completed the lifecycle action, or ctx ends. Auto Scaling does not
// say which hook an instance waits on, so run completes nothing until a heartbeat has been accepted.
// That keeps a restarted observer from completing an action twice.
func (h *hold) run(ctx context.Context) {
	defer h.setActive(false)
	if h.node != nil {
		h.since = observer.TerminatingSince(h.node)
		h.recorded = !h.since.IsZero()
	}
	var lastHeartbeat time.Time
	// The only error is the end of ctx.
	_ = wait.PollUntilContextCancel(ctx, checkInterval, true, func(ctx context.Context) (done bool, _ error) {
		if time.Since(lastHeartbeat) >= h.settings.Interval {
			first := lastHeartbeat.IsZero()
			lastHeartbeat = time.Now()
			h.heartbeat(ctx, first)
		}
		return h.active && h.finish(ctx), nil
	})
}

// heartbeat extends the lifecycle action, and records on the Node when the hold began.
func (h *hold) heartbeat(ctx context.Context, first bool) {
	switch err := h.sendHeartbeat(ctx); {
	case errors.Is(err, errNoAction):
		if first || h.active {
			h.log.Info("The instance waits, but not on this hook", "hook", h.settings.Hook, "instance", h.id, "node", h.nodeName)
		}
		h.setActive(false)
		return
	case err != nil:
		h.logFailure(ctx, "Cannot send a heartbeat for "+h.id, err)
		return
	case !h.active:
		h.log.Info("Holding an instance until its volumes are gone", "instance", h.id, "node", h.nodeName)
		h.setActive(true)
	}
	if h.since.IsZero() {
		h.since = time.Now()
	}
	if !h.recorded && h.node != nil {
		err := observer.SetTerminating(ctx, h.nodes, h.node, h.since)
		h.recorded = err == nil || apierrors.IsNotFound(err)
		if !h.recorded {
			h.logFailure(ctx, "Cannot record the start of the wait, so a restart would put off its deadline", err)
		}
	}
}

// finish completes the action once no volume is left or the deadline has passed, and reports whether it is over.
func (h *hold) finish(ctx context.Context) bool {
	left, unknown := h.latest().Remaining(h.nodeName)
	gone := unknown == nil && len(left) == 0
	if !gone && time.Since(h.since) < h.settings.Deadline {
		return false
	}
	switch err := h.complete(ctx); {
	case errors.Is(err, errNoAction):
		h.log.Info("The lifecycle action had already ended", "instance", h.id, "node", h.nodeName)
	case err != nil:
		// The call may have taken effect all the same. The next heartbeat will show whether it did.
		h.logFailure(ctx, "Cannot complete the lifecycle action of "+h.id, err)
		h.setActive(false)
		return false
	case gone:
		h.detached.Add(1)
		h.log.Info("Let an instance go with no volume left", "instance", h.id, "node", h.nodeName)
	default:
		h.overdue.Add(1)
		h.log.Warn("Let an instance go at the deadline", "instance", h.id, "node", h.nodeName, "volumes", left, "error", unknown)
	}
	// A local volume can never leave its node, so the hook does not wait for it. It only warns that the data is lost.
	if local := h.latest().LocalData(cmp.Or(h.node, &kube.Node{Name: h.nodeName})); len(local) > 0 {
		h.log.Warn("The only copy of some volumes goes with the instance", "instance", h.id, "node", h.nodeName, "volumes", local)
	}
	return true
}

// setActive sets active, and keeps the Hook's count of held instances in step with it.
func (h *hold) setActive(active bool) {
	switch {
	case active && !h.active:
		h.held.Add(1)
	case !active && h.active:
		h.held.Add(-1)
	}
	h.active = active
}
