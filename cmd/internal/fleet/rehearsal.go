package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file answers doctor's question of whether --eviction=enforce would be safe. An agent in observe mode plans
// evictions and carries none out, while the kubelet evicts as usual. Comparing the two is called a rehearsal, and each
// incident of disk pressure in it is a spell.

// Verdict is what a rehearsal shows of enforcing.
type Verdict string

// The verdicts.
const (
	// NoEvidence means that no spell of pressure was seen from its start to its end.
	NoEvidence Verdict = "NoEvidence"
	// NoWorse means that the plans chose no pod that the kubelet kept.
	NoWorse Verdict = "NoWorse"
	// CostsPods means that they chose some.
	CostsPods Verdict = "CostsPods"
)

// Rehearsal sets what the agents that only observe would have done beside what the kubelet did.
type Rehearsal struct {
	Verdict Verdict `json:"verdict"`
	// Nodes counts the agents in observe mode. Gaps has those whose history is incomplete, each with the reason.
	Nodes int     `json:"nodes"`
	Gaps  Reasons `json:"gaps,omitempty"`
	// Spells starts with those in which a plan chose a pod that the kubelet kept. Otherwise the newest is first.
	Spells []Spell `json:"spells"`
	// Both, OnlyPlan and OnlyKubelet count the pods of all spells, by who picked them: a plan, the kubelet, or both.
	Both        int `json:"both"`
	OnlyPlan    int `json:"onlyPlan"`
	OnlyKubelet int `json:"onlyKubelet"`
	// Values are the Helm values that turn enforcing on, and Command sets them.
	Values  []string `json:"values"`
	Command string   `json:"command"`

	namespace string
	// lacksCap is true if some node cannot cap writes.
	lacksCap bool
}

// Spell is one node's incident of disk pressure.
type Spell struct {
	Node string `json:"node"`
	api.Rehearsal
}

func (r *Rehearsal) add(agent Agent, c api.Checkup) {
	r.Nodes++
	r.namespace = agent.Namespace
	r.lacksCap = r.lacksCap || c.Cap == api.CapUnavailable
	r.Gaps.Note(agent.Node, c.RehearsalGap)
	for _, s := range c.Rehearsals {
		r.Spells = append(r.Spells, Spell{agent.Node, s})
		r.Both, r.OnlyPlan, r.OnlyKubelet = r.Both+len(s.Both), r.OnlyPlan+len(s.OnlyPlan), r.OnlyKubelet+len(s.OnlyKubelet)
	}
}

func (r *Rehearsal) finish() {
	slices.SortFunc(r.Spells, func(a, b Spell) int {
		return cmp.Or(trueFirst(len(a.OnlyPlan) > 0, len(b.OnlyPlan) > 0), b.Began.Compare(a.Began), cmp.Compare(a.Node, b.Node))
	})
	r.Verdict = NoEvidence
	switch {
	case r.OnlyPlan > 0:
		r.Verdict = CostsPods
	case slices.ContainsFunc(r.Spells, func(s Spell) bool { return !s.Unsure }):
		r.Verdict = NoWorse
	}
	r.Values = []string{"eviction.mode=enforce", "eviction.reclaim=true"}
	if !r.lacksCap {
		r.Values = append(r.Values, "eviction.capWrites=true")
	}
	// The margin is how far above the eviction line the agent may act, in percent of the disk. It should hold what is
	// written during an eviction, for which 5 s are allowed. If the fastest spell filled 3% of a disk a second, that is
	// 15%. Nothing is suggested where the default of 10% is enough, and never more than half the disk.
	const evictionSeconds, usualMargin, widestMargin = 5, 10, 50
	var fastest float64
	for _, s := range r.Spells {
		fastest = max(fastest, s.SharePerSecond)
	}
	if margin := math.Ceil(100 * fastest * evictionSeconds); margin > usualMargin {
		r.Values = append(r.Values, fmt.Sprintf("eviction.margin=%.0f%%", min(margin, widestMargin)))
	}
	r.Command = upgradeCommand(r.namespace, r.Values...)
}
