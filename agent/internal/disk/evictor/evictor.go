package evictor

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/writecap"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/records"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// patience is how long the planner waits for better numbers before it evicts a pod at rest.
	patience = 5 * time.Second
	// reclaimTimeout is how long after a pod has stopped its space may take to come back.
	reclaimTimeout = 30 * time.Second
	// requestTimeout bounds each call to the API server or the runtime.
	requestTimeout = 5 * time.Second
	// remeasureEvery spaces the requests to measure one pod while the plan waits for its numbers.
	remeasureEvery = time.Second
	// lookupMemory is how long a look-up, and its failure, is remembered after the plan last needed it.
	lookupMemory = time.Minute
)

// Options configures an Evictor.
type Options struct {
	Mode api.EvictionMode
	// Hard, unless it is nil, takes the place of the kubelet's hard thresholds.
	Hard                            eviction.Thresholds
	Margin                          eviction.Amount
	Horizon, MaxGrace, MaxSampleAge time.Duration
	// Limit is the most evictions in limitWindow.
	Limit int
	// Namespaces, unless it is empty, has the only ones whose pods may be evicted or capped.
	Namespaces []string
	// Reclaim allows the removal of unused images and dead containers, and CapWrites the refusal of a pod's writes.
	// Capper is nil unless caps are really made, which takes enforce mode.
	Reclaim, CapWrites bool
	Capper             Capper

	Host   stats.Host
	Log    *slog.Logger
	Store  *store.Store
	Client *apiclient.Client
	Emit   func(kube.Event)
	// Recorded, unless it is nil, is given each record that is made or changed. It never blocks.
	Recorded func(records.Record)
	// Remeasure asks for a new sample of a pod, and never blocks.
	Remeasure func(uid string)
}

// Evictor makes a plan on each tick of the agent's loop, and in enforce mode carries it out. Update must be called from
// one goroutine. It does no I/O: the helpers do that on goroutines of their own, which Run starts.
type Evictor struct {
	options  Options
	settings eviction.Settings
	clock    clock

	// The helpers.
	budgets   *lookup.Cache[string, []budget] // lists each namespace's disruption budgets
	actor     *actor                          // evicts
	sweeper   *sweeper                        // removes a victim's exited containers
	collector *collector                      // counts and removes unused images and dead containers
	journal   *journal                        // logs, saves and posts decisions

	// What the planner's facts are made from.
	pods       podList                 // what the API server says of each pod
	meter      meter                   // how each pod's usage changes
	diskSeries map[diskKey]*diskSeries // how each disk fills

	// memory is what the last plan handed on to the next.
	memory     eviction.Memory
	isWatching bool
	// remeasuredAt holds when each pod that the plan waits for was last sent to be measured.
	remeasuredAt map[string]time.Time

	// The state of the caps on pods' writes (caps.go). capper is the Capper's state at the start of the tick.
	capper      writecap.State
	capFailures map[writecap.Target]capFailure
	// inForce has since when each cap was in force at the last tick, and lapse is the last break in one.
	inForce map[writecap.Target]time.Time
	lapse   capFailure

	// report is updated on each tick, and keeps the totals.
	report api.Eviction
	losses losses
	// rejected holds the samples that the last plan refused, so that none is counted twice.
	rejected map[eviction.Rejection]bool
}

// New returns an Evictor. In enforce mode it carries on from the state that the last agent saved.
func New(options Options) *Evictor {
	var last saved
	if options.Mode == api.EvictionEnforce {
		last = load(options)
	}
	return &Evictor{
		options: options, memory: last.Memory, capFailures: map[writecap.Target]capFailure{},
		settings: eviction.Settings{
			MaxSampleAge: options.MaxSampleAge, Horizon: options.Horizon, MaxGrace: options.MaxGrace,
			Patience: patience, ReclaimTimeout: reclaimTimeout,
		},
		clock:   clock{start: time.Now()},
		report:  api.Eviction{Mode: options.Mode, Decision: string(eviction.None), Problem: tinyLine(options.Hard)},
		budgets: newBudgets(options.Client),
		actor: &actor{
			options: options, history: last.History, tainter: newTainter(options, last.History),
			todo: make(chan attempt, 1), done: make(chan attempt, 1),
		},
		sweeper: newSweeper(options.Log), journal: newJournal(options), collector: newCollector(options),
	}
}

