package render

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
)

// LastKnown shows what the API server holds of a node whose agent cannot be asked. The first entry of known.Missing is
// always the agent, and says why.
func LastKnown(known fleet.LastKnown, now time.Time, width int) string {
	p := newPage(now, width)
	p.wrap("", "The agent on node "+known.Node+" cannot be asked: "+known.Missing[0].Reason)
	p.wrap("", "This is what the API server last heard, and it may no longer be true.")
	conditions := table{header: []string{"CONDITION", "STATUS", "REASON", "FOR", "HEARD"}, right: []int{3, 4}, shrink: 2}
	for _, c := range known.Conditions {
		conditions.row(string(c.Type), string(c.Status), c.Reason, p.age(c.Since), p.age(c.Heard)+" ago")
		// Ready is healthy when it is True, and every other condition when it is not.
		if isUnhealthy := (c.Status == api.StatusTrue) != (c.Type == "Ready"); isUnhealthy {
			conditions.note(c.Message)
		}
	}
	p.table(conditions)
	events := table{header: []string{"EVENT", "ON", "AGO"}, right: []int{2}, shrink: 1}
	for _, e := range known.Events {
		events.row(e.Reason, e.Object, p.age(e.Time))
		events.note(e.Message)
	}
	p.table(events)
	printMissing(p, known.Missing[1:])
	return p.String()
}
