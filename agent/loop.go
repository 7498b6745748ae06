package agent

import (
	"context"
	"os"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// loop ticks when schedule.go says, until ctx ends or publish returns false.
func (a *agent) loop(ctx context.Context, publish func(source.Facts, *api.Report) bool) {
	for {
		node, report := a.tick()
		if !publish(node, report) || !a.awaitTick(ctx, node, report) {
			return
		}
	}
}

// tick makes one report. It does no I/O. Each numbered step uses the results of those before it.
func (a *agent) tick() (source.Facts, *api.Report) {
	// 1. Collect the latest samples. The tick's time is set only after them, so that none is from the future.
	node := source.Facts{Name: a.config.NodeName, Mounts: a.mounts.Table(), Kubelet: a.kubelet.State(), Cluster: a.cluster.View()}
	node.Filesystems = a.filesystems.Describe(a.sampler.Filesystems(time.Now()), node.Kubelet.Layout, a.evictionLines(node.Kubelet))
	accounts := a.ledger.Latest()
	node.Now = time.Now()

	// 2. Follow the volumes, say whose the bytes on the disks are, plan evictions, and find the blockers: what keeps an autoscaler
	// from removing the node, such as a stuck volume.
	report := &api.Report{Version: api.ReportVersion, Node: node.Name, Filesystems: node.Filesystems}
	report.Volumes, report.Releases = a.volumes.Update(node), a.volumes.ReleaseTimes()
	report.Arrivals, report.ArrivalTimes = a.volumes.Arrivals()
	report.Pods, report.Disks, report.Usage = a.ledger.Update(node, report.Volumes, accounts)
	report.NearLimits = a.limits.Update(node, report.Pods)
	a.peaks.Update(node, report.Pods)
	report.Volumes, report.HostPathClaims = a.claims.Update(node, report), a.claims.HostPathClaims(report)
	report.SlowDisks, report.IOTotals = a.io.Update(node, report.AllVolumes())
	report.Eviction = a.evictor.Update(node, report)
	report.Blockers, report.Utilization = a.blockers.Update(a.config.Rules.Blockers, node.Cluster, report.Volumes, node.Now)

	// 3. Tell the sampler what to probe next. A probe could make an unmount fail, so it has to avoid the
	// volumes that step 2 has just found to be on their way out.
	a.sampler.Update(node.Mounts, stats.Focus{Fast: node.Kubelet.Sampled(), Avoid: a.volumes.Releasing()})

	// 4. Sum up.
	report.Missing = a.missing(node)
	a.conditions = a.conditions.Next(node, report)
	report.Conditions = a.conditions.Conditions()
	report.Time = time.Now()
	a.history.Update(node, report)
	a.du.Update(node, report, a.volumes.Releasing())
	return node, report
}

var isRoot = os.Geteuid() == 0

// missing lists the sources that the agent is doing without.
func (a *agent) missing(node source.Facts) []api.Missing {
	var list []api.Missing
	add := func(source, reason string) {
		if reason != "" {
			list = append(list, api.Missing{Source: source, Reason: text.Line(reason)})
		}
	}
	add(api.SourceAPIServer, node.Cluster.Problem)
	add(api.SourceKubelet, node.Kubelet.Problem)
	add(api.SourceVolumes, a.volumes.Problem())
	if err := a.mounts.Err(); err != nil {
		add(api.SourceMounts, err.Error())
	}
	if !isRoot {
		add(api.SourceRoot, "not running as root, so pods' files and others' processes are hidden")
	}
	if problem := a.runDirProblem.Load(); problem != nil {
		add(api.SourceSocket, *problem)
	}
	if problem := a.readersProblem.Load(); problem != nil {
		add(api.SourceReaders, *problem)
	}
	add(api.SourceHistory, a.history.Problem())
	return list
}

// setRunDirError records the result of the latest attempt to use the run folder.
func (a *agent) setRunDirError(err error) {
	if err == nil {
		a.runDirProblem.Store(nil)
		return
	}
	a.runDirProblem.Store(new(err.Error() + "; choose a folder with --run-dir"))
}
