package evictor

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// factsOf gathers the planner's input. While no disk is near an eviction line it leaves out the pods and the garbage,
// which are most of the work. imagesProblem says why the unused images could not be counted, if so.
func (e *Evictor) factsOf(node source.Facts, report *api.Report) (f eviction.Facts, imagesProblem string) {
	e.meter.update(report, e.pods.byUID)
	f = eviction.Facts{
		Now: e.clock.steady(node.Now), Settings: e.settings, Disks: e.disksOf(node, report),
		PodsProblem: cmp.Or(node.Cluster.Problem, e.actor.notReady()),
	}
	if f.PodsProblem == "" && !node.Cluster.Synced {
		f.PodsProblem = "the pods have not been listed"
	}
	f.Settings.Reclaim = e.options.Reclaim && node.Kubelet.Runtime != nil && e.whyNoActs(node) == ""
	e.isWatching = e.memory.NeedsPods() || slices.ContainsFunc(f.Disks, e.isNear)
	if !e.isWatching {
		return f, ""
	}
	f.Pods = e.podsOf(node, report)
	for i, d := range f.Disks {
		garbage, problem := e.collector.count(d, node, report)
		if garbage != nil {
			garbage.Time = e.clock.steady(garbage.Time)
		}
		f.Disks[i].Garbage, imagesProblem = garbage, cmp.Or(imagesProblem, problem)
	}
	return f, imagesProblem
}

// isNear reports whether a disk needs close watching. A disk's margin is a band above its eviction line in which the
// plan may act early, and a full cache of images can keep a disk there for good. Watching that costs CPU, so the margin
// counts only for an agent that enforces, and so may have to act at once.
func (e *Evictor) isNear(d eviction.Disk) bool {
	if e.options.Mode != api.EvictionEnforce {
		d.Margin = 0
	}
	return d.Near()
}

// clock gives the planner its times. A time.Time has a monotonic reading, which is immune to changes of the wall clock
// but is lost in JSON, so a saved plan could replay differently. steady therefore returns a plain time: the wall clock
// at the agent's start, plus the monotonic time since then.
type clock struct{ start time.Time }

func (c clock) steady(t time.Time) time.Time {
	if t.IsZero() {
		return time.Time{}
	}
	return c.start.UTC().Add(t.Sub(c.start))
}
