package conditions

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
)

// restoreGrace is how long a restarted agent keeps a problem that the Node shows, while it finds the
// problem again for itself. The slowest to find is a FUSE queue that does not move.
const restoreGrace = 20 * time.Second

// State is the conditions and their recent past. Its zero value is an agent that has just started.
type State struct {
	conditions []tracked
	// restored is true once the Node's own conditions have been taken over.
	restored bool
}

// tracked is one condition, with what is needed to delay its changes.
//
// At each tick the condition's rule (rules.go) makes an observation. The published status follows only once the
// observed one has lasted. Take a disk that is seen to be nearly full from 0 s to 10 s. With a raiseAfter of 2 s and a
// clearAfter of 30 s, the condition is True from 2 s to 40 s.
type tracked struct {
	api.Condition
	// observed is the status of the latest observations, and observedSince when it first was.
	observed      api.ConditionStatus
	observedSince time.Time
	// keepUntil is the end of restoreGrace, for a restored problem that has not been found again yet.
	keepUntil time.Time
}

// Next returns the state after one tick. It is pure.
func (s State) Next(node source.Facts, report *api.Report) State {
	next := State{conditions: slices.Clone(s.conditions), restored: s.restored || node.Cluster.Node != nil}
	if next.conditions == nil {
		for _, kind := range api.ConditionTypes() {
			next.conditions = append(next.conditions, tracked{Condition: api.Condition{
				Type: kind, Status: api.StatusUnknown, Reason: "Starting", Message: "the agent has no verdict yet", Since: node.Now,
			}})
		}
	}
	firstSightOfNode := next.restored && !s.restored
	for i, c := range next.conditions {
		if firstSightOfNode {
			c = c.restore(node.Cluster.Node, node.Now)
		}
		r := rules[c.Type]
		seen := r.observe(input{node: node, report: report, raised: c.Status == api.StatusTrue})
		next.conditions[i] = c.after(seen, r, node.Now)
	}
	return next
}

// Conditions returns the verdicts.
func (s State) Conditions() []api.Condition {
	list := make([]api.Condition, len(s.conditions))
	for i, c := range s.conditions {
		list[i] = c.Condition
	}
	return list
}

// Raising reports whether a problem has been seen, and has yet to last long enough to count.
func (s State) Raising() bool {
	return slices.ContainsFunc(s.conditions, func(c tracked) bool { return c.observed == api.StatusTrue && c.Status != api.StatusTrue })
}

// Glance returns the verdicts of one report alone, with no delay for a problem to prove itself.
func Glance(node source.Facts, report *api.Report) []api.Condition {
	var list []api.Condition
	for _, kind := range api.ConditionTypes() {
		o := rules[kind].observe(input{node: node, report: report})
		list = append(list, api.Condition{Type: kind, Status: o.status, Reason: o.reason, Message: o.message})
	}
	return list
}

// restore takes over a problem that an earlier agent reported, with its first transition time.
func (c tracked) restore(node *corev1.Node, now time.Time) tracked {
	old := conditionOnNode(node, corev1.NodeConditionType(c.Type))
	if old == nil || old.Status != corev1.ConditionTrue {
		return c
	}
	if c.Status != api.StatusTrue {
		c.Status, c.Reason, c.Message, c.keepUntil = api.StatusTrue, old.Reason, old.Message, now.Add(restoreGrace)
	}
	c.Since = old.LastTransitionTime.Time
	return c
}

// after returns the condition after one observation. Its status changes only once the new one has lasted.
func (c tracked) after(o observation, r rule, now time.Time) tracked {
	if o.status != c.observed {
		c.observed, c.observedSince = o.status, now
	}
	var mustLast time.Duration
	switch {
	case o.status == c.Status:
		c.keepUntil = time.Time{} // If the problem was restored, this agent has found it too.
	case o.status == api.StatusTrue:
		mustLast = o.raiseAfter
	case c.Status == api.StatusTrue && o.status == api.StatusUnknown:
		// Losing sight of a problem does not end it.
		return c
	case c.Status == api.StatusTrue:
		mustLast = r.clearAfter
	case o.status == api.StatusUnknown:
		mustLast = sampleDelay
	}
	if now.Sub(c.observedSince) < mustLast || now.Before(c.keepUntil) {
		return c
	}
	if o.status != c.Status {
		c.Since = now
	} else if o.reason == c.Reason && now.Sub(c.MessageTime) < r.rewordAfter {
		return c // At most the message differs, and it was refreshed too lately.
	}
	c.Status, c.Reason, c.Message, c.MessageTime = o.status, o.reason, o.message, now
	return c
}
