package render

import (
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// printEviction writes the part of status that has the eviction plan and the latest recorded decisions.
func printEviction(p *page, r *api.Report) {
	e := r.Eviction
	if e.Mode == "" || e.Mode == api.EvictionOff && !e.Paused {
		return
	}
	p.gap()
	headline := evictionHeadline(e)
	if !e.Since.IsZero() {
		headline += ", for " + p.age(e.Since)
	}
	p.wrap("", headline)
	p.wrap("  ", e.Reason)
	if len(e.Capped) > 0 {
		p.wrap("  ", "writes are refused to "+strings.Join(e.Capped, ", "))
	}
	if e.Tainted {
		p.wrap("  ", taintedNote)
	}
	p.wrap("  ", e.Problem)
	if n := e.Reclaimed; n != nil && p.now.Sub(n.Time) < warnAhead {
		p.wrap("  ", p.age(n.Time)+" ago: "+n.Text)
	}
	if all := e.Totals.KubeletPlanned + e.Totals.KubeletUnplanned; all > 0 {
		p.wrap("  ", fmt.Sprintf("pods evicted by the kubelet: %d, of which no plan chose %d", all, e.Totals.KubeletUnplanned))
	}
	printRecentDecisions(p, r)
}

// printRecentDecisions lists the latest recorded decisions, oldest first, and the command that explains one of them.
func printRecentDecisions(p *page, r *api.Report) {
	e := r.Eviction
	t := table{header: []string{"DECIDED", "AGO", "POD"}, right: []int{1}, shrink: 2}
	// file is the record to suggest for explain: the newest in which the agent did more than wait, if any.
	file := ""
	for _, d := range e.Recent {
		decision, pod := d.Decision, noValueCell
		if d.Evicted {
			decision = "Evicted"
		} else if len(d.Victims) > 0 && e.Mode == api.EvictionEnforce {
			// An agent that only observes names victims too, and never tries to evict them.
			decision = "Eviction failed"
		}
		if len(d.Victims) > 0 {
			pod = d.Victims[0]
		}
		kind := eviction.Decision(d.Decision)
		onlyWaited := kind == eviction.WaitForFreshStats || kind == eviction.WaitForReclaim
		if file == "" || !onlyWaited {
			file = d.File
		}
		t.row(decision, p.age(d.Time), pod)
	}
	p.table(t)
	if file != "" {
		p.line("  %s", commandFor(r, "explain", file))
	}
}

const taintedNote = "Tainted: no new pod comes here until 5 min after the last eviction and the last pressure."

func modeCell(mode api.EvictionMode, paused bool) string {
	if paused {
		return string(mode) + ", paused"
	}
	return string(mode)
}

func evictionHeadline(e api.Eviction) string {
	decision := e.Decision
	// With a reason, the disk is under pressure and the plan gives it time.
	if decision == string(eviction.None) && e.Reason != "" {
		decision = "None yet"
	}
	return strings.TrimSpace(fmt.Sprintf("Eviction (%s): %s %s", modeCell(e.Mode, e.Paused), decision, strings.Join(e.Victims, ", ")))
}
