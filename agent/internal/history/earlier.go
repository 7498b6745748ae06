package history

import (
	"context"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// This file picks up, at the start, what the previous agent on this node has left: unfinished incidents, and records of
// eviction decisions that are in no incident.

// resume reopens the incidents that the last agent left unfinished a short while ago. They stay interrupted unless their trouble is still there.
func (r *Recorder) resume(ctx context.Context, now time.Time) {
	for _, head := range r.archive.List() {
		if !head.Interrupted || now.Sub(head.LastSeen).Abs() > resumeWithin {
			continue
		}
		if incident, err := r.archive.readWhole(ctx, identityOf(head)); err == nil {
			r.mu.Lock()
			r.open[topic{head.Kind, head.Subject}] = &openIncident{Incident: incident}
			r.mu.Unlock()
		}
	}
}

// importRecords makes incidents from the saved records of eviction decisions that the history lacks, as when the
// previous agent kept no history. Those are the records from after its last incident of disk pressure, and from before
// this agent started.
func (r *Recorder) importRecords(earlier *store.Store, before time.Time) {
	var after time.Time
	for _, head := range r.archive.List() {
		if head.Kind == api.IncidentDiskPressure {
			after = latest(after, head.LastSeen)
		}
	}
	for record := range earlier.Records() {
		if record.Time.After(after) && record.Time.Before(before) {
			r.replay(record)
		}
	}
}

// replay adds one old record to the incident of disk pressure, as if the time were the record's. It leaves the incident
// ended, so the next record either rejoins it or begins a new one.
func (r *Recorder) replay(record records.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeFinished(record.Time)
	s := r.incidentOf(pressure, record.Time, record.Time)
	if len(s.Details.Notes) == 0 {
		s.note(record.Time, "No history was kept at the time. This is from the records of the decisions.")
	}
	s.addDecision(record)
	addFacts(&s.Details, record)
	for _, lost := range record.Kubelet {
		s.addLostPod(api.LostPod{Time: lost.Time, Pod: lost.Pod, By: "kubelet"})
		s.seeTrouble(lost.Time)
	}
	s.Ended = s.LastSeen
}
