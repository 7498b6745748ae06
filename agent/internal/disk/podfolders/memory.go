package podfolders

import (
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/stats"
)

// MemoryVolume is an emptyDir on which the kubelet has mounted a tmpfs.
type MemoryVolume struct{ Name, Path string }

// MemorySample is what statfs said of one.
type MemorySample struct {
	stats.Usage
	Capacity int64
}

// SampleMemory measures each memory volume, by its path. It spares those of a pod that is ending, since a call of statfs can
// make their unmount fail.
func SampleMemory(host stats.Host, pods []Pod, cluster *kube.View) map[string]MemorySample {
	samples := map[string]MemorySample{}
	for _, p := range pods {
		if object := cluster.Pods[types.UID(p.UID)]; object != nil && (object.DeletionTimestamp != nil || kube.Finished(object)) {
			continue
		}
		for _, volume := range p.Memory {
			var raw unix.Statfs_t
			started := time.Now()
			if unix.Statfs(host.Path(volume.Path), &raw) == nil && raw.Type == unix.TMPFS_MAGIC && raw.Blocks > 0 {
				used := stats.Usage{Time: started, Bytes: int64(raw.Blocks-raw.Bfree) * raw.Frsize, Inodes: int64(raw.Files - raw.Ffree)}
				samples[volume.Path] = MemorySample{used, int64(raw.Blocks) * raw.Frsize}
			}
		}
	}
	return samples
}
