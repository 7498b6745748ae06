package kubelet

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	checkInterval = time.Second
	// retryChecks is how many checks pass between the costly steps: scanning all processes for a
	// kubelet, and trying again whatever could not be found or read.
	retryChecks = 5
)

// Watcher follows the kubelet across its restarts.
type Watcher struct {
	// Configz, if it is set before Run, fetches the kubelet's /configz, which then takes the place of its flags and files.
	Configz func(ctx context.Context, ownCertificate []byte) ([]byte, error)

	host     stats.Host
	cgroups  *Cgroups
	rootFlag string
	state    atomic.Pointer[State]

	// Only Run's goroutine uses the rest.
	checks   int
	process  *process
	everSeen bool
	// cpu is the CPU time that the process had used at the last check.
	cpu           uint
	liveness      liveness
	runtime       *cri.Client
	runtimeSocket string
}

// NewWatcher returns a Watcher that does nothing until Run is called. It reads /proc through the Kernel
// of cgroups. A root that is not empty takes the place of the kubelet's own.
func NewWatcher(host stats.Host, cgroups *Cgroups, root string) *Watcher {
	w := &Watcher{host: host, cgroups: cgroups, rootFlag: root}
	w.state.Store(&State{Problem: "the kubelet has not been looked for yet"})
	return w
}

// Find checks once, for a command that has no use for a Watcher. The State's Runtime is closed.
func Find(ctx context.Context, host stats.Host, root string) State {
	w := NewWatcher(host, &Cgroups{}, root)
	w.check(ctx)
	w.runtime.Close()
	return w.State()
}

// State returns the latest state. Its Root is empty until the first check has ended.
func (w *Watcher) State() State { return *w.state.Load() }

// Run checks once a second until ctx ends, and then closes the connection to the runtime.
func (w *Watcher) Run(ctx context.Context) {
	beat.Every(ctx, checkInterval, func() { w.check(ctx) })
	w.runtime.Close()
}

// check brings the state up to date.
func (w *Watcher) check(ctx context.Context) {
	retry := w.checks%retryChecks == 0
	w.checks++
	state := w.State()
	w.liveness = w.liveness.after(w.observe(ctx, cmp.Or(state.Root, w.rootFlag, defaultRoot), retry))

	pid := 0
	if w.process != nil {
		pid = w.process.PID
	}
	// The settings and folders are read for each new process, and again while some could not be. But once a kubelet
	// has gone, what was read from it is kept, since discover could only put defaults in its place.
	isNewProcess := pid != 0 && pid != state.PID
	gone := pid == 0 && w.everSeen
	triesAgain := retry && state.Problem != "" && !gone
	if isNewProcess || triesAgain {
		state = w.discover(ctx)
	}
	state.PID, state.Health = pid, w.liveness.health
	w.state.Store(&state)
}

// observe finds the kubelet's process if need be, and says what it is doing. scan allows a search of
// all processes.
func (w *Watcher) observe(ctx context.Context, root string, scan bool) sign {
	if w.process != nil {
		stat, err := w.process.Stat()
		if err == nil && stat.Starttime == w.process.start && stat.State != "Z" {
			// It is still the same process. Using no CPU for a second does not prove it frozen, so it must also
			// be stopped by a signal or a debugger (state T or t), or fail to greet on its socket.
			idle := stat.UTime+stat.STime == w.cpu
			w.cpu = stat.UTime + stat.STime
			if idle && (strings.EqualFold(stat.State, "T") || socketIsSilent(ctx, w.host, root)) {
				return signStopped
			}
			return signRunning
		}
		scan = true // It has just ended, so look for its successor at once.
	}
	pid, abandoned := socketListener(ctx, w.host, root)
	w.process = openProcess(w.cgroups.Kernel, pid)
	if w.process == nil && scan {
		w.process = findByName(w.host, w.cgroups)
	}
	switch {
	case w.process != nil:
		w.everSeen = true
		return signRunning
	case abandoned || w.everSeen:
		return signAbsent
	}
	return signNone
}
