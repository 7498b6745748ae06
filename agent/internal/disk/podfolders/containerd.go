package podfolders

import (
	"context"
	"log/slog"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// listTimeout bounds one listing of exited containers, and is also the wait after one has failed.
	listTimeout = 10 * time.Second
	// listInterval is the least time between two listings, however often containers come and go.
	listInterval = 2 * time.Second
)

// containerd finds the layers of containers whose mounts were never seen, because they exited before
// the agent started or within moments. Only containerd's own database ties such a layer to its pod.
type containerd struct {
	host   stats.Host
	log    *slog.Logger
	exited *lookup.Cache[*cri.Client, map[string]layer]
}

// newContainerd calls listed after each listing. Its cache must be run.
func newContainerd(host stats.Host, log *slog.Logger, listed func()) *containerd {
	c := &containerd{host: host, log: log}
	c.exited = lookup.New(lookup.Options[*cri.Client, map[string]layer]{
		Fetch: c.list, Fetched: listed, Timeout: listTimeout, FirstRetry: listTimeout, LongestRetry: listTimeout,
	})
	return c
}

// layers returns the exited containers' layers as last listed, by container ID. If that was before the
// mounts last changed, it also starts a new listing.
func (c *containerd) layers(in Input) map[string]layer {
	if in.Runtime == nil || isCRIOImages(in.Layout.Containers) {
		return nil
	}
	listed := c.exited.Peek(in.Runtime)
	if listed.Time.Before(in.Since) {
		c.exited.Get(in.Runtime, listInterval)
	}
	return listed.Value
}

func (c *containerd) list(ctx context.Context, runtime *cri.Client) (layers map[string]layer, err error) {
	before := c.exited.Peek(runtime)
	defer func() {
		if err != nil && before.Err == nil && ctx.Err() != context.Canceled {
			c.log.Warn("Cannot ask containerd for the layers of exited containers", "error", err)
		}
	}()
	containers, err := runtime.Exited(ctx)
	layers = map[string]layer{}
	for _, one := range containers {
		if known, found := before.Value[one.ID]; found {
			layers[one.ID] = known
			continue
		}
		dir, err := runtime.UpperDir(ctx, one.ID)
		if err != nil {
			return nil, err
		}
		// A container with no overlay gets the zero layer, so that it is not asked about again.
		layers[one.ID] = layer{}
		if upper, err := c.host.Resolve(dir); dir != "" && err == nil {
			layers[one.ID] = layer{pod: Identity{one.PodUID, one.PodNamespace, one.PodName}, container: one.Name, id: one.ID, upper: upper, created: one.Created}
		}
	}
	return layers, err
}
