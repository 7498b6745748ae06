package evictor

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file turns each plan into the Eviction part of the agent's report, which "plimsoll status" shows.

// describe puts a plan into the report, with the first of the problems that may keep eviction from working.
// imagesProblem says why the unused images could not be counted, if so. It also drops the disruption budgets that are
// no longer needed.
func (e *Evictor) describe(node source.Facts, plan eviction.Plan, report *api.Report, imagesProblem string) {
	r, victims := &e.report, namesOf(plan.Victims)
	if r.Decision != string(plan.Decision) || !slices.Equal(r.Victims, victims) {
		r.Decision, r.Victims, r.Since = string(plan.Decision), victims, node.Now
	}
	r.Reason = records.Summary(plan, e.clock.steady(node.Now))
	if plan.Decision == eviction.Futile {
		r.Reason += whatElseHasGrown(report, plan.Pressure.Disk)
	}
	_, budgetsErr := e.budgets.Prune(node.Now.Add(-lookupMemory))
	problem := cmp.Or(e.actor.tainter.problem(node), tinyLine(e.options.Hard), e.linesProblem(node), imagesProblem, e.capProblem(node.Now))
	if problem == "" && budgetsErr != nil {
		problem = budgetsErr.Error()
	}
	r.Problem = text.Line(problem)
}

// whatElseHasGrown is for a disk that no eviction can help. It returns clauses that name the likely causes: the largest
// image pull, and the host's folder that has grown most.
func whatElseHasGrown(report *api.Report, d eviction.Disk) (clauses string) {
	disk, _ := report.DiskOn(d.Device)
	if i := slices.IndexFunc(disk.Owners, func(o api.Owner) bool { return o.Kind == api.OwnerPulls }); i >= 0 {
		clauses += "; the pull of " + text.Clean(disk.Owners[i].Name) + " holds " + text.Bytes(disk.Owners[i].UsedBytes)
	}
	if growing := usageOf(report.Usage, d.Device).Growing; len(growing) > 0 {
		clauses += "; it has grown most in " + text.Clean(growing[0].Path)
	}
	return clauses
}

// countRejected counts a sample once, however many ticks and resources it is refused for.
func (e *Evictor) countRejected(rejections []eviction.Rejection) {
	rejected := make(map[eviction.Rejection]bool, len(rejections))
	for _, r := range rejections {
		switch {
		case rejected[r] || e.rejected[r]:
		case r.UID == "":
			e.report.Totals.RejectedFilesystemSamples++
		default:
			e.report.Totals.RejectedPodSamples++
		}
		rejected[r] = true
	}
	e.rejected = rejected
}

func namesOf(pods []eviction.Standing) []string {
	var names []string
	for _, s := range pods {
		names = append(names, s.Name)
	}
	return names
}
