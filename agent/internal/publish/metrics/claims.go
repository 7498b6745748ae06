package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// describeClaim declares a metric of one PersistentVolumeClaim, such as how full it is.
func describeClaim(name, help string, more ...string) *prometheus.Desc {
	return describe("volume_"+name, help, append([]string{"namespace", "persistentvolumeclaim", "persistentvolume"}, more...)...)
}

var (
	claimSize       = describeClaim("size_bytes", "The capacity of the filesystem behind a claim, or the claim's own if it is a folder on a node disk.")
	claimAvail      = describeClaim("avail_bytes", "Space still available of that capacity.")
	claimUsed       = describeClaim("used_bytes", "Space in use of that capacity.")
	claimInodes     = describeClaim("inodes", "The number of inodes of the filesystem behind a claim.")
	claimInodesFree = describeClaim("inodes_free", "Free inodes of the filesystem behind a claim.")
	claimFill       = describeClaim("fill_bytes_per_second", "How fast the filesystem behind a claim keeps filling. A burst does not count.")
	claimForecast   = describeClaim("time_to_full_seconds", "Time until the filesystem behind a claim has no bytes or no inodes left, at that rate.")
	claimWarning    = describeClaim("warning", "1 while a claim that is in use has a warning.", "reason")
	claimTime       = describeClaim("sample_timestamp_seconds", "When the latest sample of the filesystem behind a claim was started.")
)

func writeClaims(s *scrape, r *api.Report) {
	for _, v := range r.AllVolumes() {
		labels := []string{v.Namespace, v.Claim, v.PersistentVolume}
		for _, warning := range v.Warnings {
			s.gauge(claimWarning, 1, v.Namespace, v.Claim, v.PersistentVolume, string(warning.Reason))
		}
		fs, sampled := r.SpaceOf(v)
		if v.Claim == "" || v.Pending() || !sampled {
			continue
		}
		writeIfKnown(s, claimFill, fs.SustainedBytesPerSecond, labels...)
		writeIfKnown(s, claimForecast, fs.ForecastSeconds, labels...)
		writeIfKnown(s, claimSize, fs.CapacityBytes, labels...)
		writeIfKnown(s, claimAvail, fs.AvailableBytes, labels...)
		writeIfKnown(s, claimUsed, fs.UsedBytes, labels...)
		writeIfKnown(s, claimInodes, fs.Inodes, labels...)
		writeIfKnown(s, claimInodesFree, fs.InodesFree, labels...)
		s.stamp(claimTime, fs.Time, labels...)
	}
}
