// Package leases tells sick nodes from a broken network when many node leases expire at once. It
// does no I/O and reads no clock.
//
// A cluster of one node always has the verdict Normal. A lease with no Node is not counted. Under any
// verdict, an expired node that is unhealthy gets the action Replace. Another expired node gets None
// under Normal, and otherwise Protect until Policy.ProtectTimeout has passed.
package leases

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Policy holds the settings of the verdict.
type Policy struct {
	// Expiry is how long after its last renewal a lease has expired.
	Expiry time.Duration
	// HoldPercent of the leases must have expired for a common cause, such as the network, to be suspected.
	HoldPercent int
	// UnhealthyPercent of the expired nodes must be unhealthy for that suspicion to be dropped.
	UnhealthyPercent int
	// UnhealthyConditions are the condition types that make a node unhealthy when True, in any letter case.
	UnhealthyConditions []string
	// ProtectTimeout is how long after its lease expired a node can be protected.
	ProtectTimeout time.Duration
}

// DefaultPolicy returns the default settings.
func DefaultPolicy() Policy {
	return Policy{
		Expiry: 30 * time.Second, HoldPercent: 60, UnhealthyPercent: 80, ProtectTimeout: 2 * time.Hour,
		UnhealthyConditions: []string{
			"DiskPressure", "KernelDeadlock", "ReadonlyFilesystem", "KubeletUnhealthy",
			string(api.FilesystemFaulted), string(api.KubeletUnresponsive),
		},
	}
}

// Validate names each setting that is out of range.
func (p Policy) Validate() error {
	percent := func(flag string, value int) error {
		return removal.Require(value >= 1 && value <= 100, fmt.Sprintf("--%s is %d: give a percentage from 1 to 100", flag, value))
	}
	return errors.Join(
		percent("hold-percent", p.HoldPercent),
		percent("unhealthy-percent", p.UnhealthyPercent),
		removal.Require(p.Expiry >= time.Second, "--lease-expiry must be at least 1s, and should be well over the kubelets' 10s between renewals"),
		removal.Require(p.ProtectTimeout > 0, "--protect-timeout must be more than zero"),
		removal.Require(!p.countsAsUnhealthy(string(corev1.NodeReady)), "--unhealthy-conditions lists Ready, which is True on a healthy node"))
}

func (p Policy) countsAsUnhealthy(conditionType string) bool {
	return slices.ContainsFunc(p.UnhealthyConditions, func(listed string) bool {
		return strings.EqualFold(strings.TrimSpace(listed), conditionType)
	})
}

// Health returns those of UnhealthyConditions that were last known to be True, and those whose last value
// is not known.
func (p Policy) Health(node *kube.Node) (unhealthy, historyMissing []string) {
	for _, c := range node.Conditions {
		switch {
		case c.LastKnown == corev1.ConditionFalse || !p.countsAsUnhealthy(c.Type):
		case c.LastKnown == corev1.ConditionTrue:
			unhealthy = append(unhealthy, c.Type)
		default:
			historyMissing = append(historyMissing, c.Type)
		}
	}
	return unhealthy, historyMissing
}

// Judge returns the cluster's verdict and fills in each node's action, from its Lease, Expired and Unhealthy. A node
// with no lease is not counted.
//
// With the default policy and 10 nodes, up to 5 expired leases are Normal. If 6 have expired, the network is the
// likelier cause and the verdict is HoldReplacement. But if 5 of those 6 were also unhealthy, the nodes themselves are
// sick, and it is ReplaceUnhealthy.
func (p Policy) Judge(nodes []api.ClusterNode, now time.Time) api.Verdict {
	var total, expired, unhealthy int
	for i := range nodes {
		if nodes[i].Lease != "" {
			total++
		}
		if nodes[i].Lease == api.LeaseExpired {
			expired++
			if len(nodes[i].Unhealthy) > 0 {
				unhealthy++
			}
		}
	}
	widespread := total > 1 && expired*100 >= total*p.HoldPercent
	for i := range nodes {
		node := &nodes[i]
		node.Action = api.ActionNone
		switch until := node.Expired.Add(p.ProtectTimeout); {
		case node.Lease != api.LeaseExpired:
		case len(node.Unhealthy) > 0:
			node.Action = api.ActionReplace
		case widespread && now.Before(until):
			node.Action, node.ProtectedUntil = api.ActionProtect, until
		}
	}
	switch {
	case !widespread:
		return api.VerdictNormal
	case unhealthy*100 >= expired*p.UnhealthyPercent:
		return api.VerdictReplaceUnhealthy
	}
	return api.VerdictHoldReplacement
}
