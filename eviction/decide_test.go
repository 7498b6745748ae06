package eviction_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/stats"
)

func TestWhoGoes(t *testing.T) {
	requests := func(n int64) func(*eviction.Pod) { return func(p *eviction.Pod) { p.Request = n * mb } }
	isCritical := func(p *eviction.Pod) { p.Protected = "it is critical" }
	budget := func(p *eviction.Pod) { p.Blocked = "a budget" }
	isLeaving := func(p *eviction.Pod) { p.GoneBy = start.Add(time.Hour) }
	for name, c := range map[string]struct {
		free       int64
		pods       []*pod
		hostGrowth float64
		decision   eviction.Decision
		reason     string
		evicted    []string
	}{
		"a hog":               {free: 310, pods: bystanders(newPod("hog", 1000, 40)), evicted: []string{"hog"}},
		"a high-priority hog": {free: 310, pods: bystanders(newPod("hog", 1000, 40).priority(1000)), evicted: []string{"hog"}},
		"a hog within its request": {
			free: 310, pods: bystanders(newPod("hog", 1000, 40).with(requests(1800))), evicted: []string{"hog"},
		},
		"priority protects a slow writer": {
			free: 299, pods: bystanders(newPod("db", 1000, 0.1).priority(1000)), evicted: []string{"e"},
		},
		"over the request goes before lower priority": {
			free: 290, pods: []*pod{newPod("within", 500, 0).with(requests(600)), newPod("over", 50, 0).priority(9)}, evicted: []string{"over"},
		},
		"the more important is spared first": {
			free: 200, evicted: []string{"low", "high"},
			pods: []*pod{newPod("low", 30, 0), newPod("middle", 30, 0).priority(1), newPod("high", 80, 0).priority(2)},
		},
		"two hogs": {
			free: 310, pods: bystanders(newPod("one", 600, 30), newPod("two", 500, 30)), evicted: []string{"one", "two"},
		},
		"a critical pod at rest": {free: 290, pods: bystanders(newPod("dns", 1000, 0).with(isCritical)), evicted: []string{"e"}},
		"a critical hog": {
			free: 310, pods: bystanders(newPod("dns", 1000, 2).with(isCritical)), decision: eviction.Futile, reason: "dns holds the space",
		},
		"the host fills the disk": {free: 310, pods: bystanders(), hostGrowth: 2, decision: eviction.Futile, reason: "outside the pods"},
		"the host has filled it":  {free: 100, pods: bystanders(), decision: eviction.Futile, reason: "outside the pods"},
		"a hog behind a budget": {
			free: 310, pods: bystanders(newPod("hog", 1000, 2).with(budget)), decision: eviction.Blocked, reason: "hog must go",
		},
		"nobody goes ahead of a blocked pod": {
			free: 180, pods: []*pod{newPod("small", 30, 0), newPod("big", 100, 0).priority(1).with(budget)}, decision: eviction.Blocked,
		},
		"a terminating pod is space on its way": {
			free: 250, pods: bystanders(newPod("old", 60, 0).with(isLeaving)), decision: eviction.WaitForReclaim,
		},
		"a hog beside a slow writer and a pod with a budget": {
			free: 310, pods: bystanders(newPod("hog", 200, 20), newPod("slow", 50, 0.6), newPod("kept", 60, 0).with(budget)), evicted: []string{"hog"},
		},
		"a hog beside a critical writer": {
			free: 400, pods: bystanders(newPod("hog", 200, 20), newPod("dns", 0, 1.5).with(isCritical)), evicted: []string{"hog"},
		},
		"a hog that keeps coming back": {
			free: 310, pods: bystanders(newPod("hog", 200, 5).with(func(p *eviction.Pod) { p.BackOff = "it keeps coming back" })), evicted: []string{"hog"},
		},
		"a pod logs on a disk that the host has filled": {
			free: 1, pods: bystanders(newPod("logs", 1, 0.002)), decision: eviction.Futile, reason: "outside the pods",
		},
		"at the line and not past it": {free: 300, pods: bystanders()},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(c.free, c.pods)
			if n.hostGrowth = c.hostGrowth * mb; c.decision == "" {
				c.decision = eviction.None
			}
			n.run(100*time.Second).want(t, c.decision, c.evicted...)
			if !strings.Contains(n.plan.Reason, c.reason) {
				t.Errorf("the reason is %q, want %q in it", n.plan.Reason, c.reason)
			}
		})
	}
}

