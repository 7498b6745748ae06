package records

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file puts the planner's decisions (package eviction) into words. A plan has a Pressure when a disk is past or
// nearing a line, which is the least that must stay free on it. A Standing is one pod's place in the plan's ranking.

// Summary puts a plan made at now into one line, with its numbers as they were then.
func Summary(plan eviction.Plan, now time.Time) string {
	if plan.Pressure == nil {
		return text.Line(plan.Reason)
	}
	p := plan.Pressure
	size := func(n int64) string { return Size(p.Disk.Resource, n) }
	clauses := slices.DeleteFunc([]string{plan.Reason, Pressure(p, now)}, func(clause string) bool { return clause == "" })
	const maxPodsNamed = 3
	for i, s := range Chosen(plan) {
		if i == maxPodsNamed {
			clauses = append(clauses, "more pods would follow")
			break
		}
		clauses = append(clauses, fmt.Sprintf("%s held %s and added %s/s%s", s.Name, size(s.Size), size(int64(s.Growth)), ageIfOld(s.Time, now)))
	}
	switch garbage := p.Disk.Garbage; {
	case plan.Decision == eviction.Futile:
		clauses = append(clauses, fmt.Sprintf("what no pod owns held %s and added %s/s", size(p.Unowned), size(int64(p.UnownedGrowth))))
	case plan.Decision == eviction.Reclaim && garbage != nil:
		clauses = append(clauses, fmt.Sprintf("they held %s%s", size(garbage.Size), ageIfOld(garbage.Time, now)))
	case plan.Decision == eviction.LeaveToKubelet && garbage != nil:
		clauses = append(clauses, fmt.Sprintf("the kubelet could free %s%s", size(garbage.Size), ageIfOld(garbage.Time, now)))
	}
	return text.Line(strings.Join(clauses, "; "))
}

// Sentence says why a pod was evicted under a pressure.
func Sentence(p *eviction.Pressure, pod eviction.Standing) string {
	if p == nil {
		return ""
	}
	size := func(n int64) string { return Size(p.Disk.Resource, n) }
	return fmt.Sprintf("The node was running out of %s, and it held %s and added %s/s.", p.Disk.Resource, size(pod.Size), size(int64(pod.Growth)))
}

// Pressure describes a disk under pressure, as in "/ was past nodefs.available<1.0Gi with 900Mi free, falling by
// 20Mi/s". The trend is that of what is free, so it falls when the disk's usage grows.
func Pressure(p *eviction.Pressure, now time.Time) string {
	size := func(n int64) string { return Size(p.Disk.Resource, n) }
	line := string(p.Line.Signal) + "<" + size(p.Line.Level)
	if p.Line.Soft {
		line += " (soft)"
	}
	if p.Line.Reclaim > 0 {
		line += " with a minimum reclaim of " + size(p.Line.Reclaim)
	}
	where, trend := "past", "falling"
	if p.Early {
		where = "nearing"
	}
	growth := int64(p.Disk.Growth)
	if growth < 0 {
		trend, growth = "rising", -growth
	}
	return fmt.Sprintf("%s was %s %s with %s free, %s by %s/s%s", text.Clean(p.Disk.Mountpoint),
		where, line, size(p.Disk.Free), trend, size(growth), ageIfOld(p.Disk.Time, now))
}

// ageIfOld returns a note such as " (as of 12s before)" for a sample that is more than two seconds old, and else "".
func ageIfOld(sampled, now time.Time) string {
	if age := now.Sub(sampled); age > 2*time.Second {
		return " (as of " + text.Duration(age) + " before)"
	}
	return ""
}

// Size formats a number of bytes or inodes.
func Size(resource eviction.Resource, n int64) string {
	if resource == eviction.Inodes {
		return text.Count(n)
	}
	return text.Bytes(n)
}

// Chosen returns the pods that a plan needs gone, whether or not they may be evicted.
func Chosen(plan eviction.Plan) []eviction.Standing {
	var chosen []eviction.Standing
	for _, s := range plan.Ranking {
		if s.Verdict == eviction.Chosen {
			chosen = append(chosen, s)
		}
	}
	return chosen
}
