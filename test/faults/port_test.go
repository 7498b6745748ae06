//go:build e2e

package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// peakMemory is the most that the agent has had resident, in MiB.
func peakMemory(t *testing.T, l *lab.Lab) int {
	status, err := os.ReadFile(l.Path("proc", strconv.Itoa(l.AgentPID()), "status"))
	testenv.Must(t, err)
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); fields[0] == "VmHWM:" {
			kibibytes, err := strconv.Atoi(fields[1])
			testenv.Must(t, err)
			return kibibytes >> 10
		}
	}
	t.Fatal("the agent's status has no peak")
	return 0
}

// The crowd comes from the node's own address, as the kubelet's probes and the honest scrapes do.
func TestCrowdsStopNeitherTheAgentNorItsProbes(t *testing.T) {
	l := lab.Fresh(t, lab.Options{})
	before, url, fresh := l.AgentPod(), l.MetricsURL(), l.WaitCondition(api.FilesystemStatsStale, api.StatusFalse)
	dial := l.HTTP().Transport.(*http.Transport).DialContext
	for _, crowd := range []struct {
		size  int
		sends string
	}{{6000, "GET /metrics HTTP/1.1\r\nUnfinished: " + strings.Repeat("x", 60_000)}, {20_000, ""}} {
		// A connection is closed once 8,000 have come after it, so that this process does not run out of descriptors.
		held := make(chan net.Conn, 8000)
		var joining errgroup.Group
		joining.SetLimit(32)
		ctx, joined := context.WithCancel(t.Context())
		var honest sync.WaitGroup
		honest.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				_, probeErr := lab.Get(l.HTTP(), strings.Replace(url, "/metrics", "/healthz", 1))
				if _, scrapeErr := l.TryScrape(url); probeErr != nil || scrapeErr != nil {
					t.Errorf("beside a crowd of %d, a probe gets %v and a scrape %v", crowd.size, probeErr, scrapeErr)
				}
			}
		})
		for range crowd.size {
			joining.Go(func() error {
				conn, err := dial(ctx, "tcp", before.Status.PodIP+":9731")
				if err == nil {
					_ = conn.SetDeadline(time.Now().Add(time.Second))
					_, _ = conn.Write([]byte(crowd.sends)) // The agent may hang up.
					held <- conn
				}
				return err
			})
			if len(held) > cap(held)-100 {
				_ = (<-held).Close()
			}
		}
		err := joining.Wait()
		joined()
		honest.Wait()
		for len(held) > 0 {
			_ = (<-held).Close()
		}
		testenv.Must(t, err)
	}
	t.Logf("after the crowds on the port, the peak is %d MiB", peakMemory(t, l))

	// The kubelet would remove the folders of pods that it does not know, and with the runtime's answer they would be orphans.
	l.Service("kubelet").Freeze()
	l.Service("containerd").Freeze()
	l.Sh(`cd "$1"; seq -f '00000000-0000-4000-8000-%012g/volumes/kubernetes.io~empty-dir/data' 2500 | xargs mkdir -p`, lab.KubeletRoot+"/pods")
	l.WaitReport("the folders to be measured", func(r api.Report) error {
		if len(r.Pods) < 2500 {
			return fmt.Errorf("it has %d pods", len(r.Pods))
		}
		return nil
	})
	var reading errgroup.Group
	for range 40 {
		reading.Go(func() error {
			_, err := api.NewClient(l.Path(api.DefaultRunDir)).Report(t.Context())
			return err
		})
	}
	testenv.Must(t, reading.Wait())
	l.Service("containerd").Thaw()
	l.Service("kubelet").Thaw()

	peak, after := peakMemory(t, l), l.AgentPod()
	t.Logf("after forty reads of the socket, the peak is %d MiB", peak)
	if limit := after.Spec.Containers[0].Resources.Limits.Memory().Value() >> 20; int64(peak) > limit/2 {
		t.Errorf("the agent has had %d MiB, and its limit is %d", peak, limit)
	}
	if after.UID != before.UID || after.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Errorf("the agent has restarted: %+v", after.Status.ContainerStatuses)
	}
	if c := l.Condition(api.FilesystemStatsStale); !c.LastTransitionTime.Equal(&fresh.LastTransitionTime) {
		t.Errorf("the condition is %+v", c)
	}
}
