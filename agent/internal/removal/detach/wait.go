package detach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

const (
	// pollInterval is how often Wait reads the mount table. News from the API server wakes it at once.
	pollInterval = 200 * time.Millisecond
	// firstAnswerTimeout is how long Wait, given no timeout, waits for the API server to answer once.
	firstAnswerTimeout = 30 * time.Second
)

// ErrTimeout is Wait's error when the timeout passes.
var ErrTimeout = errors.New("timed out")

// Options are the settings of one wait.
type Options struct {
	// OnNode says that this runs on the node, so that the wait goes on while the mount table cannot be
	// read. Otherwise the mount table is read only if this machine proves to be the node.
	OnNode bool
	// Timeout of zero means to check once.
	Timeout time.Duration
	// Pause is how long the node must stay free of volumes. The timeout does not cut it short.
	Pause time.Duration
	// OnlyIfLeaving ends the wait at once for a node that shows no sign of being removed.
	OnlyIfLeaving bool
	// HoldLocalData counts the volumes whose data is on the node alone among those that are left.
	HoldLocalData bool
	// Progress, if set, is called whenever the status changes.
	Progress func(Status)
}

// Status is what one check of the node showed. Its strings are printable.
type Status struct {
	// Left is the volumes that have yet to leave, sorted by name.
	Left []Volume
	// Doubts say what could not be read. The wait goes on while there are any.
	Doubts []string
	// Staying is true when OnlyIfLeaving is set and the node shows no sign of leaving.
	Staying bool
	// MountsRead is false when only the API server was asked.
	MountsRead bool
	// LocalData are the bound volumes whose data is on the node alone. LocalDataDoubt says why they are not known.
	LocalData      []Volume
	LocalDataDoubt string
}

// Clear reports whether the node is known to have no volume left.
func (s Status) Clear() bool { return len(s.Left) == 0 && len(s.Doubts) == 0 }

// readMounts returns a node's mounts, and whether they are complete.
type readMounts func(context.Context, Node) ([]Mount, bool, error)

// WaitFromAfar is Wait by the API server alone, on any operating system.
func WaitFromAfar(ctx context.Context, client *apiclient.Client, node string, o Options) (Status, error) {
	return wait(ctx, client, node, func(context.Context, Node) ([]Mount, bool, error) { return nil, false, nil }, o)
}

// wait checks the node again and again, until it has been clear for o.Pause, the timeout passes or ctx ends.
func wait(ctx context.Context, client *apiclient.Client, node string, mounts readMounts, o Options) (Status, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newSources(client, node, mounts)
	running.Go(func() { s.node.Run(ctx) })
	running.Go(func() { s.lookups.Run(ctx) })

	watchVolumes := sync.OnceFunc(func() {
		running.Go(func() { s.pods.Run(ctx) })
		running.Go(func() { s.attachments.Run(ctx) })
		running.Go(func() { s.pinned.Run(ctx) })
	})
	started := time.Now()
	mayStay := o.OnlyIfLeaving // true until the Node has been read and shows that it is leaving
	var shown Status           // what o.Progress was last given
	var clearSince time.Time   // when the node was first found clear, or zero while it is not
	for {
		if node, err := s.node.Only(); mayStay && err == nil {
			if node != nil && node.Leaving == "" {
				return Status{Staying: true}, nil
			}
			mayStay = false
		}
		// As a CSI driver's preStop hook, this also runs on every node whenever the driver is upgraded. Listing all of
		// the cluster's VolumeAttachments from each would load the API server, so only a node that is leaving does it.
		if !mayStay {
			watchVolumes()
		}
		status, starting := check(ctx, s, o.HoldLocalData, started)
		hasChanged := !slices.Equal(status.Left, shown.Left) || !slices.Equal(status.Doubts, shown.Doubts)
		if o.Progress != nil && !starting && hasChanged {
			o.Progress(status)
			shown = status
		}

		switch waited := time.Since(started); {
		case status.Clear() && starting: // Only the list of local volumes is outstanding: see check.
		case status.Clear():
			clearSince = cmp.Or(clearSince, time.Now())
			if time.Since(clearSince) >= o.Pause {
				return status, nil
			}
		case o.Timeout == 0 && starting && waited < firstAnswerTimeout: // Even a single check needs the API server's first answer.
		case waited >= o.Timeout:
			return status, fmt.Errorf("%w after %s", ErrTimeout, o.Timeout)
		default:
			clearSince = time.Time{}
		}
		if !s.changed.Sleep(ctx, pollInterval) {
			return status, context.Cause(ctx)
		}
	}
}

// check returns the node's status. starting is true while it still lacks a first answer from the API server that is
// worth waiting for. started is when the wait began.
func check(ctx context.Context, s *sources, holdLocalData bool, started time.Time) (status Status, starting bool) {
	status, starting = s.status(ctx)
	if err := s.addLocalData(&status, holdLocalData); !errors.Is(err, kube.ErrNoAnswerYet) {
		return status, starting
	}
	// The list of local volumes is still on its way. With holdLocalData the result depends on it. Otherwise it is
	// only for a warning, so a node that is clear waits for it no longer than lookupTimeout from the start.
	waitsForWarning := status.Clear() && time.Since(started) < lookupTimeout
	return status, starting || holdLocalData || waitsForWarning
}
