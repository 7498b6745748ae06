package agent

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/limits"
	"github.com/plimsoll-io/plimsoll/agent/internal/history"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/diskio"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/du"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/evictor"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/filesystems"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/ledger"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/peaks"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/writecap"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/conditions"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/claims"
	"github.com/plimsoll-io/plimsoll/stats"
)

// agent holds the sources, and what the loop remembers from one tick to the next.
type agent struct {
	config  Config
	workers *workers
	// client is nil when there is no cluster.
	client *apiclient.Client

	// Each of these is a source of facts, or turns facts into a part of the report. tick (loop.go) shows how they fit
	// together.
	mounts   *stats.MountWatcher
	sampler  *stats.Sampler
	kubelet  *kubelet.Watcher
	cluster  *kube.Watcher
	limits   *limits.Watch
	ledger   *ledger.Ledger
	peaks    *peaks.Keeper
	volumes  *volumes.Tracker
	claims   *claims.Watch
	evictor  *evictor.Evictor
	du       *du.Walker
	io       *diskio.Watcher
	inquirer *volumes.Inquirer
	// capper is nil unless caps are really made.
	capper *writecap.Capper
	// history is nil without a state folder.
	history *history.Recorder

	schedule schedule

	// Only the loop's goroutine reads and writes these.
	filesystems filesystems.Describer
	conditions  conditions.State
	blockers    blockers.Local

	// runDirProblem is why there is no socket and no saved state, if so.
	runDirProblem atomic.Pointer[string]
	// readersProblem is why readers are not served, if they should be.
	readersProblem atomic.Pointer[string]
}

// access says whether an agent may change anything.
type access int

const (
	// readWrite is for the node's own agent, which saves state, posts Events and may evict.
	readWrite access = iota
	// readOnly is for a command that measures on the spot, and writes nothing anywhere.
	readOnly
)

// start makes the sources and runs them. The caller must stop the agent's workers.
func start(ctx context.Context, c Config, may access) (*agent, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	client, err := kube.ConnectAgent(c.Kubeconfig)
	if err != nil && !errors.Is(err, kube.ErrNoCluster) {
		return nil, err
	}
	mounts, err := stats.WatchMounts(c.host())
	if err != nil {
		return nil, err
	}
	a := &agent{config: c, workers: newWorkers(ctx, c.Log), client: client, mounts: mounts}
	a.inquirer = volumes.NewInquirer(c.host())
	a.schedule.wake, a.schedule.alwaysBusy = make(beat.Alarm, 1), may == readOnly
	a.cluster = kube.NewWatcher(client, c.NodeName)
	// A change of the cluster or of the mounts wakes the loop.
	a.cluster.Changed, a.mounts.Changed = a.schedule.wake.Ring, a.schedule.wake.Ring
	cgroups := &kubelet.Cgroups{}
	a.kubelet = kubelet.NewWatcher(c.host(), cgroups, c.KubeletRoot)
	if c.KubeletConfigz {
		a.kubelet.Configz = func(ctx context.Context, ownCertificate []byte) ([]byte, error) {
			return kube.Configz(ctx, c.Kubeconfig, a.cluster.View().Node, ownCertificate)
		}
	}
	a.sampler = stats.NewSampler(stats.SamplerOptions{
		Host: c.host(), MaxAge: c.MaxSampleAge, FastInterval: quickestLook, RestInterval: slowestLook,
		RemoteInterval: c.RemoteInterval, ProbeFUSE: c.ProbeFUSE, Helper: c.ProbeHelper, Exclude: c.excludes,
	})

	a.peaks = peaks.New()
	// A read-only agent keeps these two as they are: a nil Store saves nothing, and this emit posts no Event.
	var saved *store.Store
	emit := func(kube.Event) {}
	if may == readWrite {
		events := kube.NewEmitter(a.cluster, c.Log)
		emit = events.Emit
		a.workers.start("Events", events.Run)
		saved, err = store.Open(c.RunDir)
		a.setRunDirError(err)
		a.startHistory(saved)
		a.workers.start("peaks", func(ctx context.Context) { a.keepPeaks(ctx, saved) })
	} else if c.Eviction == api.EvictionEnforce {
		c.Eviction = api.EvictionObserve // A read-only agent plans, and never acts.
	}
	a.ledger = ledger.New(ledger.Options{
		Host: c.host(), Log: c.Log, Cgroups: cgroups, Client: client, Store: saved, Walk: c.Usage == UsageWalk, HostWalk: c.HostWalk,
	})
	a.du = du.New(c.host(), a.ledger.DeletedOn)
	a.volumes = volumes.New(volumes.Options{Host: c.host(), Log: c.Log, StuckAfter: c.Rules.StuckAfter, Store: saved, Client: client, Emit: emit})
	a.limits = limits.New(emit)
	a.io = diskio.New(c.host(), cgroups, emit)
	a.claims = claims.New(client, emit)
	// The interface must stay nil without caps, which it would not if it were given a nil a.capper.
	var capper evictor.Capper
	if c.CapWrites && c.Eviction == api.EvictionEnforce {
		a.capper = writecap.New(writecap.Options{Host: c.host(), Cgroups: cgroups, Log: c.Log})
		capper = a.capper
		a.workers.start("caps", a.capper.Run)
	}
	a.evictor = evictor.New(evictor.Options{
		Mode: c.Eviction, Hard: c.EvictionHard, Margin: c.EvictionMargin, Limit: c.EvictionLimit,
		Horizon: c.EvictionHorizon, MaxGrace: c.EvictionMaxGrace, MaxSampleAge: c.MaxSampleAge,
		Namespaces: c.EvictionNamespaces, Reclaim: c.Reclaim, CapWrites: c.CapWrites, Capper: capper,
		Host: c.host(), Log: c.Log, Client: client, Store: saved, Emit: emit, Remeasure: a.ledger.Remeasure,
		Recorded: a.history.Decided,
	})

	a.runSources()
	return a, nil
}

// runSources starts the goroutines that every agent has, whether or not it may write.
func (a *agent) runSources() {
	a.workers.start("mount table", a.mounts.Run)
	a.workers.start("filesystems", a.sampler.Run)
	a.workers.start("kubelet", a.kubelet.Run)
	a.workers.start("API server", a.cluster.Run)
	a.workers.start("ledger", a.ledger.Run)
	a.workers.start("volumes", a.volumes.Run)
	a.workers.start("claims", a.claims.Run)
	a.workers.start("I/O", a.io.Run)
	a.workers.start("evictor", a.evictor.Run)
}

// evictionLines returns the function that gives each filesystem its eviction lines.
func (a *agent) evictionLines(k kubelet.State) filesystems.Lines {
	return func(fs api.Filesystem) (bytes, inodes *int64) {
		return evictor.Lines(fs, k.Eviction, a.config.EvictionHard)
	}
}
