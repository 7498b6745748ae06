package detach

import (
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file reads what a node's agent has published in its conditions.

// AgentSilentAfter is the age of a condition's heartbeat at which its agent is taken to be gone. A running agent writes
// one at least every 6 minutes.
const AgentSilentAfter = 7 * time.Minute

// StuckClause is what the message of a condition says of one stuck volume, as in
//
//	pv-1 (shop/data) is stuck in Unstage: Unknown
//
// The observer parses it, and may be of another release than the agent, so the wording must not change.
func StuckClause(label string, phase api.Phase, cause api.Cause) string {
	return fmt.Sprintf("%s is stuck in %s: %s", label, phase, cause)
}

// stuckClause matches a StuckClause, and captures the volume's name and the cause. The claim in brackets is optional.
var stuckClause = regexp.MustCompile(`([^ ;]+)(?: \([^ ]+\))? is stuck in \w+: (\w+)`)

// publishedCause returns the cause that the node's agent gives for a volume, if it gives one.
func (n Node) publishedCause(pv string) api.Cause {
	if n.Object == nil {
		return ""
	}
	for _, clause := range stuckClause.FindAllStringSubmatch(n.Object.Condition(string(api.VolumeUnmountStuck)).Message, -1) {
		if clause[1] == pv {
			return api.Cause(clause[2])
		}
	}
	return ""
}

// onlyKubeletIsDown reports whether the node's agent still writes, and says that the kubelet is down. The machine then runs,
// though its lease has expired.
func (n Node) onlyKubeletIsDown(now time.Time) bool {
	if n.Object == nil || n.Object.OutOfService {
		return false
	}
	c := n.Object.Condition(string(api.KubeletUnresponsive))
	return c.Status == corev1.ConditionTrue && now.Sub(c.Heartbeat) < AgentSilentAfter
}
