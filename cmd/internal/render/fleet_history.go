package render

import (
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// FleetHistory lists the incidents that a search of all nodes has found, the newest last. subject says what was
// searched for, in words that follow "Incidents", such as " of the pod db-0". all is true for -o wide.
func FleetHistory(h fleet.History, subject string, since time.Duration, all bool, now time.Time, width int) string {
	p := newPage(now, width)
	p.wrap("", fmt.Sprintf("Incidents%s in the last %s, %s: %d.", subject, text.Duration(since), onNodes(h.Coverage), len(h.Incidents)+h.Omitted))
	shown := h.Incidents
	if !all {
		shown = shown[max(len(shown)-maxFleetRows, 0):]
	}
	t := table{header: []string{"NODE", "ID", "LASTED", "KIND", "PODS LOST"}, right: []int{4}}
	for _, i := range shown {
		t.row(i.Node, i.ID, lasted(i.Incident, now), string(i.Kind), podsLost(i.Incident))
		t.note(p.age(i.Began) + " ago: " + i.Summary)
		for _, lost := range i.Details.Lost {
			t.note(lost.Time.UTC().Format(clockLayout) + " " + lossWords(lost))
		}
	}
	p.table(t)
	p.gap()
	if older := len(h.Incidents) - len(shown); older > 0 {
		p.line("For all, -o wide. Older ones not shown: %d", older)
	}
	if h.Omitted > 0 {
		p.wrap("", fmt.Sprintf("Some nodes had %d more than they give at once. `history NODE` lists all of one.", h.Omitted))
	}
	if len(shown) == 0 {
		p.wrap("", "A node's history goes with the node. Its agent has logged each incident, with the message Incident.")
	} else {
		last := shown[len(shown)-1]
		p.line("For the whole of one:")
		p.line("  %s", text.FromDesk("history", last.ID, last.Node))
	}
	printByReason(p, "Some may be missing on ", h.Gaps)
	printByReason(p, "No history from ", h.Unanswered)
	return p.String()
}
