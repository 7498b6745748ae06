package ledger

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/pace"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file keeps the inventory, which is the container runtime's list of its images and containers. Listing it is
// costly. So a check first looks for a sign of change: a new mount table, or a write to one of the runtime's index
// files. With none, it only asks the runtime for its name, to see that it is alive, and takes the old inventory as
// confirmed.

const (
	// The inventory is checked at most every askGapWhileRead while a fresh one is needed, and otherwise every askGapAtRest. A check
	// that finds no change is cheap. The inventory is listed anew after a change, and in any case once it is listFor old. Listings
	// may take the share listCPU of the time.
	askGapWhileRead, askGapAtRest = time.Second, 30 * time.Second
	listCPU, listFor              = 0.05, 5 * time.Minute
	// runtimeTimeout bounds one listing.
	runtimeTimeout = 30 * time.Second
	// silentAfter is how long a question may wait for its answer before the inventory no longer counts as current.
	silentAfter = 5 * time.Second
)

// runtimeState is the latest that is known of what the runtime stores.
type runtimeState struct {
	// inventory is nil until a listing has worked. It is known to have been right at confirmedAt. triedAt is the time
	// of the last check, and err its error. A failed check keeps the inventory from before.
	inventory            *cri.Inventory
	confirmedAt, triedAt time.Time
	err                  error
}

// runtimeWatcher follows the runtime's inventory. It does not poll: each check is started by a call of ask.
type runtimeWatcher struct {
	options Options
	state   atomic.Pointer[runtimeState]
	wake    beat.Alarm
	// askedAt is when ask started the check that is still to end, or nil if there is none. checked has the time at
	// which the last finished check began, and is what callers of ask wait for.
	askedAt atomic.Pointer[time.Time]
	checked beat.Mark

	// Only run's goroutine uses the rest. The first three are from the start of the last listing that worked.
	listedAt time.Time
	mounts   *stats.Table
	indexes  string
	budget   pace.Budget
}

func newRuntimeWatcher(options Options) *runtimeWatcher {
	w := &runtimeWatcher{options: options, wake: make(beat.Alarm, 1), budget: pace.Budget{CPU: listCPU}}
	w.state.Store(&runtimeState{})
	return w
}

func (w *runtimeWatcher) latest() runtimeState { return *w.state.Load() }

// isSilent reports whether a check has been waiting for so long that the runtime counts as not answering.
func (w *runtimeWatcher) isSilent() bool {
	asked := w.askedAt.Load()
	return asked != nil && time.Since(*asked) >= silentAfter
}

// ask starts a check if one is due, and returns the function that waits for it. isNeeded picks the shorter gap between checks. Until
// the runtime has been tried once, a check is always due. If none is due, or one is open already, the function returns at once.
func (w *runtimeWatcher) ask(isNeeded bool) (await func(context.Context)) {
	now, gap := time.Now(), askGapAtRest
	if isNeeded {
		gap = askGapWhileRead
	}
	isRecent := w.checked.Reached(now.Add(-gap)) && !w.latest().triedAt.IsZero()
	if isRecent || !w.askedAt.CompareAndSwap(nil, &now) {
		return func(context.Context) {}
	}
	w.wake.Ring()
	return func(ctx context.Context) { w.checked.Wait(ctx, now) }
}

// run checks until ctx ends, and calls changed after each check that has news.
func (w *runtimeWatcher) run(ctx context.Context, latest func() *input, changed func()) {
	for next := (time.Time{}); w.wake.SleepUntil(ctx, next); {
		started, in, before := time.Now(), latest(), w.latest()
		next = time.Time{}
		if in != nil && in.Kubelet.Runtime != nil {
			state, isDone := w.check(ctx, in, before)
			if !isDone {
				next = w.budget.NextAllowed()
				continue
			}
			if state.err != nil && before.err == nil && ctx.Err() == nil {
				w.options.Log.Warn("Cannot list what the runtime stores", "error", state.err)
			}
			wasSilent := w.isSilent()
			w.state.Store(&state)
			w.askedAt.Store(nil)
			if wasSilent || state.inventory != before.inventory || (state.err == nil) != (before.err == nil) {
				changed()
			}
		}
		w.askedAt.Store(nil)
		w.checked.Set(started)
	}
}

// check confirms the last inventory, or lists a new one. It reports false if a listing has to wait for its budget.
func (w *runtimeWatcher) check(ctx context.Context, in *input, state runtimeState) (_ runtimeState, isDone bool) {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	now, indexes := time.Now(), describeIndexes(w.options.Host, state.inventory)
	state.triedAt = now
	// A container that starts or exits changes the mount table.
	if state.err == nil && in.Mounts == w.mounts && indexes == w.indexes && now.Sub(w.listedAt) < listFor {
		if _, state.err = in.Kubelet.Runtime.Name(ctx); state.err == nil {
			state.confirmedAt = now
		}
		return state, true
	}
	if !w.budget.Allows(now) {
		return state, false
	}
	inventory, err := in.Kubelet.Runtime.Inventory(ctx, w.options.Host, in.Kubelet.Images)
	state.err = err
	if err == nil {
		// A listing is charged a second at most, which takes 20 s to pay off. So one slow answer does not delay the next by minutes.
		w.budget.Spend(now, min(time.Since(now), time.Second))
		state.inventory, state.confirmedAt = inventory, now
		w.listedAt, w.mounts, w.indexes = now, in.Mounts, indexes
	}
	return state, true
}

// describeIndexes returns a text that changes whenever the runtime writes one of its indexes.
func describeIndexes(host stats.Host, inventory *cri.Inventory) (description string) {
	if inventory == nil {
		return ""
	}
	for _, name := range inventory.Indexes {
		if info, err := os.Stat(host.Path(name)); err == nil {
			description += fmt.Sprintln(info.ModTime().UnixNano(), info.Size())
		}
	}
	return description
}
