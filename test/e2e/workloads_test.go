//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func ofTeam(team string) lab.PodOption {
	return func(pod *corev1.Pod) { pod.Labels["team"] = team }
}

func limitedTo(size string) lab.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse(size)}
	}
}

func TestWorkloadsAreAddedUpAndSized(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	d, in := desk{l}, " -n "+l.Namespace
	l.CreateDeployment(l.NewPod("web", "fallocate -l 104857600 /d/a; sleep 8; rm /d/a; fallocate -l 20971520 /d/b", lab.WithEmptyDir("d"), ofTeam(l.Namespace)))
	l.CreateStatefulSet(l.NewPod("db", "fallocate -l 52428800 /d/a", lab.WithEmptyDir("d"), limitedTo("300Mi")))
	d.hears(t, "du deploy/web"+in, "20Mi 100Mi none none", "No suggestion: it has been watched too briefly")
	d.hears(t, "du"+in, "sts/db 1 50Mi 300Mi 300Mi", "deploy/web 1 20Mi none none")
	d.hears(t, "du -A -o wide", l.Namespace+" 2 70Mi 300Mi* 300Mi*", "sts/db"+in)
	d.hears(t, "du -A --by team -l team="+l.Namespace, "TEAM", l.Namespace+" 1 20Mi")
	d.hears(t, "du ns/"+l.Namespace+" -o yaml", "workload: StatefulSet/db")
	d.hears(t, "du pod db-0"+in, "/d/a")
	d.hears(t, "nodes "+l.NodeName, l.NodeName, "BLOCKERS")
	testenv.Must(t, wantAnswer(l.Plugin("du", "deploy/wbe", "-n", l.Namespace), 1, `no Deployment is named "wbe"`))
	testenv.Must(t, l.Scrape().Want(1, "plimsoll_pod_info", "workload_kind", "StatefulSet", "workload", "db"))

	t.Log("The peak outlives its pod and the agent.")
	l.Kubectl("scale", "deploy/web", "--replicas=0")
	l.Kubectl("wait", "pod", "-l", "app=web", "--for=delete")
	l.RestartAgent()
	d.hears(t, "du deployments.apps web --held-for 5s"+in, "has 0 pods", "Its peak is 100Mi", "rests on 1 pod", "main 110Mi 200Mi")
	var answer struct{ Command string }
	testenv.Must(t, json.Unmarshal([]byte(l.Plugin("du", "deploy/web", "--held-for=5s", "-n", l.Namespace, "-o", "json").Stdout), &answer))
	l.Sh(answer.Command)
	l.Kubectl("scale", "deploy/web", "--replicas=1")
	d.hears(t, "du deploy/web"+in, "20Mi 100Mi 110Mi 200Mi")

	l.NewImage("lab.local/by-hand:1", lab.ImageOptions{Layers: []string{l.NewLayer(20)}})
	d.hears(t, "du -o wide", "can safely be freed", "needs a look first", "ImagesUnused", l.NodeName)
}

func TestHistoryFindsAPodThatHasGone(t *testing.T) {
	l := lab.Separate(t, lab.Options{Kubelet: "volumeStatsAggPeriod: 5s"})
	d, in := desk{l}, " -n "+l.Namespace
	l.CreateDeployment(l.NewPod("cache", "sleep 3; fallocate -l 31457280 /scratch/a", lab.WithEmptyDir("scratch"), limitedTo("10Mi")))
	var pod string
	l.Eventually("the kubelet to evict it", func() error {
		pod = l.Kubectl("get", "pods", "-o", `jsonpath={.items[?(@.status.reason=="Evicted")].metadata.name}`)
		return wantAnswer(lab.Result{Stdout: pod}, 0, "cache")
	})
	pod = strings.Fields(pod)[0]
	d.hears(t, "du deploy/cache --held-for 1s"+in, "over a limit")
	l.Kubectl("delete", "deploy/cache", "--cascade=foreground")
	for _, name := range []string{pod + in, "pod " + pod + " -A", "deploy/cache" + in, strings.TrimSpace(in), "-A -o wide"} {
		d.hears(t, "history "+name, l.NodeName, string(api.IncidentLimitExceeded), "The kubelet evicted "+l.Namespace+"/"+pod, "30Mi of 10Mi, most of it in emptyDir scratch")
	}
	d.hears(t, "history deploy/other"+in, ": 0.")
	testenv.Must(t, wantAnswer(l.Plugin("history", "lab-nod"), 1, `no node named "lab-nod"`))
	testenv.Must(t, wantAnswer(l.Plugin("history", "rs/"+pod[:strings.LastIndex(pod, "-")], "-n", l.Namespace), 1, "a Deployment, ask for that"))
	testenv.Must(t, wantAnswer(l.Plugin("history", "rollout/cache"), 1, `no workload "rollout/cache"`))
	testenv.Must(t, wantAnswer(l.Plugin("doctor", "-l", "pool=typo"), 1, "No node was found"))
}

