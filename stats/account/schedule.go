package account

import (
	"math"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// This file decides when each area is surveyed, and with how much of the CPU. An area is a subtree of the disk that has
// one size and one timestamp (area.go). A survey reads all its folders (survey.go), which is costly, so with fanotify
// it is rare. Those with Priority are the pods' areas, and come first.
//
// An area is in doubt while statfs shows a change that the account has not found, and that could be in this area
// (check.go).

// surveyReason is why an area is to be surveyed. It decides how soon, and with how much of the CPU.
type surveyReason int

const (
	// never is for an area that the plan does not ask to read.
	never surveyReason = iota
	// audit is for an area that seems to be right. It is still surveyed now and then, to find changes that are too small
	// to show in statfs, or that cancel out.
	audit
	// firstReading is for an area that has no size yet.
	firstReading
	// sweep is for an area that may have lost events. Only the folders that have changed since then are listed.
	sweep
	// search is for an area with Priority that is in doubt, gets no events, or could not be read.
	search
	// recount is the same for an area without Priority.
	recount
	// refresh is for an area that somebody has asked for, by Accounts.Refresh.
	refresh
	reasonCount
)

// isPressing reports whether something calls for a survey.
func (n surveyReason) isPressing() bool { return n != never && n != audit }

const (
	// An area is searched once it has been in doubt for searchAfter. Most doubts end sooner, as the next events come. Other areas
	// wait longer, since the change is usually found among those with Priority.
	searchAfter, recountAfter = 400 * time.Millisecond, 2 * time.Second
	// minSurveyGap is the least time between two surveys of an area that is not growing, however cheap they are.
	minSurveyGap = 700 * time.Millisecond
	// The least times between two audits of an area with Priority, and of any other.
	minAuditGap, minHostAuditGap = 2 * time.Second, 6 * time.Hour
	// An area that has grown within growingFor is surveyed sqrt(growingWeight) times as often as others.
	growingFor, growingWeight = 10 * time.Second, 64
	// A refresh surveys an area that is not in doubt only if it has fewer inodes than this.
	maxRefreshInodes = 20_000
)

// surveyBudgets has a budget for each reason, which all areas with that reason share.
type surveyBudgets [reasonCount]pace.Budget

func newSurveyBudgets(l limits) surveyBudgets {
	return surveyBudgets{
		audit: {CPU: max(l.auditCPU, math.SmallestNonzeroFloat32)}, firstReading: {CPU: followCPU}, sweep: {CPU: followCPU},
		search: {CPU: searchCPU}, recount: {CPU: recountCPU}, refresh: {CPU: followCPU},
	}
}

func (a *account) surveyReasonOf(area *area) surveyReason {
	switch {
	case !area.isRead:
		return never
	case !area.isMeasured() && area.err == nil:
		return firstReading
	case !area.refreshAskedAt.IsZero():
		return refresh
	case a.hasLostEvents(area) && area.err == nil:
		return sweep
	case area.doubtedSince.IsZero() && area.err == nil && !a.getsNoEvents(area):
		return audit
	case area.hasPriority:
		return search
	}
	return recount
}

// surveyBudget returns the budget for the next slice of an area's survey. That follows the area's present reason, and not the
// one that the survey began with. Say a search is halfway when a scan of /proc finds the writer. The doubt ends, so the other
// half is worth only the audit's share. If the doubt returns, the search speeds up from where it is. It does not start over as
// an audit would, or a doubt that comes and goes could keep a large area from ever being read to its end.
func (a *account) surveyBudget(area *area) *pace.Budget {
	reason := a.surveyReasonOf(area)
	if area.survey.beganAsAudit {
		reason = audit
	}
	if reason == firstReading && area.hasPriority {
		return &pace.Budget{CPU: 1} // A new budget allows anything.
	}
	return &a.surveys[reason]
}

// noteRefreshes takes the requests of Accounts.Refresh. Each brings a scan of /proc for open files, and mostly a
// survey.
func (a *account) noteRefreshes(paths map[string]bool) {
	for p := range paths {
		a.writers.owesScan = true
		f, rest := a.nearest(p)
		if f == nil || len(rest) > 0 {
			continue
		}
		// A survey of a large area would take long. If nothing suggests that its size is wrong, the scan is enough.
		if area := f.area; area.size.inodes < maxRefreshInodes || a.surveyReasonOf(area).isPressing() {
			area.refreshAskedAt = a.now
		}
	}
}

// spacing spaces the surveys of some areas so that together they take a given share of one core. Each area's interval
// is in proportion to the square root of its cost. That gives the least mean age, and one giant area lengthens the
// others' intervals by little.
//
// Say two areas cost 1 ms and 100 ms, and the share is 10%. The roots are 1 and 10, and sum is 11. The intervals are
// 1*11/0.1 = 110 ms and 10*11/0.1 = 1,100 ms, which take 0.9% and 9.1% of a core. An area with a weight of 64 is
// surveyed 8 times as often as another of the same cost.
type spacing struct{ sum float64 }

// surveyOverhead is what starting a survey costs, beyond its measured work.
const surveyOverhead = 20 * time.Microsecond

func (s *spacing) add(cost time.Duration, weight float64) {
	s.sum += math.Sqrt(float64(cost+surveyOverhead) * weight)
}

// interval returns the time between the surveys of one area, once all of the areas have been added.
func (s *spacing) interval(cost time.Duration, weight, cpu float64) time.Duration {
	return time.Duration(min(math.Sqrt(float64(cost+surveyOverhead)/weight)*s.sum/cpu, math.MaxInt64/2))
}

func (a *account) isGrowing(area *area) bool { return a.now.Sub(area.grewAt) < growingFor }

func (a *account) weightOf(area *area) float64 {
	if a.isGrowing(area) {
		return growingWeight
	}
	return 1
}

// startSurveys starts the first reading of each new area. With alsoDue, it starts the other surveys that are due too.
func (a *account) startSurveys(alsoDue bool) {
	// The first loop adds up the costs of the areas that share each budget, which the second needs for their intervals.
	var spacings [reasonCount]spacing
	for _, area := range a.areas {
		if reason := a.surveyReasonOf(area); reason == firstReading && area.survey == nil {
			a.beginSurvey(area, time.Time{})
		} else if alsoDue && (reason.isPressing() || area.hasPriority) {
			spacings[reason].add(area.lastSurvey.cost, a.weightOf(area))
		}
	}
	if !alsoDue {
		return
	}
	for _, area := range a.areas {
		reason := a.surveyReasonOf(area)
		// An audit may have begun an hour ago, and proves nothing of what has happened since. So it gives way.
		isUnderWay := area.survey != nil && (!reason.isPressing() || !area.survey.beganAsAudit)
		if isUnderWay || !a.isSurveyDue(area, reason, spacings[reason]) {
			continue
		}
		var changedSince time.Time
		if reason == sweep {
			// A small ext4 keeps times in whole seconds, so the sweep goes back a little further than the loss.
			changedSince = area.noEventLostUntil.Add(-2 * time.Second)
		}
		a.beginSurvey(area, changedSince)
		area.survey.beganAsAudit = reason == audit
	}
}

// isSurveyDue reports whether to begin a survey now. An audit, a search or a recount must first pass its own least
// waits, and is then due once the last survey is as old as the spacing allows.
func (a *account) isSurveyDue(area *area, reason surveyReason, spaced spacing) bool {
	last := area.lastSurvey
	age := a.now.Sub(later(last.started, area.failedAt))
	// A young doubt may end by itself. An area that is surveyed for having no events or being unreadable may have none to wait for.
	hasDoubtYoungerThan := func(d time.Duration) bool { return !area.doubtedSince.IsZero() && a.now.Sub(area.doubtedSince) < d }
	switch reason {
	case never:
		return false
	case firstReading, sweep:
		return true
	case refresh:
		// However often it is asked for, an area is surveyed for at most half of the time.
		return a.now.Sub(last.ended) >= last.cost
	case audit:
		if a.limits.auditCPU == 0 || age < minAuditGap || !a.surveys[audit].Allows(a.now) {
			return false
		} else if !area.hasPriority {
			return age >= minHostAuditGap
		}
	case search:
		if hasDoubtYoungerThan(searchAfter) || !a.isGrowing(area) && age < minSurveyGap {
			return false
		}
	case recount:
		// While changes wait to be counted, the disk cannot add up, and no survey would alter that.
		awaitsCounting := a.balance.isLagging && !a.getsNoEvents(area)
		if hasDoubtYoungerThan(recountAfter) || age < recountAfter || awaitsCounting {
			return false
		}
	}
	return age >= spaced.interval(last.cost, a.weightOf(area), a.surveys[reason].CPU)
}
