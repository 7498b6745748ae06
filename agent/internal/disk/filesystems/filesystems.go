// Package filesystems turns samples into the report's filesystems: with their roles, fill rates
// and distance from the eviction line.
package filesystems

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Lines gives a filesystem's eviction lines: the least that must stay free on it. Either is nil if there is no such
// line.
type Lines func(api.Filesystem) (bytes, inodes *int64)

// Describer remembers recent samples, to give rates. Its zero value is ready.
type Describer struct {
	histories map[identity]*history
	// Pending is true if a filesystem in the last call of Describe still waited for its first probe.
	Pending bool
}

// identity tells filesystems apart. The device is not enough, since two folders of one device can each have a size of
// their own, as with project quotas.
type identity struct {
	device       stats.Device
	root, source string
}

// history follows how fast the bytes and the inodes of one filesystem are used up.
type history struct{ bytes, inodes stats.Series }

// outlook is where the bytes or the inodes of a filesystem are going. What is not known is nil.
type outlook struct{ perSecond, sustained, secondsToLine *float64 }

// observe takes a sample of what is free. A filesystem with no line is forecast to its very end.
func observe(series *stats.Series, fs api.Filesystem, free, line *int64) (o outlook) {
	if free == nil {
		return o
	}
	// The series follows what is used up, so it gets the free amount negated: a disk that fills then has a positive
	// rate.
	series.Observe(fs.Time, -*free)
	room := *free - ptr.Deref(line, 0)
	if rate, known := series.Rate(); known && fs.HasFreshSample() {
		forecast := series.Forecast(room)
		o = outlook{&rate, &forecast.PerSecond, forecast.Seconds}
	}
	if room < 0 || *free == 0 {
		o.secondsToLine = new(0.0)
	}
	return o
}

// addOutlook fills in a filesystem's rates and its forecast.
func (h *history) addOutlook(fs *api.Filesystem) {
	bytes, inodes := observe(&h.bytes, *fs, fs.AvailableBytes, fs.LineBytes), observe(&h.inodes, *fs, fs.InodesFree, fs.LineInodes)
	fs.BytesPerSecond, fs.SustainedBytesPerSecond = bytes.perSecond, bytes.sustained
	fs.InodesPerSecond, fs.SustainedInodesPerSecond = inodes.perSecond, inodes.sustained
	fs.ForecastSeconds = stats.Sooner(bytes.secondsToLine, inodes.secondsToLine)
	if fs.LineBytes != nil || fs.LineInodes != nil {
		fs.SecondsToLine = fs.ForecastSeconds
	}
}

// Describe returns the report's entry for each sample. It does no I/O.
func (d *Describer) Describe(samples []stats.Filesystem, layout kubelet.Layout, lines Lines) []api.Filesystem {
	list := make([]api.Filesystem, 0, len(samples))
	histories := make(map[identity]*history, len(samples))
	for _, sample := range samples {
		id := identity{sample.Mount.Device, sample.Mount.Root, sample.Mount.Source}
		histories[id] = cmp.Or(d.histories[id], &history{})
		fs := describe(sample)
		fs.Roles = roles(sample.Folders, layout)
		fs.HoldsRuntimeState = slices.Contains(sample.Folders, layout.RuntimeState)
		fs.LineBytes, fs.LineInodes = lines(fs)
		histories[id].addOutlook(&fs)
		list = append(list, fs)
	}
	d.histories, d.Pending = histories, slices.ContainsFunc(samples, func(fs stats.Filesystem) bool { return fs.Pending })
	return list
}

func describe(sample stats.Filesystem) api.Filesystem {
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
	}
	if space.Inodes > 0 {
		fs.Inodes, fs.InodesFree = &space.Inodes, &space.InodesFree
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
