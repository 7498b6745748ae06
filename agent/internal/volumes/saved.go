package volumes

import (
	"reflect"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/formats"
)

// This file keeps the volumes across a restart of the agent, so that a release keeps its age, and a volume its names
// and its disk after the kubelet has removed its folders. savedVolume, in volume.go, is what is kept.

// restore loads the volumes that the last agent saved. One that was stuck stays stuck until it has been examined again.
func (t *Tracker) restore(now time.Time) {
	saved, err := store.Load[[]savedVolume](t.opts.Store, formats.Volumes)
	if err != nil {
		t.opts.Log.Warn("Starting without the volumes' saved state", "error", err)
	}
	for _, m := range saved {
		vol := &trackedVolume{savedVolume: m}
		vol.phase = api.PhaseInUse
		for i, step := range vol.Timeline {
			vol.Timeline[i].Time = monotonic(step.Time, now)
			vol.phase, vol.progressAt = step.Phase, vol.Timeline[i].Time
		}
		vol.stuck = vol.pending() && vol.Announced != ""
		if vol.stuck {
			vol.verdict.Findings = []api.Finding{{Cause: vol.Announced}}
		}
		// The announced cause may have been mended while the agent was down, with the kubelet still waiting to try
		// again. Noting it as the last cause keeps updateVerdict from blaming the driver during that wait. This does
		// not apply to a detach, which the kubelet does not make.
		if vol.stuck && isObserved(vol.Announced) && vol.phase != api.PhaseDetach {
			vol.lastCause, vol.lastCauseAt = vol.Announced, now
		}
		t.volumes = append(t.volumes, vol)
	}
}

// save writes the state if it has changed. After a failure it waits for the next change.
func (t *Tracker) save() {
	var current []savedVolume
	for _, vol := range t.volumes {
		if vol.phase != phaseGone {
			m := vol.savedVolume
			m.Timeline = slices.Clone(m.Timeline)
			current = append(current, m)
		}
	}
	if reflect.DeepEqual(&current, t.lastSaved) {
		return
	}
	t.lastSaved = &current
	if err := store.Save(t.opts.Store, formats.Volumes, current); err != nil {
		t.opts.Log.Warn("The volumes' state was not saved", "error", err)
	}
}
