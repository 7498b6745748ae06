package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/conditions"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
)

// A command that finds no agent running starts one inside its own process. That agent is read-only: it saves nothing,
// posts nothing and evicts nobody.

const (
	// minMeasure is long enough for the several samples that a rate of growth needs.
	minMeasure = 700 * time.Millisecond
	// maxMeasure is long enough for a mount that does not answer to be reported as hung.
	maxMeasure = 4 * time.Second
)

// Measure makes one report on the spot, without an agent. It writes nothing, and returns within a
// few seconds with whatever has been measured by then.
func Measure(ctx context.Context, c Config) (*api.Report, error) {
	var last *api.Report
	started := time.Now()
	err := runReadOnly(ctx, c, func(report *api.Report, waiting bool) bool {
		last = report
		elapsed := time.Since(started)
		return elapsed < minMeasure || elapsed < maxMeasure && waiting
	})
	return last, cmp.Or(err, ctx.Err())
}

// Watch is Measure without end: it calls see with each report until ctx ends. see must not block.
func Watch(ctx context.Context, c Config, see func(*api.Report)) error {
	return runReadOnly(ctx, c, func(report *api.Report, _ bool) bool {
		see(report)
		return true
	})
}

// runReadOnly runs an agent that writes nothing, and hands each report to more until that returns
// false. waiting is true while the report is not yet complete.
func runReadOnly(ctx context.Context, c Config, more func(report *api.Report, waiting bool) bool) error {
	a, err := start(ctx, c, readOnly)
	if err != nil {
		return err
	}
	defer a.workers.stop()
	a.loop(ctx, func(node source.Facts, report *api.Report) bool {
		// The running agent raises a condition only once its problem has lasted. A command cannot wait for that, so it
		// judges from this report alone.
		report.Conditions = conditions.Glance(node, report)
		return more(report, a.awaitsFirstResult(node, report))
	})
	return nil
}

// withOwnAgent runs a read-only agent, and once that has its first results, calls use.
func withOwnAgent(ctx context.Context, c Config, use func(*agent) error) error {
	a, err := start(ctx, c, readOnly)
	if err != nil {
		return err
	}
	defer a.workers.stop()
	started := time.Now()
	a.loop(ctx, func(node source.Facts, report *api.Report) bool {
		return time.Since(started) < maxMeasure && a.awaitsFirstResult(node, report)
	})
	// The loop goes on in the background, so that use sees fresh facts, such as an unmount that begins during a walk.
	ticking, stop := context.WithCancel(ctx)
	var loop sync.WaitGroup
	defer loop.Wait()
	defer stop()
	loop.Go(func() { a.loop(ticking, func(source.Facts, *api.Report) bool { return true }) })
	return use(a)
}

// awaitsFirstResult reports whether a source has yet to give its first result.
func (a *agent) awaitsFirstResult(node source.Facts, report *api.Report) bool {
	awaitsCluster := a.client != nil && !node.Cluster.Synced
	return node.Kubelet.Root == "" || report.Usage.Method == "" || !a.volumes.Settled() || awaitsCluster ||
		a.filesystems.Pending || awaitsLedger(report) ||
		slices.ContainsFunc(report.Pods, func(pod api.Pod) bool { return pod.Time.IsZero() })
}

// awaitsLedger reports whether a node disk on which pods are measured has no whole ledger yet: the list of who owns its
// space.
func awaitsLedger(report *api.Report) bool {
	return slices.ContainsFunc(report.Usage.Filesystems, func(u api.FilesystemUsage) bool {
		fs, _ := report.FilesystemOn(u.DeviceNumber)
		disk, found := report.DiskOn(u.DeviceNumber)
		return fs.IsNodeDisk() && (!found || disk.Measuring)
	})
}
