package eviction

import (
	"cmp"
	"slices"
	"time"
)

// The kubelet evicts as soon as it sees a disk past its line, and this planner waits for over a minute first. Meanwhile
// the shortfall can grow, as when a pod that the kubelet would have stopped writes on. That must never cost a pod which
// the kubelet would have kept. So this file keeps a list of the pods that a kubelet with fresh numbers would have
// evicted by now, and space.go evicts only pods that are on it.

// kubeletPeriod is how often the kubelet checks a disk.
const kubeletPeriod = 10 * time.Second

// updateKubeletList returns the UIDs of the pods that the kubelet would have evicted since the disk crossed its line.
// They are those that it would have taken at its earlier checks, and those that a check would add now. If a check is
// due, the list is remembered. a.pods must be ranked.
func (a *assessment) updateKubeletList() (uids []string) {
	m, candidates := &a.memory, podsThat(a.pods, func(s Standing) bool { return s.Verdict == NotReached })
	uids = slices.Clip(m.Listed)
	short := a.shortfall() - a.garbage().Size - a.leavingSize() - sum(a.candidatesAmong(uids), sizeOf)
	for _, s := range candidates {
		if short > 0 && !a.pressure.Early && !slices.Contains(uids, s.UID) {
			uids, short = append(uids, s.UID), short-s.Size
		}
	}
	// On average the kubelet's first check comes half a period after the line is crossed.
	lastCheck := cmp.Or(m.ListedAt, a.pressure.Since.Add(-kubeletPeriod/2))
	isCheckDue := a.facts.Now.Sub(lastCheck) >= kubeletPeriod
	// A pod stays on the list until the pressure ends, so the check is put off while any number is in doubt.
	if isCheckDue && a.doubt().Reason == "" {
		m.Listed, m.ListedAt = uids, a.facts.Now
	}
	return uids
}

// candidatesAmong returns the pods with these UIDs that can be chosen, in the order of the ranking.
func (a *assessment) candidatesAmong(uids []string) []Standing {
	return podsThat(a.pods, func(s Standing) bool { return s.Verdict == NotReached && slices.Contains(uids, s.UID) })
}