func TestClaimsThatAreWasted(t *testing.T) {
	l := lab.Shared(t)
	driver := l.Driver()
	empty, raw := driver.NewVolume("empty", lab.VolumeOptions{}), driver.NewVolume("raw", lab.VolumeOptions{Block: true})
	driver.NewVolume("forgotten", lab.VolumeOptions{Size: 128 << 20})
	l.StartPod("db", "", empty.Use, raw.Use)
	l.Create(l.NewPod("homeless", "", driver.NewVolume("awaited", lab.VolumeOptions{}).Use, func(pod *corev1.Pod) { pod.Spec.SchedulerName = "absent" }))
	desk{l}.hears(t, "claims --sort waste -n "+l.Namespace, "NODE "+l.Namespace+"/forgotten", "Unused: no pod names it", "Mostly empty", "it is a raw block device",
		"its pod homeless has no node yet", "In all: 4 claims", "Unused: 1 claim of 128Mi")
}

// The hog is slow enough for the plan to choose it ahead of the line.
func TestDoctorRehearsesEnforcing(t *testing.T) {
	l := lab.Separate(t, lab.Options{Disk: "1G", Kubelet: "evictionPressureTransitionPeriod: 1s\nnodeStatusUpdateFrequency: 2s"})
	l.Kubectl("label", "node", l.NodeName, "lab.test/pool="+l.Namespace)
	l.StartPod("idle", "fallocate -l 20971520 /d/a", lab.WithEmptyDir("d"))
	steps := l.Sh(`echo $(($(stat -fc '(%a - %b / 10) * %S' "$1") / (8 << 20)))`, lab.KubeletRoot)
	l.Create(l.NewPod("hog", fmt.Sprintf("for i in $(seq %s); do fallocate -l 8388608 /tmp/$i; sleep 0.25; done", steps)))
	testenv.Within(t, 2*testenv.Patience, "the rehearsal", func() error {
		return wantAnswer(l.Plugin("doctor", "-l", "lab.test/pool="+l.Namespace), 0, "So far, yes", "Both: "+l.Namespace+"/hog", "eviction.mode=enforce")
	})
	l.Eventually("the metric to say who was lost", func() error {
		if _, series := l.Scrape().Sum("plimsoll_pod_lost_timestamp_seconds", "pod", "hog", "by", "kubelet"); series != 1 {
			return fmt.Errorf("eviction is at %+v", l.Report().Eviction)
		}
		return nil
	})
	desk{l}.hears(t, "doctor -l lab.test/pool="+l.Namespace, "ONLY THE KUBELET")
}

// The kubelet mounts nothing for such a claim, which is the kind that local-path-provisioner makes.
func TestAClaimThatIsAHostPathIsAskedAboutLikeAnyOther(t *testing.T) {
	l := lab.Shared(t)
	d, in, folder := desk{l}, " -n "+l.Namespace, "/var/log/"+l.Namespace
	l.Run("mkdir", folder)
	t.Cleanup(func() { l.Try("rm", "-r", folder) })
	l.BindFolder("data", corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}})
	l.StartPod("db", "fallocate -l 20971520 /data/table", lab.WithClaim("data"))
	d.hears(t, "du pvc/data"+in, "table", "20Mi")
	d.hears(t, "io pvc/data"+in, l.Namespace+"/data")
	capacityIsKnown := func(r api.Report) error {
		for _, v := range r.HostPathClaims {
			if v.Namespace == l.Namespace && v.Folder.CapacityBytes != nil {
				return nil
			}
		}
		return fmt.Errorf("the claims are %+v", r.HostPathClaims)
	}
	l.WaitReport("the claim's capacity", capacityIsKnown)
	for range 3 {
		time.Sleep(1200 * time.Millisecond) // The claims are judged anew each second.
		testenv.Must(t, capacityIsKnown(l.Report()))
	}
}
