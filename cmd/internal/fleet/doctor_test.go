package fleet

import (
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

func examine(checkups ...api.Checkup) Health {
	var h Health
	for i, c := range slices.Backward(checkups) {
		node := string(rune('a' + i))
		h.Add(Agent{node, "plimsoll", "agent-" + node}, c)
	}
	h.Finish()
	return h
}

func TestNodesThatAreAlikeShareALineAndAProblem(t *testing.T) {
	usual, paused, old := api.Checkup{Version: "2"}, api.Checkup{Version: "2", Paused: true}, api.Checkup{Version: "1"}
	h := examine(usual, paused, usual, paused, usual, old)
	if len(h.Agents) != 3 || !slices.Equal(h.Agents[0].Nodes, []string{"a", "c", "e"}) || len(h.Problems) != 2 {
		t.Fatalf("the agents are %+v, and the problems %+v", h.Agents, h.Problems)
	}
	if p := h.Problems[0]; !slices.Equal(p.Nodes, []string{"b", "d"}) || p.Command != "kubectl annotate node b plimsoll.io/paused-" {
		t.Errorf("the first problem is %+v", p)
	}
	for _, p := range examine(usual, usual, paused, paused, old, old, old).Problems {
		if strings.Contains(p.What, "another version") && !slices.Equal(p.Nodes, []string{"e", "f", "g"}) {
			t.Errorf("most have version 2, and the problem is %+v", p)
		}
	}
	if h := examine(usual, api.Checkup{Version: "2", Cap: api.CapUnavailable}); len(h.Problems) > 0 {
		t.Errorf("a cap that nobody asked for is the problem %+v", h.Problems)
	}
}

func TestEnforcingIsCalledSafeOnlyOnEvidence(t *testing.T) {
	for want, spells := range map[Verdict][]api.Rehearsal{
		NoEvidence: {{Both: []string{"a/hog"}, Unsure: true}},
		NoWorse:    {{Both: []string{"a/hog"}, OnlyKubelet: []string{"a/web"}, SharePerSecond: 0.04}},
		CostsPods:  {{Both: []string{"a/hog"}}, {OnlyPlan: []string{"a/build"}, Unsure: true}},
	} {
		r := examine(api.Checkup{Mode: api.EvictionObserve, Rehearsals: spells}).Rehearsal
		if r.Verdict != want || strings.Contains(r.Command, "eviction.margin=20%") != (want == NoWorse) {
			t.Errorf("want %s, got %+v", want, r)
		}
	}
}