// The kubelet's classic mistake: a sample begun before the first eviction arrives after it, still
// shows the disk full, and costs a second pod.
func TestASampleFromBeforeAnEvictionCostsNoSecondPod(t *testing.T) {
	n := newNode(290, bystanders(newPod("hog", 1000, 0).with(func(p *eviction.Pod) { p.Grace = time.Second })))
	n.untilEviction(t)
	old := n.facts.Disks[0]
	for n.plan.Decision != eviction.None {
		n.step()
	}
	if age := n.now.Sub(old.Time); age > settings.MaxSampleAge/2 {
		t.Fatalf("the old sample is %v old, so its age alone would reject it", age)
	}

	n.tamper = func(f *eviction.Facts) { f.Disks[0] = old }
	n.run(2*time.Second).want(t, eviction.WaitForFreshStats, "hog")
	if !strings.Contains(n.plan.Reason, "before the last victim's space was freed") || len(n.plan.Rejected) != 1 {
		t.Errorf("the reason is %q, with %d samples rejected", n.plan.Reason, len(n.plan.Rejected))
	}

	// The same numbers with a fresh stamp do cost a pod, so it is the gate that saved it.
	n.tamper = func(f *eviction.Facts) {
		f.Disks[0] = old
		f.Disks[0].Time = f.Now
	}
	if n.untilEviction(t); n.evicted[1] != "e" {
		t.Errorf("evicted %v", n.evicted)
	}
}

func TestAHogGoesAtTheLastMoment(t *testing.T) {
	n := newNode(500, bystanders(newPod("hog", 1000, 20)))
	const lastMoment = (25 - 8) * time.Second
	if took := n.untilEviction(t); took < lastMoment || took > lastMoment+5*tick {
		t.Errorf("evicted after %v", took)
	}
	n.run(20 * time.Second)
	want := []eviction.Decision{eviction.None, eviction.WaitForFreshStats, eviction.Evict, eviction.WaitForReclaim, eviction.None}
	if !slices.Equal(n.seen, want) {
		t.Errorf("decided %v, want %v", n.seen, want)
	}
}

func TestTheGracePeriod(t *testing.T) {
	for name, c := range map[string]struct {
		hog  *pod
		want time.Duration
	}{
		"is capped":              {newPod("hog", 1000, 1), settings.MaxGrace},
		"is never zero":          {newPod("hog", 1000, 0).with(func(p *eviction.Pod) { p.Grace = 0 }), time.Second},
		"is cut to what is left": {newPod("hog", 1000, 50), 3 * time.Second},
	} {
		n := newNode(290, []*pod{c.hog})
		if n.untilEviction(t); n.plan.Grace != c.want {
			t.Errorf("%s: it is %v, want %v", name, n.plan.Grace, c.want)
		}
	}
}

func TestTheGracePeriodEndsBeforeTheBackstop(t *testing.T) {
	n := newNode(310, []*pod{newPod("hog", 1000, 40)})
	n.disk.Backstop = 100 * mb
	if n.run(20*time.Second).want(t, eviction.None, "hog"); n.lowest < n.disk.Backstop {
		t.Errorf("only %d MB were left", n.lowest/mb)
	}
}

func TestSpaceThatDoesNotComeBackCostsNoPodWhileTheBackstopIsSafe(t *testing.T) {
	n := newNode(290, bystanders(newPod("hog", 1000, 0)))
	n.untilEviction(t)
	n.pods, n.host = n.pods[1:], n.host+1000*mb
	n.run(settings.MaxGrace+settings.ReclaimTimeout-time.Second).want(t, eviction.WaitForReclaim, "hog")
	if n.run(5*time.Minute).want(t, eviction.Futile, "hog"); !strings.Contains(n.plan.Reason, "left behind") {
		t.Errorf("the reason is %q", n.plan.Reason)
	}
}

