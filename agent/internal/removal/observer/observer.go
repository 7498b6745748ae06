package observer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/leases"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

const (
	// viewInterval is how often the view is made. A large cluster changes too often to make one at each change.
	viewInterval = 500 * time.Millisecond
	// kubeletRenewal is how often a kubelet renews its lease, so a longer loss of contact could hide a renewal.
	kubeletRenewal = 10 * time.Second
	// maxViewAge is the age of the view at which the observer's health check fails.
	maxViewAge = time.Minute
)

// Settings decide what the view says.
type Settings struct {
	Blockers blockers.Rules
	Leases   leases.Policy
	// StuckAfter is how long a volume may wait to leave a node.
	StuckAfter time.Duration
}

// Look returns the view of one instant. It fails only if the nodes cannot be listed.
func Look(ctx context.Context, client *apiclient.Client, s Settings) (*api.Cluster, error) {
	// The leases are judged as of before they were read, however long the pods take to list.
	started := time.Now()
	feeds := newSources(client, s.Blockers, nil)
	feeds.each(func(f feed) { f.Load(ctx) })
	o := feeds.read()
	if o.nodesErr != nil {
		return nil, o.nodesErr
	}
	byStamp := func(lease *leases.Lease, _ leases.Status) leases.Status { return s.Leases.ByStamp(lease, started) }
	return &nextView(new(View), s, o, byStamp, time.Now()).Cluster, nil
}

// Observer keeps the view up to date.
type Observer struct {
	client   *apiclient.Client
	settings Settings
	log      *slog.Logger
	sources  *sources
	contact  contact
	view     atomic.Pointer[View]
}

// New returns an Observer whose view lacks everything until it runs.
func New(client *apiclient.Client, s Settings, log *slog.Logger) *Observer {
	// A loss of contact (contact.go) must be noticed well before it could make a lease look expired, hence a third.
	o := &Observer{client: client, settings: s, log: log, contact: contact{maxGap: min(kubeletRenewal, s.Leases.Expiry/3)}}
	o.sources = newSources(client, s.Blockers, func() { o.contact.confirm(time.Now()) })
	o.view.Store(nextView(new(View), s, o.sources.read(), nil, time.Now()))
	return o
}

// View returns the latest view.
func (o *Observer) View() *View { return o.view.Load() }

// Cluster returns the public part of the latest view, which must not be modified.
func (o *Observer) Cluster() *api.Cluster { return &o.view.Load().Cluster }

// Healthy returns an error if views are no longer being made.
func (o *Observer) Healthy() error {
	if time.Since(o.Cluster().Time) > maxViewAge {
		return errors.New("the observer's loop has stopped")
	}
	return nil
}

// Ready returns an error while the nodes cannot be read. Anybody may ask, so the cause is only in the log.
func (o *Observer) Ready() error {
	if o.View().nodesErr != nil {
		return errors.New("the nodes cannot be read")
	}
	return nil
}

// Run watches the cluster until ctx ends.
func (o *Observer) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { o.sources.each(func(f feed) { f.Run(ctx) }) })
	running.Go(func() {
		o.contact.probe(ctx, o.client.Leases(corev1.NamespaceNodeLease), o.sources.leases)
	})
	wait.NonSlidingUntil(o.step, viewInterval, ctx.Done())
}

// step makes the next view.
func (o *Observer) step() {
	// The span of contact is read first, so that the objects are at least as new as its end.
	span, lost := o.contact.current(time.Now())
	objects := o.sources.read()
	// Renewals before the latest list of the leases may have been missed.
	if listed := o.sources.leases.Listed(); listed.After(span.From) {
		span.From = listed
	}
	if lost != nil && objects.leasesErr == nil {
		// A connection that has silently broken stalls all of the watches, not only that of the leases.
		objects.nodesErr, objects.leasesErr = lost, lost
		objects.volumesErr, objects.blockersErr = cmp.Or(objects.volumesErr, lost), cmp.Or(objects.blockersErr, lost)
	}
	byWatch := func(lease *leases.Lease, before leases.Status) leases.Status {
		return o.settings.Leases.ByWatch(lease, before, span)
	}
	before := o.view.Load()
	next := nextView(before, o.settings, objects, byWatch, time.Now())
	o.view.Store(next)
	o.logChanges(before, next)
}

func (o *Observer) logChanges(before, next *View) {
	for _, m := range next.Missing {
		if !slices.Contains(before.Missing, m) {
			o.log.Warn("Part of the view is missing", "part", m.Source, "reason", m.Reason)
		}
	}
	for _, m := range before.Missing {
		if !next.Lacks(m.Source) {
			o.log.Info("Part of the view is complete", "part", m.Source)
		}
	}
	if next.Verdict == "" {
		return
	}
	if next.Verdict != before.Verdict {
		o.log.Info("Lease verdict", "verdict", next.Verdict)
	}
	for _, node := range next.Nodes {
		if was := before.node(node.Name); node.Lease == api.LeaseExpired && (was.Lease != node.Lease || was.Action != node.Action) {
			o.log.Info("Expired node", "node", node.Name, "action", node.Action,
				"unhealthy", node.Unhealthy, "historyMissing", node.HistoryMissing)
		}
	}
}
