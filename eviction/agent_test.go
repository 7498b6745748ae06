package eviction_test

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/stats"
)

// agent gives the planner the samples of a world, and carries its plans out there.
type agent struct {
	used, host stats.Series
	// own and outside follow each resident.
	own, outside []stats.Series
	memory       eviction.Memory
	reclaimedAt  float64
	// story has each plan that differed from the one before it.
	story    []string
	lastTold string
}

// runWithAgent plays a scenario under Plimsoll, and behind it a kubelet with the usual stale numbers.
func runWithAgent(s scenario) (*world, *agent) {
	a := &agent{own: make([]stats.Series, len(s.Residents)), outside: make([]stats.Series, len(s.Residents)), reclaimedAt: math.Inf(1)}
	return run(s, kubelets[len(kubelets)-2], s.backstop(), a.tick), a
}

func timeAt(seconds float64) time.Time {
	return start.Add(time.Duration(seconds * float64(time.Second)))
}

func bytesOf(mebibytes float64) int64 { return int64(mebibytes * mb) }

func nameOf(index int, r resident) string { return fmt.Sprint(r.Role, index) }

func (a *agent) tick(w *world) {
	if w.now >= a.reclaimedAt {
		w.removeGarbage()
	}
	f := a.facts(w)
	plan, memory := eviction.Decide(f, a.memory)
	a.memory = memory.WithCap(f, plan).Evicted(f, plan)
	if told := string(plan.Decision) + ": " + plan.Reason; told != a.lastTold {
		a.story, a.lastTold = append(a.story, fmt.Sprintf("%6.2f s, %.0f above the line, %s", w.now, w.free-w.line(), told)), told
	}
	if plan.Reclaim {
		a.reclaimedAt = min(a.reclaimedAt, w.now+reaction)
	}
	capped := a.memory.Capped()
	for i, l := range w.lives {
		l.capped = len(capped) > 0 && slices.ContainsFunc(capped, func(c eviction.CappedPod) bool { return c.UID == nameOf(i, l.resident) })
		if plan.Decision == eviction.Evict && plan.Victims[0].UID == nameOf(i, l.resident) {
			w.stop(l, w.now+reaction+plan.Grace.Seconds(), false)
		}
	}
}

func (a *agent) facts(w *world) eviction.Facts {
	now, used := timeAt(w.now), bytesOf(w.Capacity-w.free)
	a.used.Observe(now, used)
	growth := a.used.Growth()
	d := eviction.Disk{
		Device: "7:0", Mountpoint: "/", Resource: eviction.Bytes, Time: now, Free: bytesOf(w.free), Used: used, Growth: growth.PerSecond, Step: growth.Step,
		Lines: []eviction.Line{{Level: bytesOf(w.line())}}, Backstop: bytesOf(w.backstop()), Garbage: &eviction.Garbage{Time: now, Size: bytesOf(w.Garbage)},
	}
	if w.Ahead {
		d.Margin = bytesOf(w.Capacity / 10)
	}
	f := eviction.Facts{Now: now, Settings: settings}
	f.Settings.Reclaim = w.Reclaim
	for i, l := range w.lives {
		if l.Role == pull {
			d.Pulls += bytesOf(l.Size)
		}
		if !l.isPod() || l.gone {
			continue
		}
		sampled := tickAt(w.now - l.Lag)
		at := timeAt(float64(sampled) * worldTick)
		a.own[i].Observe(at, bytesOf(l.own[sampled]))
		a.outside[i].Observe(at, bytesOf(l.outside[sampled]))
		used -= bytesOf(l.own[sampled]) + bytesOf(l.outside[sampled])
		if d.Near() || a.memory.NeedsPods() {
			f.Pods = append(f.Pods, a.describe(w, i, eviction.Usage{Device: d.Device, Time: at, Bytes: bytesOf(l.own[sampled])}))
		}
	}
	a.host.Observe(now, used)
	d.HostGrowth = a.host.Growth().PerSecond
	f.Disks = []eviction.Disk{d}
	return f
}

func (a *agent) describe(w *world, index int, u eviction.Usage) eviction.Pod {
	l := w.lives[index]
	name := nameOf(index, l.resident)
	p := eviction.Pod{UID: name, Name: name, Priority: l.Priority, Request: bytesOf(l.Request), Grace: 30 * time.Second}
	switch l.Role {
	case budgeted:
		p.Blocked = "a budget"
	case critical:
		p.Protected = "it is critical"
	case finished:
		p.GoneBy = timeAt(20).Add(settings.ReclaimTimeout)
	case returning:
		p.BackOff = "it keeps coming back"
	default:
	}
	if !math.IsInf(l.stopsAt, 1) {
		p.GoneBy = timeAt(l.stopsAt - reaction).Add(settings.ReclaimTimeout)
	}
	present, _ := a.own[index].Rate()
	u.BytesPerSecond, u.Writing = a.own[index].Growth().PerSecond, present > 0
	u.AddedBytes = a.own[index].Growth().Gained
	u.Lasting = eviction.Lasting{Bytes: a.outside[index].Rise(eviction.LastingWithin), BytesPerSecond: a.outside[index].Growth().PerSecond}
	if l.Blind > 0 && w.now >= l.Blind && w.now < l.Blind+2 {
		u = eviction.Usage{Device: u.Device}
	}
	u.Cappable = w.Cap && l.Role != critical && !l.Outside
	p.Usage = []eviction.Usage{u}
	return p
}