func TestBlocksThatAreFreedLateCostNoPod(t *testing.T) {
	n := newNode(290, bystanders(newPod("old", 500, 0).with(func(p *eviction.Pod) { p.GoneBy = start.Add(time.Hour) })))
	n.run(2 * lasting)
	n.pods, n.host = n.pods[1:], n.host+500*mb
	n.run(800 * time.Millisecond)
	n.host -= 500 * mb
	n.run(time.Second).want(t, eviction.None)
}

func TestTheVictimIsMeasuredAgain(t *testing.T) {
	n := newNode(290, bystanders(newPod("hog", 1000, 0))).run(lasting - time.Second)
	last := n.now
	n.tamper = func(f *eviction.Facts) { f.Pods[0].Usage[0].Time = last }
	n.run(3*time.Second).want(t, eviction.WaitForFreshStats)
	if !slices.Equal(n.plan.Measure, []string{"hog"}) {
		t.Errorf("the plan asks to measure %v", n.plan.Measure)
	}
	n.tamper, n.pods[0].size = nil, 10*mb
	n.run(time.Second).want(t, eviction.None)
}

func TestAHungTreeDelaysNoHogAndAPodAtRestOnlyIfItMayRankFirst(t *testing.T) {
	hang := func(f *eviction.Facts) { f.Pods[0].Usage[0].Time = time.Time{} }
	for growth, want := range map[float64]time.Duration{40: 0, 0: lasting + settings.Patience} {
		n := newNode(299, bystanders(newPod("hung", 50, 0), newPod("hog", 1000, growth))).run(tick)
		n.tamper = hang
		if took := n.untilEviction(t); took < want-tick || took > want+time.Second || n.evicted[0] != "hog" {
			t.Errorf("at %v MB/s: evicted %v after %v", growth, n.evicted, took)
		}
	}
	for _, measuredFor := range []time.Duration{0, tick} {
		n := newNode(299, bystanders(newPod("hoarder", 1000, 0))).run(measuredFor)
		n.tamper = hang
		n.run(5*time.Minute).want(t, eviction.WaitForFreshStats)
	}

	n := newNode(299, bystanders(newPod("hog", 1000, 10)))
	n.tamper = hang
	if n.run(20*time.Second).want(t, eviction.Futile); !strings.Contains(n.plan.Reason, "hog, which could not be measured") {
		t.Errorf("the reason is %q", n.plan.Reason)
	}
}

func TestTheHostCostsNoPodInStepsOrInASpike(t *testing.T) {
	for _, period := range []time.Duration{10 * time.Second, 30 * time.Second} {
		n := newNode(305, bystanders())
		var used stats.Series
		n.tamper = func(f *eviction.Facts) {
			used.Observe(f.Now, f.Disks[0].Used)
			f.Disks[0].Growth, f.Disks[0].HostGrowth = used.Growth().PerSecond, used.Growth().PerSecond
		}
		n.run(2 * time.Second)
		for range 3 * time.Minute / period {
			n.host += int64(period.Seconds()) * mb
			n.run(period)
		}
		n.want(t, eviction.Futile)
	}
	n := newNode(310, bystanders()).run(2 * time.Minute)
	n.host += 12 * mb
	n.run(7 * time.Second).host -= 12 * mb
	n.run(2*time.Minute).want(t, eviction.None)
}

func TestGarbageSparesAHogOnlyWhileTheDiskCanWait(t *testing.T) {
	for reclaim, first := range map[bool]eviction.Decision{false: eviction.None, true: eviction.Reclaim} {
		n := newNode(299, bystanders(newPod("hog", 500, 20)))
		n.disk.Backstop = 60 * mb
		// It is never removed, as when the runtime hangs.
		n.tamper = func(f *eviction.Facts) {
			f.Settings.Reclaim, f.Disks[0].Garbage = reclaim, &eviction.Garbage{Time: f.Now, Size: 260 * mb}
		}
		n.run(3*time.Second).want(t, first)
		if n.run(20*time.Second).want(t, eviction.None, "hog"); n.lowest < n.disk.Backstop {
			t.Errorf("only %d MB were left", n.lowest/mb)
		}
	}
}

