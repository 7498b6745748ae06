// Package filesystems turns samples into the report's filesystems: with their roles, fill rates
// and distance from the eviction line.
package filesystems

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Lines gives the least that must stay free on a filesystem, where there is such a line.
type Lines func(api.Filesystem) (bytes, inodes *int64)

// Describer remembers recent samples, to give rates. Its zero value is ready.
type Describer struct {
	histories map[identity]*history
	// Pending is true if a filesystem in the last call of Describe still waited for its first probe.
	Pending bool
}

// identity tells filesystems apart. The folders of one device can have sizes of their own.
type identity struct {
	device       stats.Device
	root, source string
}

// history follows how fast the bytes and the inodes of one filesystem are used up.
type history struct{ bytes, inodes stats.Series }

// observe takes a sample of what is free, and returns the present and the sustained rate where they are known.
func observe(series *stats.Series, fs api.Filesystem, free int64) (present, sustained *float64) {
	series.Observe(fs.Time, -free)
	ifKnown := func(perSecond float64, known bool) *float64 {
		if !known || !fs.HasFreshSample() {
			return nil
		}
		return &perSecond
	}
	return ifKnown(series.Rate()), ifKnown(series.Sustained())
}

// Describe returns the report's entry for each sample. It does no I/O.
func (d *Describer) Describe(samples []stats.Filesystem, layout kubelet.Layout, lines Lines) []api.Filesystem {
	list := make([]api.Filesystem, 0, len(samples))
	histories := make(map[identity]*history, len(samples))
	for _, sample := range samples {
		id := identity{sample.Mount.Device, sample.Mount.Root, sample.Mount.Source}
		histories[id] = cmp.Or(d.histories[id], &history{})
		fs := describe(sample, histories[id])
		fs.Roles = roles(sample.Folders, layout)
		fs.HoldsRuntimeState = slices.Contains(sample.Folders, layout.RuntimeState)
		fs.LineBytes, fs.LineInodes = lines(fs)
		fs.SecondsToLine = sooner(
			secondsToLine(fs.AvailableBytes, fs.LineBytes, fs.BytesPerSecond),
			secondsToLine(fs.InodesFree, fs.LineInodes, fs.InodesPerSecond))
		fs.ForecastSeconds = sooner(
			secondsToLine(fs.AvailableBytes, cmp.Or(fs.LineBytes, new(int64)), fs.SustainedBytesPerSecond),
			secondsToLine(fs.InodesFree, cmp.Or(fs.LineInodes, new(int64)), fs.SustainedInodesPerSecond))
		list = append(list, fs)
	}
	d.histories, d.Pending = histories, slices.ContainsFunc(samples, func(fs stats.Filesystem) bool { return fs.Pending })
	return list
}

func describe(sample stats.Filesystem, h *history) api.Filesystem {
	fs := api.Filesystem{
		Mountpoint: sample.Mount.Point, Device: sample.Mount.Source, DeviceNumber: sample.Mount.Device.String(),
		FSType: sample.Mount.FSType, Remote: sample.Mount.Kind() != stats.Local,
		State: api.FilesystemState(sample.State), Detail: text.Line(sample.Detail),
		Fault: sample.Fault, FaultKind: api.FaultKind(sample.FaultKind), Time: sample.Space.Time,
	}
	if stall := sample.Stall; stall != nil {
		fs.Stall = &api.Stall{Seconds: stall.Duration.Seconds(), Reason: text.Line(stall.Reason), Shared: stall.Shared, SampleFresh: sample.SampleFresh}
	}
	space := sample.Space
	if space.CapacityBytes > 0 {
		fs.CapacityBytes, fs.AvailableBytes, fs.UsedBytes = &space.CapacityBytes, &space.AvailableBytes, &space.UsedBytes
		fs.BytesPerSecond, fs.SustainedBytesPerSecond = observe(&h.bytes, fs, space.AvailableBytes)
	}
	if space.Inodes > 0 {
		fs.Inodes, fs.InodesFree = &space.Inodes, &space.InodesFree
		fs.InodesPerSecond, fs.SustainedInodesPerSecond = observe(&h.inodes, fs, space.InodesFree)
	}
	return fs
}

// roles returns what the node uses a filesystem for, given which of the node's folders are on it. It names containerfs
// and logs only where they are not simply part of imagefs and nodefs.
func roles(folders []string, l kubelet.Layout) []api.Role {
	has := func(dir string) bool { return slices.Contains(folders, dir) }
	var list []api.Role
	if has(l.Root) {
		list = append(list, api.RoleNode)
	}
	if has(l.Images) {
		list = append(list, api.RoleImage)
	} else if has(l.Containers) {
		list = append(list, api.RoleContainer)
	}
	if has(l.PodLogs) && !has(l.Root) {
		list = append(list, api.RoleLogs)
	}
	return list
}

// secondsToLine returns when free falls to line at rate, or nil if that is not known or never happens.
func secondsToLine(free, line *int64, rate *float64) *float64 {
	switch {
	case free == nil || line == nil:
		return nil
	case *free < *line || *free == 0:
		return new(0.0)
	case rate == nil || *rate <= 0:
		return nil
	}
	return new(float64(*free-*line) / *rate)
}

func sooner(a, b *float64) *float64 {
	if a == nil || b != nil && *b < *a {
		return b
	}
	return a
}
