package history

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file has the Recorder's answers to readers of the history. Each joins the saved incidents (archive.go) with
// copies of the open ones, which are newer. search.go has the questions that are put to all nodes at once.

// Problem says why incidents are not being saved, or is empty.
func (r *Recorder) Problem() string {
	if r == nil {
		return ""
	}
	return r.archive.Problem()
}

// Unread says what of the history's file could not be read, or is empty.
func (r *Recorder) Unread() string { return r.archive.Unread() }

// List returns the incidents without their details, the oldest first.
func (r *Recorder) List() []api.Incident {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.archive.listWith(r.snapshots())
}

// Incident returns the incident that has an ID, or for api.LastIncident the newest.
func (r *Recorder) Incident(ctx context.Context, id string) (api.Incident, error) {
	r.mu.Lock()
	open := r.snapshots()
	r.mu.Unlock()
	head, err := r.archive.find(r.archive.listWith(open), id)
	if err != nil {
		return head, err
	}
	return r.withDetails(ctx, head, open)
}

// withDetails returns the whole of a listed incident. open has the snapshots of those that can still change.
func (r *Recorder) withDetails(ctx context.Context, head api.Incident, open []api.Incident) (api.Incident, error) {
	if i := slices.IndexFunc(open, func(i api.Incident) bool { return identityOf(i) == identityOf(head) }); i >= 0 {
		return open[i], nil
	}
	return r.archive.readWhole(ctx, identityOf(head))
}