func TestGarbageThatIsNotKnownIsNotZero(t *testing.T) {
	for want, garbage := range map[eviction.Decision]eviction.Garbage{eviction.LeaveToKubelet: {Time: start, Size: 50 * mb}, eviction.WaitForFreshStats: {}} {
		n := newNode(290, bystanders())
		n.tamper = func(f *eviction.Facts) {
			f.Settings.Reclaim, f.Disks[0].Garbage = f.Now.Sub(start) > time.Minute, &garbage
		}
		if n.run(3*time.Minute).want(t, want); n.plan.Reclaim {
			t.Error("garbage is removed on an old count")
		}
	}
}

func TestACapHoldsAHogUntilThereIsRoom(t *testing.T) {
	w, a := runWithAgent(scenario{Capacity: 2000, Free: 340, Cap: true, Residents: []resident{
		{Role: ordinary, Size: 60}, {Role: budgeted, Size: 100, Writes: writing{Way: spike, Start: 1, Rate: 1.5, Period: 150}},
	}})
	story := strings.Join(a.story, "\n")
	if len(w.losses) > 0 || strings.Count(story, "the writes of budgeted1 are refused: a budget") != 1 || len(a.memory.Capped()) > 0 {
		t.Errorf("%d pods were lost, and %v are still capped:\n%s", len(w.losses), a.memory.Capped(), story)
	}
}

func TestEachDisksTroubleIsTold(t *testing.T) {
	n := newNode(299, bystanders(newPod("hog", 500, 30).with(func(p *eviction.Pod) { p.Blocked = "a budget" })))
	n.tamper = func(f *eviction.Facts) {
		lines := []eviction.Line{{Level: line}}
		f.Disks = append(f.Disks, eviction.Disk{Device: "stale", Lines: lines}, eviction.Disk{Device: "full", Time: f.Now, Lines: lines})
	}
	if n.run(time.Second).want(t, eviction.Blocked); len(n.plan.Others) != 1 || n.plan.Others[0].Decision != eviction.Futile {
		t.Errorf("the other plans are %+v", n.plan.Others)
	}
}

func TestAnOutOfDateListOfPodsCostsNoPod(t *testing.T) {
	n := newNode(299, bystanders(newPod("hog", 500, 1)))
	n.tamper = func(f *eviction.Facts) { f.PodsProblem = "the watch failed" }
	n.run(time.Minute).want(t, eviction.WaitForFreshStats)
}

func TestASoftLineWaitsOutItsGracePeriod(t *testing.T) {
	n := newNode(390, bystanders())
	n.disk.Lines = append(n.disk.Lines, eviction.Line{Signal: eviction.NodeBytes, Level: 400 * mb, Soft: true, Grace: 2 * time.Minute, PodGrace: time.Minute})
	n.run(110 * time.Second)
	n.host -= 20 * mb
	n.step()
	n.host += 20 * mb
	if took := n.untilEviction(t); took < 2*time.Minute || took > 2*time.Minute+time.Second || n.plan.Grace != 30*time.Second {
		t.Errorf("evicted %v after the line was crossed again, with a grace period of %v", took, n.plan.Grace)
	}
}

func TestMinimumReclaimRaisesTheTargetOnlyOnceTheLineIsCrossed(t *testing.T) {
	n := newNode(305, bystanders())
	n.disk.Lines[0].Reclaim = 60 * mb
	n.run(20*time.Second).want(t, eviction.None)
	n.host += 10 * mb
	n.run(2*time.Minute).want(t, eviction.None, "e", "d")
}

func TestMargin(t *testing.T) {
	const margin = 200 * mb
	for _, growth := range []float64{1, 10, 40} {
		n := newNode(700, bystanders(newPod("hog", 500, growth)))
		n.disk.Margin = margin
		n.untilEviction(t)
		if above := n.facts.Disks[0].Free - line; above > margin || float64(above) > growth*mb*8 {
			t.Errorf("at %v MB/s: evicted %d MB above the line", growth, above/mb)
		}
		if n.run(20*time.Second).want(t, eviction.None, "hog"); n.lowest < line {
			t.Errorf("at %v MB/s: the disk went %d MB past the line", growth, (line-n.lowest)/mb)
		}
	}
}

