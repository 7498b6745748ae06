package ledger

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// This file has the goroutine that keeps the owners.Map, which says whose each folder is, up to date. One round of it
// is a gathering: it looks for the pods' folders and the claims, and makes a new Map if those or any other source have
// changed. It sleeps until the agent's loop, a helper goroutine, a reader or its own timer wakes it.

const (
	// gatherGap is the least time between two gatherings, and askGap between two that only a reader asks for.
	gatherGap, askGap = 200 * time.Millisecond, 500 * time.Millisecond
	// A new pod's folders appear one by one, so searches go on for settleFor after a change, settleEvery apart.
	settleFor, settleEvery = 3 * time.Second, time.Second
	// A folder becomes a suspected orphan only after nothing has referred to it for some seconds. suspectEvery is how
	// often a Map is made while such a wait is running.
	suspectEvery = 2 * time.Second
	// Some changes show nowhere, such as that of a link in a hostPath. So a gathering reads everything again if that
	// was last done refreshAfter ago. No timer is set for it: it waits for the next gathering.
	refreshAfter = time.Minute
)

// gathered is the result of a gathering. It is immutable.
type gathered struct {
	at      time.Time
	owners  *owners.Map
	runtime runtimeState
	memory  map[string]podfolders.MemorySample
}

// gatherer finds out whose each folder is, and tells the accounts what to measure.
type gatherer struct {
	options      Options
	accounts     *account.Accounts
	finder       *podfolders.Finder
	memory       podfolders.MemorySampler
	runtime      *runtimeWatcher
	claims       *claims
	investigator *investigator

	// In: the loop's facts, the folders that may be volumes, and word that the finder has learnt something.
	input         atomic.Pointer[input]
	volumeFolders atomic.Pointer[[]string]
	finderLearnt  atomic.Bool
	wake          beat.Alarm
	// Out: the result, and the start of the last gathering that has ended.
	result atomic.Pointer[gathered]
	done   beat.Mark

	// Only run's goroutine uses the rest.
	// search is the input of the search for pods' folders, and pods what it found at searchedAt. changedAt is the last sign that
	// pods have come or gone, after which the search is repeated for settleFor.
	search                podfolders.Input
	pods                  []podfolders.Pod
	searchedAt, changedAt time.Time
	mapped                mapSources
	// plans is what the accounts were last told to measure.
	plans map[stats.Device]*account.Plan
}

// mapSources is what the last Map was made from, and when.
type mapSources struct {
	at      time.Time
	input   *input
	runtime runtimeState
	// answered is true if the API server and the runtime were both answering.
	answered bool
	evidence *owners.Evidence
}

func newGatherer(options Options, accounts *account.Accounts) *gatherer {
	g := &gatherer{options: options, accounts: accounts, wake: make(beat.Alarm, 1), investigator: newInvestigator(options)}
	g.finder = podfolders.New(options.Host, options.Cgroups, options.Log, func() { g.finderLearnt.Store(true); g.wake.Ring() })
	g.runtime, g.claims = newRuntimeWatcher(options), newClaims(options, g.wake.Ring)
	g.volumeFolders.Store(new([]string))
	return g
}

// handOver takes a tick's facts, and starts a gathering if they have news.
func (g *gatherer) handOver(in *input) {
	last := g.input.Swap(in)
	if in.movesPodsSince(last) {
		g.runtime.ask(true)
	}
	if in.hasNewsSince(last) {
		g.wake.Ring()
	}
}

// askAbout takes the folders whose names may be those of PersistentVolumes.
func (g *gatherer) askAbout(folders []string) {
	if before := g.volumeFolders.Swap(&folders); !slices.Equal(*before, folders) {
		g.claims.mustUpdate.Store(true)
		g.wake.Ring()
	}
}

// ask starts a gathering unless there was one a moment ago, and returns the function that waits for it.
func (g *gatherer) ask() (await func(context.Context)) {
	since := time.Now().Add(-askGap)
	if !g.done.Reached(since) {
		g.wake.Ring()
	}
	return func(ctx context.Context) { g.done.Wait(ctx, since) }
}

