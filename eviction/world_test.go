package eviction_test

import (
	"cmp"
	"math"
	"slices"
)

// This file is a model of a node and its kubelet, which knows nothing of the planner. Sizes are in MiB, and times in seconds.

const (
	worldTick, worldSeconds = 0.25, 300.0
	// The stock kubelet's line, and where it is put when Plimsoll takes its place.
	lineShare, loweredShare = 0.15, 0.03
	// reaction is how long the kubelet takes to hear of an eviction, and freeing how long a dead pod's space takes to come back.
	reaction, freeing = 1.0, 1.5
	// leaverGrace is that of a pod which is being deleted from the start.
	leaverGrace = 600
)

// way is how something fills the disk.
type way string

const (
	steady   way = "steady"
	steps    way = "steps"    // all of a Period's worth at once
	burst    way = "burst"    // for one Period
	spike    way = "spike"    // a burst that is then deleted
	sawtooth way = "sawtooth" // a spike in every Period
	recorded way = "recorded" // as a real program did. Rate is its fastest second.
)

// writing adds Rate a second from Start on. Its zero value writes nothing.
type writing struct {
	Way                 way
	Start, Rate, Period float64
}

// recording is what a real program had at each second, less what it had at first.
type recording []float64

func (r recording) total(t float64) float64 {
	second, fraction := math.Modf(max(t, 0))
	return r[int(second)]*(1-fraction) + r[int(second)+1]*fraction
}

func (w writing) total(t float64) float64 {
	switch t -= w.Start; {
	case t < 0, w.Way == "", w.Way == spike && t >= w.Period:
		return 0
	case w.Way == steps:
		return w.Rate * w.Period * math.Floor(t/w.Period+1)
	case w.Way == sawtooth:
		return w.Rate * math.Mod(t, w.Period)
	case w.Way == burst:
		return w.Rate * min(t, w.Period)
	}
	return w.Rate * t
}

// role is what may be done to a resident.
type role string

const (
	ordinary  role = "pod"
	budgeted  role = "budgeted"
	critical  role = "critical"
	leaving   role = "leaving"
	finished  role = "finished" // Its space never comes back.
	returning role = "returning"
	host      role = "host"
	pull      role = "pull"
)

// resident is a pod, or a process of the host's.
type resident struct {
	Role          role
	Size, Request float64
	Priority      int32
	Writes        writing
	Recording     recording
	// Outside is true if it writes to a hostPath, and Leaks if a cap does not hold it.
	Outside, Leaks bool
	// Its samples are Lag old, and missing for two seconds from Blind.
	Lag, Blind float64
}

func (r resident) isPod() bool { return r.Role != host && r.Role != pull }

// scenario is the input: a disk, and what happens on it.
type scenario struct {
	Capacity, Free, Garbage float64
	Residents               []resident
	// Ahead leaves the kubelet at the line. Otherwise Plimsoll takes its place.
	Ahead, Reclaim, Cap bool
}

func (s scenario) line() float64 { return s.Capacity * lineShare }

func (s scenario) backstop() float64 {
	if s.Ahead {
		return s.line()
	}
	return s.Capacity * loweredShare
}

// kubelet is a stock kubelet's habits. It first looks at the disk at phase, and measures the pods every measureEvery.
type kubelet struct{ phase, measureEvery float64 }

// Which pod a kubelet takes depends on its clocks, which are no part of the input. These are from its best case to its worst.
var kubelets = []kubelet{{0, worldTick}, {2.5, worldTick}, {5, worldTick}, {7.5, worldTick}, {1, 60}, {4, 90}, {8, 120}}

// life is what has become of a resident.
type life struct {
	resident
	// own and outside have its sizes at each tick. measured is the kubelet's last number.
	own, outside []float64
	measured     float64
	// stopsAt is when it is killed.
	stopsAt      float64
	capped, gone bool
}

// loss is the eviction of the resident with an index.
type loss struct {
	index     int
	at        float64
	byKubelet bool
}

// world is one run of a scenario.
type world struct {
	scenario
	kubelet             kubelet
	threshold, nextLook float64

	now, free float64
	lives     []*life
	// frees has the free space at each tick.
	frees  []float64
	losses []loss
}

// run plays a scenario under a kubelet that acts at threshold. agent, unless it is nil, is called at each tick.
func run(s scenario, k kubelet, threshold float64, agent func(*world)) *world {
	w := &world{scenario: s, kubelet: k, threshold: threshold, nextLook: k.phase, free: s.Free}
	for _, r := range s.Residents {
		l := &life{resident: r, measured: r.Size, stopsAt: math.Inf(1)}
		if r.Role == leaving {
			l.stopsAt = leaverGrace
		}
		w.lives = append(w.lives, l)
	}
	for ; w.now < worldSeconds; w.now += worldTick {
		for _, l := range w.lives {
			w.write(l)
		}
		if w.frees = append(w.frees, w.free); w.now >= w.nextLook {
			w.look()
		}
		if agent != nil {
			agent(w)
		}
	}
	return w
}

func (w *world) write(l *life) {
	var outside float64
	if len(l.outside) > 0 {
		outside = l.outside[len(l.outside)-1]
	}
	grows := &l.Size
	if l.Outside {
		grows = &outside
	}
	added := l.Writes.total(w.now) - l.Writes.total(w.now-worldTick)
	if l.Writes.Way == recorded {
		added = l.Recording.total(w.now) - l.Recording.total(w.now-worldTick)
	}
	switch {
	case w.now >= l.stopsAt+freeing:
		w.free, l.Size, l.gone = w.free+l.Size, 0, true
	case w.now < l.stopsAt && (added < 0 || !l.capped || l.Leaks):
		added = max(min(added, w.free), -*grows)
		*grows, w.free = *grows+added, w.free-added
	}
	if l.own, l.outside = append(l.own, l.Size), append(l.outside, outside); math.Mod(w.now, w.kubelet.measureEvery) == 0 {
		l.measured = l.Size
	}
}

func (w *world) removeGarbage() { w.free, w.Garbage = w.free+w.Garbage, 0 }

// look is one pass of the kubelet's. It cleans up, evicts one pod if that is not enough, and looks again once that pod has gone.
func (w *world) look() {
	const period = 10
	if w.nextLook = w.now + period; w.free >= w.threshold {
		return
	}
	w.removeGarbage()
	pods := slices.DeleteFunc(slices.Clone(w.lives), func(l *life) bool { return !l.isPod() || l.Role == critical || l.Role == finished || l.gone })
	if w.free >= w.threshold || len(pods) == 0 {
		return
	}
	victim := slices.MinFunc(pods, func(a, b *life) int {
		overA, overB := a.measured-a.Request, b.measured-b.Request
		if (overA > 0) != (overB > 0) {
			return cmp.Compare(overB, overA)
		}
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(overB, overA))
	})
	w.stop(victim, w.now+reaction, true)
	w.nextLook = victim.stopsAt + freeing + worldTick
}

// stop has a pod killed by a time. One that was leaving anyway is no loss.
func (w *world) stop(l *life, by float64, byKubelet bool) {
	if math.IsInf(l.stopsAt, 1) {
		w.losses = append(w.losses, loss{slices.Index(w.lives, l), w.now, byKubelet})
	}
	l.stopsAt = min(l.stopsAt, by)
}

func (w *world) lost(index int) bool {
	return slices.ContainsFunc(w.losses, func(l loss) bool { return l.index == index })
}

func tickAt(seconds float64) int { return max(int(seconds/worldTick), 0) }
