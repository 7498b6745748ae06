package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// maxBlockersNamed is how many pods or volumes are named for one reason. The JSON has all of them.
const maxBlockersNamed = 3

// Cluster shows the observer's view: the nodes' leases and blockers, and the volumes that wait to detach.
func Cluster(c *api.Cluster, width int) string {
	p := newPage(c.Time, width)
	printVerdict(p, c)
	printNodes(p, c)
	printWaiting(p, c)
	printMissing(p, c.Missing)
	return p.String()
}

// printVerdict writes whether nodes with expired leases should be replaced, and the counts behind that.
func printVerdict(p *page, c *api.Cluster) {
	if c.Verdict == "" {
		p.line("Lease verdict: none")
		return
	}
	var leases, expired, unhealthy int
	for _, node := range c.Nodes {
		if node.Lease != "" {
			leases++
		}
		if node.Lease == api.LeaseExpired {
			expired++
		}
		// A node has this action exactly when its lease has expired and it is unhealthy, whatever the verdict.
		if node.Action == api.ActionReplace {
			unhealthy++
		}
	}
	detail := fmt.Sprintf("%d of %d leases expired", expired, leases)
	if expired > 0 {
		detail += fmt.Sprintf(", %d of those unhealthy", unhealthy)
	}
	p.wrap("", fmt.Sprintf("Lease verdict: %s (%s)", c.Verdict, detail))
}

func printNodes(p *page, c *api.Cluster) {
	t := table{header: []string{"NODE", "LEASE", "ACTION", "REQUESTED", "BLOCKERS"}, right: []int{4}}
	for _, node := range c.Nodes {
		t.row(node.Name, leaseCell(p, node), cmp.Or(string(node.Action), noValueCell), requested(node.Utilization), blockersCell(c, node))
		addNodeNotes(&t, node)
	}
	p.table(t)
}

func leaseCell(p *page, node api.ClusterNode) string {
	if node.Lease == api.LeaseExpired {
		return string(node.Lease) + " " + p.age(node.Expired)
	}
	return cmp.Or(string(node.Lease), noValueCell)
}

func blockersCell(c *api.Cluster, node api.ClusterNode) string {
	if c.Lacks(api.SourceBlockers) {
		return noValueCell
	}
	return fmt.Sprint(len(node.Blockers))
}

func addNodeNotes(t *table, node api.ClusterNode) {
	t.detail("Leaving", node.Leaving)
	t.detail("Unhealthy", text.Clean(strings.Join(node.Unhealthy, ", ")))
	t.detail("Last value unknown", text.Clean(strings.Join(node.HistoryMissing, ", ")))
	for _, line := range blockerLines(node.Blockers) {
		t.note("Kept by " + line)
	}
}

// requested formats the share of a node's resources that its pods request.
func requested(u *api.Utilization) string {
	switch {
	case u == nil:
		return noValueCell
	case u.Underused:
		return fmt.Sprintf("%.0f%%, underused", 100*u.Requested)
	}
	return fmt.Sprintf("%.0f%%", 100*u.Requested)
}

// blockerLines returns one line for each reason that keeps a node, naming the pods or volumes behind it.
func blockerLines(blockers []api.Blocker) []string {
	names := map[api.BlockerReason][]string{}
	for _, b := range blockers {
		names[b.Reason] = append(names[b.Reason], text.Clean(cmp.Or(b.Pod, b.Volume, "on the node")))
	}
	var lines []string
	for reason, list := range names {
		lines = append(lines, string(reason)+": "+text.Some(list, maxBlockersNamed))
	}
	slices.Sort(lines)
	return lines
}

// printWaiting writes the volumes that wait to leave a node, and the pods that need them on another.
func printWaiting(p *page, c *api.Cluster) {
	volumes := table{header: []string{"VOLUME", "PHASE", "FOR", "CAUSE"}, right: []int{2}}
	for _, v := range c.Volumes {
		volumes.row(v.PersistentVolume, string(v.Phase), p.age(v.Since), cmp.Or(string(v.Cause), noValueCell))
		where := "On node " + v.Node
		if v.Stuck {
			where = "Stuck on node " + v.Node
		}
		if v.Claim != "" {
			where += ", claim " + v.Namespace + "/" + v.Claim
		}
		volumes.note(text.Clean(where), text.Clean(v.DetachError))
	}
	p.table(volumes)

	pods := table{header: []string{"BLOCKED POD", "FOR"}, right: []int{1}}
	for _, pod := range c.BlockedPods {
		pods.row(pod.Namespace+"/"+pod.Name, p.age(pod.Since))
		pods.note(text.Clean(fmt.Sprintf("On node %s, needs %s, which is attached to %s", pod.Node, pod.PersistentVolume, pod.AttachedNode)))
	}
	p.table(pods)
}

// printBlockers writes the part of status that says what keeps an autoscaler from removing the node.
func printBlockers(p *page, r *api.Report) {
	if len(r.Blockers) == 0 {
		return
	}
	p.gap()
	if r.Utilization == nil {
		p.line("Kept from being removed by:")
	} else {
		p.line("Kept from being removed (requested: %s) by:", requested(r.Utilization))
	}
	for _, line := range blockerLines(r.Blockers) {
		p.wrap("  ", line)
	}
}
