package claims

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// A warning is raised once its reason has held for raiseAfter without a break, so that one that flickers raises none.
// It is cleared once the reason has been absent for clearAfter, so that it does not come and go.
const raiseAfter, clearAfter = 5 * time.Second, time.Minute

// claim is the recent past of one claim.
type claim struct {
	streaks  map[api.WarningReason]*streak
	warnings []api.Warning
}

// streak is a stretch of time for which one reason for a warning has held for one claim.
type streak struct {
	// since and last are the first and the latest time that the reason was seen, and message is from the latest.
	since, last time.Time
	message     string
	// posted is when its last Event was. It is kept when the streak starts anew.
	posted time.Time
}

func (s *streak) isLongEnough() bool { return s.last.Sub(s.since) >= raiseAfter }

func (s *streak) hasCleared(now time.Time) bool { return now.Sub(s.last) > clearAfter }

// note takes what is wrong with the claim now, and sets c.warnings to what has lasted long enough. before is the time
// of the last call.
func (c *claim) note(now, before time.Time, present []api.Warning) {
	for _, warning := range present {
		s := c.streaks[warning.Reason]
		if s == nil {
			s = &streak{}
			c.streaks[warning.Reason] = s
		}
		// A short break starts the streak anew only while it has not yet raised its warning.
		missedLastCall := s.last.Before(before)
		if s.hasCleared(now) || missedLastCall && !s.isLongEnough() {
			s.since = now
		}
		s.last, s.message = now, warning.Message
	}
	c.warnings = nil
	for _, reason := range reasons {
		if s := c.streaks[reason]; s != nil && s.isLongEnough() && !s.hasCleared(now) {
			c.warnings = append(c.warnings, api.Warning{Reason: reason, Message: s.message})
		}
	}
}
