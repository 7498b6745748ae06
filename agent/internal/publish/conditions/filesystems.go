package conditions

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file has the rules for FilesystemUnresponsive, FilesystemFaulted and FilesystemStatsStale. Each looks at one
// tick and returns an observation (rules.go), which says how long a problem must last before the condition turns True.
// A cluster may replace a machine on the first two, so they count only failures that are this machine's own. The others
// go to VolumeUnresponsive (volumes.go).

const (
	// sampleDelay is how long a problem must last before it counts. If the agent itself was paused, every sample looks
	// old for a moment, and this leaves time for a new one.
	sampleDelay = 2 * time.Second
	// startDelay is how long a new agent may take to find the node's filesystems.
	startDelay = 5 * time.Second
	// diskHangLimit is how long a disk must hang to raise a condition. It is long because some clusters
	// replace a machine whose disk hangs, and because a snapshot or a failover stops a disk for seconds.
	diskHangLimit = time.Minute
	// never is a delay that does not end. A problem reported with it cannot raise its condition, but keeps it True if
	// it already is.
	never = time.Duration(math.MaxInt64)
)

var notMeasured = unknown("NotMeasured", "the node's filesystems have no fresh sample")

// nodeFilesystems returns those that the kubelet or the runtime keeps its data on.
func nodeFilesystems(in input) []api.Filesystem {
	return slices.DeleteFunc(slices.Clone(in.node.Filesystems), func(fs api.Filesystem) bool { return !fs.IsNodeDisk() })
}

// faultBlamesMachine reports whether a fault of fs, such as turning read-only, says that this machine is broken. A file
// server's does not, since many nodes can share it.
func faultBlamesMachine(fs api.Filesystem) bool { return fs.IsNodeDisk() && !fs.Remote }

// filesystemLabel names a filesystem in a message, as in "nodefs (/var/lib/kubelet)". The other rules of this package use
// it too, for filesystems that are not the node's disks.
func filesystemLabel(fs api.Filesystem) string {
	if !fs.IsNodeDisk() && fs.HoldsRuntimeState {
		return "the runtime's state (" + text.Clean(fs.Mountpoint) + ")"
	} else if !fs.IsNodeDisk() {
		return text.Clean(fs.Mountpoint)
	}
	return fmt.Sprintf("%s (%s)", fs.Roles[0], text.Clean(fs.Mountpoint))
}

// hangBlamesMachine reports whether a hang of fs says that this machine is broken. That of an iSCSI or multipath disk
// does not, since one outage of the storage network hangs many nodes.
func hangBlamesMachine(fs api.Filesystem) bool {
	return faultBlamesMachine(fs) && (fs.Stall == nil || !fs.Stall.Shared)
}

// hang says how a filesystem hangs, or "" if it does not, and how long that must go on for it to raise a condition.
// It serves this file's rule and that for volumes. There are two signs of a hang:
//
//   - fs.Stall says that the disk has I/O waiting and finishes none, and for how many seconds. It has its own clock, so
//     where there is a stall that clock alone decides: the condition is raised at diskHangLimit.
//   - StateHung with no stall says that a statfs call has not returned. It has no clock, so raiseAfter times it.
//
// A stall of 20 s also makes the state Hung. That is not a second sign.
func hang(in input, fs api.Filesystem) (how string, raiseAfter time.Duration) {
	stall := fs.Stall
	switch {
	case stall != nil && stall.Seconds >= diskHangLimit.Seconds():
		return "has stalled: " + stall.Reason, 0
	case stall != nil && (in.raised || fs.State == api.StateHung):
		// The stall is still too short to raise the condition, and the first case will do so if it lasts. Meanwhile it
		// must not clear a condition that is True: a restarted agent counts stall.Seconds from zero.
		return "has stalled: " + stall.Reason, never
	case fs.State != api.StateHung:
		return "", never
	case faultBlamesMachine(fs): // a disk of the node's own
		return "does not answer", diskHangLimit
	}
	return "does not answer", sampleDelay // a volume, or a file server's filesystem
}

func filesystemUnresponsive(in input) observation {
	var hung []string
	soonest := never
	for _, fs := range in.node.Filesystems {
		if how, raiseAfter := hang(in, fs); how != "" && hangBlamesMachine(fs) {
			hung, soonest = append(hung, filesystemLabel(fs)+" "+how), min(soonest, raiseAfter)
		}
	}
	if len(hung) > 0 {
		return problem("FilesystemHung", soonest, hung)
	}
	return healthyIfProbed(in, "FilesystemsAnswer", "the machine's own disks answer")
}

func filesystemFaulted(in input) observation {
	var faulted []string
	for _, fs := range in.node.Filesystems {
		if faultBlamesMachine(fs) && fs.Fault != "" {
			faulted = append(faulted, filesystemLabel(fs)+" "+fs.Fault)
		}
	}
	if len(faulted) > 0 {
		return problem("FilesystemFailed", sampleDelay, faulted)
	}
	return healthyIfProbed(in, "NoFault", "none of the machine's own disks has turned read-only or shut down")
}

// healthyIfProbed is healthy only once each of the node's own disks has been probed.
func healthyIfProbed(in input, reason, message string) observation {
	list := nodeFilesystems(in)
	if len(list) == 0 || slices.ContainsFunc(list, func(fs api.Filesystem) bool { return faultBlamesMachine(fs) && fs.State == api.StateUnprobed }) {
		return notMeasured
	}
	return healthy(reason, message)
}

func statsStale(in input) observation {
	list := nodeFilesystems(in)
	if len(list) == 0 {
		return problem("NoFreshSample", startDelay, []string{"the node's filesystems have not been found"})
	}
	var stale []string
	for _, fs := range list {
		if !fs.HasFreshSample() {
			stale = append(stale, filesystemLabel(fs)+" has no fresh sample")
		}
	}
	if len(stale) > 0 {
		return problem("NoFreshSample", sampleDelay, stale)
	}
	return healthy("SamplesAreFresh", "the node's filesystems have fresh samples")
}
