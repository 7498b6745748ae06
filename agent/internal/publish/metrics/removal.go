package metrics

import (
	"net/http"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/awshook"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
)

// This file has the observer's metrics, which are about the whole cluster.

// waitingLabels add node and source to an agent's labels for a volume. By source, an alert can prefer
// the agent's series of the same volume, which has the better cause.
var waitingLabels = []string{"namespace", "persistentvolumeclaim", "persistentvolume", "driver", "phase", "cause", "node", "source"}

var (
	viewTime    = describe("view_timestamp_seconds", "When the observer last made its view of the cluster.")
	viewMissing = describe("view_missing", "1 while the observer cannot make this part of its view, whose series are then absent.", "part")

	unremovableNodes = describe("unremovable_nodes", "How many nodes something keeps from being removed for the reason.", "reason")
	underusedNodes   = describe("underused_unremovable_nodes", "How many underused nodes something keeps from being removed for the reason.", "reason")
	localVolumes     = describe("node_local_volumes", "How many bound volumes have their data on this node alone. A node with none has no series.", "node")

	waitingSeconds = describe("volume_release_pending_seconds", "How long a volume has waited to leave a node.", waitingLabels...)
	waitingStuck   = describe("volume_stuck", "1 once a volume has waited longer than --stuck-after to leave a node.", waitingLabels...)
	attachBlocked  = describe("pod_attach_blocked_seconds", "How long a pod has waited for a volume that is attached to another node.",
		"namespace", "pod", "node", "persistentvolumeclaim", "persistentvolume", "attached_node")

	leaseNodes   = describe("lease_nodes", "How many nodes have a lease in the state.", "state")
	leaseVerdict = describe("lease_verdict", "1 for the cluster's verdict, and 0 for the others.", "verdict")
	leaseAction  = describe("lease_node_action", "1 for what to do with a node whose lease has expired.", "node", "action")
	leaseHistory = describe("lease_history_missing_nodes", "How many expired nodes have a condition whose last value the observer never saw.")

	hookHeld        = describe("lifecycle_held_instances", "How many terminating instances the lifecycle hook holds.")
	hookCompletions = describe("lifecycle_completions_total", "Lifecycle actions completed, with no volume left or at the deadline.", "reason")
	hookErrors      = describe("lifecycle_errors_total", "Calls of the lifecycle hook that failed after their retries.")
)

// ClusterHandler serves the observer's metrics. hook is nil when no lifecycle hook is served.
func ClusterHandler(latest func() *api.Cluster, hook func() awshook.Counts, version string) http.Handler {
	return serve(version, func(s *scrape) {
		c := latest()
		s.now = c.Time
		s.stamp(viewTime, c.Time)
		for part, write := range map[string]func(*scrape, *api.Cluster){
			api.SourceBlockers: writeUnremovable, api.SourceVolumes: writeWaiting, api.SourceLeases: writeLeases,
		} {
			s.flag(viewMissing, c.Lacks(part), part)
			if !c.Lacks(part) {
				write(s, c)
			}
		}
		if hook != nil {
			counts := hook()
			s.gauge(hookHeld, float64(counts.Held))
			s.counter(hookCompletions, float64(counts.Detached), "Detached")
			s.counter(hookCompletions, float64(counts.Overdue), "Deadline")
			s.counter(hookErrors, float64(counts.Errors))
		}
	})
}

func writeUnremovable(s *scrape, c *api.Cluster) {
	for _, reason := range blockers.Reasons() {
		var all, underused float64
		for _, node := range c.Nodes {
			if !blockedBy(node.Blockers, reason) {
				continue
			}
			all++
			if node.Utilization != nil && node.Utilization.Underused {
				underused++
			}
		}
		s.gauge(unremovableNodes, all, string(reason))
		s.gauge(underusedNodes, underused, string(reason))
	}
	for _, node := range c.Nodes {
		local := slices.DeleteFunc(slices.Clone(node.Blockers), func(b api.Blocker) bool { return b.Reason != api.BlockerLocalData })
		if len(local) > 0 {
			s.gauge(localVolumes, float64(len(local)), node.Name)
		}
	}
}

func writeWaiting(s *scrape, c *api.Cluster) {
	for _, v := range c.Volumes {
		if v.Phase == api.PhaseInUse && !v.Stuck {
			continue
		}
		labels := []string{v.Namespace, v.Claim, v.PersistentVolume, v.Driver, string(v.Phase), string(v.Cause), v.Node, "observer"}
		s.gauge(waitingSeconds, c.Time.Sub(v.Since).Seconds(), labels...)
		s.flag(waitingStuck, v.Stuck, labels...)
	}
	for _, pod := range c.BlockedPods {
		s.gauge(attachBlocked, max(c.Time.Sub(pod.Since).Seconds(), 0),
			pod.Namespace, pod.Name, pod.Node, pod.Claim, pod.PersistentVolume, pod.AttachedNode)
	}
}

func writeLeases(s *scrape, c *api.Cluster) {
	counts, noHistory := map[api.LeaseState]float64{}, 0.0
	for _, node := range c.Nodes {
		counts[node.Lease]++
		if node.Lease == api.LeaseExpired {
			s.gauge(leaseAction, 1, node.Name, string(node.Action))
			if len(node.HistoryMissing) > 0 {
				noHistory++
			}
		}
	}
	s.gauge(leaseNodes, counts[api.LeaseFresh], string(api.LeaseFresh))
	s.gauge(leaseNodes, counts[api.LeaseExpired], string(api.LeaseExpired))
	s.gauge(leaseHistory, noHistory)
	for _, verdict := range []api.Verdict{api.VerdictNormal, api.VerdictHoldReplacement, api.VerdictReplaceUnhealthy} {
		s.flag(leaseVerdict, c.Verdict == verdict, string(verdict))
	}
}
