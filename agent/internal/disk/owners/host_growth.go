package owners

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// This file says which pod has added what to the host's folders through a hostPath. host.go gives those folders their
// lines in the ledger.
//
// Package account cuts a disk into areas, which are subtrees with one size each. For each area it reports the growth by
// writer (account.Growth), and the writer is a pod, the host, or a process that exited too soon to be looked up.

// hostPathMount is a folder of the host's that a pod may write in.
type hostPathMount struct {
	// path is from the root of its filesystem.
	path           string
	podUID, volume string
	// hasKubeletsFolders is true if the kubelet's root or the pods' logs lie in it, as with / or /var/log. An unknown
	// writer there is more likely one of the host's own programs than the pod.
	hasKubeletsFolders bool
}

// addHostPathMounts notes who may write where, so that growth can be put down to a pod's volume.
func (m *mapper) addHostPathMounts() {
	for uid, s := range m.specs {
		for written, volume := range s.hostPaths {
			dir := m.resolve(written)
			if d, p := m.locate(dir); d != nil {
				hasKubeletsFolders := fspath.Within(dir, m.Layout.Root) || fspath.Within(dir, m.Layout.PodLogs)
				d.hostPathMounts = append(d.hostPathMounts, hostPathMount{p, uid, volume, hasKubeletsFolders})
				// The account follows growth by area. So the hostPath is marked as an area, even if it is too small to have a line in
				// the ledger. One inside a pod's part, such as an emptyDir, is not: that would take its bytes out of the pod's usage.
				if !d.isInAPart(p) {
					d.mark(p, account.Mark{})
				}
			}
		}
	}
	// Growth in the kubelet's and the runtime's own folders is put down to no pod's hostPath (see writerOf). These are their
	// whole roots, and so are wider than managedFolders.
	for _, dir := range []string{m.Layout.Root, m.Layout.Containers, m.Layout.PodLogs} {
		if d, p := m.locate(dir); d != nil && dir != "" {
			d.managed = append(d.managed, p)
			d.mark(p, account.Mark{})
		}
	}
}

// podVolume is a pod's UID and the name of one of its volumes. If the volume is not known, the disk's number stands for its name.
type podVolume struct{ uid, name string }

// hostPathGrowth returns what the pods have added to the host's folders. That is all that their own processes are known to
// have written, and a part of what is guessed to be theirs because the writer had exited.
func (d *diskSplit) hostPathGrowth(trends *Trends) map[podVolume]stats.Usage {
	charged, guessed := map[podVolume]stats.Usage{}, map[podVolume]stats.Usage{}
	keyOf := func(uid, volume string) podVolume { return podVolume{uid, cmp.Or(volume, d.Device.String())} }
	for i := range d.areas {
		area := &d.areas[i]
		for _, growth := range area.Growth {
			// What a pod writes in a claim is the claim's.
			if uid, volume := d.writerOf(area.GrowthIn, growth); uid != "" && area.Kind != api.OwnerClaim {
				sums, key := charged, keyOf(uid, volume)
				if growth.Anonymous {
					sums = guessed
				}
				// ListedUntil is the time up to which the account has processed the area's changes, and so dates the
				// growth. If it is zero, the time of the disk's own sample serves.
				sums[key] = plus(sums[key], stats.Usage{Time: cmp.Or(area.ListedUntil, d.Used.Time), Bytes: growth.Bytes, Inodes: growth.Inodes})
			}
		}
	}
	// What an unknown process added before a pod came cannot be that pod's. So a guess is charged only as far as it has
	// risen above its lowest: if it was 40 MiB when the pod came and is 47 MiB now, that is 7 MiB.
	for _, mount := range d.hostPathMounts {
		// addHostPathMounts has made an area of each, unless it lies inside a pod's part.
		if _, isAnArea := d.Plan.Marks[mount.path]; isAnArea {
			key := keyOf(mount.podUID, mount.volume)
			past := trendKey{device: d.Device, of: ofGuessedGrowth, uid: key.uid, name: key.name}
			if since := trends.aboveLowest(past, guessed[key]); since.Bytes > 0 || since.Inodes > 0 {
				charged[key] = plus(charged[key], since)
			}
		}
	}
	return charged
}

// writerOf returns the pod that has added some growth to a folder, and the volume that it wrote through, if that is known.
// Growth is Anonymous if its writer exited before its pod could be looked up. If exactly one pod has a hostPath around the folder,
// that pod is then taken for the writer.
func (d *diskMap) writerOf(folder string, growth account.Growth) (podUID, volume string) {
	isAround := func(dir string) bool { return fspath.Within(dir, folder) }
	// With no Owner and not Anonymous, the writer was looked up and is in no pod: it is one of the host's own programs.
	if growth.Owner == "" && !growth.Anonymous || slices.ContainsFunc(d.managed, isAround) {
		return "", ""
	}
	var innermost hostPathMount
	for _, mount := range d.hostPathMounts {
		mayBeTheWriter := mount.podUID == growth.Owner || growth.Anonymous && !mount.hasKubeletsFolders
		if !mayBeTheWriter || !isAround(mount.path) {
			continue
		}
		switch {
		case innermost.podUID != "" && innermost.podUID != mount.podUID:
			return "", ""
		case len(mount.path) > len(innermost.path):
			innermost = mount
		}
	}
	return cmp.Or(growth.Owner, innermost.podUID), innermost.volume
}
