package agent

import (
	"context"
	"encoding/json"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/du"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/server"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
)

// routes returns the handler of each question that the agent answers. The same handlers serve root on the node, through
// the socket, and the kubectl plugin. The two differ only in scope, which limits the folders that du may walk.
func (a *agent) routes(latest *latestReport, scope du.Scope) server.Routes {
	upToDate := func() *api.Report {
		a.schedule.awaitReport()
		return latest.Load()
	}
	return server.Routes{
		Latest: upToDate, Current: latest.current, History: a.listIncidents, Incident: a.incident, Search: a.searchIncidents, IO: a.askIO,
		Du: func(ctx context.Context, name string, progress func(api.Contents)) (api.Contents, error) {
			a.schedule.awaitReport() // The walker finds pods and claims in the report.
			return a.du.Walk(ctx, name, scope, progress)
		},
		Usage: func(q api.UsageQuery) (api.NodeUsage, error) { return a.usage(upToDate(), q) },
		Checkup: func(ctx context.Context, since time.Duration) (api.Checkup, error) {
			return a.checkup(ctx, latest.Load(), since)
		},
		Why:    func(ctx context.Context, name string) (api.Volume, error) { return a.why(ctx, upToDate(), name) },
		Record: func(name string) (json.RawMessage, error) { return store.ReadRecord(a.config.RunDir, name) },
	}
}

// why answers for the running agent what Why (why.go) does for a command. It takes the volumes from the agent's own
// report.
func (a *agent) why(ctx context.Context, report *api.Report, name string) (api.Volume, error) {
	if report == nil {
		return api.Volume{}, errStarting
	}
	node := source.Facts{Now: time.Now(), Name: a.config.NodeName, Mounts: a.mounts.Table(), Kubelet: a.kubelet.State(), Cluster: &kube.View{}}
	return inquire(ctx, a.inquirer, a.config, node, name, func() ([]api.Volume, bool, error) {
		return volumesAndPods(report), knowsReleases(report), nil
	})
}
