package history

import (
	"context"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// This file helps an operator decide whether to let the agent evict. An agent that only observes still makes its
// eviction plans. A rehearsal compares, for one incident, the pods that those plans chose with the pods that the
// kubelet evicted.

// Rehearsals returns the latest incidents in which an agent that only observed would have evicted, or the kubelet did.
func (r *Recorder) Rehearsals(ctx context.Context, from time.Time) (list []api.Rehearsal, gap string) {
	gap = r.eachSince(ctx, from, func(i api.Incident) {
		wasEnforced := slices.ContainsFunc(i.Details.Decisions, func(d api.IncidentDecision) bool { return d.Mode == string(api.EvictionEnforce) })
		if i.Kind != api.IncidentDiskPressure || wasEnforced {
			return
		}
		if rehearsal := rehearse(i); len(rehearsal.Both)+len(rehearsal.OnlyPlan)+len(rehearsal.OnlyKubelet) > 0 {
			list = append(list, rehearsal)
		}
	})
	return list, gap
}

// rehearse sorts an incident's pods into three lists. Each pod that a plan chose starts in OnlyPlan, and moves to Both
// if the kubelet evicted it. The kubelet's other victims go into OnlyKubelet.
func rehearse(i api.Incident) api.Rehearsal {
	r := api.Rehearsal{ID: i.ID, Began: i.Began, Unsure: i.Ended.IsZero() || i.LossesUnseen || i.Details.Omitted > 0 || len(i.Details.Decisions) == 0}
	for _, d := range i.Details.Decisions {
		r.SharePerSecond = max(r.SharePerSecond, d.SharePerSecond)
		switch eviction.Decision(d.Decision) {
		case eviction.Futile, eviction.Blocked:
			r.CouldNotHelp = true
		case eviction.Evict:
			// A decision with no victim was saved by an earlier release, whose planner may have chosen differently.
			r.Unsure = r.Unsure || d.Victim == ""
			if d.Victim != "" && !slices.Contains(r.OnlyPlan, d.Victim) {
				r.OnlyPlan = append(r.OnlyPlan, d.Victim)
			}
		default:
		}
	}
	for _, lost := range i.Details.Lost {
		if at := slices.Index(r.OnlyPlan, lost.Pod); at >= 0 {
			r.Both, r.OnlyPlan = append(r.Both, lost.Pod), slices.Delete(r.OnlyPlan, at, at+1)
		} else {
			r.OnlyKubelet = append(r.OnlyKubelet, lost.Pod)
		}
	}
	return r
}
