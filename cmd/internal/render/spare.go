package render

import (
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Spare shows what could be freed on all nodes, by kind and by node.
func Spare(s fleet.Spare, all bool, width int) string {
	p := newPage(time.Time{}, width)
	p.wrap("", fmt.Sprintf("%s can safely be freed %s.", text.Bytes(s.SafeBytes), onNodes(s.Coverage)))
	if s.DoubtfulBytes > 0 {
		p.wrap("", text.Bytes(s.DoubtfulBytes)+" more is unused, and needs a look first: it may be somebody's only copy.")
	}
	kinds := table{header: []string{"KIND", "SAFE", "AFTER A LOOK"}, right: []int{1, 2}}
	for _, of := range s.Kinds {
		kinds.row(string(of.Kind), text.Bytes(of.SafeBytes), text.Bytes(of.DoubtfulBytes))
	}
	p.table(kinds)
	nodes := table{header: []string{"NODE", "SAFE", "AFTER A LOOK", "MOSTLY"}, right: []int{1, 2}}
	for _, node := range s.Nodes {
		mostly := highestFirst(node.Kinds, func(of api.Spare) int64 { return of.SafeBytes + of.DoubtfulBytes })[0]
		nodes.row(node.Name, text.Bytes(node.SafeBytes), text.Bytes(node.DoubtfulBytes), string(mostly.Kind))
	}
	p.fleetRows(nodes, all, "nodes")
	p.gap()
	if len(s.Nodes) > 0 {
		p.line("For the commands that free it:")
		p.line("  %s", text.FromDesk("du", "", s.Nodes[0].Name))
	}
	p.line("For who uses the most:")
	p.line("  kubectl plimsoll du -A")
	printByReason(p, "There may be more on ", s.Gaps)
	printUnanswered(p, s.Coverage)
	return p.String()
}
