package history

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// This file fills in what an incident of disk pressure keeps of each disk (api.DiskHistory): samples of its free space,
// and the owners and folders that grew. Most of it comes from the disk's trail, which is its last runUp of time
// (trail.go). An eviction line is the least that must stay free.

// The most that an incident keeps of one disk.
const (
	maxSamples = 240
	maxGrown   = 10
	maxLargest = 3
)

// diskOf returns an incident's record of the disk at a mountpoint, which it adds if need be.
func diskOf(d *api.IncidentDetails, mountpoint string) *api.DiskHistory {
	i := slices.IndexFunc(d.Disks, func(disk api.DiskHistory) bool { return disk.Mountpoint == mountpoint })
	if i < 0 {
		i, d.Disks = len(d.Disks), append(d.Disks, api.DiskHistory{Mountpoint: mountpoint})
	}
	return &d.Disks[i]
}

// isShort reports whether a disk is within a tenth of its capacity of an eviction line, or will reach one within the run-up.
func isShort(fs api.Filesystem) bool {
	near := func(free, line, capacity *int64) bool {
		return free != nil && capacity != nil && *free-ptr.Deref(line, 0) < *capacity/10
	}
	isNearALine := near(fs.AvailableBytes, fs.LineBytes, fs.CapacityBytes) || near(fs.InodesFree, fs.LineInodes, fs.Inodes)
	reachesOneSoon := fs.ForecastSeconds != nil && *fs.ForecastSeconds < runUp.Seconds()
	return isNearALine || reachesOneSoon
}

// addTrail brings a disk's record up to date with its trail.
func addTrail(disk *api.DiskHistory, t *trail, report *api.Report, device string) {
	disk.CapacityBytes, disk.Inodes, disk.LineBytes, disk.LineInodes = t.disk.CapacityBytes, t.disk.Inodes, t.disk.LineBytes, t.disk.LineInodes
	if len(disk.Samples) == 0 {
		disk.Samples = thin(t.rise())
	}
	for _, s := range t.disk.Samples {
		addSample(disk, s)
	}
	if ledger, found := report.DiskOn(device); found {
		disk.Owners = merge(*disk, disk.Owners, t.grown(ledger, report.Pods))
	}
	for _, usage := range report.Usage.Filesystems {
		if usage.DeviceNumber != device {
			continue
		}
		for _, g := range usage.Growing {
			disk.Folders = merge(*disk, disk.Folders, []api.Grown{{Kind: api.OwnerFolder, Name: g.Path, GrewBytes: g.Bytes, GrewInodes: g.Inodes}})
		}
	}
}

// addFacts adds what a decision's record says of its disk, for a time at which no history was kept.
func addFacts(d *api.IncidentDetails, record records.Record) {
	p := record.Plan.Pressure
	if p == nil {
		return
	}
	disk := diskOf(d, p.Disk.Mountpoint)
	if p.Disk.Resource == eviction.Inodes {
		disk.Inodes, disk.LineInodes = cmp.Or(disk.Inodes, p.Disk.Free+p.Disk.Used), p.Line.Level
		addSample(disk, api.DiskSample{Time: record.Time, InodesFree: new(p.Disk.Free)})
		return
	}
	disk.CapacityBytes, disk.LineBytes = cmp.Or(disk.CapacityBytes, p.Disk.Free+p.Disk.Used), p.Line.Level
	addSample(disk, api.DiskSample{Time: record.Time, AvailableBytes: new(p.Disk.Free)})
	var pods []api.Grown
	for _, s := range record.Plan.Ranking {
		pods = append(pods, api.Grown{Kind: api.OwnerPods, Name: s.Name, UsedBytes: new(s.Size)})
	}
	disk.Owners = merge(*disk, disk.Owners, pods)
}

// addSample adds a sample, unless the disk has one as late.
func addSample(disk *api.DiskHistory, s api.DiskSample) {
	if n := len(disk.Samples); n == 0 || s.Time.After(disk.Samples[n-1].Time) {
		disk.Samples = thin(append(disk.Samples, s))
	}
}

// thin halves a list that has grown past maxSamples. It keeps the first and the last sample, and cuts the time between
// them into 120 equal spans. Each span keeps one sample, with the least that was free in it, so that the worst moment
// is never lost.
func thin(samples []api.DiskSample) []api.DiskSample {
	if len(samples) <= maxSamples {
		return samples
	}
	first, last := samples[0], samples[len(samples)-1]
	span := max(last.Time.Sub(first.Time)/(maxSamples/2), time.Nanosecond)
	less := func(a, b *int64) bool { return a != nil && (b == nil || *a < *b) }
	kept := []api.DiskSample{first}
	for _, s := range samples[1 : len(samples)-1] {
		before := &kept[len(kept)-1]
		if len(kept) == 1 || s.Time.Sub(first.Time)/span != before.Time.Sub(first.Time)/span {
			kept = append(kept, s)
			continue
		}
		if less(s.AvailableBytes, before.AvailableBytes) {
			before.Time, before.AvailableBytes = s.Time, s.AvailableBytes
		}
		if less(s.InodesFree, before.InodesFree) {
			before.InodesFree = s.InodesFree
		}
	}
	return append(kept, last)
}

// merge adds the owners as they are now to those that the incident has. An owner that is in both keeps the higher of
// each figure, since it may have shrunk or been evicted since. The result has up to maxGrown owners that grew, those
// that grew most first, and then the maxLargest largest of the others.
func merge(disk api.DiskHistory, before, now []api.Grown) []api.Grown {
	all, share := slices.Clone(before), disk.GrowthShares()
	for _, g := range now {
		i := slices.IndexFunc(all, func(b api.Grown) bool { return b.Kind == g.Kind && b.Name == g.Name })
		if i < 0 {
			all = append(all, g)
			continue
		}
		peak := &all[i]
		peak.GrewBytes, peak.GrewInodes = max(peak.GrewBytes, g.GrewBytes), max(peak.GrewInodes, g.GrewInodes)
		peak.LatelyBytes = max(peak.LatelyBytes, g.LatelyBytes)
		if ptr.Deref(g.UsedBytes, 0) > ptr.Deref(peak.UsedBytes, 0) {
			peak.UsedBytes, peak.Detail = g.UsedBytes, g.Detail
		}
	}
	slices.SortStableFunc(all, func(a, b api.Grown) int { return cmp.Compare(share(b), share(a)) })
	grown := 0
	for grown < min(len(all), maxGrown) && share(all[grown]) > 0 {
		grown++
	}
	rest := slices.DeleteFunc(all[grown:], func(g api.Grown) bool { return ptr.Deref(g.UsedBytes, 0) == 0 })
	slices.SortStableFunc(rest, func(a, b api.Grown) int { return cmp.Compare(*b.UsedBytes, *a.UsedBytes) })
	return slices.Concat(all[:grown], rest[:min(len(rest), maxLargest)])
}
