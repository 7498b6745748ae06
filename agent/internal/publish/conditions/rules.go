// Package conditions decides the node conditions from a report, keeps them from flapping, and writes
// them to the Node.
//
// Only Plimsoll's own types are patched: at once when a status changes, within 10 s when only a reason or a message
// does, and otherwise every 5 to 6 minutes. They come back by themselves after the API server was away or the Node was
// made again. A restarted agent takes over each True condition with its first transition time, and keeps it for 20 s
// while it checks the node.
// An API server that falls silent is noticed within 12 s.
//
// A fault that many nodes can share, such as a file server's or the storage network's, raises VolumeUnresponsive even
// on a node filesystem. FilesystemUnresponsive and FilesystemFaulted say that this machine is broken, and may have it
// replaced. So may KubeletUnresponsive, which is why a kubelet that cannot reach the API server counts as healthy.
//
// FilesystemNearlyFull counts what the kubelet's clean-up would free as room (nearlyfull.go). It does so only for
// bytes, once the ledger is complete, before the filesystem is past its line, and if the clean-up starts before that
// line. The filesystem of the runtime's socket is included because no container starts while it is full; it raises
// nothing else. The message names pods, claims and images, but no path other than the mount point, and its numbers are
// refreshed only every 30 s.
package conditions

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// maxMessage keeps the Node small, since every watcher of nodes is sent each change. It is in bytes.
	maxMessage = 512
	// maxNamed is how many filesystems or volumes a message names.
	maxNamed = 3
)

// input is what a rule may look at.
type input struct {
	node   source.Facts
	report *api.Report
	// raised is true while the rule's condition is True, so that the rule can use a wider margin to clear it.
	raised bool
}

// observation is what one tick shows of one condition.
type observation struct {
	status          api.ConditionStatus
	reason, message string
	// raiseAfter is how long a problem must last before the condition says so.
	raiseAfter time.Duration
}

// rule decides one condition.
type rule struct {
	observe func(input) observation
	// clearAfter is how long a problem must stay away before the condition says so.
	clearAfter time.Duration
	// rewordAfter is how long a message is kept while the reason stays the same. Without it, a message
	// whose numbers move would have the Node written again and again.
	rewordAfter time.Duration
}

// rules has each condition's rule. State (state.go) applies the delays. They are longest where the facts flap most: a
// disk that hovers at its margin, then a mount that answers now and then. A volume that has arrived or left stays so.
var rules = map[api.ConditionType]rule{
	api.FilesystemNearlyFull:   {observe: nearlyFull, clearAfter: 30 * time.Second, rewordAfter: 30 * time.Second},
	api.FilesystemUnresponsive: {observe: filesystemUnresponsive, clearAfter: 10 * time.Second},
	api.FilesystemFaulted:      {observe: filesystemFaulted, clearAfter: 10 * time.Second},
	api.FilesystemStatsStale:   {observe: statsStale, clearAfter: 10 * time.Second},
	api.VolumeUnresponsive:     {observe: volumeUnresponsive, clearAfter: 10 * time.Second},
	api.VolumeUnmountStuck:     {observe: unmountStuck, clearAfter: 2 * time.Second},
	api.VolumeMountStuck:       {observe: mountStuck, clearAfter: 2 * time.Second},
	api.VolumesStillAttached:   {observe: stillAttached, clearAfter: time.Second},
	api.KubeletUnresponsive:    {observe: kubeletUnresponsive},
}

func healthy(reason, message string) observation {
	return observation{status: api.StatusFalse, reason: reason, message: message}
}

func unknown(reason, message string) observation {
	return observation{status: api.StatusUnknown, reason: reason, message: message}
}

// problem returns a True observation whose message lists the first few items.
func problem(reason string, raiseAfter time.Duration, items []string) observation {
	slices.Sort(items)
	message := strings.Join(items[:min(len(items), maxNamed)], "; ")
	if more := len(items) - maxNamed; more > 0 {
		message += fmt.Sprintf("; and %d more", more)
	}
	return observation{api.StatusTrue, reason, text.Truncate(text.Line(message), maxMessage), raiseAfter}
}

// kubeletUnresponsive raises its condition at once, because Health has already allowed time for a restart.
func kubeletUnresponsive(in input) observation {
	switch in.node.Kubelet.Health {
	case kubelet.HealthDead:
		return problem("KubeletDead", 0, []string{"the kubelet's process is gone and has not come back"})
	case kubelet.HealthFrozen:
		return problem("KubeletFrozen", 0, []string{"the kubelet's process uses no CPU and does not answer"})
	case kubelet.HealthAlive:
		return healthy("KubeletRuns", "the kubelet's process runs")
	case kubelet.HealthUnknown:
	}
	return unknown("KubeletNotFound", "no running kubelet has been seen")
}
