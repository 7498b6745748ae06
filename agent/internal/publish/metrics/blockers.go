package metrics

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
)

// These are an agent's metrics of what keeps its own node from being removed. The observer's are in removal.go.
var (
	nodeUnremovable = describe("node_unremovable", "1 while something keeps this node from being removed for the reason.", "reason")
	nodeRequested   = describe("node_requested_ratio", "The share of this node that its pods request, as cluster-autoscaler counts it.")
	nodeUnderused   = describe("node_underused", "1 while so little of this node is requested that an autoscaler would remove it.")
)

func blockedBy(list []api.Blocker, reason api.BlockerReason) bool {
	return slices.ContainsFunc(list, func(b api.Blocker) bool { return b.Reason == reason })
}

func writeBlockers(s *scrape, r *api.Report) {
	for _, reason := range blockers.NodeReasons() {
		// A 0 is written only for a reason that could be checked. Stuck volumes always can. The others need the Node
		// and its pods, and the report has a Utilization only once those have been listed.
		wasChecked := reason == api.BlockerVolumeStuck || r.Utilization != nil
		if blocked := blockedBy(r.Blockers, reason); blocked || wasChecked {
			s.flag(nodeUnremovable, blocked, string(reason))
		}
	}
	if r.Utilization != nil {
		s.gauge(nodeRequested, r.Utilization.Requested)
		s.flag(nodeUnderused, r.Utilization.Underused)
	}
}