func TestEachResourceAndFilesystemHasItsOwnVictims(t *testing.T) {
	usage := map[string][]eviction.Usage{
		"bytes":  {{Device: "7:0", Bytes: 900 * mb, Inodes: 3}},
		"inodes": {{Device: "7:0", Bytes: 50 * mb, Inodes: 9000}},
		"layer":  {{Device: "7:0", Bytes: mb, Inodes: 3}, {Device: "7:1", Bytes: 100 * mb, Inodes: 3}},
	}
	short := func(device string, resource eviction.Resource, by int64) eviction.Disk {
		return eviction.Disk{Device: device, Resource: resource, Free: line - by, Lines: []eviction.Line{{Level: line}}}
	}
	for name, c := range map[string]struct {
		disks []eviction.Disk
		want  string
	}{
		"bytes":            {[]eviction.Disk{short("7:0", eviction.Bytes, mb)}, "bytes"},
		"inodes":           {[]eviction.Disk{short("7:0", eviction.Inodes, 2)}, "inodes"},
		"image disk":       {[]eviction.Disk{short("7:0", eviction.Bytes, 0), short("7:1", eviction.Bytes, mb)}, "layer"},
		"one pod for both": {[]eviction.Disk{short("7:0", eviction.Bytes, mb), short("7:0", eviction.Inodes, 100)}, "inodes"},
	} {
		var plan eviction.Plan
		var memory eviction.Memory
		for now := start; now.Sub(start) < lasting+5*time.Second; now = now.Add(time.Second) {
			f := eviction.Facts{Now: now, Settings: settings, Disks: c.disks}
			for i := range f.Disks {
				f.Disks[i].Time = now
			}
			for uid, parts := range usage {
				for i := range parts {
					parts[i].Time = now
				}
				// A request in bytes must not shelter a pod's inodes.
				f.Pods = append(f.Pods, eviction.Pod{UID: uid, Usage: parts, Request: map[string]int64{"inodes": 60 * mb}[uid]})
			}
			plan, memory = eviction.Decide(f, memory)
		}
		if len(plan.Victims) != 1 || plan.Victims[0].UID != c.want {
			t.Errorf("%s: %s %+v, want %s", name, plan.Decision, plan.Victims, c.want)
		}
	}
}

func TestAShortWriteCostsNothingOnADiskThatHasLongBeenPastItsLine(t *testing.T) {
	writer := newPod("writer", 1, 0)
	n := newNode(290, bystanders(newPod("hoarder", 1000, 0).with(func(p *eviction.Pod) { p.Blocked = "a budget" }), writer)).run(3 * time.Minute)
	writer.growth = 10 * mb
	n.run(3 * time.Second)
	writer.growth = 0
	n.run(time.Minute).want(t, eviction.Blocked)
}

func TestPodsGoOnlyForWhatAPullDoesNotHold(t *testing.T) {
	n := newNode(170, []*pod{newPod("small", 40, 0), newPod("large", 500, 0).priority(1)})
	n.disk.Pulls = 100 * mb
	n.run(3*time.Minute).want(t, eviction.Futile, "small")
}

func TestACapOnOnePodSheltersNoHoarder(t *testing.T) {
	w, a := runWithAgent(scenario{Capacity: 20 * gib, Free: 2.5 * gib, Cap: true, Residents: []resident{
		{Role: ordinary, Size: 5 * gib}, {Role: budgeted, Size: 1, Writes: writing{Way: burst, Start: 20, Rate: 100, Period: 15}},
	}})
	if story := strings.Join(a.story, "\n"); !w.lost(0) || !strings.Contains(story, "Cap:") || len(a.memory.Capped()) > 0 {
		t.Errorf("lost %v, and %v are still capped:\n%s", w.losses, a.memory.Capped(), story)
	}
}

func TestASlowWriterDoesNotGoWhileAHogsBlocksAreBeingFreed(t *testing.T) {
	n := newNode(200, []*pod{newPod("hog", 1000, 40), newPod("slow", 10, 1)})
	n.untilEviction(t)
	n.pods, n.host = n.pods[1:], n.host+1195*mb
	n.run(2 * time.Second).host -= 1195 * mb
	n.run(time.Second).want(t, eviction.None, "hog")
}
