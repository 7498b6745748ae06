// Package ledger splits all that is used on each node disk among its owners.
//
// Package podusage measures the pods' trees, and package census all the rest. This package says whose each path is
// (index.go, with store.go, claims.go, hidden.go and orphans.go), and adds the sizes up (sum.go). It advises a
// deletion only with evidence that nothing uses the data (advice.go, evidence.go).
package ledger

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/census"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podusage"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/usage"
)

const (
	// The ledgers are added up every sumEvery while they are not whole or do not add up. Otherwise that is done when CatchUp asks, and every restFor.
	sumEvery, restFor = 500 * time.Millisecond, 30 * time.Second
	// censusWait is how long a sum waits for the census to take in the latest changes.
	censusWait = 50 * time.Millisecond
	// The indexes are made again when a source changes, and in any case after indexFor.
	indexFor = 5 * time.Second
)

// Options configures a Ledger.
type Options struct {
	Host stats.Host
	Log  *slog.Logger
	// Client is nil when there is no cluster.
	Client *apiclient.Client
	Store  *store.Store
	// HostWalk is false to read only the runtime's folders, and leave the host's other files unaccounted.
	HostWalk bool
}

// Ledger keeps the report's disks up to date.
type Ledger struct {
	options      Options
	input        atomic.Pointer[input]
	shown        atomic.Pointer[[]api.Disk]
	runtime      runtimeWatcher
	investigator *investigator
	wake         beat.Alarm
	// summed is at the start of the last sum.
	summed beat.Mark
	// censuses has a *census.Census for each stats.Device.
	censuses sync.Map

	// Only Run's goroutine uses the rest.
	disks     map[stats.Device]*disk
	claims    *claims
	suspects  suspects
	indexed   sources
	indexedAt time.Time
	orphans   map[string]bool
}

// input is what the loop hands over.
type input struct {
	source.Facts
	volumes []api.Volume
}

// disk is the state of one node filesystem.
type disk struct {
	census  *census.Census
	stop    context.CancelFunc
	index   *index
	rates   map[ownerKey]*rates
	ratedAt time.Time
	drift   drift
}

// New returns a Ledger that does nothing until Run is called.
func New(options Options) *Ledger {
	l := &Ledger{options: options, wake: make(beat.Alarm, 1), disks: map[stats.Device]*disk{}, claims: newClaims(options)}
	l.investigator = newInvestigator(options)
	l.shown.Store(&[]api.Disk{})
	return l
}

// Changed is usage.Options.Changed.
func (l *Ledger) Changed(device stats.Device, folder string, names []string) {
	if c, found := l.censuses.Load(device); found {
		c.(*census.Census).Changed(folder, names)
	}
}

// Update returns the latest ledgers. It does no I/O.
func (l *Ledger) Update(node source.Facts, volumes []api.Volume) []api.Disk {
	l.input.Store(&input{node, volumes})
	return *l.shown.Load()
}

// Run keeps the ledgers until ctx ends. It takes the pods' sizes from pods, and tells it what they share with others.
func (l *Ledger) Run(ctx context.Context, pods *podusage.Tracker) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { l.runtime.run(ctx, l.options, l.input.Load) })
	running.Go(func() { l.claims.lookups.Run(ctx) })
	running.Go(func() { l.investigator.run(ctx, l.input.Load, l.wake.Ring) })
	l.claims.restore()
	for l.wake.Sleep(ctx, l.pause()) {
		started, in := time.Now(), l.input.Load()
		trees, snapshot := pods.Trees()
		// Waiting for the runtime's first answer spares the census from reading its folders twice.
		if in == nil || snapshot == nil || in.Kubelet.Runtime != nil && l.runtime.latest().triedAt.IsZero() {
			l.summed.Set(started)
			continue
		}
		devices := nodeDevices(in, snapshot)
		l.dropDisksBut(devices)
		for _, device := range devices {
			if l.disks[device] == nil {
				running.Go(l.addDisk(ctx, device, pods))
			}
		}
		pods.Correct(l.sumAll(ctx, in, trees, snapshot))
		l.summed.Set(started)
	}
}

func (l *Ledger) pause() time.Duration {
	if shown := *l.shown.Load(); len(shown) == 0 || slices.ContainsFunc(shown, func(d api.Disk) bool { return d.Measuring }) {
		return sumEvery
	}
	for _, d := range l.disks {
		if !d.drift.offSince.IsZero() {
			return sumEvery
		}
	}
	if l.suspects.waiting {
		return indexFor
	}
	return restFor
}

