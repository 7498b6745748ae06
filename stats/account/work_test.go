package account

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// Each loss of events has every area swept. The small areas here use up the budget that all sweeps share, and are due
// again before it allows more.
func TestALargeAreaIsReadWhileEventsKeepGettingLost(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	large := f.roots[0]
	for n := range 10_000 {
		f.mkdir(large, fmt.Sprint(n))
	}
	var small []string
	for n := range 400 {
		small = append(small, f.mkdir(f.disk.Dir, fmt.Sprint("small", n)))
		f.writeMany(small[n], 100, 0)
	}
	f.track(Options{}, withoutAudit())
	if f.lacksNotification() {
		return
	}
	f.replan(small...)
	f.awaitVouched()
	f.meanwhile(10*time.Millisecond, func(int) error {
		f.inspect(func(a *account) {
			a.events.listener.mu.Lock()
			defer a.events.listener.mu.Unlock()
			a.events.listener.inbox.lost = true
		})
		return nil
	})
	// A budget lets a burst through, which would be enough for the large area.
	f.inspect(func(a *account) {
		for a.surveys[sweep].Allows(time.Now()) {
			a.surveys[sweep].Spend(time.Now(), time.Millisecond)
		}
	})
	since := time.Now().Add(time.Second)
	testenv.Eventually(f, "every area to be read again", func() error {
		for _, root := range slices.Concat(small, []string{large}) {
			if area := f.tree(root); !area.Time.After(since) {
				return fmt.Errorf("it still has %+v", area)
			}
		}
		return nil
	})
}

func TestAnOverdueSurveyLeavesTheBudgetToOthersBetweenItsTurns(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.writeMany(f.roots[0], 30_000, 0)
	f.track(Options{}, withoutNotification())
	f.inspect(func(a *account) {
		folder, _ := a.nearest(f.fsPath(f.roots[0]))
		a.now, a.surveys = time.Now(), newSurveyBudgets(a.limits)
		a.beginSurvey(folder.area, time.Time{})
		s := folder.area.survey
		a.now = a.now.Add(2 * slowAfter)
		a.workOnOverdue()
		afterOneTurn := s.cost
		a.workOnOverdue()
		if afterOneTurn == 0 || s.cost != afterOneTurn {
			f.Errorf("the survey had %s in its turn, and %s a moment later", afterOneTurn, s.cost)
		}
	})
}

func TestASurveyWhoseSliceWasCutShortStaysAheadOfNewerOnes(t *testing.T) {
	now := time.Now()
	a := &account{surveys: newSurveyBudgets(defaultLimits())}
	cutShort := &area{isRead: true, survey: &survey{started: now.Add(-time.Second), cost: timeSlice / 10}}
	newer := &area{isRead: true, survey: &survey{started: now}}
	large := &area{isRead: true, survey: &survey{started: now.Add(-time.Minute), cost: 2 * timeSlice}}
	a.areas = []*area{large, newer, cutShort}
	var order []*area
	for _, task := range a.runnableTasks() {
		order = append(order, task.area)
	}
	if !slices.Equal(order, []*area{cutShort, newer, large}) {
		t.Errorf("the order is %v, want the survey that was cut short (%p), the newer one (%p) and the large one (%p)", order, cutShort, newer, large)
	}
}
