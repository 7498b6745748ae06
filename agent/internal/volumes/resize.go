package volumes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// This file finds the claims whose resize is half done. Kubernetes grows the disk first, and then the kubelet has the
// filesystem grown. The agent watches no claims, so it learns of a resize from the sizes: a disk has grown, and its
// filesystem has not. Such a claim is reported as an arrival in the phase Resize (see arrivals.go).

const (
	// checkSizesEvery is how often the size of each claim's disk is read.
	checkSizesEvery = time.Second
	// A filesystem's capacity is always somewhat below its disk's size, because of its metadata. One that has under
	// leastShare of the disk when the agent first sees it may be waiting to grow.
	leastShare = 0.8
)

// sizes are those of a volume's disk and of its filesystem, in bytes.
type sizes struct{ disk, filesystem int64 }

// resizable reports whether a volume is a claim in use, with a filesystem on all of a disk.
func (vol *trackedVolume) resizable() bool {
	return vol.phase == api.PhaseInUse && vol.Claim != "" && vol.Storage.Whole() && !vol.Block && !vol.HostMounted && vol.onNode.Mounted()
}

// someDiskNeedsPass reports whether any claim's disk has changed its size since the last pass, or has no baseline yet
// and could get one. Tracker.Run asks every checkSizesEvery, since this costs much less than a pass.
func (t *Tracker) someDiskNeedsPass(node *source.Facts) bool {
	return node != nil && node.Cluster.Current() && slices.ContainsFunc(t.volumes, func(vol *trackedVolume) bool {
		if !vol.resizable() {
			return false
		}
		if t.examiner.DiskBytes(vol.Storage.Disk) != vol.diskBytes {
			return true
		}
		isUnread := vol.baseline == sizes{}
		return isUnread && vol.filesystemBytes(*node) > 0
	})
}

func (vol *trackedVolume) filesystemBytes(node source.Facts) int64 {
	fs, _ := (&api.Report{Filesystems: node.Filesystems}).FilesystemOn(vol.Storage.Device.String())
	return ptr.Deref(fs.CapacityBytes, 0)
}

// sightResizes returns a sighting for each claim whose disk has grown, and whose filesystem has not.
func (t *Tracker) sightResizes(node source.Facts) (waiting []sighting) {
	for _, vol := range t.volumes {
		if !vol.resizable() {
			vol.baseline = sizes{}
			continue
		}
		vol.diskBytes = t.examiner.DiskBytes(vol.Storage.Disk)
		now := sizes{vol.diskBytes, vol.filesystemBytes(node)}
		if now.filesystem == 0 || !t.awaitsGrowth(vol, now) {
			continue
		}
		for _, p := range vol.onNode.Publications {
			if pod := node.Cluster.Pods[types.UID(p.PodUID)]; pod != nil && pod.Status.Phase == corev1.PodRunning {
				waiting = append(waiting, vol.resizeSighting(pod, p.Path, now))
			}
		}
	}
	return waiting
}

// awaitsGrowth reports whether a volume's disk has grown and its filesystem has not followed. It compares with
// vol.baseline, the sizes when the filesystem last filled its disk, and keeps that up to date.
//
// Say that the baseline is a disk of 10 GiB with a filesystem of 9.7. When the disk becomes 20 GiB, this is true. When
// the filesystem then becomes 19.5, the two are the new baseline, and it is false again.
func (t *Tracker) awaitsGrowth(vol *trackedVolume, now sizes) bool {
	// At first sight there are no earlier sizes, and the disk may have grown before. So for a filesystem that is much smaller than its
	// disk, the claim is asked. If that wants more than it has, the disk is taken to have been as large as the filesystem is.
	if vol.baseline == (sizes{}) && float64(now.filesystem) < leastShare*float64(now.disk) {
		claim := t.lookups.get(kindClaim, vol.claimName())
		if !claim.answered() {
			return false
		} else if claim.growing {
			vol.baseline = sizes{now.filesystem, now.filesystem}
		}
	}
	// A filesystem that is seen for the first time, or whose size has changed, is taken to fit. So is one whose disk has shrunk.
	if vol.baseline.filesystem != now.filesystem || now.disk < vol.baseline.disk {
		vol.baseline = now
	}
	// A filesystem may be unable to use a very small addition, so the disk must have grown by more than 1%.
	const leastGrowth = 1.01
	return float64(now.disk) > leastGrowth*float64(vol.baseline.disk)
}

func (vol *trackedVolume) resizeSighting(pod *corev1.Pod, mountpoint string, now sizes) sighting {
	s := sighting{
		pod: pod, need: need{name: vol.PV, claim: vol.Claim, driver: vol.Driver}, claimUID: vol.ClaimUID,
		facts:  causes.Arrival{Phase: api.PhaseResize, PV: vol.PV, Driver: vol.Driver, Handle: vol.Handle},
		target: evidence.ArrivalTarget{Phase: api.PhaseResize, Name: vol.PV, Driver: vol.Driver, Handle: vol.Handle, PodUID: string(kube.DiskUID(pod))},
	}
	s.facts.Disk = vol.Storage.Disk
	s.facts.Resize = causes.Resize{DiskBytes: now.disk, FilesystemBytes: now.filesystem, FSType: vol.Storage.FSType, Mountpoint: mountpoint}
	return s
}
