package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// reportOldAfter is the age from which a node's numbers get a warning. It is long enough to allow for a difference
// between the node's clock and this machine's.
const reportOldAfter = time.Minute

// Fleet shows the disks of all nodes, in the order given. view is the cluster's view of leases, blockers and waiting
// volumes, and may be nil. With withBlockers every node's lease and blockers are shown, and otherwise only those of the
// nodes that are leaving or down.
func Fleet(nodes []fleet.Node, view *api.Cluster, withBlockers bool, now time.Time, width int) string {
	p := newPage(now, width)
	p.table(fleetTable(p, nodes, view, withBlockers))
	printUnanswered(p, fleet.CoverageOf(nodes))
	if view == nil {
		return p.String()
	}
	printWaiting(p, view)
	if withBlockers || slices.ContainsFunc(view.Nodes, func(n api.ClusterNode) bool { return n.Lease == api.LeaseExpired }) {
		p.gap()
		printVerdict(p, view)
	}
	printMissing(p, view.Missing)
	return p.String()
}

func fleetTable(p *page, nodes []fleet.Node, view *api.Cluster, withBlockers bool) table {
	t := table{header: []string{"NODE", "FULL", "AVAIL", "LINE IN", "LARGEST OWNER"}, right: []int{1, 2, 3, 6}, shrink: 4}
	seen := map[string]api.ClusterNode{}
	if view != nil {
		for _, node := range view.Nodes {
			seen[node.Name] = node
		}
	}
	if withBlockers {
		t.header = append(t.header, "LEASE", "BLOCKERS")
	}
	for _, node := range nodes {
		disk, owner, inView := node.Worst(), noValueCell, seen[node.Name]
		if node.Unanswered != "" {
			owner = "(no answer)"
		} else if disk.LargestOwner != "" {
			owner = disk.LargestOwner + " " + text.Bytes(disk.LargestOwnerBytes)
		}
		cells := []string{node.Name, fullness(disk.Space), size(disk.AvailableBytes), countdown(disk.ForecastSeconds), owner}
		if withBlockers {
			cells = append(cells, leaseCell(p, inView), blockersCell(view, inView))
		}
		t.printableRow(cells...)
		addStateNotes(p, &t, node.State)
		if withBlockers || inView.Leaving != "" || inView.Lease == api.LeaseExpired {
			addRemovalNotes(&t, inView)
		}
	}
	return t
}

func addStateNotes(p *page, t *table, node fleet.State) {
	if len(node.Conditions) > 0 {
		t.style(red)
	}
	for _, c := range node.Conditions {
		t.note(strings.TrimSuffix(string(c.Type)+": "+c.Message, ": "))
	}
	if node.Paused {
		t.note("Paused: its agent writes no condition and takes no act.")
	}
	if node.Tainted {
		t.note(taintedNote)
	}
	if len(node.Disks) > 1 {
		t.note(fmt.Sprintf("This is %s, the worst of its %d disks.", node.Worst().Mountpoint, len(node.Disks)))
	}
	t.note(p.ifOld(node.Time))
}

// ifOld returns a warning about the numbers of an agent whose report is old, and otherwise nothing.
func (p *page) ifOld(reported time.Time) string {
	if reported.IsZero() || p.now.Sub(reported) <= reportOldAfter {
		return ""
	}
	return "These numbers are " + p.age(reported) + " old, unless the node's clock is wrong."
}

// addRemovalNotes adds what the cluster's view says of a node, and has no column in the table of disks.
func addRemovalNotes(t *table, node api.ClusterNode) {
	if node.Action != "" && node.Action != api.ActionNone {
		t.detail("Action", string(node.Action))
	}
	if node.Utilization != nil && len(node.Blockers) > 0 {
		t.detail("Requested", requested(node.Utilization))
	}
	addNodeNotes(t, node)
}

func fullness(s fleet.Space) string {
	share, ofInodes := s.Full()
	if ofInodes {
		return percent(share) + " inodes"
	}
	return percent(share)
}
