package render

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Explanation shows a recorded decision, and why each pod went or stayed.
func Explanation(record records.Record, width int) string {
	plan := planOf(record)
	p := newPage(record.Facts.Now, width)
	p.line("Node %s at %s, in %s mode", text.Clean(record.Node), record.Time.Format(timeLayout), record.Mode)
	p.gap()
	p.wrap("", strings.TrimSuffix(string(plan.Decision)+": "+plan.Reason, ": "))
	sameVictim := func(a, b eviction.Standing) bool { return a.UID == b.UID }
	if was := record.Plan; !record.Replayable() {
		p.wrap("", "An earlier planner decided this, so it is shown as it was stored.")
	} else if was.Decision != plan.Decision || !slices.EqualFunc(was.Victims, plan.Victims, sameVictim) {
		p.wrap("", fmt.Sprintf("This replay differs from the record, which says %s: %s", was.Decision, was.Reason))
	}
	if len(record.Lifted) > 0 {
		p.wrap("", "The cap was lifted from "+strings.Join(record.Lifted, ", ")+".")
	}
	switch {
	case record.Evicted:
		p.wrap("", "It was evicted, with a grace period of "+record.Plan.Grace.String()+".")
	case record.Failure != "":
		p.wrap("", "The eviction failed: "+record.Failure)
	// An eviction was due, and the record has neither of its two outcomes.
	case plan.Decision == eviction.Evict && record.Mode == string(api.EvictionEnforce):
		p.wrap("", "The agent stopped before it learned whether the eviction was granted.")
	}
	if plan.Pressure != nil {
		explainPressure(p, plan.Pressure)
		explainRanking(p, plan, record.Facts.Pods)
	}
	explainKubelet(p, record)
	return p.String()
}

// planOf returns the plan to show for a record. A record has the planner's inputs, so the plan is normally computed
// again. A record from an earlier version of the planner cannot be replayed, so its stored plan is used. That has no
// ranking, so one is made up of its victims and then the other pods.
func planOf(record records.Record) eviction.Plan {
	if !record.Replayable() {
		plan := record.Plan
		if plan.Pressure != nil {
			isVictim := func(s eviction.Standing) bool {
				return slices.ContainsFunc(plan.Victims, func(victim eviction.Standing) bool { return victim.UID == s.UID })
			}
			plan.Ranking = slices.Concat(plan.Victims, slices.DeleteFunc(record.Facts.Standings(plan.Pressure.Disk), isVictim))
		}
		return plan
	}
	plan, _ := eviction.Decide(record.Facts, record.Memory)
	// With several disks under pressure, each gets a record of its own from the same facts. Decide returns the plan of the most urgent
	// disk, so the one that this record is about may be among the others.
	for _, other := range plan.Others {
		if stored := record.Plan.Pressure; stored != nil && other.Pressure.Disk.Device == stored.Disk.Device && other.Pressure.Disk.Resource == stored.Disk.Resource {
			return other
		}
	}
	return plan
}

// explainPressure writes which disk is short of what, and how long it has.
func explainPressure(p *page, pressure *eviction.Pressure) {
	amount := func(n int64) string { return records.Size(pressure.Disk.Resource, n) }
	p.gap()
	p.wrap("", records.Pressure(pressure, p.now)+".")
	p.wrap("", fmt.Sprintf("What no pod owns is %s, and adds %s/s.", amount(pressure.Unowned), amount(int64(pressure.UnownedGrowth))))
	if garbage := pressure.Disk.Garbage; garbage != nil && garbage.Size > 0 {
		p.wrap("", "Unused images and dead containers hold "+amount(garbage.Size)+".")
	}
	d := pressure.Disk
	// Pressure ends when the free space is back at the line plus the minimum reclaim, as it does for the kubelet.
	if short := pressure.Line.Level + pressure.Line.Reclaim - d.Free; short > 0 {
		p.wrap("", "Freeing "+amount(short)+" would end the pressure for now.")
		if pressure.Need > short {
			p.wrap("", "To keep it so at the present growth, the victims must free or stop "+amount(pressure.Need)+".")
		}
	}
	// The backstop is the kubelet's own hard threshold. It is 0 if there is none.
	seconds := float64(d.Free-d.Backstop) / d.Growth
	if d.Growth > 0 && seconds > 0 && seconds < longestForecast.Seconds() {
		end := "is full"
		if d.Backstop > 0 {
			end = "reaches the kubelet's own line"
		}
		p.wrap("", fmt.Sprintf("At this rate the disk %s in %s.", end, duration(seconds)))
	}
}

