package stats

import (
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
)

// State says how far a filesystem's sample can be trusted.
type State string

// The states of a filesystem.
const (
	// Fresh is a sample within its age limit.
	Fresh State = "Fresh"
	// Stale is an older one.
	Stale State = "Stale"
	// Hung is a filesystem that does not answer, or whose disk has stalled.
	Hung State = "Hung"
	// Failed is one whose last probe gave an error, or that has no fresh sample because the helper process fails.
	Failed State = "Error"
	// Unprobed is one that may not be probed, or has not answered its first probe yet.
	Unprobed State = "Unprobed"
)

// FirstProbePending is the Detail of a filesystem that is Pending.
const FirstProbePending = "its first probe has not returned yet"

// Filesystem is what is known of one filesystem.
type Filesystem struct {
	// Mount is the mount that names the filesystem, of the several that it may have.
	Mount Mount
	State State
	// Detail explains any state but Fresh.
	Detail string
	// Pending is true when it is Unprobed only because its first probe has not returned yet.
	Pending bool
	// FaultKind is how it has failed, and Fault says so in words. Both are empty when it has not.
	FaultKind FaultKind
	Fault     string
	// Stall is nil unless its disk has stalled.
	Stall *Stall
	// Space is its last good sample, whatever the state. SampleFresh is true if that is within its age limit, as it
	// can be for one that is Hung by a Stall.
	Space       Space
	SampleFresh bool
	// Folders lists the folders of Focus.Fast that are on the filesystem.
	Folders []string
}

// hungAfter is how long a probe may go unanswered.
const hungAfter = 3 * time.Second

// target is the Sampler's record of one filesystem: how it is to be probed (a probe is one call of statfs), and what
// the probes have shown. probes.go fills it in.
type target struct {
	choice
	// due is when the next probe may start.
	due time.Time
	// started is when the outstanding probe began. It is zero while there is none.
	started time.Time
	// answered holds the start of the last probe that has returned. Sampler.CatchUp waits on it.
	answered *beat.Mark
	// hungSince keeps the filesystem Hung after a probe that hung has ended with no answer, as when its helper process
	// was killed. It is the start of that probe. The next answer clears it.
	hungSince time.Time
	// space is from the last probe that succeeded.
	space Space
	// err is from the last probe that was answered. helperErr is why the helper process could not make those since.
	err, helperErr error

	// fault is how the filesystem has failed, if it has. faultChecked is when that was last looked for.
	fault        fault
	faultChecked time.Time
	// queue takes the place of probes for a FUSE mount that is not probed (fusequeue.go).
	queue fuseQueue
}

// status returns what is known of the filesystem at now. skipped says why it is not probed, if it is not.
func (t *target) status(now time.Time, maxAge time.Duration, skipped string, stall *Stall) Filesystem {
	fs := Filesystem{Mount: t.shown, State: Fresh, FaultKind: t.fault.kind, Fault: t.fault.text, Stall: stall, Space: t.space, Folders: t.fast}
	older := func(since time.Time, limit time.Duration) bool { return !since.IsZero() && now.Sub(since) > limit }
	unsampled, stale := t.space.Time.IsZero(), older(t.space.Time, maxAge)
	switch {
	case older(t.started, hungAfter), older(t.hungSince, hungAfter):
		fs.State, fs.Detail = Hung, "a probe has had no answer"
	case skipped != "" && older(t.queue.stuckSince, queueHungAfter):
		fs.State, fs.Detail = Hung, fmt.Sprintf("its FUSE daemon leaves %d requests unanswered", t.queue.waiting)
	case t.err != nil:
		fs.State, fs.Detail = Failed, t.err.Error()
	case skipped != "":
		fs.State, fs.Detail = Unprobed, skipped
	case t.helperErr != nil && (unsampled || stale):
		fs.State, fs.Detail = Failed, t.helperErr.Error()
	case unsampled:
		fs.State, fs.Detail, fs.Pending = Unprobed, FirstProbePending, true
	case stale:
		fs.State, fs.Detail = Stale, "its last sample is older than "+maxAge.String()
	}
	fs.SampleFresh = fs.State == Fresh
	if stall != nil && stall.Duration >= stallHungAfter {
		fs.State, fs.Detail = Hung, "its I/O has stalled: "+stall.Reason
	}
	return fs
}
