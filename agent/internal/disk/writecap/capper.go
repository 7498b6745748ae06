// Package writecap has the kernel refuse one pod's writes to one disk with ENOSPC. It decides nothing:
// its caller says whom to cap, and must keep saying so.
//
// Small BPF programs (program.go) look the calling process and the disk up in a table (filter.go). They
// are attached only while a cap is in force, and they go with this process. Each entry of the table has
// an expiry that the programs check themselves, so a frozen agent caps nobody.
//
// A cap does not stop writes through a memory map, nor the logs that the runtime writes for the pod.
//
// It refuses overwrites too, so a database refuses its clients' writes under it, or crashes. PostgreSQL and Redis keep
// what they have confirmed, even through a restart under the cap. It also refuses to empty a file, by O_TRUNC or by
// truncation, so that a rewrite fails with the old content whole. The pod can still read, delete, shorten files and
// restart, under runc or crun, and its new containers are capped too.
//
// The cap is first proved on a scratch file (proof.go). At most 1,024 caps can be in force; if more are needed, none
// is.
package writecap

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// lifetime is the longest that a cap outlasts the latest call of Hold.
	lifetime = 5 * time.Second
	// renewEvery is how often the kernel is given a new expiry. A changed list does not wait for it.
	renewEvery = time.Second
)

// Target is one pod's writes to one filesystem. For a writable layer, Device is the disk beneath the overlay.
type Target struct {
	PodUID string
	Device stats.Device
}

// Options are what a Capper needs. All but Host must be set.
type Options struct {
	Host    stats.Host
	Cgroups *kubelet.Cgroups
	Log     *slog.Logger
}

// State is what a Capper can do and is doing. Until its test on a scratch file has ended, it has neither Ready nor a
// Problem.
type State struct {
	// Ready means that the kernel was seen to refuse writes, and then to allow them again.
	Ready bool
	// Problem says why this node cannot cap writes.
	Problem string
	// InForce says since when each cap has been in force without a break.
	InForce map[Target]time.Time
	// Failed says why a target is not capped. It is tried again for as long as it is asked for.
	Failed map[Target]string
}

// Capper keeps the caps that it is asked for in force. Any goroutine may call Hold and State.
type Capper struct {
	options Options
	wake    beat.Alarm

	mu     sync.Mutex
	wanted request
	state  State
	// expiry is when the kernel stops applying the caps in state.
	expiry time.Time
}

// request is one call of Hold.
type request struct {
	targets map[Target]bool
	expiry  time.Time
}

// New returns a Capper that does nothing until it is run.
func New(options Options) *Capper {
	return &Capper{options: options, wake: make(beat.Alarm, 1)}
}

// Hold asks for exactly these caps, for the next few seconds. It does no I/O.
func (c *Capper) Hold(targets []Target) {
	next := request{targets: map[Target]bool{}, expiry: time.Now().Add(lifetime)}
	for _, target := range targets {
		next.targets[target] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !maps.Equal(next.targets, c.wanted.targets) {
		c.wake.Ring()
	}
	c.wanted = next
}

// State returns a copy of the present state. It does no I/O.
func (c *Capper) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	state.InForce, state.Failed = maps.Clone(state.InForce), maps.Clone(state.Failed)
	if time.Now().After(c.expiry) {
		clear(state.InForce)
	}
	return state
}

// CheckKernel says what the kernel lacks for a cap, as far as that shows without loading a program.
func CheckKernel(host stats.Host) error {
	if _, err := (cgroupTree{root: host.Path(kubelet.CgroupMount)}).top(); err != nil {
		return err
	}
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		return fmt.Errorf(needsBTF, err)
	}
	return nil
}

// Run proves that caps work, and then applies them until ctx ends. It lifts them all before it returns.
// Where they cannot work it returns at once, and State says why.
func (c *Capper) Run(ctx context.Context) {
	cgroups := cgroupTree{root: c.options.Host.Path(kubelet.CgroupMount), owners: c.options.Cgroups}
	filter, err := provenFilter(cgroups)
	if err != nil {
		c.options.Log.Warn("cannot cap writes on this node", "error", err)
		c.publish(State{Problem: err.Error()}, time.Time{})
		return
	}
	defer c.publish(State{}, time.Time{})
	defer filter.close()
	for {
		c.renew(filter, cgroups)
		if !c.wake.Sleep(ctx, beat.Next(renewEvery)) {
			return
		}
	}
}

// renew passes the latest request on to the kernel. It looks for the cgroups each time, because the
// kubelet may remove a pod's cgroup and make it again.
func (c *Capper) renew(filter *filter, cgroups cgroupTree) {
	c.mu.Lock()
	wanted := c.wanted
	c.mu.Unlock()

	var pods map[string][]uint64
	if time.Now().After(wanted.expiry) {
		wanted.targets = nil
	} else if len(wanted.targets) > 0 {
		pods = cgroups.pods()
	}
	var keys []key
	for target := range wanted.targets {
		for _, cgroup := range pods[target.PodUID] {
			keys = append(keys, newKey(cgroup, target.Device))
		}
	}
	err := filter.set(keys, wanted.expiry)

	since := c.State().InForce
	state := State{Ready: true, InForce: map[Target]time.Time{}, Failed: map[Target]string{}}
	for target := range wanted.targets {
		switch {
		case len(pods[target.PodUID]) == 0:
			state.Failed[target] = "the pod has no cgroup in " + kubelet.CgroupMount
		case err != nil:
			state.Failed[target] = err.Error()
		default:
			state.InForce[target] = cmp.Or(since[target], time.Now())
		}
	}
	c.publish(state, wanted.expiry)
}

func (c *Capper) publish(state State, expiry time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.expiry = state, expiry
}
