package evictor

import (
	"cmp"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file describes the node's filesystems to the planner. Each has lines, which are the eviction thresholds that
// apply to it (lines.go). Its backstop is the kubelet's own hard threshold, and its margin is how far above a line the
// plan may act.

// anyCapacity stands in for the capacity of a filesystem that has never answered. That gives it lines,
// so that the plan sees the disk and says that its sample is missing.
const anyCapacity = 1 << 40

// defaultMargin is used when there is no --eviction-margin and the agent's hard line is no higher than the kubelet's. At such a line
// the kubelet evicts too, so the agent can come first only by acting ahead of it, within a margin. An agent that only observes has
// the margin too, so that it rehearses what it would do.
var defaultMargin = eviction.Amount{Percent: 10}

// diskKey names one resource of one filesystem.
type diskKey struct {
	device, mountpoint string
	resource           eviction.Resource
}

// diskSeries has the recent samples from which a disk's growth is worked out. all follows the whole disk, and host what
// is no pod's. Only the changes matter, so all is given the negative of what is free: from 10 GiB free to 9, it rises
// by 1 GiB. host is given the same, less what the pods have.
type diskSeries struct{ all, host stats.Series }

// disksOf turns the node's filesystems into the planner's disks: one for bytes and one for inodes,
// where each has a line.
func (e *Evictor) disksOf(node source.Facts, report *api.Report) []eviction.Disk {
	var disks []eviction.Disk
	before := e.diskSeries
	e.diskSeries = make(map[diskKey]*diskSeries, len(before))
	for _, fs := range node.Filesystems {
		if !fs.IsNodeDisk() {
			continue
		}
		add := func(resource eviction.Resource, capacity, free, used *int64, untraced int64) {
			d := eviction.Disk{
				Device: fs.DeviceNumber, Mountpoint: fs.Mountpoint, Resource: resource,
				Free: ptr.Deref(free, 0), Used: ptr.Deref(used, 0), Untraced: max(untraced, 0), Pulls: pullsOn(report, fs, resource),
			}
			e.drawLines(&d, fs, node, ptr.Deref(capacity, 0))
			if len(d.Lines) == 0 {
				return
			}
			// A disk with no Time counts as unmeasured.
			if key := (diskKey{d.Device, d.Mountpoint, resource}); free != nil && used != nil {
				past := cmp.Or(before[key], &diskSeries{})
				past.all.Observe(fs.Time, -d.Free)
				past.host.Observe(fs.Time, -d.Free-e.meter.total(d.Device, resource))
				growth := past.all.Growth()
				d.Time, d.Growth, d.Step, d.HostGrowth = e.clock.steady(fs.Time), growth.PerSecond, growth.Step, past.host.Growth().PerSecond
				e.diskSeries[key] = past
			}
			disks = append(disks, d)
		}
		unowned := usageOf(report.Usage, fs.DeviceNumber)
		add(eviction.Bytes, cmp.Or(fs.CapacityBytes, new(int64(anyCapacity))), fs.AvailableBytes, fs.UsedBytes, unowned.UnexplainedBytes)
		add(eviction.Inodes, fs.Inodes, fs.InodesFree, new(ptr.Deref(fs.Inodes, 0)-ptr.Deref(fs.InodesFree, 0)), unowned.UnexplainedInodes)
	}
	return disks
}

// drawLines gives a disk its lines, its backstop and its margin.
func (e *Evictor) drawLines(d *eviction.Disk, fs api.Filesystem, node source.Facts, capacity int64) {
	d.Lines = linesOf(fs, d.Resource, capacity, node.Kubelet.Eviction, e.options.Hard)
	d.Backstop = highestHard(linesOf(fs, d.Resource, capacity, node.Kubelet.Eviction, nil))
	margin := e.options.Margin
	if racesTheKubelet := highestHard(d.Lines) <= d.Backstop; racesTheKubelet {
		margin = cmp.Or(margin, defaultMargin)
	}
	// A margin that is given as a size says nothing of inodes.
	if d.Resource == eviction.Bytes || margin.Percent > 0 {
		d.Margin = margin.Of(capacity)
	}
}

func highestHard(lines []eviction.Line) (level int64) {
	for _, line := range lines {
		if !line.Soft {
			level = max(level, line.Level)
		}
	}
	return level
}

func pullsOn(report *api.Report, fs api.Filesystem, resource eviction.Resource) (size int64) {
	disk, _ := report.DiskOn(fs.DeviceNumber)
	for _, owner := range disk.Owners {
		if owner.Kind == api.OwnerPulls {
			size += sizeOf(owner, resource)
		}
	}
	return size
}

// usageOf returns what the report says of the owners of one filesystem.
func usageOf(usage api.Usage, device string) api.FilesystemUsage {
	for _, fs := range usage.Filesystems {
		if fs.DeviceNumber == device {
			return fs
		}
	}
	return api.FilesystemUsage{}
}
