package eviction_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file is a model of a node that knows nothing of how the planner works. Sizes are in MiB, and times in seconds.

const (
	worldSize, worldLine, worldBackstop = 2000.0, 300.0, 60.0
	worldTick                           = 0.25
	// reaction is how long the kubelet takes to hear of an eviction, and freeing how long a dead pod's space takes to come back.
	reaction, freeing = 1.0, 1.5
)

// writing is how something fills the disk from a start on.
type writing struct {
	// Way is steady, steps, spike or stops. Each adds Rate a second on average, steps once each Period. A spike adds all of its
	// Period at once, and gives it back after it. The last stops after its Period.
	Way                 string
	Start, Rate, Period float64
}

func (w writing) total(t float64) float64 {
	t -= w.Start
	switch {
	case t < 0, w.Way == "", w.Way == "spike" && t >= w.Period:
		return 0
	case w.Way == "steps":
		return w.Rate * w.Period * math.Floor(t/w.Period+1)
	case w.Way == "spike":
		return w.Rate * w.Period
	case w.Way == "stops":
		return w.Rate * min(t, w.Period)
	}
	return w.Rate * t
}

// goesOn reports whether it will never stop by itself.
func (w writing) goesOn() bool { return w.Way == "steady" || w.Way == "steps" }

// resident is a pod, or a process of the host's.
type resident struct {
	// Role is pod, budget, critical, leaving, returning or host.
	Role          string
	Size, Request float64
	Priority      int32
	Writes        writing
	// Leaks is true if a cap does not hold it. Its samples are Lag old, and missing for two seconds from Blind.
	Leaks      bool
	Lag, Blind float64

	name string
	// stopsAt is when a pod that is leaving is killed.
	stopsAt float64
	capped  bool
	gone    bool
	sizes   []float64
	rate    stats.Series
}

// loss is one pod's eviction.
type loss struct {
	pod       *resident
	at        float64
	byKubelet bool
}

type world struct {
	Residents []*resident
	// Free is what is free at the start. Scale multiplies every size that the planner sees.
	Free, Garbage, Scale float64
	// Ahead leaves the kubelet at the line, and gives the planner a margin.
	Ahead, Reclaim, Cap bool

	now, other, reclaimedAt float64
	rate                    stats.Series
	memory                  eviction.Memory
	// frees has the free space at each tick.
	frees  []float64
	losses []loss
	log    []string
}

func (w *world) backstop() float64 {
	if w.Ahead {
		return worldLine
	}
	return worldBackstop
}

func (w *world) free() float64 {
	free := worldSize - w.other - w.Garbage
	for _, r := range w.Residents {
		free -= r.Size
	}
	return free
}

func (w *world) run(seconds float64) {
	w.other = w.free() - w.Free
	for i, r := range w.Residents {
		r.name, r.stopsAt = fmt.Sprint(r.Role, i), math.Inf(1)
		if r.Role == "leaving" {
			r.stopsAt = 600
		}
	}
	for ; w.now < seconds; w.now += worldTick {
		w.write()
		w.frees = append(w.frees, w.free())
		if math.Mod(w.now, 10) == 0 {
			w.kubelet()
		}
		w.agent()
	}
}

func (w *world) write() {
	for _, r := range w.Residents {
		added := r.Writes.total(w.now) - r.Writes.total(w.now-worldTick)
		switch {
		case w.now >= r.stopsAt+freeing:
			r.Size, r.gone = 0, true
		case w.now < r.stopsAt && (added < 0 || !r.capped || r.Leaks):
			r.Size = max(r.Size+min(added, max(w.free(), 0)), 0)
		}
		r.sizes = append(r.sizes, r.Size)
	}
	if w.reclaimedAt > 0 && w.now >= w.reclaimedAt {
		w.Garbage = 0
	}
}

