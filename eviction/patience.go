package eviction

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// waitBeforeEvicting is for a victim that was chosen for the space that it holds, and not for its growth. Such a pod
// has done nothing wrong, so it goes only once the pressure has lasted and the numbers are good. This reports whether
// to wait, and returns the plan that says why.
//
// The waits in the switch have no time limit: makeRoom (space.go) overrules them when time runs out. Any lesser doubt,
// such as an old sample of a pod that ranks after the victim, is waited for only for Settings.Patience.
func (a *assessment) waitBeforeEvicting(victim Standing) (_ Plan, waits bool) {
	f, doubt := a.facts, a.doubt()
	place := slices.IndexFunc(a.pods, func(s Standing) bool { return s.UID == victim.UID })
	isUnmeasured := func(s Standing) bool { return s.Verdict == Unmeasured && s.pod.Protected == "" }
	isUnknown := func(s Standing) bool { return isUnmeasured(s) && s.Time.IsZero() }
	switch {
	case !a.hasLasted():
		return Plan{Decision: None, Reason: "no pod at rest goes until the pressure has lasted " + text.Duration(longestWait), Measure: doubt.Measure}, true
	case f.Now.Sub(a.memory.CoveredAt) < f.Settings.Patience:
		// Until a moment ago no pod's space was needed, so the need may be only a lag between the samples.
		return Plan{Decision: WaitForReclaim, Reason: "what has just been written or deleted has a moment to settle"}, true
	case a.disk.Garbage != nil && (a.disk.Garbage.Time.IsZero() || a.disk.Garbage.Partial):
		return Plan{Decision: WaitForFreshStats, Reason: "the unused images have not been counted"}, true
	case slices.ContainsFunc(a.pods[:place], isUnmeasured), slices.ContainsFunc(a.pods, isUnknown):
		// A pod with no fresh sample ranks before the victim, or one has never been measured. That pod may be the one to go.
		return doubt, true
	case doubt.Reason == "":
		a.memory.DoubtSince = time.Time{}
		return Plan{}, false
	}
	a.memory.DoubtSince = cmp.Or(a.memory.DoubtSince, f.Now)
	return doubt, f.Now.Sub(a.memory.DoubtSince) < f.Settings.Patience
}

// doubt returns the plan that waits for better numbers. It has no Reason if all of them are good.
func (a *assessment) doubt() Plan {
	doubt := Plan{Decision: WaitForFreshStats, Measure: a.unmeasured()}
	switch {
	case len(doubt.Measure) > 0:
		doubt.Reason = a.pods[slices.IndexFunc(a.pods, func(s Standing) bool { return s.Verdict == Unmeasured })].Name + " has no fresh sample"
		if len(doubt.Measure) > 1 {
			doubt.Reason += fmt.Sprintf(" (the first of %d pods)", len(doubt.Measure))
		}
	case a.garbageIsStale():
		doubt.Reason = "the count of the unused images is old"
	case a.disk.Untraced >= max(a.shortfall(), 1):
		// The growth whose owner has not been found yet is as large as all that must be freed.
		doubt.Reason = "growth that no pod explains could change the choice"
	}
	return doubt
}

// unmeasured returns the UIDs of the pods whose samples were refused.
func (a *assessment) unmeasured() []string {
	var uids []string
	for _, s := range a.pods {
		if s.Verdict == Unmeasured {
			uids = append(uids, s.UID)
		}
	}
	return uids
}
