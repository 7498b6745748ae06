package evictor

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
)

// sweepAfter is how long after a victim is gone its containers are left to the kubelet, which looks once
// a second, and which also removes their logs.
const sweepAfter = 1500 * time.Millisecond

// sweeper removes the exited containers of this agent's own victims. The kubelet does so at once
// only if it notices a container's end after it has finished with the pod. Otherwise their layers
// keep the disk full until its next clean-up, up to a minute later.
type sweeper struct {
	log  *slog.Logger
	todo chan sweep
	// victims holds, for each UID, when its pod was first seen to be gone. The time is zero until then.
	victims map[string]time.Time
}

// sweep is a request to remove one pod's exited containers.
type sweep struct {
	uid, name string
	runtime   *cri.Client
}

// newSweeper has room for a few sweeps, since victims go one at a time. Any beyond those are left to the kubelet.
func newSweeper(log *slog.Logger) *sweeper {
	return &sweeper{log: log, todo: make(chan sweep, 4), victims: map[string]time.Time{}}
}

func (s *sweeper) add(uid string) { s.victims[uid] = time.Time{} }

// update asks for one sweep of each victim that has left the cluster, and still has a layer.
func (s *sweeper) update(node source.Facts, onDisk []api.Pod) {
	for uid, goneAt := range s.victims {
		switch {
		case !node.Cluster.Current() || node.Cluster.Pods[types.UID(uid)] != nil:
			continue
		case goneAt.IsZero():
			s.victims[uid] = node.Now
			continue
		case node.Now.Sub(goneAt) < sweepAfter:
			continue
		}
		delete(s.victims, uid)
		i := slices.IndexFunc(onDisk, func(pod api.Pod) bool {
			return pod.UID == uid && slices.ContainsFunc(pod.Parts, func(p api.Part) bool { return p.Kind == api.PartLayer && p.Exited })
		})
		if i >= 0 && !node.Cluster.Paused() && node.Kubelet.Runtime != nil {
			select {
			case s.todo <- sweep{uid, onDisk[i].Namespace + "/" + onDisk[i].Name, node.Kubelet.Runtime}:
			default:
			}
		}
	}
}

func (s *sweeper) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-s.todo:
			removing, cancel := context.WithTimeout(ctx, reclaimTimeout)
			removed, err := next.runtime.RemoveExited(removing, next.uid)
			cancel()
			if err != nil {
				s.log.Warn("A victim's layers are left to the kubelet", "pod", next.name, "error", err)
			} else if removed > 0 {
				s.log.Info("Removed a victim's exited containers", "pod", next.name, "containers", removed)
			}
		}
	}
}
