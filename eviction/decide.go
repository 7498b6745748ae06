package eviction

import (
	"cmp"
	"slices"
	"time"
)

// urgency lists the decisions from the least urgent to the most. Each disk gets a plan of its own, and Decide returns
// the most urgent. First come those that only wait, then those that call for a person, and last those that act.
var urgency = []Decision{None, WaitForFreshStats, LeaveToKubelet, WaitForReclaim, Futile, Blocked, Cap, Reclaim, Evict}

// Decide makes a plan, and returns the memory for the next one. A caller that evicts the plan's first victim must pass that
// memory through Evicted, and one that caps a pod through WithCap.
func Decide(f Facts, previous Memory) (Plan, Memory) {
	m := previous.state
	if m.aLeavingPodHasGone(&f) {
		m.FreedAt = f.Now
	}
	disks := assessAll(&f, m)
	if m.Awaited != nil && m.Awaited.hasEnded(&f, disks) {
		ended := m.Awaited
		m.Awaited, m.FreedAt = nil, f.Now
		// Samples from before the space came back are now unusable, so the disks are assessed again.
		disks = assessAll(&f, m)
		ended.noteUnreturnedSpace(&f, disks)
	}

	plan := mostUrgent(disks)
	// While a victim's space is awaited the plan says so, unless some disk has something more urgent to say.
	if m.Awaited != nil && slices.Index(urgency, plan.Decision) < slices.Index(urgency, WaitForReclaim) {
		plan.Decision, plan.Reason = WaitForReclaim, m.Awaited.plan().Reason
	}
	if plan.Decision == Evict {
		plan = m.confirm(f.Now, plan)
	} else {
		m.Next, m.ChosenAt = "", time.Time{}
	}

	m.Disks = make(map[string]diskMemory, len(disks))
	for _, a := range disks {
		m.Disks[a.disk.key()] = a.memory
		plan.Rejected = append(plan.Rejected, a.rejections()...)
	}
	return plan, Memory{m}
}

func assessAll(f *Facts, m memory) []*assessment {
	disks := make([]*assessment, len(f.Disks))
	for i := range f.Disks {
		disks[i] = assess(f, &f.Disks[i], m)
	}
	return disks
}

// mostUrgent plans for each disk. Where several call for an eviction, it prefers the victims that
// relieve most of them, so that one pod goes where two might have.
func mostUrgent(disks []*assessment) Plan {
	if len(disks) == 0 {
		return Plan{Decision: None}
	}
	plans := make([]Plan, len(disks))
	for i, a := range disks {
		plans[i] = a.plan()
	}
	disksRelieved := func(plan Plan) (count int) {
		for i, other := range disks {
			if plan.Decision == Evict && plans[i].Pressure != nil && other.isRelievedBy(plan.Victims) {
				count++
			}
		}
		return count
	}
	sorted := slices.SortedStableFunc(slices.Values(plans), func(a, b Plan) int {
		return cmp.Or(urgencyOf(b)-urgencyOf(a), disksRelieved(b)-disksRelieved(a), explainedFirst(a, b))
	})
	best := sorted[0]
	best.Others = slices.DeleteFunc(sorted[1:], func(plan Plan) bool { return plan.Pressure == nil })
	return best
}

// urgencyOf is higher for a plan that should be carried out sooner. A new cap comes even before an eviction, because it
// is done in one tick and so hardly delays the other disks. A plan whose Decision is Cap and whose Cap is nil stands for a
// cap that is already in force.
func urgencyOf(plan Plan) int {
	if plan.Decision == Cap && plan.Cap != nil {
		return len(urgency)
	}
	return slices.Index(urgency, plan.Decision)
}

// explainedFirst sorts a plan that has a Reason before one that has none.
func explainedFirst(a, b Plan) int {
	switch {
	case a.Reason != "" && b.Reason == "":
		return -1
	case a.Reason == "" && b.Reason != "":
		return 1
	}
	return 0
}

// confirm turns an Evict into a wait until the victim and the disk have both been sampled since the
// victim was chosen, and the budgets of all who would follow it are known.
func (m *memory) confirm(now time.Time, plan Plan) Plan {
	// If the disruption budgets are still unknown after this long, the eviction goes ahead. That is safe, because the
	// Eviction API enforces them too.
	const maxBudgetWait = time.Second
	victim := plan.Victims[0]
	if m.Next != victim.UID {
		m.Next, m.ChosenAt = victim.UID, now
	}
	switch {
	case !victim.Time.After(m.ChosenAt):
		plan.Measure = []string{victim.UID}
		plan.Reason = victim.Name + " is chosen, and is being measured again"
	case !plan.Pressure.Disk.Time.After(m.ChosenAt):
		plan.Reason = victim.Name + " is chosen, and the disk is being measured again"
	case now.Sub(m.ChosenAt) < maxBudgetWait && slices.ContainsFunc(plan.Victims, func(s Standing) bool { return s.pod.BudgetUnknown }):
		plan.Reason = victim.Name + " is chosen, and disruption budgets are being looked up"
	default:
		return plan
	}
	plan.Decision, plan.Victims, plan.Grace, plan.Cap = WaitForFreshStats, nil, 0, nil
	return plan
}
