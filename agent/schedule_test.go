package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestACalmLoopTicksForReadersAndForNews(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	c := DefaultConfig()
	c.RunDir, c.HostRoot = t.TempDir(), testenv.NewDisk(t, testenv.DiskOptions{}).Dir
	volume := filepath.Join(c.HostRoot, "var/lib/kubelet/pods/1234/volumes/kubernetes.io~empty-dir/data")
	testenv.Must(t, os.MkdirAll(volume, 0o700))
	ctx, stop := context.WithCancel(t.Context())
	a, err := start(ctx, c, readWrite)
	testenv.Must(t, err)
	defer a.workers.stop()
	var latest atomic.Pointer[api.Report]
	var alert atomic.Bool
	var ticks atomic.Int64
	var loop sync.WaitGroup
	defer loop.Wait()
	defer stop()
	loop.Go(func() {
		a.loop(ctx, func(node source.Facts, report *api.Report) bool {
			latest.Store(report)
			ticks.Add(1)
			alert.Store(node.Now.Sub(a.schedule.newsAt) < 2*movingTick)
			return true
		})
	})
	waitAlert := func(want bool) {
		testenv.Eventually(t, "the loop to change its pace", func() error {
			if alert.Load() != want {
				return errors.New("it has not")
			}
			return nil
		})
	}
	waitAlert(true)
	waitAlert(false)

	before, started := ticks.Load(), time.Now()
	testenv.Must(t, os.WriteFile(filepath.Join(volume, "small"), make([]byte, 4096), 0o600))
	time.Sleep(stillTick + stillTick/4)
	if count := ticks.Load() - before; count > int64(time.Since(started)/movingTick)+2 || alert.Load() {
		t.Errorf("with no news and no reader there were %d ticks", count)
	}

	// A busy machine can make the reader give up, but not come back early with an old report.
	asked := time.Now()
	a.schedule.awaitReport()
	if age := asked.Sub(latest.Load().Time); age > beat.Period && time.Since(asked) < readerWait {
		t.Errorf("a reader got a report that was %v old", age)
	}

	testenv.Must(t, os.WriteFile(filepath.Join(volume, "large"), make([]byte, 32<<20), 0o600))
	waitAlert(true)
}
