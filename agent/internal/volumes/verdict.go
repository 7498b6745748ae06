package volumes

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
)

// This file decides when a release is stuck: when it has taken stuckAfter (the flag --stuck-after) and has a cause. One
// that stands still with no cause in sight gets the cause Unknown once it is overdue. The type diagnosis, in volume.go,
// describes the fields and their life cycle.

// longestBackoff is the longest that the kubelet waits before it tries again.
const longestBackoff = 125 * time.Second

// updateVerdict decides the cause from the latest evidence, and whether the release is stuck.
func (vol *trackedVolume) updateVerdict(now time.Time, stuckAfter time.Duration) {
	if vol.evidence == nil {
		return
	}
	e := *vol.evidence
	e.Idle, e.Overdue = now.Sub(vol.progressAt), vol.overdue(now, stuckAfter)
	e.Attachment = vol.attachmentLookup.attachment
	if vol.kubeletMayBeBackingOff(now) {
		e.JustCleared = vol.lastCause
	}
	vol.verdict = causes.Decide(e)

	cause := vol.verdict.Cause()
	observed := isObserved(cause)
	isMendingUnrecorded := vol.lastCause != "" && !vol.mendedAt.After(vol.lastCauseAt)
	if observed {
		vol.lastCause, vol.lastCauseAt = cause, vol.examined
	} else if vol.stuck && isMendingUnrecorded {
		vol.mendedAt = now // This is the first verdict since the observed cause went away.
	}

	// A release that has been mended gets another stuckAfter to finish. Within that time an observed cause makes it
	// stuck again, but an inferred one does not.
	late := now.Sub(vol.since()) >= stuckAfter && (observed || now.Sub(vol.mendedAt) >= stuckAfter)
	mayBeCalledStuck := !vol.unverified || vol.stuck // An unverified release can stay stuck, but not become so.
	vol.stuck = cause != "" && late && !vol.hidden() && mayBeCalledStuck
}

// kubeletMayBeBackingOff reports whether the last observed cause is so recent that the kubelet may not have tried again
// since. The driver must not be blamed until it has.
//
// The kubelet doubles its wait after each failure, so the wait can be up to twice as long as the cause lasted. If a
// process held the volume for 20 s, this is true for 40 s after it was last seen to.
func (d *diagnosis) kubeletMayBeBackingOff(now time.Time) bool {
	lasted := d.lastCauseAt.Sub(d.progressAt)
	return d.lastCause != "" && lasted > causes.BlameDriverAfter && now.Sub(d.lastCauseAt) < min(2*lasted, longestBackoff)
}

// overdue reports whether the release has taken too long, and has stood still for longer than a healthy one does.
func (vol *trackedVolume) overdue(now time.Time, stuckAfter time.Duration) bool {
	return now.Sub(vol.since()) >= stuckAfter && now.Sub(vol.mendedAt) >= stuckAfter && now.Sub(vol.progressAt) >= slowestStep
}

// isObserved reports whether a cause is something that was found on the node or in the cluster, such as a process with
// an open file. Unknown and DriverFailing are only inferred, from finding nothing.
func isObserved(cause api.Cause) bool {
	return cause != "" && cause != api.CauseUnknown && cause != api.CauseDriverFailing
}
