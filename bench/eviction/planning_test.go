//go:build bench

package eviction

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/bench/internal/page"
	"github.com/plimsoll-io/plimsoll/eviction"
)

const (
	plannedPods = 250
	plansTimed  = 5000
)

// crowdedNode is short of both bytes and inodes, and its most important pod is the cause. So each plan ranks
// every pod twice.
func crowdedNode(now time.Time) eviction.Facts {
	f := eviction.Facts{Now: now, Settings: eviction.Settings{
		MaxSampleAge: 5 * time.Second, Horizon: 30 * time.Minute, Patience: 5 * time.Second,
		ReclaimTimeout: 30 * time.Second, MaxGrace: 5 * time.Second,
	}}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range plannedPods {
		f.Pods = append(f.Pods, eviction.Pod{
			UID: fmt.Sprintf("%036x", random.Uint64()), Name: fmt.Sprint("shop/pod-", i), Priority: random.Int32N(4),
			Usage: []eviction.Usage{{Device: "8:1", Time: now, Bytes: 1 + random.Int64N(40<<20), Inodes: 1 + random.Int64N(1000)}},
		})
	}
	hog := &f.Pods[0]
	hog.Priority = 1000
	hog.Usage[0].Bytes, hog.Usage[0].BytesPerSecond = 50<<30, 100<<20
	hog.Usage[0].Inodes, hog.Usage[0].InodesPerSecond = 5e6, 4000
	hog.Usage[0].AddedBytes, hog.Usage[0].AddedInodes = hog.Usage[0].Bytes, hog.Usage[0].Inodes
	f.Disks = []eviction.Disk{
		{Device: "8:1", Resource: eviction.Bytes, Time: now, Free: 9 << 30, Growth: 100 << 20, Lines: []eviction.Line{{Level: 10 << 30}}},
		{Device: "8:1", Resource: eviction.Inodes, Time: now, Free: 3e5, Growth: 4000, Lines: []eviction.Line{{Level: 4e5}}},
	}
	return f
}

func TestPlanningTime(t *testing.T) {
	took := timePlanning(t)
	page.Write(t, "planning", fmt.Sprintf("One plan for %d pods, short of both bytes and inodes, takes %v at the median and %v at the 99th percentile of %d, with %s.\n",
		plannedPods, took[len(took)/2].Round(time.Microsecond), took[len(took)*99/100].Round(time.Microsecond), len(took), page.Machine(t)))
}

// timePlanning returns how long each of many plans took, shortest first.
func timePlanning(t *testing.T) []time.Duration {
	now := time.Now().UTC()
	_, memory := eviction.Decide(crowdedNode(now), eviction.Memory{})
	facts := crowdedNode(now.Add(100 * time.Millisecond))
	took := make([]time.Duration, plansTimed)
	for i := range took {
		start := time.Now()
		plan, _ := eviction.Decide(facts, memory)
		took[i] = time.Since(start)
		if len(plan.Victims) != 1 || plan.Victims[0].UID != facts.Pods[0].UID {
			t.Fatalf("the plan is %s: %s", plan.Decision, plan.Reason)
		}
	}
	slices.Sort(took)
	return took
}
