//go:build e2e

package faults

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/harness/workloads"
)

// Real programs go about their business here, and it is easy to raise a false alarm.

func limitedTo(size string) lab.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse(size)}
	}
}

func startWorkload(t *testing.T, l *lab.Lab, w workloads.Workload, options ...lab.PodOption) *corev1.Pod {
	return l.StartPod(w.Name, w.Script(t), append(options, w.Publish(t, l))...)
}

// onClaim gives a pod a new claim as its /data.
func onClaim(l *lab.Lab, name string, size int64) lab.PodOption {
	volume := l.Driver().NewVolume(name, lab.VolumeOptions{Size: size})
	return lab.WithVolume("data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Claim}})
}

// noAlarm returns an error if the agent has any warning, condition or decision.
func noAlarm(r api.Report) (alarms error) {
	for _, c := range r.Conditions {
		if c.Status == api.StatusTrue {
			alarms = errors.Join(alarms, fmt.Errorf("%+v", c))
		}
	}
	for _, v := range r.Volumes {
		if len(v.Warnings) > 0 {
			alarms = errors.Join(alarms, fmt.Errorf("%s: %+v", v.Claim, v.Warnings))
		}
	}
	if len(r.NearLimits) > 0 || r.Eviction.Decision != "None" {
		alarms = errors.Join(alarms, fmt.Errorf("near limits %+v, eviction %+v", r.NearLimits, r.Eviction))
	}
	return alarms
}

// staysQuiet watches the agent while some workloads run, and then looks for what it may have posted or recorded between two looks.
func staysQuiet(t *testing.T, l *lab.Lab, span time.Duration, check func() error, pods ...*corev1.Pod) {
	testenv.Throughout(t, span, "no alarm", func() error {
		time.Sleep(3 * time.Second)
		return errors.Join(noAlarm(l.Report()), check())
	})
	events, err := l.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "type=Warning"})
	testenv.Must(t, err)
	for _, e := range events.Items {
		if e.Source.Component == "plimsoll" && e.Source.Host == l.NodeName {
			t.Errorf("it warned of %s: %s", e.Reason, e.Message)
		}
	}
	if incidents, err := api.NewClient(l.Path(api.DefaultRunDir)).History(t.Context()); err != nil || len(incidents.Incidents) > 0 {
		t.Errorf("its history is %+v, %v", incidents, err)
	}
	for _, pod := range pods {
		testenv.Must(t, workloads.Check(l, pod))
	}
}

func nothingElse() error { return nil }

func TestNoAlarmForALoadOfPostgres(t *testing.T) {
	l := lab.Separate(t, lab.Options{Disk: "20G"})
	staysQuiet(t, l, 2*time.Minute, nothingElse, startWorkload(t, l, workloads.Postgres, onClaim(l, "db", 1<<30)))
}

func TestNoAlarmForAnUnpack(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	l.Sh(`fallocate -l $(($(stat -fc '(%a - %b * 76 / 100) * %S' /var/log))) /var/log/ballast`)
	staysQuiet(t, l, 2*time.Minute, nothingElse, startWorkload(t, l, workloads.Unpack, lab.WithEmptyDir("data")))
}

func TestNoAlarmForARotatedLog(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	staysQuiet(t, l, 10*time.Minute, nothingElse, startWorkload(t, l, workloads.Logger, lab.WithEmptyDir("data"), limitedTo("150Mi")))
}

func TestNoAlarmForASidecarPastItsOwnLimit(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	pod := l.StartPod("meshed", "", lab.WithEmptyDir("data"), limitedTo("500Mi"), func(pod *corev1.Pod) {
		sidecar := l.NewPod("", "fallocate -l 41943040 /tmp/cache", limitedTo("20Mi")).Spec.Containers[0]
		sidecar.Name, sidecar.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)
	})
	// The kubelet has measured the layer by then, and has let the pod be.
	staysQuiet(t, l, 90*time.Second, nothingElse, pod)
}

func TestForecastOfARefill(t *testing.T) {
	const rate = 15 << 20
	u := newUntidy(t, "ext4")
	u.leave(700)
	u.CreateDeployment(u.NewPod("hog", writes("/d", rate>>10), lab.WithEmptyDir("d"), toleratingTheTaint))
	var fs api.Filesystem
	secondsLeft := func() float64 { return float64(*fs.AvailableBytes-*fs.LineBytes) / rate }
	for _, reached := range []func(api.Report) bool{
		func(r api.Report) bool { return r.Eviction.Totals.Evictions == 1 && secondsLeft() > 35 },
		func(api.Report) bool { return secondsLeft() < 30 },
	} {
		testenv.Within(t, 2*testenv.Patience, "the hog to go, and its replacement to refill the disk", func() error {
			r := u.Report()
			if fs = r.Filesystems[slices.IndexFunc(r.Filesystems, func(fs api.Filesystem) bool { return fs.HasRole(api.RoleNode) })]; !reached(r) {
				return fmt.Errorf("%.0f s are left", secondsLeft())
			}
			return nil
		})
	}
	// A loaded machine slows the hog.
	if got := ptr.Deref(fs.ForecastSeconds, -1); got < 20 || got > 50 {
		t.Errorf("the forecast is %.0f s, with %.0f s left", got, secondsLeft())
	}
}
