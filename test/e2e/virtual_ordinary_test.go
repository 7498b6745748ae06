//go:build e2e && virtual

package e2e

import (
	"flag"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/workloads"
)

var ordinaryFor = flag.Duration("ordinary", time.Hour, "how long the ordinary work goes on")

// backup copies all that the pods have, every few minutes. Files change while it reads them, which is no failure.
const backup = `while sleep 120; do tar -cf /to/backup.tar /pods 2>/dev/null; sync /to/backup.tar; done`

// The disk is not throttled. A verdict may come and go, but none may last, since that is what makes an Event and then an alert.
func TestVirtualOrdinaryWorkMakesNoDiskSlow(t *testing.T) {
	l := lab.Virtual(t)
	var pods []*corev1.Pod
	for _, w := range []workloads.Workload{workloads.Postgres, workloads.Redis, workloads.Etcd, workloads.Unpack, workloads.Logger} {
		pods = append(pods, l.StartPod(w.Name, w.Script(t), lab.WithEmptyDir("data"), w.Publish(t, l)))
	}
	l.StartPod("backup", backup, lab.WithVolume("to", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: nodeDisk}}),
		lab.WithVolume("pods", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: lab.KubeletRoot + "/pods"}}))
	pulled := l.Create(l.NewPod("pulled", "", lab.WithPull(l.Publish("large", l.NewLayer(200)))))

	checkWorkloads := func() {
		for _, pod := range pods {
			if err := workloads.Check(l, pod); err != nil {
				t.Error(err)
			}
		}
	}
	if checkWorkloads(); t.Failed() {
		return // A workload that cannot start should not take the hour to show.
	}
	for end := time.Now().Add(*ordinaryFor); time.Now().Before(end); time.Sleep(10 * time.Second) {
		for _, d := range l.Report().SlowDisks {
			t.Logf("%s %s: %s %s", time.Now().Format(time.TimeOnly), d.Device, d.Verdict.Cause, d.Verdict.Evidence)
		}
	}
	l.WaitRunning(pulled)
	checkWorkloads()
	l.Run("test", "-s", nodeDisk+"/backup.tar")
	if history := l.Plugin("history", "-A"); history.Code != 0 || strings.Contains(history.Stdout, string(api.IncidentSlowDisk)) {
		t.Errorf("the history is %s", history)
	}
}
