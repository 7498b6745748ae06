// Package beat times the agent's loops. It aligns periodic timers, so that they wake the process together: waking an
// idle process costs more than most of the agent's periodic work, so unaligned timers would double its CPU use.
package beat

import (
	"context"
	"time"
)

// Period is the shortest interval of the agent's periodic work. Longer ones are multiples of it.
const Period = 125 * time.Millisecond

// epoch is the instant from which every period is counted.
var epoch = time.Now()

// Next returns the time until the time since the epoch is next a multiple of period.
func Next(period time.Duration) time.Duration {
	// The remainder is taken twice because it can be negative: synctest's fake clock is behind the epoch.
	return period - (time.Since(epoch)%period+period)%period
}

// Sleep waits for d or for the end of ctx, and reports whether ctx goes on.
func Sleep(ctx context.Context, d time.Duration) bool { return Alarm(nil).Sleep(ctx, d) }

// Alarm lets any goroutine cut another's sleep short. Make it with room for one value.
type Alarm chan struct{}

// Ring ends the present sleep, or else the next one. It never blocks.
func (a Alarm) Ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}

// Sleep waits for d, for Ring or for the end of ctx, and reports whether ctx goes on.
func (a Alarm) Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-a:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// SleepUntil is Sleep until a time. With the zero time it waits for Ring alone.
func (a Alarm) SleepUntil(ctx context.Context, at time.Time) bool {
	if !at.IsZero() {
		return a.Sleep(ctx, time.Until(at))
	}
	select {
	case <-ctx.Done():
	case <-a:
	}
	return ctx.Err() == nil
}

// Every calls do now, and then at each multiple of period until ctx ends.
func Every(ctx context.Context, period time.Duration, do func()) {
	for more := ctx.Err() == nil; more; more = Sleep(ctx, Next(period)) {
		do()
	}
}
