package eviction_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/eviction"
)

const (
	mb       = 1 << 20
	tick     = 100 * time.Millisecond
	capacity = 2000 * mb
	line     = 300 * mb
	// lasting is how long pressure must last before a pod at rest goes.
	lasting = 65 * time.Second
)

var (
	start    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	settings = eviction.Settings{
		MaxSampleAge: 5 * time.Second, Horizon: 30 * time.Minute, Patience: 5 * time.Second,
		ReclaimTimeout: 30 * time.Second, MaxGrace: 5 * time.Second,
	}
)

// node is a model of one disk whose samples are exact, unless a test tampers with them.
type node struct {
	now        time.Time
	pods       []*pod
	host       int64
	hostGrowth float64
	disk       eviction.Disk
	tamper     func(*eviction.Facts)

	memory  eviction.Memory
	facts   eviction.Facts
	plan    eviction.Plan
	evicted []string
	seen    []eviction.Decision
	lowest  int64
}

type pod struct {
	eviction.Pod
	size   int64
	growth float64
	// stopsAt is when an evicted pod is killed. Its space is back a second later.
	stopsAt time.Time
}

func newPod(name string, sizeMB int64, growthMB float64) *pod {
	return &pod{Pod: eviction.Pod{UID: name, Name: name, Grace: 30 * time.Second}, size: sizeMB * mb, growth: growthMB * mb}
}

func (p *pod) with(change func(*eviction.Pod)) *pod {
	change(&p.Pod)
	return p
}

func (p *pod) priority(n int32) *pod { return p.with(func(p *eviction.Pod) { p.Priority = n }) }

func bystanders(others ...*pod) []*pod {
	return append(others, newPod("a", 20, 0), newPod("b", 25, 0), newPod("c", 30, 0), newPod("d", 35, 0), newPod("e", 40, 0))
}

// newNode gives the host whatever leaves freeMB free.
func newNode(freeMB int64, pods []*pod) *node {
	n := &node{now: start, pods: pods, host: capacity - freeMB*mb, lowest: capacity, disk: eviction.Disk{
		Device: "7:0", Mountpoint: "/", Resource: eviction.Bytes,
		Lines: []eviction.Line{{Signal: eviction.NodeBytes, Level: line}},
	}}
	for _, p := range pods {
		n.host -= p.size
	}
	return n
}

func (n *node) sample() eviction.Facts {
	d := n.disk
	d.Time, d.Used, d.Growth, d.HostGrowth = n.now, n.host, n.hostGrowth, n.hostGrowth
	f := eviction.Facts{Now: n.now, Settings: settings}
	for _, p := range n.pods {
		d.Used, d.Growth = d.Used+p.size, d.Growth+p.growth
		p.Usage = []eviction.Usage{{Device: d.Device, Time: n.now, Bytes: p.size, BytesPerSecond: p.growth, AddedBytes: p.size}}
		f.Pods = append(f.Pods, p.Pod)
	}
	d.Free = capacity - d.Used
	n.lowest = min(n.lowest, d.Free)
	f.Disks = []eviction.Disk{d}
	return f
}

func (n *node) step() {
	n.now = n.now.Add(tick)
	n.host += int64(n.hostGrowth * tick.Seconds())
	n.pods = slices.DeleteFunc(n.pods, func(p *pod) bool {
		if !p.stopsAt.IsZero() && n.now.After(p.stopsAt) {
			p.growth = 0
		}
		p.size += int64(p.growth * tick.Seconds())
		return !p.stopsAt.IsZero() && n.now.Sub(p.stopsAt) > time.Second
	})
	if n.facts = n.sample(); n.tamper != nil {
		n.tamper(&n.facts)
	}
	n.plan, n.memory = eviction.Decide(n.facts, n.memory)
	n.seen = slices.Compact(append(n.seen, n.plan.Decision))
	if n.plan.Decision != eviction.Evict {
		return
	}
	n.memory = n.memory.Evicted(n.facts, n.plan)
	for _, p := range n.pods {
		if p.UID == n.plan.Victims[0].UID {
			n.evicted = append(n.evicted, p.UID)
			p.stopsAt = n.now.Add(n.plan.Grace)
			p.GoneBy = p.stopsAt.Add(settings.ReclaimTimeout)
		}
	}
}

func (n *node) run(d time.Duration) *node {
	for range d / tick {
		n.step()
	}
	return n
}

// untilEviction returns how long the next eviction takes to come.
func (n *node) untilEviction(t *testing.T) time.Duration {
	t.Helper()
	began := n.now
	for before := len(n.evicted); len(n.evicted) == before; n.step() {
		if n.now.Sub(began) > 10*time.Minute {
			t.Fatalf("nobody was evicted; the plan is %s: %s", n.plan.Decision, n.plan.Reason)
		}
	}
	return n.now.Sub(began)
}

func (n *node) want(t *testing.T, decision eviction.Decision, evicted ...string) {
	t.Helper()
	if diff := cmp.Diff(evicted, n.evicted); diff != "" || n.plan.Decision != decision {
		t.Fatalf("the plan is %s (%s), want %s; evicted (-want +got):\n%s", n.plan.Decision, n.plan.Reason, decision, diff)
	}
}
