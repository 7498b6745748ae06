package render

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Without -o wide, a list of nodes is cut to fewNames, and the rehearsal's table to fewSpells rows. A list of pods is
// always cut to fewNames.
const fewNames, fewSpells = 3, 5

// Health is the page of doctor. It shows how the agents are set up, each problem with its mend, and the rehearsal.
// since is how far back the rehearsal looks, and all is true for -o wide.
func Health(h fleet.Health, since time.Duration, all bool, now time.Time, width int) string {
	p := newPage(now, width)
	some := func(names []string) string {
		if all {
			return text.Some(names, len(names))
		}
		return text.Some(names, fewNames)
	}
	if len(h.Problems) == 0 {
		p.line("The install is healthy %s.", onNodes(h.Coverage))
	} else {
		p.line("The install has %s.", counted(len(h.Problems), "problem"))
	}
	t := table{header: []string{"NODES", "VERSION", "MODE", "METHOD", "CAP", "MISSING"}, right: []int{0}, shrink: 5}
	for _, alike := range h.Agents {
		t.row(strconv.Itoa(len(alike.Nodes)), alike.Version, modeCell(alike.Mode, alike.Paused), alike.Method, string(alike.Cap), cmp.Or(alike.Missing, "nothing"))
		t.note(some(alike.Nodes))
		t.detail("Pods are walked", alike.MethodReason)
		t.detail("No cap", alike.CapReason)
	}
	p.table(t)
	p.gap()
	p.wrap("", "Observer: "+h.Observer+".")
	p.wrap("", "Your rights: "+h.Rights+".")
	for _, problem := range h.Problems {
		p.gap()
		p.wrap("", "Problem: "+problem.What+".")
		if len(problem.Nodes) > 0 {
			p.wrap("  ", "On "+some(problem.Nodes))
		}
		p.wrap("  ", problem.Detail)
		p.wrap("  ", "Mend: "+problem.Mend)
		p.note("  ", note{text: problem.Command, isCommand: true})
	}
	if h.Rehearsal != nil {
		printRehearsal(p, h.Rehearsal, since, all)
	}
	return p.String()
}

// printRehearsal compares the pods that the agents in observe mode planned to evict with those that the kubelet
// evicted. Each row is a spell, which is one incident of disk pressure on one node.
func printRehearsal(p *page, r *fleet.Rehearsal, since time.Duration, all bool) {
	p.gap()
	p.wrap("", "Is enforce safe? "+map[fleet.Verdict]string{
		fleet.NoEvidence: "Nothing shows yet, either way.",
		fleet.NoWorse:    "So far, yes: it would have evicted no pod that the kubelet kept.",
		fleet.CostsPods:  "It would have evicted " + counted(r.OnlyPlan, "pod") + " that the kubelet kept. Look at why first.",
	}[r.Verdict])
	p.wrap("  ", fmt.Sprintf("In the last %s, or since the install, %s that only observed had %s of pressure in which a pod went or would have.",
		text.Duration(since), counted(r.Nodes, "node"), counted(len(r.Spells), "spell")))
	if len(r.Spells) > 0 {
		p.wrap("  ", fmt.Sprintf("The kubelet evicted %s. The plans chose %d of those, and not the other %d.", counted(r.Both+r.OnlyKubelet, "pod"), r.Both, r.OnlyKubelet))
	}
	t := table{header: []string{"NODE", "ID", "BOTH", "ONLY PLIMSOLL", "ONLY THE KUBELET"}, right: []int{2, 3, 4}}
	for _, s := range r.Spells {
		t.row(s.Node, s.ID, strconv.Itoa(len(s.Both)), strconv.Itoa(len(s.OnlyPlan)), strconv.Itoa(len(s.OnlyKubelet)))
		t.detail("Both", text.Some(s.Both, fewNames))
		t.detail("Only Plimsoll", text.Some(s.OnlyPlan, fewNames))
		t.detail("Only the kubelet", text.Some(s.OnlyKubelet, fewNames))
		if s.CouldNotHelp && len(s.OnlyKubelet) > 0 {
			t.note("At times no plan could help, so those might have gone all the same.")
		}
		if s.Unsure {
			t.note("It has not ended, or not all of it was seen.")
		}
		if len(s.OnlyPlan) > 0 {
			t.addNotes(note{text: text.FromDesk("explain", s.ID, s.Node), isCommand: true})
		}
	}
	if all {
		p.table(t)
	} else {
		p.shortTable(t, fewSpells, "For all, -o wide. Spells")
	}
	printByReason(p, "The rehearsal falls short on ", r.Gaps)
	p.gap()
	p.line("To enforce:")
	p.line("  %s", r.Command)
}
