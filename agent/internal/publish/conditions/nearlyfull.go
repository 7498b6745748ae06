package conditions

import (
	"fmt"
	"math"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// A filesystem is nearly full within raiseMargin of its eviction line, and stays so up to
	// clearMargin. Both are shares of its capacity.
	raiseMargin, clearMargin = 0.05, 0.07
	// A filesystem fills fast when it would reach its line within raiseHorizon, and does so until that is over
	// clearHorizon away. The sustained rate of a writer that pauses can vary by as much.
	raiseHorizon, clearHorizon = 5 * time.Minute, 10 * time.Minute
	// fillingDelay is how long it must fill fast, so that a burst which is over in moments raises nothing.
	fillingDelay = 5 * time.Second
)

// nearlyFull is the rule for FilesystemNearlyFull. It finds the filesystems that the node needs, and that are near an
// eviction line or will soon reach one. The line is the least that must stay free before pods are evicted. On a disk of
// 100 GiB with a line of 10 GiB, the condition turns True below 15 GiB free, and False again from 17 GiB.
func nearlyFull(in input) observation {
	margin, horizon := raiseMargin, raiseHorizon
	if in.raised {
		margin, horizon = clearMargin, clearHorizon
	}
	var lowBytes, lowInodes, filling []string
	list := nodeFilesystems(in)
	measured := len(list) > 0
	// The runtime's state is often on a filesystem of its own, such as /run. No container starts while that is full.
	for _, fs := range in.node.Filesystems {
		if fs.HoldsRuntimeState && !fs.IsNodeDisk() {
			list = append(list, fs)
		}
	}
	for _, fs := range list {
		// The ledger says who owns the disk's space. It is empty for a disk that has none.
		ledger, _ := in.report.DiskOn(fs.DeviceNumber)
		bytes, inodes := bytesOf(fs, ledger, in.node.Kubelet.Eviction), inodesOf(fs)
		switch {
		case !fs.HasFreshSample():
			measured = false
		case bytes.near(margin):
			lowBytes = append(lowBytes, bytes.describe(fs, ledger))
		case inodes.near(margin):
			lowInodes = append(lowInodes, inodes.describe(fs, ledger))
		case ptr.Deref(fs.ForecastSeconds, math.Inf(1)) >= horizon.Seconds():
			// There is a forecast only with evidence that the growth will last, so a mere burst stops here.
		case bytes.fillsWithin(horizon):
			filling = append(filling, bytes.describe(fs, ledger))
		case inodes.fillsWithin(horizon):
			filling = append(filling, inodes.describe(fs, ledger))
		}
	}
	switch {
	case len(lowBytes) > 0:
		return problem("BytesLow", sampleDelay, append(lowBytes, lowInodes...))
	case len(lowInodes) > 0:
		return problem("InodesLow", sampleDelay, lowInodes)
	case len(filling) > 0:
		return problem("FillingFast", fillingDelay, filling)
	case !measured:
		return notMeasured
	}
	return healthy("FilesystemsHaveRoom", "the node's filesystems are clear of their eviction lines, or will be after the kubelet's clean-up")
}

// resource is the bytes or the inodes of one filesystem. Without an eviction line, line is zero.
type resource struct {
	isInodes       bool
	free, capacity *int64
	line           int64
	garbage        int64   // what the kubelet will free before it reaches the line
	perSecond      float64 // the sustained rate
}

func bytesOf(fs api.Filesystem, ledger api.Disk, settings kubelet.Eviction) resource {
	r := resource{free: fs.AvailableBytes, capacity: fs.CapacityBytes, line: ptr.Deref(fs.LineBytes, 0), perSecond: ptr.Deref(fs.SustainedBytesPerSecond, 0)}
	if r.cleansUpInTime(settings.ImageCleanUpFreePercent) {
		r.garbage = garbageBytes(ledger)
	}
	return r
}

// cleansUpInTime reports whether the kubelet's routine clean-up of images starts before the disk is past its line.
//
// By default both are at 15% free. But the kubelet rounds the free share down to a whole percent, so its clean-up
// starts just under 16%, which is in time. The half percent below stands for that rounding.
func (r resource) cleansUpInTime(startFreePercent int64) bool {
	startsAt := (float64(startFreePercent) + 0.5) / 100 * float64(ptr.Deref(r.capacity, 0))
	return startFreePercent > 0 && r.line > 0 && startsAt > float64(r.line)
}

func inodesOf(fs api.Filesystem) resource {
	return resource{isInodes: true, free: fs.InodesFree, capacity: fs.Inodes, line: ptr.Deref(fs.LineInodes, 0), perSecond: ptr.Deref(fs.SustainedInodesPerSecond, 0)}
}

// room returns how much can be used before pods are evicted, or before nothing is left.
func (r resource) room() float64 { return float64(*r.free-r.line) + float64(r.garbage) }

// near reports whether a resource is past its line, or has less room than margin, which is a share of its capacity.
func (r resource) near(margin float64) bool {
	if r.free == nil || r.capacity == nil {
		return false
	}
	return *r.free < r.line || r.room() < margin*float64(*r.capacity)
}

// fillsWithin reports whether the room will be used up within horizon at the sustained rate. Unlike the filesystem's
// ForecastSeconds, it counts what the kubelet's clean-up would free as room.
func (r resource) fillsWithin(horizon time.Duration) bool {
	return r.free != nil && r.room() < r.perSecond*horizon.Seconds()
}

func (r resource) amount(n int64) string {
	if r.isInodes {
		return text.Count(n) + " inodes"
	}
	return text.Bytes(n)
}

// describe returns the message for one filesystem, such as
//
//	nodefs (/) is 88% full, shop/db adds 20Mi/s and holds 30Gi: 12Gi free, 2Gi above its eviction line of 10Gi
//
// It begins with how full the filesystem is and who fills it, because node-problem-detector keeps only the first 80
// bytes of what `plimsoll check` prints.
func (r resource) describe(fs api.Filesystem, ledger api.Disk) string {
	message := filesystemLabel(fs) + " is filling"
	if capacity := ptr.Deref(r.capacity, 0); capacity > 0 {
		message = filesystemLabel(fs) + " is " + text.Percent(1-float64(*r.free)/float64(capacity)) + " full"
	}
	if r.isInodes {
		message += " of inodes"
	}
	largest, fastest := leaders(ledger, r.isInodes)
	// While the real writer pauses, the fastest owner may be anybody who adds a little. So it is named only if it
	// accounts for over a tenth of the disk's growth.
	isFiller := float64(fastest.amount) > r.perSecond/10
	if isFiller {
		message += fmt.Sprintf(", %s adds %s/s", fastest.owner.Label(), r.amount(fastest.amount))
	}
	switch {
	case largest.amount == 0 || ledger.Measuring:
	case isFiller && fastest.owner.Label() == largest.owner.Label() && fastest.owner.Path == largest.owner.Path:
		message += " and holds " + r.amount(largest.amount)
	default:
		message += fmt.Sprintf(", %s holds %s", largest.owner.Label(), r.amount(largest.amount))
	}
	message += fmt.Sprintf(": %s free", r.amount(*r.free))
	if spare := *r.free - r.line; spare < 0 {
		message += fmt.Sprintf(", %s below its eviction line of %s", r.amount(-spare), r.amount(r.line))
	} else if r.line > 0 {
		message += fmt.Sprintf(", %s above its eviction line of %s", r.amount(spare), r.amount(r.line))
	}
	if r.garbage > 0 {
		message += fmt.Sprintf(" (clean-up would free %s)", r.amount(r.garbage))
	}
	return message
}
