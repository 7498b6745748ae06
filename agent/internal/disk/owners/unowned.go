package owners

import (
	"cmp"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Usage says, for each disk, how it is measured, how much of it no pod owns, and which of the host's folders are
// growing. pods and unlisted are the two results of Split.Pods.
func (s *Split) Usage(pods []api.Pod, unlisted []api.Part, trends *Trends) api.Usage {
	summary := api.Usage{Method: api.MethodNotify}
	for _, d := range s.disks {
		out := api.FilesystemUsage{
			DeviceNumber: d.Device.String(), Method: api.MethodNotify, Reason: d.Polled, Overflows: d.Overflows,
			UnexplainedBytes: d.Unexplained.Bytes, UnexplainedInodes: d.Unexplained.Inodes, Growing: d.growing(s.ownerMap.podOwners, trends),
		}
		if d.Polled != "" {
			out.Method, summary.Method, summary.Reason = api.MethodWalk, api.MethodWalk, cmp.Or(summary.Reason, d.Polled)
		}
		if !d.Used.Time.IsZero() {
			d.subtractPods(&out, pods, unlisted, trends)
		}
		summary.Filesystems = append(summary.Filesystems, out)
	}
	return summary
}

// subtractPods fills in the unowned space, which is what the disk has in use less what its pods have. It stays unknown
// while the size of any pod's part on the disk is unknown.
func (d *diskSplit) subtractPods(out *api.FilesystemUsage, pods []api.Pod, unlisted []api.Part, trends *Trends) {
	var owned partSum
	add := func(parts []api.Part) {
		for _, part := range parts {
			if part.DeviceNumber == out.DeviceNumber {
				owned.addFreed(part)
			}
		}
	}
	for _, p := range pods {
		add(p.Parts)
	}
	add(unlisted)
	whole := trends.observe(trendKey{device: d.Device, of: ofWholeDisk}, d.Used)
	if owned.unknown {
		return
	}
	out.Time, out.UnownedBytes = earlierKnown(owned.Time, d.Used.Time), new(max(d.Used.Bytes-owned.Bytes, 0))
	if whole.isKnown {
		out.UnownedBytesPerSecond = new(whole.bytesPerSecond - owned.bytesPerSecond)
	}
	if d.Used.Inodes > 0 {
		out.UnownedInodes = new(max(d.Used.Inodes-owned.Inodes, 0))
		if whole.isKnown {
			out.UnownedInodesPerSecond = new(whole.inodesPerSecond - owned.inodesPerSecond)
		}
	}
}
