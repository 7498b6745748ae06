package owners

import (
	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file forecasts a pod's growth, from the past sizes that Trends keeps (trends.go).

// secondsToLine forecasts when a pod's own growth would bring a disk to its eviction line, which is the least that must
// stay free. A pod that adds 10 MiB a second to a disk that is 600 MiB above its line gets 60. Of several disks, and of
// bytes and inodes, the soonest counts.
func (t *Trends) secondsToLine(p api.Pod, filesystems []api.Filesystem) (soonest *float64) {
	for _, fs := range filesystems {
		if fs.LineBytes == nil && fs.LineInodes == nil {
			continue
		}
		var used partSum
		for _, part := range p.Parts {
			if part.DeviceNumber == fs.DeviceNumber {
				used.add(part)
			}
		}
		if used.unknown {
			continue
		}
		past := t.use(trendKey{of: ofPodOnDisk, uid: p.UID, path: fs.Mountpoint}, used.Usage)
		forecast := func(series *stats.Series, size int64, free, line *int64) {
			series.Observe(p.Time, size)
			if free != nil && line != nil {
				soonest = stats.Sooner(soonest, series.Forecast(*free-*line).Seconds)
			}
		}
		forecast(&past.bytes, used.Bytes, fs.AvailableBytes, fs.LineBytes)
		forecast(&past.inodes, used.Inodes, fs.InodesFree, fs.LineInodes)
	}
	return soonest
}
