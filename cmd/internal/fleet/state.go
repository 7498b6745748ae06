package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// maxSampleAge is the age beyond which a filesystem's numbers are dropped as stale. Network mounts are probed only
// every 30 s by default, so it allows for two such intervals.
const maxSampleAge = time.Minute

// StateOf builds a node's State from its agent's summary, which is a shortened report.
func StateOf(node string, summary *api.Report) State {
	state := State{Time: summary.Time, Paused: summary.Eviction.Paused, Tainted: summary.Eviction.Tainted, Disks: disksOf(summary), Claims: claimsOf(node, summary)}
	for _, c := range summary.Conditions {
		if c.Status == api.StatusTrue {
			state.Conditions = append(state.Conditions, c)
		}
	}
	return state
}

func spaceOf(fs api.Filesystem, now time.Time) Space {
	if now.Sub(fs.Time) > maxSampleAge {
		return Space{}
	}
	return Space{
		CapacityBytes: fs.CapacityBytes, AvailableBytes: fs.AvailableBytes, UsedBytes: fs.UsedBytes, Inodes: fs.Inodes, InodesFree: fs.InodesFree,
		ForecastSeconds: fs.ForecastSeconds,
	}
}

func disksOf(summary *api.Report) (disks []Disk) {
	for _, fs := range summary.Filesystems {
		if !fs.IsNodeDisk() {
			continue
		}
		disk := Disk{Mountpoint: fs.Mountpoint, Space: spaceOf(fs, summary.Time)}
		// The ledger lists who owns the disk's space, the largest first. While it is still being measured, the true
		// largest may be missing from it, so none is named.
		if ledger, _ := summary.DiskOn(fs.DeviceNumber); len(ledger.Owners) > 0 && !ledger.Measuring {
			disk.LargestOwner, disk.LargestOwnerBytes = ledger.Owners[0].Label(), ledger.Owners[0].UsedBytes
		}
		disks = append(disks, disk)
	}
	slices.SortFunc(disks, func(a, b Disk) int { return cmp.Or(a.compare(b.Space), cmp.Compare(a.Mountpoint, b.Mountpoint)) })
	return disks
}

// claimsOf returns each claim once, though it may be both in use and awaited by a further pod.
func claimsOf(node string, summary *api.Report) (claims []Claim) {
	for _, v := range slices.Concat(summary.Arrivals, summary.Volumes) {
		if v.Claim == "" {
			continue
		}
		i := slices.IndexFunc(claims, func(c Claim) bool { return c.Namespace == v.Namespace && c.Name == v.Claim })
		if i < 0 {
			i, claims = len(claims), append(claims, Claim{Namespace: v.Namespace, Name: v.Claim, Node: node, Time: summary.Time})
		}
		claim := &claims[i]
		fs, sampled := summary.SpaceOf(v)
		// A claim that is a folder on a node's disk gets that whole disk's numbers from SpaceOf until the folder has
		// been measured. Those would be wrong for the claim, so they are not taken.
		if sampled && !v.Pending() && !fs.IsNodeDisk() {
			claim.Space = spaceOf(fs, summary.Time)
		}
		claim.MostlyEmpty, claim.Unmeasured = claim.isMostlyEmpty(), ""
		if claim.UsedBytes == nil {
			claim.Unmeasured = whyUnmeasured(v, fs)
		}
		for _, warning := range v.Warnings {
			claim.Warnings = append(claim.Warnings, warning.Reason)
		}
		if v.Stuck {
			claim.StuckIn, claim.Cause = v.Phase, v.Cause
		}
	}
	return claims
}

func whyUnmeasured(v api.Volume, fs api.Filesystem) string {
	switch {
	case v.Phase.Arriving():
		return "it has yet to be mounted"
	case v.Pending():
		return "it is leaving its node"
	case v.Block:
		return "it is a raw block device"
	case fs.State != "" && fs.State != api.StateFresh:
		return strings.TrimSuffix("its filesystem is "+string(fs.State)+": "+fs.Detail, ": ")
	}
	return "its agent has yet to measure it"
}