// kubelet cleans up at its line, and evicts the largest of the least important pods if that is not enough.
func (w *world) kubelet() {
	if w.free() >= w.backstop() {
		return
	}
	w.Garbage = 0
	pods := slices.DeleteFunc(slices.Clone(w.Residents), func(r *resident) bool { return r.Role == "host" || r.Role == "critical" || r.gone })
	if w.free() < w.backstop() && len(pods) > 0 {
		victim := slices.MinFunc(pods, func(a, b *resident) int {
			return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Size-b.Request, a.Size-a.Request))
		})
		victim.stopsAt, w.losses = min(victim.stopsAt, w.now), append(w.losses, loss{victim, w.now, true})
	}
}

func (w *world) time(seconds float64) time.Time {
	return start.Add(time.Duration(seconds * float64(time.Second)))
}

func (w *world) bytes(size float64) int64 { return int64(size * w.Scale * mb) }

func (w *world) facts() eviction.Facts {
	now, used := w.time(w.now), w.bytes(worldSize-w.free())
	w.rate.Observe(now, used)
	growth, _ := w.rate.Rate()
	f := eviction.Facts{Now: now, Settings: settings, Disks: []eviction.Disk{{
		Device: "7:0", Mountpoint: "/", Resource: eviction.Bytes, Time: now, Free: w.bytes(w.free()), Used: used, Growth: growth,
		Lines: []eviction.Line{{Level: w.bytes(worldLine)}}, Backstop: w.bytes(w.backstop()), Garbage: &eviction.Garbage{Time: now, Size: w.bytes(w.Garbage)},
	}}}
	f.Settings.Reclaim = w.Reclaim
	if w.Ahead {
		f.Disks[0].Margin = w.bytes(worldSize / 10)
	}
	for _, r := range w.Residents {
		if r.Role != "host" && !r.gone {
			f.Pods = append(f.Pods, w.sample(r))
		}
	}
	if !f.Disks[0].Near(settings) && !w.memory.NeedsPods() {
		f.Pods = nil
	}
	return f
}

func (w *world) sample(r *resident) eviction.Pod {
	p := eviction.Pod{UID: r.name, Name: r.name, Priority: r.Priority, Request: w.bytes(r.Request), Grace: 30 * time.Second}
	switch r.Role {
	case "budget":
		p.Blocked = "a budget"
	case "critical":
		p.Protected = "it is critical"
	case "returning":
		p.BackOff = "it keeps coming back"
	}
	if !math.IsInf(r.stopsAt, 1) {
		p.GoneBy = w.time(r.stopsAt - reaction).Add(settings.ReclaimTimeout)
	}
	tick := max(len(r.sizes)-1-int(r.Lag/worldTick), 0)
	u := eviction.Usage{Device: "7:0", Time: w.time(float64(tick) * worldTick), Bytes: w.bytes(r.sizes[tick]), Cappable: w.Cap && p.Protected == ""}
	r.rate.Observe(u.Time, u.Bytes)
	u.BytesPerSecond, _ = r.rate.Rate()
	if r.Blind > 0 && w.now >= r.Blind && w.now < r.Blind+2 {
		u = eviction.Usage{Device: u.Device, Cappable: u.Cappable}
	}
	p.Usage = []eviction.Usage{u}
	return p
}

func (w *world) agent() {
	f := w.facts()
	plan, memory := eviction.Decide(f, w.memory)
	w.memory = memory.WithCap(f, plan).Evicted(f, plan)
	if entry := fmt.Sprint(plan.Decision, ": ", plan.Reason); len(w.log) == 0 || w.log[len(w.log)-1][len("000.00s 0000 "):] != entry {
		w.log = append(w.log, fmt.Sprintf("%06.2fs %04.0f %s", w.now, w.free(), entry))
	}
	if plan.Reclaim && w.reclaimedAt == 0 {
		w.reclaimedAt = w.now + reaction
	}
	capped := w.memory.Capped()
	for _, r := range w.Residents {
		r.capped = slices.ContainsFunc(capped, func(c eviction.CappedPod) bool { return c.UID == r.name })
		if plan.Decision == eviction.Evict && plan.Victims[0].UID == r.name {
			if math.IsInf(r.stopsAt, 1) {
				w.losses = append(w.losses, loss{r, w.now, false})
			}
			r.stopsAt = min(r.stopsAt, w.now+reaction+plan.Grace.Seconds())
		}
	}
}
