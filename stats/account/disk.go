package account

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Each filesystem has one goroutine, which updates its account in passes (pass.go) and sleeps in between. This file has
// that goroutine, and the fields through which Accounts (accounts.go) talks to it without waiting for the disk.

// disk is the goroutine that keeps one filesystem's account, and all that other goroutines may touch of it.
type disk struct {
	device  stats.Device
	options Options
	limits  limits
	ctx     context.Context
	stop    context.CancelFunc

	// In: the plan, the paths of the areas to refresh, and the request for a pass.
	plan      atomic.Pointer[Plan]
	mu        sync.Mutex
	toRefresh map[string]bool
	wake      beat.Alarm

	// Out: the result, the start of the last pass that has ended, and that of the one that is under way.
	snapshot  atomic.Pointer[Snapshot]
	passed    beat.Mark
	busySince atomic.Pointer[time.Time]

	// working is locked during each pass, and guards account. Only tests contend for it.
	working sync.Mutex
	account *account
}

func newDisk(ctx context.Context, device stats.Device, options Options, limits limits) *disk {
	d := &disk{device: device, options: options, limits: limits, wake: make(beat.Alarm, 1)}
	d.ctx, d.stop = context.WithCancel(ctx)
	d.account = newAccount(d)
	return d
}

func (d *disk) askToRefresh(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.toRefresh == nil {
		d.toRefresh = map[string]bool{}
	}
	d.toRefresh[path] = true
	d.wake.Ring()
}

func (d *disk) takeRefreshes() (paths map[string]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	paths, d.toRefresh = d.toRefresh, nil
	return paths
}

func (d *disk) busyFor() time.Duration {
	if since := d.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// run makes passes until the disk is stopped.
func (d *disk) run() {
	for d.wake.SleepUntil(d.ctx, d.makePass()) {
	}
	d.account.close()
}

func (d *disk) makePass() (next time.Time) {
	d.working.Lock()
	defer d.working.Unlock()
	started, plan := time.Now(), d.plan.Load()
	d.busySince.Store(&started)
	defer d.passed.Set(started)
	defer d.busySince.Store(nil)
	if d.account.mustStartOver(plan) {
		d.account = d.account.startOver()
	}
	return d.account.pass(plan)
}