// CatchUp has the ledgers added up again unless that was done a moment ago, and waits for it until ctx ends.
func (l *Ledger) CatchUp(ctx context.Context) {
	if since := time.Now().Add(-sumEvery); !l.summed.Reached(since) {
		l.wake.Ring()
		l.summed.Wait(ctx, since)
	}
}

// nodeFilesystem returns the report's entry for a device, if it is one of the node's own.
func nodeFilesystem(in *input, device stats.Device) (api.Filesystem, bool) {
	fs, _ := (&api.Report{Filesystems: in.Filesystems}).FilesystemOn(device.String())
	return fs, len(fs.Roles) > 0 && fs.CapacityBytes != nil
}

// nodeDevices returns the node's own disks among those on which pods are measured.
func nodeDevices(in *input, snapshot *usage.Snapshot) (devices []stats.Device) {
	for _, fs := range snapshot.Filesystems {
		if _, isNodes := nodeFilesystem(in, fs.Device); isNodes {
			devices = append(devices, fs.Device)
		}
	}
	return devices
}

// addDisk starts a ledger of a device. The caller must call run, which makes its census.
func (l *Ledger) addDisk(ctx context.Context, device stats.Device, pods *podusage.Tracker) (run func()) {
	ctx, stop := context.WithCancel(ctx)
	d := &disk{stop: stop, census: census.New(l.options.Host, func(file string) { pods.Poll(device, file) })}
	l.disks[device], l.indexedAt = d, time.Time{}
	l.censuses.Store(device, d.census)
	return func() { d.census.Run(ctx) }
}

func (l *Ledger) dropDisksBut(kept []stats.Device) {
	for device, d := range l.disks {
		if !slices.Contains(kept, device) {
			d.stop()
			delete(l.disks, device)
			l.censuses.Delete(device)
		}
	}
}

// sumAll publishes the ledger of each disk.
func (l *Ledger) sumAll(ctx context.Context, in *input, trees []podusage.Tree, snapshot *usage.Snapshot) podusage.Corrections {
	runtime := l.runtime.latest()
	l.refreshIndexes(in, trees, runtime)
	l.catchUpCensuses(ctx, snapshot)
	shown, corrections := []api.Disk{}, podusage.Corrections{Shared: map[string]podusage.Shared{}, Orphans: l.orphans}
	var checks []check
	for _, fs := range snapshot.Filesystems {
		d := l.disks[fs.Device]
		if d == nil || fs.Used.Time.IsZero() {
			continue
		}
		counted := d.census.Result()
		s := newSum(d.index, counted, runtime.confirmedAt)
		s.addAll(fs, snapshot, corrections.Shared)
		out := s.ledger(fs)
		out.Gaps = l.gaps(counted, runtime, in)
		d.addRates(&out)
		if l.options.HostWalk && d.drift.callsForRecount(out, counted) {
			d.census.Recount()
		}
		shown, checks = append(shown, out), append(checks, s.checks...)
	}
	l.investigator.want(checks)
	l.shown.Store(&shown)
	return corrections
}

// catchUpCensuses tells each census how far its disk's changes are known, and gives them a moment to take that in.
func (l *Ledger) catchUpCensuses(ctx context.Context, snapshot *usage.Snapshot) {
	var told []*census.Census
	for _, fs := range snapshot.Filesystems {
		if d := l.disks[fs.Device]; d != nil && !fs.Used.Time.IsZero() {
			d.census.Update(d.index.plan, d.index.progress(fs, snapshot))
			told = append(told, d.census)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, censusWait)
	defer cancel()
	for _, c := range told {
		c.Await(ctx)
	}
}

// gaps says what a disk's ledger lacks.
func (l *Ledger) gaps(counted *census.Result, runtime runtimeState, in *input) []string {
	var gaps []string
	add := func(lacks bool, sentence string, cause error) {
		if lacks && cause != nil {
			sentence = fmt.Sprint(sentence, ": ", cause)
		}
		if lacks {
			gaps = append(gaps, text.Line(sentence))
		}
	}
	add(!l.options.HostWalk, "the host's folders are not walked, because of --host-walk=false", nil)
	add(counted.Err != nil, "the host's folders cannot be read", counted.Err)
	add(runtime.inventory == nil, "images and containers are not known without the runtime", runtime.err)
	add(runtime.inventory != nil && runtime.err != nil, "images and containers are as last listed, and nothing is called an orphan", runtime.err)
	add(!in.Cluster.Current(), "without the API server nothing is called an orphan, and claims and hostPaths are as last known", nil)
	if runtime.inventory != nil {
		add(runtime.inventory.Gap != "", runtime.inventory.Gap, nil)
	}
	return gaps
}