func (g *gatherer) run(ctx context.Context) {
	g.claims.restore()
	for next := (time.Time{}); g.wake.SleepUntil(ctx, next); {
		started := time.Now()
		if in := g.input.Load(); in != nil && in.Kubelet.Root != "" {
			next = g.gather(in, started)
		}
		g.done.Set(started)
		if madeAMap := g.mapped.at.Equal(started); madeAMap {
			beat.Sleep(ctx, time.Until(started.Add(gatherGap)))
		}
	}
}

// gather makes a new Map if anything that it is made from has changed. It returns when to gather next, or the zero time.
func (g *gatherer) gather(in *input, now time.Time) (next time.Time) {
	last, runtime, evidence := g.result.Load(), g.runtime.latest(), g.investigator.latest.Load()
	was := g.mapped
	answered := in.Cluster.Current() && runtime.inventory != nil && runtime.err == nil && !g.runtime.isSilent()
	podsChanged, claimsChanged := g.findPods(in, now), g.claims.update(in, *g.volumeFolders.Load())
	sourcesChanged := in.hasNewsSince(was.input) || runtime.inventory != was.runtime.inventory || answered != was.answered || evidence != was.evidence
	// Every gathering restarts the timer. Say one comes for another reason 1.9 s after the last Map. If it made no Map,
	// the next would come at 3.9 s in place of 2 s. So any gathering after half of suspectEvery makes one.
	isDueForSuspect := last != nil && last.owners.AwaitsSuspect && now.Sub(was.at) >= suspectEvery/2
	isDue := isDueForSuspect || now.Sub(was.at) >= refreshAfter

	result := &gathered{at: now, runtime: runtime, memory: g.memory.Sample(g.options.Host, g.pods, in.Cluster)}
	if podsChanged || claimsChanged || sourcesChanged || isDue {
		g.mapped = mapSources{now, in, runtime, answered, evidence}
		result.owners = owners.NewMap(g.describeNode(last))
		g.setPlans(result.owners.Plans())
	} else {
		result.owners = last.owners
	}
	g.result.Store(result)
	switch {
	case now.Sub(g.changedAt) < settleFor:
		return now.Add(settleEvery)
	case result.owners.AwaitsSuspect:
		g.runtime.ask(true)
		return now.Add(suspectEvery)
	}
	return time.Time{}
}

// findPods searches for the pods' folders if they may have changed, and reports whether they have.
func (g *gatherer) findPods(in *input, now time.Time) (changed bool) {
	if was := g.search; in.Mounts != was.Mounts || in.Kubelet.Layout != was.Layout || in.Kubelet.Runtime != was.Runtime {
		g.search = podfolders.Input{Mounts: in.Mounts, Layout: in.Kubelet.Layout, Runtime: in.Kubelet.Runtime, Since: now}
		g.changedAt = now
	}
	if g.finder.Changed(g.search) {
		g.changedAt = now
	}
	// The last timer is set just before settleFor ends, and so fires up to settleEvery after it. That one must still search.
	isSettling := now.Sub(g.changedAt) <= settleFor+settleEvery
	if learnt := g.finderLearnt.Swap(false); !learnt && !isSettling && now.Sub(g.searchedAt) < refreshAfter {
		return false
	}
	before := g.pods
	g.pods, g.searchedAt = g.finder.Search(g.search), now
	return !reflect.DeepEqual(before, g.pods)
}

// setPlans tells the accounts what to measure. A new plan costs an account work, so a plan that is equal to the last
// one is handed over as the same pointer.
func (g *gatherer) setPlans(plans map[stats.Device]*account.Plan) {
	for device, plan := range plans {
		if reflect.DeepEqual(plan, g.plans[device]) {
			plans[device] = g.plans[device]
		}
	}
	g.plans = plans
	g.accounts.Set(plans)
}
