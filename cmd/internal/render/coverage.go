package render

import (
	"fmt"
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file tells the user which nodes are missing from an answer for the whole cluster.

// maxNodesNamed is how many nodes are named for one reason not to answer. The JSON has all of them.
const maxNodesNamed = 20

// printUnanswered names the nodes that did not answer, by reason.
func printUnanswered(p *page, c fleet.Coverage) { printByReason(p, "No numbers from ", c.Unanswered) }

// printByReason writes one sentence for each distinct reason, such as "No numbers from n1, n2: the node has no agent".
// lead is the words before the nodes.
func printByReason(p *page, lead string, reasons fleet.Reasons) {
	nodes := map[string][]string{}
	for _, node := range slices.Sorted(maps.Keys(reasons)) {
		nodes[reasons[node]] = append(nodes[reasons[node]], node)
	}
	if len(nodes) > 0 {
		p.gap()
	}
	for _, reason := range slices.Sorted(maps.Keys(nodes)) {
		p.wrap("", lead+text.Some(nodes[reason], maxNodesNamed)+": "+reason)
	}
}

// onNodes says how much of the cluster an answer is for.
func onNodes(c fleet.Coverage) string {
	if lacking := len(c.Unanswered); lacking > 0 {
		return fmt.Sprintf("on the %d of %s that answered", c.NodeCount-lacking, counted(c.NodeCount, "node"))
	}
	return "on " + counted(c.NodeCount, "node")
}
