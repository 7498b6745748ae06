//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestVolumesThatAreNotStuck(t *testing.T) {
	l := lab.Shared(t)
	vols := map[string]lab.Volume{}
	for _, claim := range []string{"grace", "shared", "returning", "starting", "crashing"} {
		vols[claim] = l.Driver().NewVolume(claim, lab.VolumeOptions{})
	}
	command := func(script string) lab.PodOption {
		return func(pod *corev1.Pod) { pod.Spec.Containers[0].Command = []string{"sh", "-c", script} }
	}
	vols["starting"].Fail(lab.Publish)
	l.Create(l.NewPod("starting", "", vols["starting"].Use))
	l.Create(l.NewPod("crashing", "", vols["crashing"].Use, command("exit 1")))
	slow := l.Create(l.NewPod("slow", "", vols["grace"].Use, command(`trap "" TERM; until test -e /grace/stop; do sleep 1; done`),
		func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }))
	leaving, staying := l.Create(l.NewPod("leaving", "", vols["shared"].Use)), l.Create(l.NewPod("staying", "", vols["shared"].Use))
	// The volume is still staged when its pod comes back.
	vols["returning"].Fail(lab.Unstage)
	first := l.StartPod("db-0", "", vols["returning"].Use)
	for _, pod := range []*corev1.Pod{slow, leaving, staying} {
		l.WaitRunning(pod)
	}
	for _, pod := range []*corev1.Pod{slow, leaving, first} {
		l.Delete(pod)
	}
	l.WaitGone(first)
	l.StartPod("db-0", "", vols["returning"].Use)
	l.WaitGone(leaving)

	allInUse := func(r api.Report) error {
		for claim, vol := range vols {
			if v, err := volumeNamed(r, vol.PV); err != nil || v.Pending() || v.Stuck || v.Cause != "" || v.Claim != claim {
				return fmt.Errorf("%s: %+v (%w)", claim, v, err)
			}
		}
		return nil
	}
	l.WaitReport("every volume to be in use", allInUse)
	testenv.Throughout(t, 20*time.Second, "every volume is in use", func() error { return allInUse(l.Report()) })
	for claim := range vols {
		for _, event := range l.Events("PersistentVolumeClaim", claim) {
			if event.Namespace == l.Namespace && event.Reason == string(api.VolumeUnmountStuck) {
				t.Errorf("%s has the Event %q", claim, event.Message)
			}
		}
	}
	l.Eventually("why to find no fault with a volume that only its pod uses", func() error {
		if v := volumeWhy(t, l, l.Namespace+"/staying"); v.Pending() || v.Cause != "" {
			return fmt.Errorf("it says %+v", v)
		}
		return nil
	})

	l.Run("touch", vols["grace"].PublishPath(slow)+"/stop")
	waitVolumeGone(l, vols["grace"].PV)
	if !strings.Contains(l.Scrape().Text, `plimsoll_volume_release_duration_seconds_count{driver="`+l.Driver().Name+`"`) {
		t.Error("no histogram has the healthy release")
	}
}

func TestVolumeThatHangsInUseIsReported(t *testing.T) {
	j, daemon := jamOnFUSE(t, lab.Separate(t, lab.Options{}))
	daemon.Hang()
	j.Background(`exec cat "$1/file"`, j.published())
	if c := j.WaitCondition(api.VolumeUnresponsive, api.StatusTrue); !strings.Contains(c.Message, j.vol.PV) {
		t.Errorf("the condition says %q", c.Message)
	}
	if v := volumeWhy(t, j.Lab, j.vol.PV); v.Pending() || v.Cause != api.CauseFuseHung {
		t.Errorf("why says %+v", v)
	}
	daemon.Release()
	j.WaitCondition(api.VolumeUnresponsive, api.StatusFalse)
}

func TestFilesystemFaulted(t *testing.T) {
	l := lab.Separate(t, lab.Options{ImageDisk: "1G", Mkfs: "-e remount-ro"})
	l.WaitCondition(api.FilesystemFaulted, api.StatusFalse)
	l.Sh(`device=$(findmnt --noheadings --nofsroot --output SOURCE /var/lib/containerd)
		case $device in /dev/loop*) echo test > "/sys/fs/ext4/${device#/dev/}/trigger_fs_error" ;; *) exit 1 ;; esac`)
	followAlert(t, l, "PlimsollFilesystemFaulted", alertLabels{"node": l.NodeName}, "read-only")
	if c := l.WaitCondition(api.FilesystemFaulted, api.StatusTrue); !strings.Contains(c.Message, "read-only") {
		t.Errorf("the condition says %q", c.Message)
	}
}

func TestKubeletUnresponsiveRestsOnLocalEvidence(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	l.WaitCondition(api.KubeletUnresponsive, api.StatusFalse)
	l.Service("kubelet").Restart()
	l.Run("ip", "route", "add", "unreachable", "10.244.0.1/32")
	// A dead kubelet is reported after 30 s.
	testenv.Throughout(t, 35*time.Second, "a kubelet that has restarted and lost the API server is healthy", func() error {
		conditions := l.Report().Conditions
		if !slices.ContainsFunc(conditions, func(c api.Condition) bool { return c.Type == api.KubeletUnresponsive && c.Status == api.StatusFalse }) {
			return fmt.Errorf("the conditions are %+v", conditions)
		}
		return nil
	})
	l.Run("ip", "route", "del", "unreachable", "10.244.0.1/32")
	l.Service("kubelet").Kill()
	l.WaitCondition(api.KubeletUnresponsive, api.StatusTrue)
}
