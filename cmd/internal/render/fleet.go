package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// maxNodesNamed is how many nodes are named for one reason not to answer. The JSON has all of them.
	maxNodesNamed = 20
	// reportOldAfter allows for the difference between a node's clock and this machine's.
	reportOldAfter = time.Minute
)

// Fleet shows the disks of all nodes, in the order given. With the cluster's view it adds leases, blockers and waiting volumes.
func Fleet(nodes []fleet.Node, view *api.Cluster, now time.Time, width int) string {
	p := newPage(now, width)
	printFleet(p, nodes, view)
	printUnanswered(p, nodes)
	if view != nil {
		printWaiting(p, view)
		p.gap()
		printVerdict(p, view)
		printMissing(p, view.Missing)
	}
	return p.String()
}

func printFleet(p *page, nodes []fleet.Node, view *api.Cluster) {
	t := table{header: []string{"NODE", "FULL", "AVAIL", "LINE IN", "LARGEST OWNER"}, right: []int{1, 2, 3, 6}, shrink: 4}
	seen := map[string]api.ClusterNode{}
	if view != nil {
		t.header = append(t.header, "LEASE", "BLOCKERS")
		for _, node := range view.Nodes {
			seen[node.Name] = node
		}
	}
	for _, node := range nodes {
		disk, owner := node.Worst(), unknownCell
		if node.Unanswered != "" {
			owner = "(no answer)"
		} else if disk.LargestOwner != "" {
			owner = disk.LargestOwner + " " + text.Bytes(disk.LargestOwnerBytes)
		}
		cells := []string{node.Name, fullness(disk.Space), size(disk.AvailableBytes), countdown(disk.ForecastSeconds), owner}
		if view != nil {
			cells = append(cells, leaseCell(p, seen[node.Name]), blockersCell(view, seen[node.Name]))
		}
		t.printableRow(cells...)
		if len(node.Conditions) > 0 {
			t.style(red)
		}
		for _, c := range node.Conditions {
			t.note(strings.TrimSuffix(string(c.Type)+": "+c.Message, ": "))
		}
		if len(node.Disks) > 1 {
			t.note(fmt.Sprintf("This is %s, the worst of its %d disks.", disk.Mountpoint, len(node.Disks)))
		}
		t.note(p.ifOld(node.Time))
		addRemovalNotes(&t, seen[node.Name])
	}
	p.table(t)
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

// printUnanswered names the nodes that did not answer, by reason.
func printUnanswered(p *page, nodes []fleet.Node) {
	byReason := map[string][]string{}
	for _, node := range nodes {
		if node.Unanswered != "" {
			byReason[node.Unanswered] = append(byReason[node.Unanswered], node.Name)
		}
	}
	if len(byReason) > 0 {
		p.gap()
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		p.wrapWords("", "No numbers from "+text.Some(byReason[reason], maxNodesNamed)+": "+reason)
	}
}

// Claims shows claims in the order given. namespace is empty if they are of all namespaces.
func Claims(claims []fleet.Claim, nodes []fleet.Node, namespace string, now time.Time, width int) string {
	p := newPage(now, width)
	t := table{header: []string{"CLAIM", "FULL", "SIZE", "AVAIL", "FULL IN", "NODE"}, right: []int{1, 2, 3, 4}}
	for _, c := range claims {
		left := countdown(c.ForecastSeconds)
		if within(c.ForecastSeconds, 0) {
			left = "now"
		}
		t.printableRow(c.Namespace+"/"+c.Name, fullness(c.Space), size(c.CapacityBytes), size(c.AvailableBytes), left, cmp.Or(c.Node, unknownCell))
		t.note(text.Join(c.Warnings, ", "))
		if c.StuckIn != "" {
			t.note(fmt.Sprintf("Stuck in %s: %s", c.StuckIn, cmp.Or(c.Cause, api.CauseUnknown)))
		} else if c.Unbound {
			t.note("Not bound to a volume")
		}
		t.note(p.ifOld(c.Time))
	}
	p.table(t)
	if len(claims) == 0 && namespace != "" {
		p.wrap("", "The namespace "+namespace+" has no claims; -A lists those of all.")
	} else if len(claims) == 0 {
		p.line("There are no claims.")
	}
	printUnanswered(p, nodes)
	return p.String()
}

// LastKnown shows what the API server holds of a node whose agent cannot be asked.
func LastKnown(known fleet.LastKnown, now time.Time, width int) string {
	p := newPage(now, width)
	p.wrapWords("", "The agent on node "+known.Node+" cannot be asked: "+known.Missing[0].Reason)
	p.wrap("", "This is what the API server last heard, and it may no longer be true.")
	conditions := table{header: []string{"CONDITION", "STATUS", "REASON", "FOR", "HEARD"}, right: []int{3, 4}, shrink: 2}
	for _, c := range known.Conditions {
		conditions.row(string(c.Type), string(c.Status), c.Reason, p.age(c.Since), p.age(c.Heard)+" ago")
		if (c.Status == api.StatusTrue) != (c.Type == "Ready") {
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
