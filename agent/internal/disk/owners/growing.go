package owners

import (
	"cmp"
	"path"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file lists the host's folders that are growing, for a disk that fills through no pod's fault. The growth comes
// from the disk's areas, which are the subtrees that package account measures (see split.go).

const (
	// maxGrowing is how many of the host's growing folders the report lists for each disk.
	maxGrowing = 5
	// Growth below both of these is the ordinary life of a host, and is not listed.
	minGrowthBytes, minGrowthInodes = 1 << 20, 100
	// To rank those folders, an inode counts as a small file, and a rate as one more minute of it.
	bytesPerInode, secondsAhead = 4096, 60
)

// grown is the growth within one of the host's own folders, such as /var/crash, summed over the areas in it.
type grown struct {
	stats.Usage
	// most is the bytes of the area that grew most, and mostIn the folder in that area where it grew.
	most   int64
	mostIn string
}

// growing lists the folders that will have grown most a minute from now. Each is named by the deepest folder that is known to
// have nearly all of its growth.
func (d *diskSplit) growing(pods map[string]*owner, trends *Trends) (list []api.Growth) {
	sums := map[trendKey]grown{}
	add := func(key trendKey, in string, used stats.Usage) {
		sum := sums[key]
		sum.Usage = plus(sum.Usage, used)
		if used.Bytes >= sum.most {
			sum.most, sum.mostIn = used.Bytes, in
		}
		sums[key] = sum
	}
	for i := range d.areas {
		if area := &d.areas[i]; len(area.Growth) > 0 && area.Kind != api.OwnerPods && area.Kind != api.OwnerClaim {
			var used stats.Usage
			for _, growth := range area.Growth {
				used = plus(used, stats.Usage{Bytes: growth.Bytes, Inodes: growth.Inodes})
			}
			add(trendKey{device: d.Device, of: ofGrowth, path: d.Areas[area.top].Path}, area.GrowthIn, used)
		}
	}
	for _, file := range d.Deleted {
		if dir := path.Dir(path.Join("/", file.Path)); pods[file.Owner] == nil {
			add(trendKey{device: d.Device, of: ofDeletedGrowth, path: dir}, dir, file.Usage)
		}
	}
	for key, sum := range sums {
		if sum.Bytes < minGrowthBytes && sum.Inodes < minGrowthInodes {
			continue
		}
		sum.Time = d.Used.Time
		// If /var/crash/app has nine tenths of the growth of /var/crash, it is named. Otherwise /var/crash is.
		if sum.most < sum.Bytes-sum.Bytes/10 {
			sum.mostIn = key.path
		}
		rate, _ := trends.observe(key, sum.Usage).rates()
		if dir, reachable := d.ToHost(sum.mostIn); reachable {
			list = append(list, api.Growth{Path: dir, Deleted: key.of == ofDeletedGrowth, Bytes: sum.Bytes, Inodes: sum.Inodes, BytesPerSecond: rate})
		}
	}
	weight := func(g api.Growth) float64 {
		return float64(g.Bytes+g.Inodes*bytesPerInode) + secondsAhead*max(ptr.Deref(g.BytesPerSecond, 0), 0)
	}
	slices.SortFunc(list, func(a, b api.Growth) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Path, b.Path))
	})
	return list[:min(len(list), maxGrowing)]
}
