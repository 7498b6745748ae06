//go:build e2e && soak

package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// These take too long for CI. `make faults` runs them.

func TestSlowWhyTheNetworkIsNotReady(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	l.Sh(`mv "$1"/cni/10-lab.conflist "$1"/; until kubectl get node "$2" | grep -q NotReady; do sleep 1; done`, strings.TrimSuffix(l.LogFile("kubelet"), "/logs/kubelet.log"), l.NodeName)
	l.Create(l.NewPod("waits", "", func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Spec.AutomountServiceAccountToken = l.NodeName, nil }))
	waitStuck(t, l, "waits", "Start", "not storage", "network is not ready")
	testenv.Throughout(t, 25*time.Second, "no mount to be blamed", func() error {
		if r := l.Report(); len(r.Arrivals) > 0 {
			return fmt.Errorf("the arrivals are %+v", r.Arrivals)
		}
		return nil
	})
}

// From the alert's command to a pod that runs, with no agent on either node.
func TestSlowWhyANodeHasDied(t *testing.T) {
	quick := lab.Options{NoAgent: true, Kubelet: "nodeStatusUpdateFrequency: 2s"}
	first := lab.Shared(t)
	dead, l := first.AddNode(t, quick), first.AddNode(t, quick)
	driver := l.Driver()
	driver.RunOn(dead, lab.DriverOptions{})
	vol := driver.NewVolume("data", lab.VolumeOptions{})
	pod := l.NewPod("db", "", vol.Use)
	pod.Spec.NodeSelector = map[string]string{"lab.test/pool": l.Namespace}
	l.Kubectl("label", "node", dead.NodeName, "lab.test/pool="+l.Namespace)
	l.CreateStatefulSet(pod)
	l.Kubectl("rollout", "status", "sts/db", "--timeout=2m")
	l.Kubectl("label", "node", l.NodeName, "lab.test/pool="+l.Namespace)

	dead.PowerOff()
	for _, name := range []string{"sts/db", "db-0", "pvc/data"} {
		waitStuck(t, l, name, "Run", "NodeUnreachable", "Step 1: Make sure that the machine is off")
	}
	waitStuck(t, l, "node/"+dead.NodeName, "Detach", "NodeUnreachable", "cannot be told whether the machine is off", vol.PV)
	a, err := askWhyOf(l, vol.PV, "--node", dead.NodeName)
	if err != nil || len(a.Problems) != 1 || a.Problems[0].Cause != api.CauseNodeUnreachable {
		t.Fatalf("the alert's command gave %+v, %v", a, err)
	}
	a.apply(l)
	testenv.Within(t, 2*testenv.Patience, "the pod to run on the other node", func() error {
		return wantAnswer(l.Plugin("why", "db-0", "-n", l.Namespace), 0, "is running and ready on "+l.NodeName)
	})
}

func TestSlowWhyAHolderHasGoneAndTheAgentRestarts(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	j := jamOn(t, l)
	holder := l.SitIn(j.published())
	j.deleteAndSee(api.PhaseUnpublish, api.CauseProcessHolder)
	l.WaitCondition(api.VolumeUnmountStuck, api.StatusTrue)
	// This keeps the kubelet's next try from ending the wait.
	j.vol.Hang(lab.Unpublish)
	l.Undeploy()
	l.Run("kill", strconv.Itoa(holder.PID))
	l.Deploy(lab.StuckAfterFlag)
	waitVolume(l, j.vol.PV, "to be told to wait", func(v api.Volume) bool { return strings.HasPrefix(v.Remedy, "Wait") })
	if log := l.AgentLog(); strings.Contains(log, string(api.CauseDriverFailing)) {
		t.Error(log)
	}
	j.vol.Heal(lab.Unpublish)
}

// The lab has no driver for this volume, so its attach is never answered.
func TestSlowWhyAMigratedVolumeIsNotAttached(t *testing.T) {
	l := lab.Shared(t)
	l.Apply(fmt.Sprintf(`{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": %[1]q},
		"spec": {"awsElasticBlockStore": {"volumeID": "vol-0123"}, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}}`, l.Namespace))
	l.Apply(fmt.Sprintf(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": %[1]q},
		"spec": {"storageClassName": "", "volumeName": %[1]q, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`, l.Namespace))
	l.Create(l.NewPod("waits", "", lab.WithClaim("data")))
	testenv.Within(t, 2*testenv.Patience, "the driver to be named", func() error {
		return wantAnswer(l.Plugin("why", "waits", "-n", l.Namespace), 0, "Stuck at Attach", "ebs.csi.aws.com")
	})
}

func TestSlowWhyAnImageVolumeIsMissing(t *testing.T) {
	l := lab.Separate(t, lab.Options{Kubelet: "featureGates: {ImageVolume: true}"})
	pod := l.Create(l.NewPod("waits", "", lab.WithVolume("model", corev1.VolumeSource{
		Image: &corev1.ImageVolumeSource{Reference: "lab.local/model:1", PullPolicy: corev1.PullNever},
	})))
	waitStuck(t, l, "waits", "Mount", "its volume model", "lab.local/model:1")
	waitArrival(l, pod, "model")
}

// The kubelet knows a static pod by one UID, and the API server its mirror by another.
func TestSlowDescribeShowsTheEventOfAStaticPod(t *testing.T) {
	l := lab.Separate(t, lab.Options{Kubelet: "staticPodPath: /run/static\nfileCheckFrequency: 1s"})
	limit := resource.MustParse("10Mi")
	pod := l.NewPod("static", "fallocate -l 9437184 /scratch/a", lab.WithVolume("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: &limit}}))
	pod.APIVersion, pod.Kind = "v1", "Pod"
	manifest, err := json.Marshal(pod)
	testenv.Must(t, err)
	l.Sh(`mkdir -p /run/static; printf %s "$1" >/run/static/pod.json`, string(manifest))
	l.Eventually("describe to show the warning", func() error {
		return wantAnswer(l.Try("kubectl", "describe", "pod", "static-"+l.NodeName, "-n", l.Namespace), 0, "NearStorageLimit")
	})
}
