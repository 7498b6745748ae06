// Package diskio says why a disk is slow: who is using it, and who is waiting.
//
// It reads the kernel's counters and nothing else, so it sends no request to any disk. The disks' own are in disks.go and nfs.go,
// and those of pods and services in cgroups.go. picture.go puts them side by side, and verdict.go judges that.
//
// At rest it reads the disks alone. It reads the cgroups only when a disk is slow, or somebody asks. Rates span the last 3 to 4 s.
//
// Who waits comes from the kernel's pressure information, which does not say for what. The disk that is named is the
// one on which the waiter's own requests spend most time. Pressure leaves out asynchronous I/O, so a user's reads that are
// under way on a slow disk count as waiting too. Its writes count only if it has little dirty cache: otherwise they are
// the kernel's writeback, for which nobody need wait.
//
// The users' figures can exceed the disk's, since the kernel charges requests first and merges them afterwards. Under
// cgroup v1 buffered writes are charged to nobody. A recent kernel charges no I/O at all there, unless the disk has a blkio limit.
//
// A scrape has the counters read again once the disks have moved by 1 MiB, and at most every 10 s.
package diskio

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// lookInterval is the time between two looks, and quickInterval the same while somebody asks or a verdict is due.
	lookInterval, quickInterval = 2 * time.Second, time.Second
	// A rate is not taken across a gap of more than maxGap.
	maxGap = 5 * time.Second
	// For a scrape, the totals behind the metrics are read at most every countInterval, and only if the disks have
	// moved by countBytes. An idle node's logging stays below that, so such a node is spared the reading of every
	// cgroup.
	countInterval, countBytes = 10 * time.Second, 1 << 20
)

// node is what the agent's loop knew at its last tick.
type node struct {
	source.Facts
	volumes []api.Volume
}

// Watcher follows the I/O of a node's disks. Any goroutine may use it.
type Watcher struct {
	emit func(kube.Event)

	node   atomic.Pointer[node]
	slow   atomic.Pointer[[]api.DiskIO]
	totals atomic.Pointer[api.IOTotals]

	// mu guards the rest.
	mu      sync.Mutex
	disks   diskSet
	cgroups cgroupSet
	latest  api.IO
	// isSettled is true if latest has its rates, and no verdict is waiting to be confirmed.
	isSettled bool
}

// New returns a Watcher that posts its Events with emit.
func New(host stats.Host, owners *kubelet.Cgroups, emit func(kube.Event)) *Watcher {
	return &Watcher{
		emit:  emit,
		disks: diskSet{host: host, reader: block.Reader{Kernel: owners.Kernel}}, cgroups: cgroupSet{mount: host.Path(kubelet.CgroupMount), owners: owners},
	}
}

// Update takes each tick's facts, and returns the disks that have a verdict and the latest totals. It does no I/O.
func (w *Watcher) Update(facts source.Facts, volumes []api.Volume) (slow []api.DiskIO, _ *api.IOTotals) {
	w.node.Store(&node{facts, volumes})
	if list := w.slow.Load(); list != nil {
		slow = *list
	}
	return slow, w.totals.Load()
}

// Run watches for slow disks until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for interval := lookInterval; beat.Sleep(ctx, beat.Next(interval)); {
		w.look(time.Now(), false)
		interval = lookInterval
		if w.isDeciding() {
			interval = quickInterval
		}
	}
}

// isDeciding reports whether a disk is slow and its verdict is still open, in which case the looks come faster.
func (w *Watcher) isDeciding() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.isSettled && w.disks.needsWatching()
}

// Ask measures until there are rates and any verdict is confirmed. If ctx ends first it returns what it has, provided that has
// rates. A name, unless it is empty, narrows the answer to the disks of that pod or claim.
func (w *Watcher) Ask(ctx context.Context, name string) (api.IO, error) {
	for {
		io, isSettled := w.look(time.Now(), true)
		if !isSettled && beat.Sleep(ctx, quickInterval/4) {
			continue
		}
		if time.Since(io.Time) > maxGap {
			return api.IO{}, errors.New("it has not measured the disks yet")
		}
		return w.node.Load().about(io, name)
	}
}

// look takes a sample, unless the last is recent, and judges each disk. It reads the cgroups only if it is asked or a disk is slow.
func (w *Watcher) look(now time.Time, isAsked bool) (_ api.IO, isSettled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.node.Load()
	// A tenth is allowed for, so that a timer that fires a little early does not skip a look.
	if n == nil || now.Sub(w.disks.sampled) < quickInterval*9/10 {
		// The recent sample may have been taken by Count, which makes no new answer. Then w.latest is old, and the
		// caller has to try again.
		isJudged := now.Sub(w.latest.Time) < quickInterval
		return w.latest, w.isSettled && isJudged
	}
	w.disks.sample(n, now)
	w.isSettled = false
	if !isAsked && !w.disks.needsWatching() {
		// No disk is slow, so the cgroups are left unread.
		w.endSpells()
		return w.latest, false
	}
	// A rate needs the sample before this one to be recent.
	hasRates := now.Sub(w.cgroups.sampled) <= maxGap
	w.disks.sampleClaims()
	w.cgroups.sample(n, w.disks.list, now)
	w.storeTotals(now)
	if !hasRates {
		w.endSpells()
		return w.latest, false
	}
	w.latest, w.isSettled = w.describe(n, now)
	var slow []api.DiskIO
	for _, d := range w.latest.Disks {
		if d.Verdict != nil {
			slow = append(slow, brief(d))
		}
	}
	w.slow.Store(&slow)
	return w.latest, w.isSettled
}

// endSpells drops every disk's verdict, and what was known of its past (see spell.go).
func (w *Watcher) endSpells() {
	for _, d := range w.disks.list {
		d.spell = spell{}
	}
	w.slow.Store(nil)
}

// maxUsersKept bounds the users of a disk in the agent's report and in its history.
const maxUsersKept = 5

// brief keeps a disk's heaviest users, and counts the others in its last line, that of the unattributed I/O.
func brief(d api.DiskIO) api.DiskIO {
	if len(d.Users) > maxUsersKept+1 {
		d.Users = withRest(d.Users[:maxUsersKept:maxUsersKept], d.Activity.IORates)
	}
	return d
}

// Count brings the totals up to date, for a scrape.
func (w *Watcher) Count() {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, now, last := w.node.Load(), time.Now(), w.totals.Load()
	if n == nil || last != nil && now.Sub(last.Time) < countInterval {
		return
	}
	w.disks.sample(n, now)
	w.disks.sampleClaims()
	if last == nil || w.disks.bytesSince(last) >= countBytes || !w.cgroups.isListed(n) {
		w.cgroups.sample(n, w.disks.list, now)
		w.storeTotals(now)
	}
}

func (w *Watcher) storeTotals(now time.Time) {
	totals := &api.IOTotals{Time: now, KnowsWaits: w.cgroups.knowsWaits, Pods: w.cgroups.totals()}
	totals.Disks, totals.Claims = w.disks.totals()
	w.totals.Store(totals)
}
