package account

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/stats"
)

// Options configures the accounts.
type Options struct {
	Host stats.Host
	// Walk turns fanotify off, and measures the areas with Priority by cAdvisor's walker wherever that is safe.
	Walk bool
	// Owner names whom a process belongs to, and reports false if the process is gone. It must be
	// quick, and safe to call from several goroutines.
	Owner func(pid int) (string, bool)
}

// Accounts keeps the account of each disk that it has a plan for. Any goroutine may call its methods. Only DeletedOn
// does I/O: it reads /proc for a filesystem that has no account.
type Accounts struct {
	ctx     context.Context
	options Options
	limits  limits

	mu    sync.Mutex
	disks map[stats.Device]*disk
}

// Start returns Accounts that work in the background until ctx ends.
func Start(ctx context.Context, options Options) *Accounts {
	return &Accounts{ctx: ctx, options: options, limits: defaultLimits(), disks: map[stats.Device]*disk{}}
}

// Set replaces the plans. Call it again whenever the mount table changes, since an account keeps its filesystem alive.
func (s *Accounts) Set(plans map[stats.Device]*Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for device, d := range s.disks {
		if plans[device] == nil {
			d.stop()
			delete(s.disks, device)
		}
	}
	for device, plan := range plans {
		d, running := s.disks[device]
		if !running {
			d = newDisk(s.ctx, device, s.options, s.limits)
			s.disks[device] = d
		}
		if d.plan.Swap(plan) != plan {
			d.wake.Ring()
		}
		if !running {
			go d.run()
		}
	}
}

func (s *Accounts) all() []*disk {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.disks), func(a, b *disk) int { return cmp.Compare(a.device, b.device) })
}

// Refresh has an area measured again, ahead of other work. That is done when its timestamp is later than the call.
func (s *Accounts) Refresh(device stats.Device, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.disks[device]; d != nil {
		d.askToRefresh(path)
	}
}

// CatchUp has the changes up to now applied, and waits for that until ctx ends. It does not wait for an area that takes long
// to read, nor for a disk that hangs.
func (s *Accounts) CatchUp(ctx context.Context) {
	asked, disks := time.Now(), s.all()
	for _, d := range disks {
		d.wake.Ring()
	}
	for _, d := range disks {
		if d.busyFor() < stuckAfter {
			d.passed.Wait(ctx, asked)
		}
	}
}

// Snapshots returns the latest of each disk that has had a pass, in the order of their devices.
func (s *Accounts) Snapshots() (snapshots []*Snapshot) {
	for _, d := range s.all() {
		snapshot := d.snapshot.Load()
		if snapshot == nil {
			continue
		}
		if d.busyFor() > hungAfter {
			hung := *snapshot
			hung.Areas = slices.Clone(hung.Areas)
			for i := range hung.Areas {
				hung.Areas[i].State, hung.Areas[i].Detail = Hung, "a call on its filesystem has not returned"
			}
			snapshot = &hung
		}
		snapshots = append(snapshots, snapshot)
	}
	return snapshots
}
