package agent

import (
	"log/slog"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// startupGrace is how long a source may be missing after the agent starts before that is logged.
// Every source is missing until its first answer, which is no news.
const startupGrace = 2 * time.Second

// changeLog logs the differences between one report and the next.
type changeLog struct {
	log     *slog.Logger
	started time.Time
	// These are from the last report.
	conditions      []api.Condition
	missing         []api.Missing
	evictionProblem string
}

func (l *changeLog) update(r *api.Report) {
	// Every report lists the same conditions in the same order.
	for i, c := range r.Conditions {
		was := api.StatusUnknown
		if i < len(l.conditions) {
			was = l.conditions[i].Status
		}
		switch {
		case c.Status == was:
		case c.Status == api.StatusTrue:
			l.log.Warn("Condition raised", "condition", c.Type, "reason", c.Reason, "message", c.Message)
		case was == api.StatusTrue:
			// It is False now: a problem that the agent loses sight of stays True, and never turns Unknown.
			l.log.Info("Condition cleared", "condition", c.Type)
		}
	}
	l.conditions = r.Conditions

	if l.started.IsZero() {
		l.started = r.Time
	}
	if r.Time.Sub(l.started) < startupGrace {
		return
	}
	for _, m := range newSources(l.missing, r.Missing) {
		l.log.Warn("Going on without a source", "source", m.Source, "reason", m.Reason)
	}
	for _, m := range newSources(r.Missing, l.missing) {
		l.log.Info("A source is back", "source", m.Source)
	}
	if problem := r.Eviction.Problem; problem != "" && problem != l.evictionProblem {
		l.log.Warn("Eviction may not work as intended", "reason", problem)
	}
	l.missing, l.evictionProblem = r.Missing, r.Eviction.Problem
}

// newSources returns the entries of after whose source is not in before.
func newSources(before, after []api.Missing) []api.Missing {
	return slices.DeleteFunc(slices.Clone(after), func(m api.Missing) bool {
		return slices.ContainsFunc(before, func(old api.Missing) bool { return old.Source == m.Source })
	})
}
