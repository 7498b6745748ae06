package volumes

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// This file keeps the record of a volume's release, which is its unmounting and detaching once no pod needs it. A
// release begins when the volume leaves the phase InUse, gains a step in its timeline at each new phase, and ends when
// the volume is gone or in use again. phase.go decides the phase, and volume.go has the fields.

// maxSteps bounds a timeline. Only a volume that flaps between phases has more.
const maxSteps = 12

// advance decides a volume's phase, and starts, continues or ends its release to match.
func (t *Tracker) advance(node source.Facts, vol *trackedVolume, claimed bool) {
	was := vol.phase
	vol.releaseState = t.decidePhase(node, vol, claimed)
	if vol.phase == api.PhaseUnstage && !vol.Attachable && kubelet.IsCSI(vol.Driver) {
		t.askIfAttachable(node, vol)
	}
	t.updatePods(node, vol)
	if vol.phase == phaseGone || vol.phase == api.PhaseInUse {
		t.endRelease(node, vol)
		vol.sawStart = vol.phase == api.PhaseInUse
		return
	}
	vol.noteProgress(node, was)
}

// askIfAttachable finds out why the Node's status does not list a staged CSI volume. Either its driver attaches
// nothing, so that the status never lists it (neverListed), or the kubelet has dropped it from the list while it is
// still mounted (Attachable). The CSIDriver object tells which. That request is spared for a volume that the agent saw
// in use: had it been attachable, the status would have listed it then.
func (t *Tracker) askIfAttachable(node source.Facts, vol *trackedVolume) {
	if vol.sawStart || !node.Cluster.Current() {
		vol.neverListed = vol.sawStart && node.Cluster.Current()
		return
	}
	driver := t.lookups.get(kindDriver, vol.Driver)
	// Kubernetes attaches the volumes of a driver that has no CSIDriver object. Until the API server has answered, both stay false.
	vol.neverListed, vol.Attachable = driver.noAttach, driver.absent || driver.exists && !driver.noAttach
}

// updatePods notes the pods that use the volume, or that it is being released from. It keeps their names once they are gone.
func (t *Tracker) updatePods(node source.Facts, vol *trackedVolume) {
	uids := vol.toRelease.PodUIDs()
	if vol.phase == api.PhaseInUse {
		uids = vol.onNode.PodUIDs()
	} else if len(uids) == 0 {
		return
	}
	pods := make(map[string]string, len(uids))
	for _, uid := range uids {
		pods[uid] = vol.Pods[uid]
		if pods[uid] == "" {
			pods[uid] = evidence.PodNames(t.opts.Host, node)[uid]
		}
	}
	vol.Pods = pods
}

// noteProgress brings a pending release up to date after a pass. was is its phase at the pass before.
func (vol *trackedVolume) noteProgress(node source.Facts, was api.Phase) {
	vol.extendTimeline(node)
	wasSeenInUse := was == api.PhaseInUse && vol.sawStart && len(vol.Pods) > 0
	wasInPodFolder := wasSeenInUse || was == api.PhaseUnpublish
	if wasInPodFolder && vol.phase != api.PhaseUnpublish {
		vol.Unpublished = node.Now
	}
	// The fingerprint sums up what is left to remove. Any change of it counts as progress, even within one phase, as
	// when one of two mounts goes.
	left := vol.toRelease
	fingerprint := fmt.Sprint(vol.phase, len(left.Mounts()), len(left.Publications), left.Staging.Path != "", vol.lingers)
	if fingerprint != vol.fingerprint {
		vol.restartDiagnosis(fingerprint, node.Now)
	}
}

// extendTimeline begins the timeline of a new release, or adds a step if the phase has changed. In a timeline that is
// full, the new step replaces the last.
func (vol *trackedVolume) extendTimeline(node source.Facts) {
	switch {
	case !vol.pending():
		began := node.Now
		if !vol.sawStart {
			began = vol.beganBefore(node)
		}
		vol.Timeline, vol.progressAt = []api.Step{{Phase: vol.phase, Time: began}}, began
	case vol.Timeline[len(vol.Timeline)-1].Phase != vol.phase:
		kept := vol.Timeline[:min(len(vol.Timeline), maxSteps-1)]
		vol.Timeline, vol.progressAt = slices.Concat(kept, []api.Step{{Phase: vol.phase, Time: node.Now}}), node.Now
	}
}

// restartDiagnosis drops what was known of why the release stood still, and schedules a new examination.
func (vol *trackedVolume) restartDiagnosis(fingerprint string, now time.Time) {
	// The first fingerprint is no progress: the release has only just been noticed, or loaded after a restart.
	if vol.fingerprint != "" {
		vol.progressAt, vol.lastCause = now, ""
		if vol.stuck {
			vol.mendedAt = now
		}
	}
	// Evidence from before the change is of no use, but a stuck volume keeps its cause until there is new evidence.
	vol.fingerprint, vol.evidence = fingerprint, nil
	if !vol.stuck {
		vol.verdict, vol.examined = causes.Verdict{}, time.Time{}
	}
	// The next examination is due firstExamination after the progress, unless one that is still to come is due sooner.
	if due := vol.progressAt.Add(firstExamination); vol.due.IsZero() || due.Before(vol.due) || vol.due.Before(now) {
		vol.due = due
	}
}

// beganBefore dates a release that was under way when the agent started. It takes the latest of the times at which its
// pods were done and its VolumeAttachment was deleted, or else now.
func (vol *trackedVolume) beganBefore(node source.Facts) time.Time {
	began := vol.attachmentLookup.attachment.Deleted
	for _, uid := range vol.toRelease.PodUIDs() {
		if pod := node.Cluster.Pods[types.UID(uid)]; pod != nil && podDoneAt(pod).After(began) {
			began = podDoneAt(pod)
		}
	}
	if began.IsZero() {
		return node.Now
	}
	return monotonic(began, node.Now)
}

// monotonic converts a wall-clock time, as from the API server or a file, to one that has Go's monotonic reading, so
// that a later step of the clock does not change how long ago it was. A time in the future becomes now.
func monotonic(at, now time.Time) time.Time { return now.Add(-max(now.Sub(at), 0)) }

// endRelease closes a release that has finished, or that a pod's return has called off. If an Event said that it was
// stuck, another says that it is over. Otherwise it counts in the histograms, if it was seen from start to finish.
func (t *Tracker) endRelease(node source.Facts, vol *trackedVolume) {
	if !vol.pending() {
		return
	}
	if vol.Announced != "" {
		t.postEndEvent(node, vol)
	} else if vol.sawStart && vol.phase == phaseGone {
		t.times.observe(vol.Driver, vol.Timeline, node.Now)
	}
	vol.Timeline, vol.Unpublished, vol.Announced = nil, time.Time{}, ""
	vol.diagnosis = diagnosis{}
}
