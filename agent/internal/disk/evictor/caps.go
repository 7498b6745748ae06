package evictor

import (
	"maps"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/writecap"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// A cap makes a pod's writes to one disk fail. The planner decides whom to cap, and package writecap has the kernel do
// it. This file passes the planner's list on, and notices two kinds of trouble. A cap fails if it cannot be made. It
// lapses if it was in force and ran out, since the kernel drops a cap that is not renewed every few seconds.

// Capper has the kernel refuse pods' writes. It is a *writecap.Capper, except in tests.
type Capper interface {
	Hold(targets []writecap.Target)
	State() writecap.State
}

// capTroubleLasts is how long a cap that has failed is not tried again, and how long one that has lapsed is reported.
const capTroubleLasts = time.Minute

// capFailure is why and when a cap failed or lapsed.
type capFailure struct {
	why string
	at  time.Time
}

// readCapper takes the Capper's state for this tick.
func (e *Evictor) readCapper(now time.Time) {
	if e.options.Capper == nil {
		return
	}
	e.capper = e.options.Capper.State()
	maps.DeleteFunc(e.capFailures, func(_ writecap.Target, failure capFailure) bool { return now.Sub(failure.at) > capTroubleLasts })
	for target, why := range e.capper.Failed {
		e.capFailures[target] = capFailure{why, now}
	}
	e.noteLapses(now)
}

func targetOf(uid, deviceNumber string) writecap.Target {
	device, _ := stats.ParseDevice(deviceNumber) // The report's device numbers are all well formed.
	return writecap.Target{PodUID: uid, Device: device}
}

// holdCaps renews the caps that the plan wants, and returns those pods. It must be called on every tick, or they expire.
func (e *Evictor) holdCaps(node source.Facts) []eviction.CappedPod {
	capped := e.memory.Capped()
	// The annotation that pauses the agent lifts every cap. That is done here because the planner changes no cap while
	// the disk has no fresh sample.
	if node.Cluster.Paused() {
		capped = nil
		clear(e.inForce) // They end on purpose, which is no lapse.
	}
	if e.options.Capper != nil {
		targets := make([]writecap.Target, len(capped))
		for i, pod := range capped {
			targets[i] = targetOf(pod.UID, pod.Device)
		}
		e.options.Capper.Hold(targets)
	}
	return capped
}

// noteLapses reports each cap that is still wanted, and has had a break since the last tick. That shows as a change of
// the time since which it has been in force. It happens when the agent gets too little CPU to renew it.
func (e *Evictor) noteLapses(now time.Time) {
	before := e.inForce
	e.inForce = map[writecap.Target]time.Time{}
	for _, pod := range e.memory.Capped() {
		target := targetOf(pod.UID, pod.Device)
		since, was := e.capper.InForce[target], before[target]
		e.inForce[target] = since
		if !was.IsZero() && !since.Equal(was) {
			e.lapse = capFailure{"the cap on " + pod.Name + " lapsed, because the agent could not renew it in time", now}
			e.options.Log.Warn("A cap has lapsed", "pod", pod.Name)
			e.options.Emit(kube.Event{Warning: true, Reason: "WritesCapLapsed", Message: text.Line(e.lapse.why)})
		}
	}
}

// capProblem says why a cap that was asked for cannot be used, or has lately failed.
func (e *Evictor) capProblem(now time.Time) string {
	if now.Sub(e.lapse.at) < capTroubleLasts {
		return e.lapse.why
	}
	if e.capper.Problem != "" {
		return "writes cannot be capped: " + e.capper.Problem
	}
	if failures := slices.Collect(maps.Values(e.capFailures)); len(failures) > 0 {
		latest := slices.MaxFunc(failures, func(a, b capFailure) int { return a.at.Compare(b.at) })
		return "a pod's writes could not be capped: " + latest.why
	}
	return ""
}
