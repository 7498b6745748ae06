//go:build bench

// Package forecast records the traces on which the forecast is scored.
package forecast

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/harness/workloads"
)

var (
	recordFor = flag.Duration("record", 20*time.Minute, "how long the traces are")
	only      = flag.String("only", "", "the one workload to record")
)

func TestMain(m *testing.M) { lab.Main(m) }

// TestRecord runs every workload, and its leaking form beside it, and stores each pod's usage as the agent gives it each second.
func TestRecord(t *testing.T) {
	l := lab.Fresh(t, lab.Options{Disk: "30G"})
	var pods []*corev1.Pod
	for _, w := range workloads.All {
		if *only != "" && *only != w.Name {
			continue
		}
		image, script := w.Publish(t, l), "until [ -e /data/go ]; do sleep 0.5; done\n"+w.Script(t)
		pods = append(pods, l.StartPod(w.Name, script, image, lab.WithEmptyDir("data")))
		if w.Leak != "" {
			pods = append(pods, l.StartPod(w.Name+"-leak", script, image, lab.WithEmptyDir("data"), workloads.Leaking))
		}
	}

	traces, began := map[string]*strings.Builder{}, time.Now()
	for _, pod := range pods {
		traces[pod.Name] = &strings.Builder{}
	}
	for second := range int(recordFor.Seconds()) {
		time.Sleep(time.Until(began.Add(time.Duration(second) * time.Second)))
		// They start apart, so that their loads do not slow each other.
		if next := second / 10; second%10 == 1 && next < len(pods) {
			l.Run("touch", lab.EmptyDirPath(pods[next], "data")+"/go")
		}
		for _, pod := range l.Report().Pods {
			if trace := traces[pod.Name]; trace != nil && pod.UsedBytes != nil {
				fmt.Fprintf(trace, "%d,%d,%d\n", second, *pod.UsedBytes>>10, *pod.InodesUsed)
			}
		}
	}
	for _, pod := range pods {
		if err := workloads.Check(l, pod); err != nil {
			t.Error(err)
			delete(traces, pod.Name)
		}
	}
	for name, trace := range traces {
		testenv.Must(t, os.WriteFile(lab.Repo("internal", "harness", "traces", name+".csv"), []byte("second,kibibytes,inodes\n"+trace.String()), 0o644))
	}
}
