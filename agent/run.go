package agent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/du"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/conditions"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/metrics"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/server"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// maxReportAge is how long the loop may go without a tick before the agent counts as unhealthy.
const maxReportAge = 10 * time.Second

// Run samples, serves and publishes until ctx ends. It then saves what is queued, and returns within
// a few seconds, whatever hangs. It fails only on a bad setting, an unreadable mount table or a port
// that it cannot use.
func Run(ctx context.Context, c Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a, err := start(ctx, c, readWrite)
	if err != nil {
		return err
	}
	defer a.workers.stop()
	c.Log.Info("Starting", "version", c.Version, "node", c.NodeName)

	var latest latestReport
	// The agent ends if its port fails, and returns that error.
	portErr := make(chan error, 1)
	a.workers.start("port", func(ctx context.Context) {
		defer stop()
		portErr <- server.Port{
			Address: c.Listen, WebConfigFile: c.WebConfigFile, TokenFile: c.MetricsTokenFile,
			Metrics: metrics.Handler(latest.Load, c.Version), CatchUp: a.catchUpForScrape,
			Healthy: latest.current, Ready: latest.ready, Log: c.Log,
		}.Serve(ctx)
	})
	a.workers.start("socket", func(ctx context.Context) {
		server.Socket{RunDir: c.RunDir, Routes: a.routes(&latest, du.Anywhere), Log: c.Log}.Serve(ctx, a.setRunDirError)
	})
	if c.ServeReaders {
		a.workers.start("readers", func(ctx context.Context) {
			if err := server.ServeReaders(ctx, a.routes(&latest, du.DisksAndClaims), c.Log); err != nil {
				a.readersProblem.Store(new(err.Error()))
			}
		})
	}

	var publisher *conditions.Publisher
	if c.WriteConditions && a.client != nil {
		publisher = conditions.NewPublisher(a.client.Nodes, c.Log)
		a.workers.start("conditions", publisher.Run)
	}
	changes := changeLog{log: c.Log}
	a.loop(ctx, func(node source.Facts, report *api.Report) bool {
		latest.Store(report)
		changes.update(report)
		if publisher != nil {
			publisher.Update(node.Cluster, report.Conditions)
		}
		return true
	})
	return <-portErr
}

// catchUpForScrape brings the I/O counters and the report up to date before /metrics is served.
func (a *agent) catchUpForScrape() {
	a.io.Count()
	a.schedule.awaitReport()
}

// latestReport passes each report from the loop to the servers.
type latestReport struct{ atomic.Pointer[api.Report] }

// current returns an error before the first tick, and if the loop has stopped ticking.
func (l *latestReport) current() error {
	report := l.Load()
	if report == nil {
		return errors.New("the agent is starting")
	}
	if age := time.Since(report.Time); age > maxReportAge {
		return fmt.Errorf("its last report is %s old", text.Duration(age))
	}
	return nil
}

// ready is current, and also returns an error until the node's filesystems have been sampled once. A
// sick node does not make the agent unready, since that is when its metrics matter most.
func (l *latestReport) ready() error {
	if err := l.current(); err != nil {
		return err
	}
	for _, c := range l.Load().Conditions {
		if c.Type == api.FilesystemStatsStale && c.Status == api.StatusUnknown {
			return errors.New("the node's filesystems have not been sampled yet")
		}
	}
	return nil
}
