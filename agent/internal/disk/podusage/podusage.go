// Package podusage finds the folders in which each pod uses a disk, has them measured, and joins the
// numbers into the report's pods. It needs no API server: that only adds the limits.
//
// Tracker.Run searches for the folders (find.go, layers.go, runtimes.go) and hands them to
// package usage to measure. Tracker.Update turns the latest measurements into pods (join.go, rates.go,
// limits.go, memory.go), and adds what they have written elsewhere (outside.go, growing.go).
package podusage

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/usage"
)

const (
	// A container that starts changes the mount table, which brings a search at once. For what comes or
	// goes without a mount, two folders' times are checked every checkEvery, and a full search is made
	// every searchEvery in any case.
	checkEvery  = time.Second
	searchEvery = time.Minute
	// searchGap is the least time between two searches.
	searchGap = 200 * time.Millisecond
	// A new pod's folders appear one by one, so searches go on for settleFor after a change.
	settleFor = 3 * time.Second
)

// Options configures a Tracker.
type Options struct {
	Host    stats.Host
	Log     *slog.Logger
	Cgroups *kubelet.Cgroups
	// Walk measures with cAdvisor's walker instead of following changes.
	Walk bool
	// Changed is usage.Options.Changed.
	Changed func(device stats.Device, folder string, names []string)
}

// Tracker follows every pod's use of the node's disks.
type Tracker struct {
	options     Options
	podOf       func(pid int) (string, bool)
	hostMounts  string
	wake        beat.Alarm
	input       atomic.Pointer[input]
	found       atomic.Pointer[found]
	cluster     atomic.Pointer[kube.View]
	corrections atomic.Pointer[Corrections]

	// Only the goroutine that calls Update uses these. walkReason is the last one that was logged.
	joiner     joiner
	walkReason string
}

// input is what a search starts from.
type input struct {
	mounts  *stats.Table
	layout  kubelet.Layout
	runtime *cri.Client
	// since is when any of these last changed.
	since time.Time
}

// found is the result of a search. It is immutable.
type found struct {
	at     time.Time
	pods   []pod
	all    []Tree
	trees  *usage.Tracker
	memory map[string]memorySample
}

// New returns a Tracker that does nothing until Run is called.
func New(options Options) *Tracker {
	return &Tracker{options: options, podOf: options.Cgroups.PodOf, hostMounts: options.Cgroups.Kernel.Process(1, "mountinfo"), wake: make(beat.Alarm, 1)}
}

// Run searches for pods' folders and measures them until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	trees := usage.Start(ctx, usage.Options{Host: t.options.Host, Walk: t.options.Walk, Owner: t.podOf, Changed: t.options.Changed})
	finder := finder{
		host: t.options.Host, cgroups: t.options.Cgroups, layers: map[string]layer{},
		containerd: newContainerd(t.options.Host, t.options.Log, t.wake.Ring), crio: crio{hostMounts: t.hostMounts},
	}
	var listing sync.WaitGroup
	defer listing.Wait()
	listing.Go(func() { finder.containerd.exited.Run(ctx) })
	var searchedAt, changedAt time.Time
	for {
		woken := false
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
			woken = true
			time.Sleep(time.Until(searchedAt.Add(searchGap)))
		case <-time.After(beat.Next(checkEvery)):
		}
		in, now := t.input.Load(), time.Now()
		if in == nil || in.layout.Root == "" {
			continue
		}
		if finder.changed(*in) {
			changedAt = now
		}
		exited := finder.containerd.layers(*in)
		next := found{at: now, trees: trees}
		if woken || now.Sub(changedAt) < settleFor || now.Sub(searchedAt) >= searchEvery {
			next.pods, searchedAt = finder.search(*in, exited), now
			next.all = treesOf(next.pods)
			trees.Set(in.mounts, roots(next.all), nodeFolders(*in, next.pods)...)
		} else {
			next.pods, next.all = t.found.Load().pods, t.found.Load().all
		}
		next.memory = sampleMemory(t.options.Host, next.pods, t.cluster.Load())
		t.found.Store(&next)
	}
}

func roots(trees []Tree) []usage.Root {
	all := make([]usage.Root, len(trees))
	for i, tree := range trees {
		all[i] = tree.Root
	}
	return all
}

// nodeFolders returns the folders on whose filesystems growth outside the pods is traced too. A machine with neither pods
// nor a runtime has none, since there is nobody to tell apart from the host.
func nodeFolders(in input, pods []pod) []string {
	if len(pods) == 0 && in.runtime == nil {
		return nil
	}
	return in.layout.Folders()
}

// CatchUp is usage.Tracker.CatchUp.
func (t *Tracker) CatchUp(ctx context.Context) {
	if latest := t.found.Load(); latest != nil {
		latest.trees.CatchUp(ctx)
	}
}

// Update returns the latest numbers. It does no I/O.
func (t *Tracker) Update(node source.Facts) ([]api.Pod, api.Usage) {
	t.cluster.Store(node.Cluster)
	if last, k := t.input.Load(), node.Kubelet; last == nil || *last != (input{node.Mounts, k.Layout, k.Runtime, last.since}) {
		t.input.Store(&input{node.Mounts, k.Layout, k.Runtime, time.Now()})
		t.wake.Ring()
	}
	latest := t.found.Load()
	if latest == nil {
		return []api.Pod{}, api.Usage{}
	}
	t.joiner.corrections = ptr.Deref(t.corrections.Load(), Corrections{})
	pods, summary := t.joiner.join(node, latest, t.options.Walk)
	if summary.Reason != t.walkReason && summary.Reason != "" {
		t.options.Log.Info("Measuring pods by walks", "reason", summary.Reason)
	}
	t.walkReason = summary.Reason
	return pods, summary
}

// Remeasure has a pod measured again, ahead of other work. That is done when the pod's Time is later
// than the call. It never blocks, and any goroutine may call it.
func (t *Tracker) Remeasure(uid string) {
	latest := t.found.Load()
	if latest == nil {
		return
	}
	var paths []string
	for _, tree := range latest.all {
		if tree.PodUID == uid {
			paths = append(paths, tree.Path)
		}
	}
	latest.trees.Refresh(paths...)
}
