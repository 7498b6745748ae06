//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/arrivals"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestArrival(t *testing.T) {
	t.Parallel()
	for _, c := range arrivals.Cases {
		t.Run(c.Name, func(t *testing.T) {
			l := lab.Shared(t)
			stall := c.Provoke(t, l)
			name := l.Namespace + "/" + stall.Pod.Name
			l.WaitReport("the cause", func(r api.Report) error {
				_, err := c.Find(r, stall)
				return err
			})
			var v api.Volume
			l.Eventually("why to agree", func() error {
				if v = volumeWhy(t, l, name); !c.Matches(v) || v.Remedy == "" || v.Risk == "" {
					return fmt.Errorf("it says %+v", v)
				}
				return nil
			})
			t.Logf("%s: %q\n%s", v.Cause, v.Evidence, v.Command)
			wantFromTheDesk(l, stall.Pod.Name, c.Cause)

			pod := stall.Cure(v)
			// The controller looks for a missing attachment only once a minute, and the kubelet's wait doubles meanwhile.
			testenv.Within(t, 3*testenv.Patience, "the arrival to end", func() error {
				if slices.ContainsFunc(l.Report().Arrivals, func(v api.Volume) bool { return v.Pods[0] == name }) {
					return errors.New("it is in the report")
				}
				return nil
			})
			l.WaitRunning(pod)
			testenv.Within(t, 3*testenv.Patience, "an all-clear", func() error { return wantHealthy(l, pod.Name) })
		})
	}
}

func TestStuckArrivalShowsEverywhere(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	healthy := jamOn(t, l)
	vol := l.Driver().NewVolume("stuck", lab.VolumeOptions{})
	vol.Hang(lab.Stage)
	pod := l.Create(l.NewPod("waits", "", vol.Use))
	if c := l.WaitCondition(api.VolumeMountStuck, api.StatusTrue); c.Reason != "MountFailing" || !strings.Contains(c.Message, vol.PV) {
		t.Errorf("the condition is %+v", c)
	}
	l.WaitWarning("Pod", "waits", "VolumeMountStuck")
	l.WaitWarning("PersistentVolumeClaim", "stuck", "MountFailing")
	followAlert(t, l, "PlimsollVolumeMountStuck", alertLabels{"namespace": l.Namespace, "pod": "waits"}, "MountFailing")
	testenv.Must(t, l.Scrape().Want(1, "plimsoll_volume_arrival_stuck", "persistentvolume", vol.PV, "persistentvolumeclaim", "stuck", "pod", "waits"))
	// On a busy machine a healthy arrival can pass the lab's short --stuck-after, and is then not timed.
	tries := 0
	l.Eventually("a healthy arrival to be timed", func() error {
		times := l.Report().ArrivalTimes
		if len(times) > 0 && times[0].Driver == vol.Driver {
			return nil
		}
		tries++
		name := fmt.Sprint("healthy-", tries)
		l.StartPod(name, "", l.Driver().NewVolume(name, lab.VolumeOptions{}).Use)
		return fmt.Errorf("the times are %+v", times)
	})

	l.StartPod("plain", "")
	for name, want := range map[string]string{
		"waits": "is stuck in Stage", healthy.pod.Name: l.Namespace + "/data ", "plain": "Nothing is wrong", "nobody": "on node " + l.NodeName,
	} {
		if out := l.Plimsoll("why", l.Namespace+"/"+name, "--node-name", l.NodeName).String(); !strings.Contains(out, want) {
			t.Errorf("why %s lacks %q: %s", name, want, out)
		}
	}
	vol.Heal(lab.Stage)
	l.WaitRunning(pod)
	l.WaitCondition(api.VolumeMountStuck, api.StatusFalse)
}

func TestClaimThatFillsWarnsItsOwnerInTime(t *testing.T) {
	l := lab.Shared(t)
	vol := l.Driver().NewVolume("data", lab.VolumeOptions{Size: 128 << 20, Expandable: true})
	pod := l.StartPod("writer", `while [ $((i += 1)) -le 100 ] && fallocate -l 1048576 /data/$i; do sleep 0.5; done`, vol.Use)
	l.WaitWarning("PersistentVolumeClaim", "data", "can expand it")
	t.Log(l.WaitWarning("Pod", "writer", "ClaimFilling").Message)
	l.InPod(pod, "echo there is still room >/data/last")
	testenv.Must(t, l.Scrape().Want(1, "plimsoll_volume_warning", "persistentvolume", vol.PV, "reason", "ClaimFilling"))
	if out := l.Plimsoll("status").Stdout; !strings.Contains(out, l.Namespace+"/data ") || !strings.Contains(out, "will be full in") {
		t.Errorf("status says: %s", out)
	}
}

func TestClaimThatWasNeverStaged(t *testing.T) {
	l := lab.Shared(t)
	vol := l.Driver().NewVolume("data", lab.VolumeOptions{})
	vol.Skip(lab.Stage)
	l.StartPod("writer", "", vol.Use)
	l.WaitWarning("PersistentVolumeClaim", "data", "ClaimOnNodeDisk")
	followAlert(t, l, "PlimsollClaimOnNodeDisk", alertLabels{"namespace": l.Namespace, "persistentvolumeclaim": "data"}, "is in trouble", "node's")
	if out := l.Plimsoll("why", l.Namespace+"/writer"); !strings.Contains(out.Stdout, "Warning: ClaimOnNodeDisk") {
		t.Errorf("why says: %s", out)
	}
}
