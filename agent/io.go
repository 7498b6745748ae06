package agent

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// maxAskIO bounds the wait for a verdict on a disk that has only just become slow, or that nobody was watching.
const maxAskIO = 6 * time.Second

func (a *agent) askIO(ctx context.Context, name string) (api.IO, error) {
	ctx, stop := context.WithTimeout(ctx, maxAskIO)
	defer stop()
	return a.io.Ask(ctx, name)
}

// IO says what the node's disks are doing, for whom, and who waits. A name picks the disks of a pod, a workload or a claim. The
// running agent answers, or else this process measures.
func IO(ctx context.Context, c Config, name string) (api.IO, error) {
	// The agent may take all of maxAskIO to answer, so the client must wait for longer.
	asking, stop := context.WithTimeout(ctx, 2*maxAskIO)
	defer stop()
	io, err := api.NewClient(c.RunDir).IO(asking, name)
	if errors.Is(err, api.ErrNoAgent) && ctx.Err() == nil {
		err = withOwnAgent(ctx, c, func(a *agent) (err error) {
			io, err = a.askIO(ctx, name)
			return err
		})
	}
	return io, err
}