// Run does the Evictor's I/O until ctx ends.
func (e *Evictor) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range []func(context.Context){e.budgets.Run, e.actor.run, e.actor.tainter.run, e.sweeper.run, e.journal.run, e.collector.run} {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

// Update makes the plan for one tick. It does no I/O.
func (e *Evictor) Update(node source.Facts, report *api.Report) api.Eviction {
	e.report.Paused, e.report.Tainted = node.Cluster.Paused(), HasTaint(node.Cluster.Node)
	if e.options.Mode == api.EvictionOff {
		e.actor.tainter.update(node, false) // This lifts a taint that an earlier, enforcing agent has left.
		return e.report
	}

	// 1. Take in what has happened since the last tick.
	e.collectOutcome()
	e.collector.update(report.Disks, node.Now, &e.report.Totals)
	if words := e.collector.summarizeRemovals(node.Now); words != "" {
		e.report.Reclaimed = &api.Note{Time: node.Now, Text: words}
		e.options.Emit(kube.Event{Reason: "Reclaimed", Message: words})
	}
	e.readCapper(node.Now)
	e.sweeper.update(node, report.Pods)
	for _, pod := range e.pods.update(node, report.Pods) {
		e.journal.kubeletEvicted(pod, node.Now, &e.report.Totals)
		e.losses.add(pod, "kubelet", node.Now)
	}

	// 2. Decide. The record keeps the planner's whole input, so that the decision can be replayed.
	f, imagesProblem := e.factsOf(node, report)
	record := records.Record{
		Kind: records.Kind, Version: formats.Record.Version(), Node: node.Name, Mode: string(e.options.Mode),
		Time: node.Now, Facts: f, Memory: e.memory,
	}
	record.Plan, e.memory = eviction.Decide(f, e.memory)
	plan := record.Plan
	if len(plan.Victims) > 0 {
		record.Workload = string(kube.WorkloadOf(e.pods.byUID[plan.Victims[0].UID].object))
	}

	// 3. Ask for what the plan is waiting for, carry it out, and report it.
	e.journal.followEpisode(plan, node.Now)
	isPastLine := plan.Pressure != nil && !plan.Pressure.Early
	e.actor.tainter.update(node, isPastLine)
	e.remeasure(plan.Measure, node.Now)
	e.lookUpBudgets(plan)
	e.countRejected(plan.Rejected)
	e.describe(node, plan, report, imagesProblem)
	if e.options.Mode == api.EvictionEnforce {
		e.act(node, report, record)
	}
	e.journal.announceNews(record)
	e.report.Lost = e.losses.update(plan, node.Now)
	e.report.Recent, e.report.CannotHelp = e.journal.recent, e.journal.cannotHelp
	return e.report
}

// Watching reports whether a disk is near its line, so that the plan needs fresh numbers of everything.
func (e *Evictor) Watching() bool { return e.isWatching }

// Busy reports whether the plan waits for something, or an act has yet to end. It then needs frequent ticks, though no disk moves.
func (e *Evictor) Busy() bool {
	isSettled := e.report.Decision == string(eviction.None) || e.report.Decision == string(eviction.Futile)
	isDeciding := e.Watching() && !isSettled
	return isDeciding || e.memory.Awaits() || len(e.report.Capped) > 0
}

// act carries a plan out. It only hands the work to the helpers, and so does not block.
func (e *Evictor) act(node source.Facts, report *api.Report, record records.Record) {
	f, plan := record.Facts, record.Plan
	for _, disk := range append([]eviction.Plan{plan}, plan.Others...) {
		if disk.Reclaim {
			e.collector.begin(disk.Pressure.Disk, node, report)
		}
	}
	e.memory = e.memory.WithCap(f, plan)
	capped := e.holdCaps(node)
	e.report.Totals.Caps += e.journal.announceCaps(capped, record, e.pods.byUID)
	e.report.Capped = nil
	for _, pod := range capped {
		e.report.Capped = append(e.report.Capped, pod.Name)
	}
	e.report.Capped = slices.Compact(e.report.Capped)
	if plan.Decision == eviction.Evict {
		e.actor.begin(record, node, e.pods.byUID[plan.Victims[0].UID])
		e.memory = e.memory.Evicted(f, plan)
	}
}

// lookUpBudgets keeps the disruption budgets fresh for the pods that are chosen or capped.
func (e *Evictor) lookUpBudgets(plan eviction.Plan) {
	lookUp := func(uid string) {
		if pod := e.pods.byUID[uid].object; pod != nil && e.options.Client != nil {
			e.budgets.Get(pod.Namespace, budgetsRefresh)
		}
	}
	for _, disk := range append([]eviction.Plan{plan}, plan.Others...) {
		for _, chosen := range records.Chosen(disk) {
			lookUp(chosen.UID)
		}
	}
	for _, capped := range e.memory.Capped() {
		lookUp(capped.UID)
	}
}

// collectOutcome counts and announces the eviction that the API server has answered since the last tick, if any.
func (e *Evictor) collectOutcome() {
	done, finished := e.actor.finished()
	if !finished {
		return
	}
	if done.record.Evicted {
		e.report.Totals.Evictions++
		e.sweeper.add(done.victim.pod.UID)
		e.losses.add(done.victim.object, "plimsoll", done.record.Time)
	} else {
		e.report.Totals.Failures++
	}
	if done.podStays {
		e.memory = e.memory.Refused()
	}
	e.journal.announceEviction(done.record, done.victim.object)
}

// remeasure asks for new samples of the pods that the plan waits for.
func (e *Evictor) remeasure(uids []string, now time.Time) {
	asked := make(map[string]time.Time, len(uids))
	for _, uid := range uids {
		asked[uid] = e.remeasuredAt[uid]
		if now.Sub(asked[uid]) >= remeasureEvery {
			asked[uid] = now
			e.options.Remeasure(uid)
		}
	}
	e.remeasuredAt = asked
}
