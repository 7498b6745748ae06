package eviction

import (
	"cmp"
	"fmt"
	"time"
)

// This file makes the plan for one disk. A disk is under pressure when less is free than one of its eviction lines asks
// for, or soon will be (pressure.go). The remedies are then tried in this order: remove unused images and dead
// containers (garbage.go), stop a pod that is filling the disk (writers.go), and evict pods for the space that they
// hold (space.go).

// plan decides for one disk. Decide passes an Evict through confirm, which waits for a new sample of the victim.
func (a *assessment) plan() Plan {
	switch {
	case a.unusable != "":
		return Plan{Decision: WaitForFreshStats, Reason: fmt.Sprintf("the sample of %s %s", a.disk.Mountpoint, a.unusable)}
	case a.pressure == nil && len(a.memory.Caps) > 0:
		return a.capsHold()
	case a.pressure == nil && len(a.memory.Crossed) > 0:
		return Plan{Decision: None, Reason: a.disk.Mountpoint + " is past a soft line, within its grace period"}
	case a.pressure == nil:
		return Plan{Decision: None}
	}
	plan := a.underPressure()
	plan.Pressure, plan.Ranking = a.pressure, a.pods
	return plan
}

// underPressure decides for a disk that is past a line, or about to be.
func (a *assessment) underPressure() Plan {
	a.rank()
	if problem := a.facts.PodsProblem; problem != "" {
		return Plan{Decision: WaitForFreshStats, Reason: "the list of pods may be out of date: " + problem}
	}
	a.followLeftBehind()
	listed, reclaiming := a.updateKubeletList(), a.reclaiming()
	if reclaiming && a.canWaitForGarbage() {
		return reclaimPlan
	}
	plan, decided := a.stopWriters()
	if !decided {
		plan = a.makeRoom(listed)
	}
	plan.Reclaim = reclaiming
	// LeaveToKubelet means that garbage covers the shortfall. If the agent is removing it, it is not left to the kubelet.
	if reclaiming && plan.Decision == LeaveToKubelet {
		return reclaimPlan
	}
	return plan
}

// canWaitForGarbage reports whether pods can be left alone while garbage is being removed. They cannot once the removal
// has taken too long, or once there is only just time for the quickest eviction, which has one second of grace.
func (a *assessment) canWaitForGarbage() bool {
	isDraggingOn := a.facts.Now.Sub(a.memory.ReclaimingSince) >= a.facts.Settings.ReclaimTimeout
	return !isDraggingOn && a.timeLeft() > time.Second+stopTime
}

// fullGrace is the grace period that a victim gets if the disk can wait.
func (a *assessment) fullGrace(victim Standing) time.Duration {
	grace := min(victim.pod.Grace, max(a.facts.Settings.MaxGrace, a.pressure.Line.PodGrace))
	return max(grace.Truncate(time.Second), time.Second)
}

// evict returns the plan that evicts the first of victims. Its grace period is cut to the time that is left, unless a cap can
// hold the disk meanwhile.
func (a *assessment) evict(victims []Standing) Plan {
	victim, full := victims[0], a.fullGrace(victims[0])
	affordable := max(min(a.timeLeft()-stopTime, full).Round(time.Second), time.Second)
	plan := Plan{Decision: Evict, Reason: victim.Name + " must go", Victims: victims, Grace: affordable}
	if victim.stopsIn > 0 {
		plan.Reason = victim.Name + " is leaving, and must go sooner"
	}
	if affordable < full && a.canCap(victim) {
		plan.Cap = &victim
	}
	// A cap refuses the victim's writes while it shuts down, so it can have its whole grace period after all. But a cap
	// lets some writes through, as through a memory map or the log. So this is done only between the line and the
	// backstop (the kubelet's own threshold), where there is room for those.
	if plan.Cap != nil && !a.pressure.Early && a.room() > 0 {
		plan.Grace = full
	}
	return plan
}

// blockedPlan is the plan when a pod that must go may not be evicted. Either it is Blocked, or it has only a BackOff,
// because it replaces an earlier victim and would be replaced in its turn.
func blockedPlan(victim Standing) Plan {
	reason := "%s must go and is left to the kubelet: %s"
	switch {
	case victim.pod.Blocked == "":
		reason = "%s must go, but another would take its place, so it stays for now: %s. Cordon the node, or scale the workload down"
	case victim.unseen > victim.Size/2:
		reason = "%s must go, and may not: %s. The kubelet will not help, since it does not count the deleted files that the pod holds open. " +
			"A restart of the pod frees them"
	}
	return Plan{Decision: Blocked, Reason: fmt.Sprintf(reason, victim.Name, cmp.Or(victim.pod.Blocked, victim.pod.BackOff))}
}
