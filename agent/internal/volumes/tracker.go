// Package volumes follows each volume on the node from its arrival to its release, and finds the cause when either is
// stuck. A release is the unmounting and detaching of a volume that no pod needs.
//
// A Tracker works in passes. Each pass reads the kubelet's folders and the Node's status (refresh.go), names the volumes
// (names.go), decides their phases (phase.go, release.go) and has the slow releases examined (diagnose.go,
// verdict.go). It then does the same for the volumes that pods wait for (arrivals.go).
//
// # What is followed
//
// Arrivals are followed for claims, inline CSI volumes, and in-tree NFS, iSCSI, Fibre Channel and local volumes. A pod that waits
// for the node's network has none. A slow arrival gets a cause within seconds, such as a cloud that has not answered yet, but is
// stuck only after Options.StuckAfter. Releases are followed for CSI volumes (staged or not, raw or inline), for subPaths, and for
// in-tree NFS, iSCSI and local volumes. leftovers.go and arrival_other.go say when the other kinds show.
//
// # Clocks
//
// The time at which a release began is saved, and so survives a restart of the agent. With no saved state, a release is dated from
// its pod or its VolumeAttachment, or else from the agent's start. An arrival's clock is not saved: a restart
// resets that of a resize, and dates any other arrival from its pod's start. The histograms of healthy
// releases and arrivals may miss a phase that is over within one tick of the agent's loop.
//
// # Requests to the API server
//
// With nothing pending, the Tracker makes no request. A new volume costs one get each of its claim, its PersistentVolume and its
// CSIDriver. While it attaches or detaches, its VolumeAttachment is got by name once a second, slowing to once in 30 s, and while
// it attaches so is the CSINode. If it has no VolumeAttachment, one list looks for another node's.
//
// # Without an agent
//
// Given a kubeconfig, `plimsoll why` follows the node's volumes itself for a moment. With none, it guesses each phase from the
// kubelet's folders (inquiry.go).
package volumes

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// A change of the mount table or of the cluster starts a pass at once. Other changes, such as a deleted folder, are
	// found by passes at intervals.
	busyInterval  = 250 * time.Millisecond // the shortest, while a release or an arrival moves
	retryInterval = 5 * time.Second        // after an error
	idleInterval  = 30 * time.Second       // on a node at rest
	// syncTimeout is how long the first pass waits for the pods and the Node from the API server.
	syncTimeout = 3 * time.Second
)

// spacing makes the interval between two checks a multiple of some other duration, within bounds. With a factor of 0.05
// and bounds of 1 s and 30 s, it gives 1 s for 10 s, 6 s for two minutes, and 30 s for an hour.
type spacing struct {
	factor            float64
	shortest, longest time.Duration
}

func (s spacing) of(d time.Duration) time.Duration {
	return min(max(time.Duration(s.factor*float64(d)), s.shortest), s.longest)
}

// These space the checks of a release by how long it has stood still. A young one is checked often, so that its end is
// timed well, and a stuck one seldom, so that it costs little.
var (
	passSpacing        = spacing{factor: 0.02, shortest: busyInterval, longest: time.Second}
	attachmentSpacing  = spacing{factor: 0.05, shortest: time.Second, longest: 30 * time.Second}
	examinationSpacing = spacing{factor: 0.1, shortest: 0, longest: 30 * time.Second}
)

// Options configures a Tracker.
type Options struct {
	Host       stats.Host
	Kernel     linux.Kernel
	Log        *slog.Logger
	StuckAfter time.Duration
	Store      *store.Store
	// Client is nil when there is no cluster.
	Client *apiclient.Client
	Emit   func(kube.Event)
}

