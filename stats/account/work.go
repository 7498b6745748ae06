package account

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// This file shares out the time of one pass among the areas. An area is a subtree of the disk that has one size and one
// timestamp (area.go). An area can have two tasks at once: a round, which works through the folders that have changed
// (changes.go), and a survey, which reads all its folders (survey.go). Tasks take turns in slices of a few
// milliseconds, each within its own CPU budget.

const (
	// timeSlice is how long one area is worked on before the others have their turns.
	timeSlice = 3 * time.Millisecond
	// passLimit is how long a pass works before it publishes what it has.
	passLimit = 40 * time.Millisecond
	// Overdue tasks go first for overdueLimit of CPU time, once in overdueGap. That is a fifth of the budget for searches, which
	// leaves the small areas of a walked disk theirs.
	overdueLimit, overdueGap = 3 * timeSlice, 500 * time.Millisecond
)

// task is an area's round of changes or its survey.
type task struct {
	area     *area
	isSurvey bool
}

// cpuUsed returns how much CPU time the task has had, in whole slices. On a busy machine a slice can end when it has hardly
// begun, and that must not put the task behind every newer one.
func (t task) cpuUsed() time.Duration {
	if t.isSurvey {
		// A survey is ranked as if it had had half a slice more, so that a round with the same time goes first. The
		// disk adds up only once the rounds are done.
		return t.area.survey.cost.Truncate(timeSlice) + timeSlice/2
	}
	return t.area.roundCost.Truncate(timeSlice)
}

// started returns when the task began.
func (t task) started() time.Time {
	if t.isSurvey {
		return t.area.survey.started
	}
	return t.area.roundStarted
}

// work does as much as the budgets and passLimit allow. The tasks that have had the least go first. So a small or recent change
// waits for a large one only during workOnOverdue, and nobody has to know beforehand which is which.
func (a *account) work() {
	defer a.sumClones()
	a.retryFailedFolders()
	a.startRounds()
	a.startSurveys(true)
	a.workOnOverdue()
	deadline := time.Now().Add(passLimit)
	for time.Now().Before(deadline) {
		tasks := a.runnableTasks()
		// Looking for the folders of unplaced events (unplaced.go) and for the other names of new links (links.go) is
		// costly, and the rounds make most of it needless: a round that finds a new folder hands it its events. So both
		// wait until each round has had a slice.
		hasYoungRound := slices.ContainsFunc(tasks, func(t rankedTask) bool { return !t.isSurvey && t.cpuUsed < timeSlice })
		if !hasYoungRound {
			if a.placeEvents(time.Now().Add(timeSlice)) || a.findOtherNames() {
				a.startRounds()
				tasks = a.runnableTasks()
			} else if len(tasks) == 0 {
				return
			}
		}
		// Sorting all tasks after each slice would cost more than the slices, so all with nearly the least have their turns.
		for _, t := range tasks {
			if t.cpuUsed <= tasks[0].cpuUsed+timeSlice && time.Now().Before(deadline) {
				a.runSlice(t.task)
			}
		}
		a.startSurveys(false) // The slices may have found new areas.
	}
}

// workOnOverdue gives the oldest tasks the start of the pass, if they have taken longer than slowAfter. Small tasks can
// come without end, as they do while events keep getting lost. They would then take all of each pass and of each shared
// budget, and a large task would never end.
func (a *account) workOnOverdue() {
	if a.now.Sub(a.overdueServedAt) < overdueGap {
		return
	}
	a.overdueServedAt = a.now
	overdue := slices.DeleteFunc(a.runnableTasks(), func(t rankedTask) bool { return a.now.Sub(t.started()) <= slowAfter })
	slices.SortFunc(overdue, func(x, y rankedTask) int { return x.started().Compare(y.started()) })
	left, deadline := overdueLimit, time.Now().Add(passLimit)
	for len(overdue) > 0 && left > 0 && time.Now().Before(deadline) {
		cost := a.runSlice(overdue[0].task)
		if cost == 0 {
			overdue = overdue[1:]
		}
		left -= cost
	}
}

// startRounds starts a round in each area that has changes and is between two rounds.
func (a *account) startRounds() {
	for _, area := range a.areas {
		if len(area.round) == 0 && len(area.waiting) > 0 && !area.awaitsPublishing {
			area.round, area.waiting = area.waiting, nil
			area.roundStarted, area.roundCost = a.now, 0
		}
	}
}

type rankedTask struct {
	task
	cpuUsed time.Duration
}

// runnableTasks returns the tasks that their budgets allow. Those with the least CPU time come first, and among equals the oldest.
func (a *account) runnableTasks() (tasks []rankedTask) {
	now := time.Now()
	for _, area := range a.areas {
		for _, t := range [...]task{{area, false}, {area, true}} {
			if a.isRunnable(t, now) {
				tasks = append(tasks, rankedTask{t, t.cpuUsed()})
			}
		}
	}
	slices.SortFunc(tasks, func(x, y rankedTask) int {
		return cmp.Or(cmp.Compare(x.cpuUsed, y.cpuUsed), x.started().Compare(y.started()))
	})
	return tasks
}

func (a *account) isRunnable(t task, now time.Time) bool {
	if t.isSurvey {
		return t.area.survey != nil && a.surveyBudget(t.area).Allows(now)
	}
	return len(t.area.round) > 0 && t.area.budget.Allows(now)
}

// runSlice works on a task for one timeSlice, or until it is done, and returns the cost. That is 0 if the task cannot run.
func (a *account) runSlice(t task) time.Duration {
	started, area := time.Now(), t.area
	// An earlier slice may have detached the area's folder, or ended the area, since the tasks were listed.
	if area.root.area != area || !a.isRunnable(t, started) {
		return 0
	}
	hasTime := func() bool { return time.Since(started) < timeSlice && area.root.area == area }
	if !t.isSurvey {
		cost := pace.Cost(func() {
			for len(area.round) > 0 && hasTime() {
				a.stepRound(area)
			}
		})
		area.roundCost += cost
		area.awaitsPublishing = len(area.round) == 0 && area.roundCost > timeSlice
		area.budget.Spend(started, cost)
		return cost
	}
	s, budget := area.survey, a.surveyBudget(area)
	cost := pace.Cost(func() {
		for len(s.folders) > 0 && hasTime() {
			a.stepSurvey(area)
		}
	})
	s.cost += cost
	budget.Spend(started, cost)
	if len(s.folders) == 0 {
		a.finishSurvey(area)
	}
	return cost
}

// stepRound does one step on the last folder of an area's round, and puts the folder back if it needs more. Taking the
// last goes through a new tree depth first, which keeps the list short.
func (a *account) stepRound(area *area) {
	last := len(area.round) - 1
	f := area.round[last]
	area.round = area.round[:last]
	if last == 0 {
		area.round = nil
	}
	if f.area != area {
		return
	}
	if f.job == nil && f.changes != nil {
		changes := f.changes
		f.changes = nil
		a.beginJob(f, changes)
	}
	if f.job == nil {
		return
	}
	// A survey may be listing the folder. The round finishes that job first, and then comes to its own.
	isSurveyJob := f.job.changes == nil
	a.stepJob(f)
	if f.area == area && (f.job != nil || isSurveyJob) {
		area.round = append(area.round, f)
	}
}
