//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// crowdDisk starts a node whose kubelet evicts far later than its agent, with two small pods and one,
// the hog, that the test will have fill the disk.
func crowdDisk(t *testing.T) (l *lab.Lab, hog *corev1.Pod, small []*corev1.Pod) {
	l = lab.Separate(t, lab.Options{
		Disk: "1G", Kubelet: "evictionHard: {nodefs.available: 2%}\nimageMinimumGCAge: 1s",
		AgentArgs: []string{"--eviction=enforce", "--reclaim", "--eviction-hard=nodefs.available<50%"},
	})
	for _, name := range []string{"small-1", "small-2"} {
		small = append(small, l.Create(l.NewPod(name, "fallocate -l 1M /data/kept", lab.WithEmptyDir("data"))))
	}
	hog = l.StartPod("hog", "", lab.WithEmptyDir("data"))
	for _, pod := range small {
		l.WaitRunning(pod)
	}
	return l, hog, small
}

// waitForPlan waits for an eviction decision whose reason contains phrase.
func waitForPlan(l *lab.Lab, decision, phrase string) api.Report {
	return l.WaitReport("the plan to be "+decision, func(r api.Report) error {
		if r.Eviction.Decision != decision || !strings.Contains(r.Eviction.Reason, phrase) {
			return fmt.Errorf("it is %s: %s", r.Eviction.Decision, r.Eviction.Reason)
		}
		return nil
	})
}

// explainLast replays the newest record of an Evict.
func explainLast(t *testing.T, l *lab.Lab, want ...string) {
	l.Eventually("a record that explains the eviction", func() error {
		for _, d := range slices.Backward(l.Report().Eviction.Recent) {
			if d.Decision != "Evict" {
				continue
			}
			r := l.Plimsoll("explain", d.File)
			missing := func(phrase string) bool { return !strings.Contains(r.Stdout, phrase) }
			if slices.ContainsFunc(want, missing) || !missing("differs") {
				return fmt.Errorf("want %q in: %s", want, r)
			}
			t.Log(r.Stdout)
			return nil
		}
		return os.ErrNotExist
	})
}

func TestEnforceEvictsTheHogOnceNothingBlocksIt(t *testing.T) {
	l, hog, small := crowdDisk(t)
	l.Kubectl("create", "poddisruptionbudget", "keep", "--selector=app=hog", "--min-available=1")
	l.NewImage("lab.local/unused:1", lab.ImageOptions{Layers: []string{l.NewLayer(5)}})
	l.NewImage("lab.local/awaited:1", lab.ImageOptions{Layers: []string{l.NewLayer(5)}})
	// This pod waits for a volume, and so has no container yet.
	missing := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "missing"}}}
	l.Create(l.NewPod("waits", "", lab.WithImage("lab.local/awaited:1"), lab.WithVolume("missing", missing)))
	l.InPod(hog, "dd if=/dev/zero of=/data/big bs=1M count=500")
	waitForPlan(l, "Blocked", "the disruption budget keep")
	followAlert(t, l, "PlimsollDiskFilling", alertLabels{"node": l.NodeName}, l.Namespace+"/hog")
	followAlert(t, l, "PlimsollEvictionCannotHelp", alertLabels{"node": l.NodeName}, l.Namespace+"/hog", "Blocked")
	l.Eventually("only the image that no pod names to be removed", func() error {
		if images := l.Run("ctr", "images", "list", "--quiet"); strings.Contains(images, "unused:1") || !strings.Contains(images, "awaited:1") {
			return fmt.Errorf("the images are %s", images)
		}
		return nil
	})

	l.Kubectl("delete", "poddisruptionbudget", "keep")
	waitForPlan(l, "Blocked", "is the role for enforce installed?")

	role, err := os.ReadFile(lab.Repo("deploy", "enforce.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	l.Apply(string(role))
	t.Cleanup(func() { l.Try("kubectl", "delete", "-f", lab.Repo("deploy", "enforce.yaml")) })
	l.WaitGone(hog)
	waitForPlan(l, "None", "")
	l.WaitWarning("Pod", "hog", "EvictedForDisk")
	followAlert(t, l, "PlimsollPodsLostToDiskPressure", alertLabels{"node": l.NodeName}, l.Namespace+"/hog", "victed")
	explainLast(t, l, "/hog must go", "It was evicted")
	t.Log(l.Plimsoll("status").Stdout)
	for _, pod := range small {
		l.WaitRunning(pod)
	}
	if evictions, _ := l.Scrape().Sum("plimsoll_evictions_total"); evictions != 1 {
		t.Errorf("plimsoll_evictions_total is %v", evictions)
	}
}

// One hog's space would bring the disk back above the soft line. Only the minimum reclaim calls for the second.
// The grace period is long enough for both to count as pods at rest.
func TestSoftThresholdAndMinimumReclaimArePlannedAsTheKubeletActs(t *testing.T) {
	l := lab.Separate(t, lab.Options{Disk: "1G", Kubelet: `evictionHard: {nodefs.available: 2%}
evictionSoft: {nodefs.available: 500Mi}
evictionSoftGracePeriod: {nodefs.available: 75s}
evictionMinimumReclaim: {nodefs.available: 230Mi}
volumeStatsAggPeriod: 1s`})
	l.StartPod("small", "fallocate -l 1M /data/kept", lab.WithEmptyDir("data"))
	l.StartPod("second", "fallocate -l 200M /data/big", lab.WithEmptyDir("data"))
	l.StartPod("first", "fallocate -l 250M /data/big", lab.WithEmptyDir("data"))
	waitForPlan(l, "None", "past a soft line, within its grace period")
	testenv.Within(t, time.Minute+testenv.Patience, "both hogs to be chosen, and the kubelet to evict them", func() error {
		r := l.Report()
		both := func(d api.RecordedDecision) bool {
			return slices.Equal(d.Victims, []string{l.Namespace + "/first", l.Namespace + "/second"})
		}
		if !slices.ContainsFunc(r.Eviction.Recent, both) || r.Eviction.Totals.KubeletPlanned != 2 {
			return fmt.Errorf("eviction is at %+v", r.Eviction)
		}
		return nil
	})
}