// Tracker follows the node's volumes. Only the agent's loop may call Update, Releasing, ReleaseTimes, Arrivals, Problem and Settled,
// which do no I/O.
type Tracker struct {
	opts   Options
	facts  atomic.Pointer[source.Facts]
	latest atomic.Pointer[snapshot]
	wake   beat.Alarm

	// Only the agent's loop reads and writes these.
	shown     *snapshot
	releasing []string

	// Only the goroutine of Run reads and writes these.
	volumes   []*trackedVolume
	refreshed bool // the kubelet's folders have been read at least once
	lookups   lookups
	examiner  *evidence.Examiner
	// examining is the batch that is being examined, if any. It is sent on examined when it has been.
	examining     *batch
	examined      chan *batch
	preemptedLast bool          // the last batch was cancelled for a more urgent one
	lastTook      time.Duration // of the last batch that was not
	// guesses are the disks that the agent found attached at its start, and that may be volumes: see unclaimed.go.
	guesses       []guess
	searchedDisks bool
	times         phaseHistograms
	lastSaved     *[]savedVolume
	running       sync.WaitGroup
	nextLeftover  time.Time // when some pod's volume may next be left over

	// firstSawCluster is the time of the first pass that had the API server's pods.
	firstSawCluster time.Time
	// arrivals is nil until the cluster has been seen. arrived has the volumes that are ready for a pod that has yet to start.
	arrivals          map[arrivalKey]*arrival
	arrived           map[arrivalKey]bool
	arrivalTimes      phaseHistograms
	examiningArrivals bool
	examinedArrivals  chan *arrivalBatch
}

// snapshot is the immutable result of one pass.
type snapshot struct {
	volumes, arrivals []api.Volume
	arrivalTimes      phaseHistograms
	mounted           []mountedVolume
	times             phaseHistograms
	problem           string
	// settled is true when no request to the API server and no volume's first examination is outstanding.
	settled bool
}

// New returns a Tracker that reports the saved volumes until Run has made its first pass.
func New(opts Options) *Tracker {
	t := &Tracker{opts: opts, wake: make(beat.Alarm, 1), examiner: evidence.NewExaminer(opts.Host, opts.Kernel)}
	t.examined, t.examinedArrivals = make(chan *batch, 1), make(chan *arrivalBatch, 1)
	t.lookups = newLookups(opts.Client, t.wake.Ring)
	t.restore(time.Now())
	t.storeSnapshot(nil, false)
	t.shown = t.latest.Load()
	return t
}

// Update hands over the facts, and returns the volumes as of the latest pass.
func (t *Tracker) Update(node source.Facts) []api.Volume {
	last, latest := t.facts.Swap(&node), t.latest.Load()
	changed := last == nil || last.Mounts != node.Mounts || last.Cluster != node.Cluster || last.Kubelet.Root != node.Kubelet.Root
	if changed {
		t.wake.Ring()
	}
	if changed || latest != t.shown {
		t.shown, t.releasing = latest, releasing(latest.mounted, node)
	}
	return latest.volumes
}

// Releasing returns the mount points that must not be touched, since a call in flight would make
// their unmount fail.
func (t *Tracker) Releasing() []string { return t.releasing }

// ReleaseTimes returns how long healthy releases have taken.
func (t *Tracker) ReleaseTimes() []api.ReleaseTimes { return t.shown.times }

// Arrivals returns the volumes that pods wait for, and how long healthy arrivals have taken.
func (t *Tracker) Arrivals() ([]api.Volume, []api.ReleaseTimes) {
	return t.shown.arrivals, t.shown.arrivalTimes
}

// Problem says what could not be read. It is empty when all could.
func (t *Tracker) Problem() string { return t.shown.problem }

// Settled reports whether waiting a moment longer would tell no more.
func (t *Tracker) Settled() bool { return t.shown.settled }

// Run follows the volumes until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	defer t.running.Wait()
	t.running.Go(func() { t.lookups.Run(ctx) })
	started, next := time.Now(), time.Now().Add(busyInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case b := <-t.examined:
			t.storeEvidence(b)
		case b := <-t.examinedArrivals:
			t.storeArrivalEvidence(b)
		case <-t.wake:
		case <-time.After(min(time.Until(next), beat.Next(checkSizesEvery))):
			// This timer also fires between passes, to read the disks' sizes, since nothing announces a resize.
			if time.Now().Before(next) && !t.someDiskNeedsPass(t.facts.Load()) {
				continue
			}
		}
		pause := busyInterval
		// The first pass waits for the kubelet's root, and a short while for the cluster.
		node := t.facts.Load()
		knowsRoot := node != nil && node.Kubelet.Root != ""
		awaitsCluster := knowsRoot && !node.Cluster.Synced && t.opts.Client != nil && time.Since(started) <= syncTimeout
		if knowsRoot && !awaitsCluster {
			pause = t.pass(ctx, *node)
		}
		next = time.Now().Add(pause)
	}
}