// explainRanking writes the table of the pods on the disk, in the order in which they were considered.
func explainRanking(p *page, plan eviction.Plan, pods []eviction.Pod) {
	byUID := map[string]eviction.Pod{}
	for _, pod := range pods {
		byUID[pod.UID] = pod
	}
	t := table{header: []string{"POD", "PRIORITY", "REQUEST", "HOLDS", "ADDS/S", "AGE", "RESULT"}, right: []int{1, 2, 3, 4, 5}}
	resource := plan.Pressure.Disk.Resource
	for _, s := range plan.Ranking {
		pod := byUID[s.UID]
		request, used, adds := noValueCell, noValueCell, noValueCell
		if pod.Request > 0 && resource == eviction.Bytes {
			request = text.Bytes(pod.Request)
		}
		if !s.Time.IsZero() {
			used, adds = records.Size(resource, s.Size), records.Size(resource, int64(s.Growth))
		}
		result, note := outcome(plan, s, pod)
		t.row(s.Name, strconv.Itoa(int(pod.Priority)), request, used, adds, p.age(s.Time), result)
		t.note(note)
	}
	p.table(t)
}

// outcome says in a few words whether a pod goes or stays. The note gives the reason where that is not plain.
func outcome(plan eviction.Plan, s eviction.Standing, pod eviction.Pod) (result, note string) {
	switch chosen := s.Verdict == eviction.Chosen; {
	case plan.Cap != nil && plan.Cap.UID == s.UID && plan.Decision == eviction.Cap:
		return "capped", pod.Blocked
	case chosen && pod.Blocked != "":
		return "blocked", pod.Blocked
	// Only a plan to evict has victims. One that is blocked, or that waits, may still have chosen pods.
	case chosen && len(plan.Victims) == 0:
		return "needed, stays", ""
	case chosen && plan.Victims[0].UID == s.UID:
		return "goes", ""
	case chosen:
		return "goes next", ""
	// Only the record of an earlier planner has pods with no verdict. See planOf.
	case s.Verdict == "":
		return "stays", cmp.Or(pod.Protected, pod.Blocked)
	case s.Verdict == eviction.Spared && plan.Decision == eviction.Futile:
		return "would not help", ""
	case s.Verdict == eviction.Spared:
		return "spared", ""
	case s.Verdict == eviction.Protected:
		return "protected", pod.Protected
	case s.Verdict == eviction.Leaving:
		return "leaving", ""
	case s.Verdict == eviction.Overdue:
		return "overdue", "it is leaving or has finished, and its space has not come back"
	case s.Verdict == eviction.Unmeasured:
		return "no fresh sample", ""
	}
	return "not needed", ""
}

// explainKubelet writes the table of the pods that the kubelet evicted after the decision.
func explainKubelet(p *page, record records.Record) {
	t := table{header: []string{"THE KUBELET THEN EVICTED", "AFTER", "CHOSEN BY A PLAN"}, right: []int{1}}
	unplanned := 0
	for _, e := range record.Kubelet {
		if !e.Planned {
			unplanned++
		}
		t.row(e.Pod, text.Duration(e.Time.Sub(record.Time)), yesNo(e.Planned))
	}
	p.table(t)
	if unplanned > 0 && record.Mode == string(api.EvictionObserve) && record.Plan.Decision == eviction.Evict {
		p.wrap("", fmt.Sprintf("Enforce would have saved %d of these %d.", unplanned, len(record.Kubelet)))
	}
}

// Explanations replays the decisions of an incident that have their records.
func Explanations(i api.Incident, width int) (string, error) {
	var pages []string
	for _, d := range i.Details.Decisions {
		if d.Record == nil {
			continue
		}
		record, err := records.Read(bytes.NewReader(d.Record))
		if err != nil {
			return "", fmt.Errorf("the decision of %s: %w", d.Time.UTC().Format(dayLayout), err)
		}
		pages = append(pages, Explanation(record, width))
	}
	if len(pages) == 0 {
		return "", fmt.Errorf("the incident %s has no record of an eviction decision; \"history\" shows what it has", i.ID)
	}
	if without := len(i.Details.Decisions) - len(pages); without > 0 {
		pages = append(pages, fmt.Sprintf("There was no room for the records of %d more decisions.\n", without))
	}
	return strings.Join(pages, "\n"+strings.Repeat("-", 40)+"\n\n"), nil
}
