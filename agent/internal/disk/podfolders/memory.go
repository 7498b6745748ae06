package podfolders

import (
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/stats"
)

// MemoryVolume is an emptyDir on which the kubelet has mounted a tmpfs, or a pod's /dev/shm.
type MemoryVolume struct{ Name, Path string }

// MemorySample is what statfs said of one.
type MemorySample struct {
	stats.Usage
	Capacity int64
}

// shmEvery is how often a /dev/shm that is under half full is measured. Every pod has one, and few use it.
const shmEvery = 10 * time.Second

// MemorySampler measures memory volumes.
type MemorySampler struct {
	// last is the result of the last call, and shmAt when every /dev/shm was last measured. One that is in last was at
	// least half full, and is measured at each call.
	last  map[string]MemorySample
	shmAt time.Time
}

// Sample measures each memory volume, by its path, and leaves out each /dev/shm that is under half full. It skips every
// memory volume of a pod that is ending, since a call of statfs can make their unmount fail.
func (s *MemorySampler) Sample(host stats.Host, pods []Pod, cluster *kube.View) map[string]MemorySample {
	samples, isShmDue := map[string]MemorySample{}, time.Since(s.shmAt) >= shmEvery
	for _, p := range pods {
		if object := cluster.Pods[types.UID(p.UID)]; object != nil && (object.DeletionTimestamp != nil || kube.Finished(object)) {
			continue
		}
		for _, volume := range p.Memory {
			isShm := volume.Name == api.SharedMemory
			if _, wasListed := s.last[volume.Path]; isShm && !wasListed && !isShmDue {
				continue
			}
			if sample, ok := sampleTmpfs(host.Path(volume.Path)); ok && (!isShm || sample.Bytes >= sample.Capacity/2) {
				samples[volume.Path] = sample
			}
		}
	}
	s.last = samples
	if isShmDue {
		s.shmAt = time.Now()
	}
	return samples
}

func sampleTmpfs(path string) (_ MemorySample, ok bool) {
	var raw unix.Statfs_t
	started := time.Now()
	if unix.Statfs(path, &raw) != nil || raw.Type != unix.TMPFS_MAGIC || raw.Blocks == 0 {
		return MemorySample{}, false
	}
	used := stats.Usage{Time: started, Bytes: int64(raw.Blocks-raw.Bfree) * raw.Frsize, Inodes: int64(raw.Files - raw.Ffree)}
	return MemorySample{used, int64(raw.Blocks) * raw.Frsize}, true
}