// pass looks at every volume once, and returns how soon to look again.
func (t *Tracker) pass(ctx context.Context, node source.Facts) time.Duration {
	node.Now = time.Now()
	refreshErr := t.refresh(node)
	t.findUnclaimed(ctx, node)
	wanted := wantedClaims(node.Cluster, node.Now) // the claims that the node's pods need
	unmatchedClaim := t.nameVolumes(node, wanted)
	for _, vol := range t.volumes {
		claimed := wanted[vol.claimName()]
		t.endWaitForPod(node, vol, claimed)
		// While a starting pod's claim has no known volume, any nameless volume may be it, and is taken to be needed.
		// That is not so for one whose release has begun: a mere guess must not call a release off.
		mayBeClaimed := unmatchedClaim && !vol.pending() && vol.unnamedAndUnpublished()
		t.advance(node, vol, claimed || mayBeClaimed)
		t.reportHungExamination(node.Now, vol)
		vol.updateVerdict(node.Now, t.opts.StuckAfter)
		t.postStuckEvent(node, vol)
	}
	// A volume that has left is forgotten once neither the Node's status nor an empty folder names it.
	t.volumes = slices.DeleteFunc(t.volumes, func(vol *trackedVolume) bool {
		return vol.phase == phaseGone && !vol.attached && len(vol.onNode.Publications) == 0 && vol.onNode.Staging.Path == ""
	})
	t.examineDue(ctx, node)
	t.followArrivals(ctx, node)
	fetching, lookupErr := t.lookups.Prune(node.Now)
	err := cmp.Or(refreshErr, lookupErr)
	awaitsFirstExamination := func(vol *trackedVolume) bool {
		return vol.examined.IsZero() && vol.needsExamination(node.Now, t.opts.StuckAfter)
	}
	settled := !fetching && !t.examiningArrivals && !slices.ContainsFunc(t.volumes, awaitsFirstExamination)
	t.storeSnapshot(err, settled)
	t.save()
	return t.pause(node, err != nil)
}

// pause returns the time until the next pass: no later than a release, an arrival, an examination or a pod's grace period needs one.
func (t *Tracker) pause(node source.Facts, retrying bool) time.Duration {
	pause := idleInterval
	if retrying {
		pause = retryInterval
	}
	if !t.nextLeftover.IsZero() {
		pause = min(pause, t.nextLeftover.Sub(node.Now))
	}
	for _, a := range t.arrivals {
		pause = min(pause, passSpacing.of(node.Now.Sub(a.progressAt)))
	}
	for _, vol := range t.volumes {
		if vol.pending() || !vol.awaitsPodSince.IsZero() { // The wait for a pod has no progressAt, so it gets the longest spacing.
			pause = min(pause, passSpacing.of(node.Now.Sub(vol.progressAt)))
		}
		if until := vol.due.Sub(node.Now); until > 0 {
			pause = min(pause, until)
		}
		for _, uid := range vol.onNode.PodUIDs() {
			if pod := node.Cluster.Pods[types.UID(uid)]; pod != nil && pod.DeletionTimestamp != nil && !podDone(pod, node.Now) {
				pause = min(pause, pod.DeletionTimestamp.Sub(node.Now))
			}
		}
	}
	return pause
}

// storeSnapshot makes the snapshot that the next Update returns.
func (t *Tracker) storeSnapshot(problem error, settled bool) {
	s := &snapshot{volumes: []api.Volume{}, arrivals: t.shownArrivals(), arrivalTimes: t.arrivalTimes, times: t.times, settled: settled}
	if problem != nil {
		s.problem = problem.Error()
	}
	for _, vol := range t.volumes {
		if !vol.hidden() {
			s.volumes, s.mounted = append(s.volumes, vol.entry()), append(s.mounted, mountedVolume{vol.onNode, vol.pending()})
		}
	}
	slices.SortStableFunc(s.volumes, func(a, b api.Volume) int { return cmp.Compare(a.Name(), b.Name()) })
	t.latest.Store(s)
}
