package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// This file has slow releases examined. An examination (package evidence) scans every process on the node, which can
// take seconds. So it runs on a goroutine of its own, one at a time, for a batch of all the volumes that are due.
// Tracker.Run gives the finished batch to storeEvidence, and verdict.go draws the conclusions.
//
// The type diagnosis, in volume.go, describes the fields and their life cycle.

const (
	// firstExamination is how long a release stands still before it is examined. A healthy unmount takes less.
	firstExamination = time.Second
	// slowestStep is longer than a healthy release stands still: the kubelet reports every 10 s.
	slowestStep = 15 * time.Second
)

// examinationRest is the least time between two examinations of a volume: five times as long as the first took, within
// bounds. A volume can stay stuck for days, and scanning the processes must stay a small part of the node's work.
var examinationRest = spacing{factor: 5, shortest: 2 * time.Second, longest: time.Minute}

// batch is the volumes that are examined together, in one scan of the node's processes.
type batch struct {
	node    source.Facts
	volumes []*trackedVolume
	// fingerprints are those of the volumes when the batch started. A volume whose fingerprint differs from its entry
	// here has made progress since, so the batch's evidence on it is out of date.
	fingerprints []string
	cancel       context.CancelFunc
	// preempted is true once the batch has been cancelled in favour of a more urgent one.
	preempted bool

	found []causes.Evidence
	took  time.Duration
}

// needsExamination reports whether a release may have a cause to find. Every release waits a while for the cluster after
// its unmount, which alone is no reason to look.
func (vol *trackedVolume) needsExamination(now time.Time, stuckAfter time.Duration) bool {
	if !vol.pending() {
		return false
	}
	unstaging := vol.phase == api.PhaseUnstage && vol.toRelease.Staging.Path != ""
	unmounting := vol.phase == api.PhaseUnpublish || vol.toRelease.Mounted() || unstaging
	showsTrouble := vol.lingers || vol.attachmentLookup.attachment.DetachError != "" || vol.stuck
	return unmounting || showsTrouble || vol.overdue(now, stuckAfter)
}

// target describes the volume to the examiner.
func (vol *trackedVolume) target(now time.Time, stuckAfter time.Duration) evidence.Target {
	t := evidence.Target{
		Volume: vol.withNames(vol.toRelease), Storage: vol.Storage, Exclusive: vol.exclusive() && !vol.stillUsed, Pods: slices.Sorted(maps.Keys(vol.Pods)),
		Phase: vol.phase, Overdue: vol.overdue(now, stuckAfter), Unpublished: vol.Unpublished, Unlisted: vol.neverListed,
		Attachment: vol.attachmentLookup.attachment,
	}
	if err := vol.attachmentLookup.err; err != nil {
		t.Gaps = []causes.Gap{{Reason: fmt.Sprintf("The VolumeAttachment was not read: %v.", err), Hides: []api.Cause{api.CauseDetachFailing}}}
	}
	return t
}

// withNames returns v with the saved names, which the kubelet's folders may have lost.
func (vol *savedVolume) withNames(v kubelet.Volume) kubelet.Volume {
	v.PV, v.Driver, v.Handle, v.Block = cmp.Or(vol.PV, vol.Inline), vol.Driver, vol.Handle, vol.Block
	return v
}

// examineDue starts an examination of the volumes that are due for one, unless one is under way.
func (t *Tracker) examineDue(ctx context.Context, node source.Facts) {
	due := slices.DeleteFunc(slices.Clone(t.volumes), func(vol *trackedVolume) bool {
		return !vol.needsExamination(node.Now, t.opts.StuckAfter) || !vol.isDue(node.Now)
	})
	// Two batches in a row are never preempted, or a stream of new releases would keep the old ones from being examined.
	if b := t.examining; b != nil && !t.preemptedLast && b.shouldRestartFor(due, node.Now, t.lastTook) {
		b.preempted = true
		b.cancel()
	}
	if t.examining != nil || len(due) == 0 {
		return
	}
	b := &batch{node: node, volumes: due}
	var targets []evidence.Target
	for _, vol := range due {
		b.fingerprints, targets = append(b.fingerprints, vol.fingerprint), append(targets, vol.target(node.Now, t.opts.StuckAfter))
	}
	ctx, b.cancel = context.WithCancel(ctx)
	t.examining = b
	t.running.Go(func() {
		defer b.cancel()
		b.found = t.examiner.Examine(ctx, node, targets)
		b.took = time.Since(node.Now)
		t.examined <- b
	})
}

// shouldRestartFor reports whether to cancel the batch, so that the next can take in a due volume that has no evidence
// yet and would otherwise wait for this one to end. That is worth it if the batch only refreshes evidence that its
// volumes have already, or if it is less than halfway done, going by how long the last batch took.
func (b *batch) shouldRestartFor(due []*trackedVolume, now time.Time, lastTook time.Duration) bool {
	var gettingFirstEvidence []*trackedVolume
	for i, vol := range b.volumes {
		if vol.evidence == nil && vol.fingerprint == b.fingerprints[i] {
			gettingFirstEvidence = append(gettingFirstEvidence, vol)
		}
	}
	isLeftWaiting := func(vol *trackedVolume) bool {
		return vol.evidence == nil && !slices.Contains(gettingFirstEvidence, vol)
	}
	onlyRefreshes := len(gettingFirstEvidence) == 0
	isUnderHalfDone := now.Sub(b.node.Now) < lastTook/2
	return (isUnderHalfDone || onlyRefreshes) && slices.ContainsFunc(due, isLeftWaiting)
}

// reportHungExamination gives a volume empty evidence if an examination hangs, so that it can still become stuck.
func (t *Tracker) reportHungExamination(now time.Time, vol *trackedVolume) {
	if vol.pending() && vol.evidence == nil && t.examining != nil && now.Sub(t.examining.node.Now) > slowestStep {
		vol.evidence = &causes.Evidence{Phase: vol.phase, Gaps: []causes.Gap{{Reason: "The search for the cause has not returned.", Hides: causes.Observable()}}}
	}
}

// storeEvidence keeps a batch's evidence on the volumes that have made no progress since it started.
func (t *Tracker) storeEvidence(b *batch) {
	t.examining, t.preemptedLast = nil, b.preempted
	if !b.preempted {
		t.lastTook = b.took
	}
	for i, vol := range b.volumes {
		if b.preempted || vol.fingerprint != b.fingerprints[i] {
			continue
		}
		vol.evidence, vol.examined = &b.found[i], b.node.Now
		rest, byIdleTime := examinationRest.of(b.took), examinationSpacing.of(vol.examined.Sub(vol.progressAt))
		vol.earliest, vol.due = vol.examined.Add(rest), vol.examined.Add(max(rest, byIdleTime))
	}
}

// isDue reports whether it is time for an examination. It comes early if a process that held the volume has exited: the
// remedy says to kill that PID, which the kernel may give to another process.
func (d *diagnosis) isDue(now time.Time) bool {
	if !now.Before(d.due) {
		return true
	}
	mayBeEarly := d.evidence != nil && !now.Before(d.earliest)
	hasExited := func(h api.Holder) bool { return errors.Is(unix.Kill(h.PID, 0), unix.ESRCH) }
	return mayBeEarly && slices.ContainsFunc(d.verdict.Holders, hasExited)
}
