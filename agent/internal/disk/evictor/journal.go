package evictor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// recentLength is how many decisions the report lists.
	recentLength = 5
	// maxQueuedRecords is how many records can wait for a slow disk. Further ones are dropped, so that the loop never waits.
	maxQueuedRecords = 32
	// A plan that flaps must not flood the API server with Events. After announceBurst, there is one every announceEvery.
	announceBurst, announceEvery = 20, 30 * time.Second
)

// journal announces decisions: each gets a log line, an Event and a saved record. episode.go says which are announced.
type journal struct {
	options Options
	// writes carries records to run, which saves them.
	writes chan records.Record
	// limiter applies to plans (see announceNews), and not to evictions and caps that were really made.
	limiter *rate.Limiter

	// recent is the latest announcements, oldest first. Published reports share it, so it is never modified in place.
	recent  []api.RecordedDecision
	episode episode
	// cannotHelp is the latest Futile or Blocked that was announced.
	cannotHelp *api.RecordedDecision
	// since has when each disk's present decision began, and capped the pods that were capped at the last tick.
	since  map[diskDecision]time.Time
	capped map[eviction.CappedPod]*corev1.Pod
}

func newJournal(options Options) *journal {
	return &journal{
		options: options, writes: make(chan records.Record, maxQueuedRecords),
		limiter: rate.NewLimiter(rate.Every(announceEvery), announceBurst),
		episode: episode{announced: map[news]bool{}, chosen: map[string]bool{}},
	}
}

// announce logs, saves and posts a decision on the Node.
func (j *journal) announce(record records.Record, event kube.Event) {
	plan := record.Plan
	event.Message = cmp.Or(event.Message, records.Summary(plan, record.Facts.Now))
	if record.Failure != "" {
		event.Message = text.Line(record.Failure) + "; " + event.Message
	}
	entry := api.RecordedDecision{
		Time: record.Time, Decision: string(plan.Decision), Victims: namesOf(plan.Victims),
		Evicted: record.Evicted, File: j.store(record),
	}
	switch {
	case record.Evicted:
		entry.Victims = entry.Victims[:1] // The others go only if a later plan names them.
	case len(record.Lifted) > 0:
		entry.Decision, entry.Victims = "CapLifted", nil
	case plan.Decision == eviction.Futile || plan.Decision == eviction.Blocked:
		j.cannotHelp = &api.RecordedDecision{Time: record.Time, Decision: entry.Decision}
	}
	j.recent = append(slices.Clone(j.recent[max(len(j.recent)-recentLength+1, 0):]), entry)
	if j.episode.first == nil && !isWait(plan.Decision) && plan.Pressure != nil {
		j.episode.first = &record
	}
	j.options.Log.Info("Eviction decision", "decision", plan.Decision, "mode", record.Mode, "victims", entry.Victims,
		"evicted", record.Evicted, "why", event.Message, "record", entry.File)
	j.options.Emit(event)
}

// store queues a record to be saved. It returns the file that the record will be in, or "" if there will be none.
func (j *journal) store(record records.Record) string {
	if j.options.Recorded != nil {
		j.options.Recorded(record)
	}
	if j.options.Store == nil {
		return ""
	}
	select {
	case j.writes <- record:
		return j.options.Store.RecordPath(record)
	default:
		return ""
	}
}

// run saves records until ctx has ended and none is queued.
func (j *journal) run(ctx context.Context) {
	for ctx.Err() == nil || len(j.writes) > 0 {
		select {
		case <-ctx.Done():
		case record := <-j.writes:
			if err := j.options.Store.SaveRecord(record); err != nil {
				j.options.Log.Warn("A decision has no record", "error", err)
			}
		}
	}
}
