//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

func readCluster(t *testing.T, l *lab.Lab, args ...string) (view api.Cluster) {
	t.Helper()
	if err := json.Unmarshal([]byte(l.Run(append([]string{lab.Binary(), "nodes", "-o", "json"}, args...)...)), &view); err != nil {
		t.Fatal(err)
	}
	return view
}

// deployObserver runs the shipped manifest, with its own rights, on l's node, and returns a way to scrape it.
func deployObserver(t *testing.T, l *lab.Lab) func() lab.Metrics {
	t.Helper()
	manifest, err := os.ReadFile(lab.Repo("deploy", "observer.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	// Other tests may deploy an observer too.
	name := "observer-" + l.Namespace
	l.Apply(strings.NewReplacer("plimsoll-observer", name, "component: observer", "component: "+name, "--stuck-after=2m", lab.StuckAfterFlag,
		"kubernetes.io/os: linux", "kubernetes.io/hostname: "+l.NodeName).Replace(string(manifest)))
	t.Cleanup(func() { l.Try("kubectl", "-n", lab.AgentNamespace, "delete", "deployment", name) })
	l.Kubectl("-n", lab.AgentNamespace, "rollout", "status", "deployment", name, "--timeout=3m")
	address := l.Kubectl("-n", lab.AgentNamespace, "get", "pods", "-l", "app.kubernetes.io/component="+name, "-o", "jsonpath={.items[0].status.podIP}")
	return func() lab.Metrics { return l.ScrapeURL("http://" + address + ":9731/metrics") }
}

func TestObserverSeesTheVolumeOfADeadNode(t *testing.T) {
	alive := lab.Shared(t)
	l := alive.AddNode(t, lab.Options{Kubelet: "nodeStatusUpdateFrequency: 2s"})
	v := l.Driver().NewVolume("data", lab.VolumeOptions{})
	old := l.StartPod("db-0", "", v.Use)
	agent := l.AgentPID()
	l.Service("kubelet").Kill()
	l.Run("kill", "-KILL", strconv.Itoa(agent))

	l.Kubectl("delete", "pod", old.Name, "--force", "--grace-period=0")
	next := alive.NewPod("db-0", "", v.Use)
	next.Namespace = l.Namespace
	l.Create(next)

	scrape := deployObserver(t, alive)
	l.Eventually("the observer to report the volume and the pod", func() error {
		m := scrape()
		if waited, _ := m.Sum("plimsoll_pod_attach_blocked_seconds", "namespace", l.Namespace, "pod", "db-0", "node", alive.NodeName,
			"persistentvolume", v.PV, "attached_node", l.NodeName); waited <= 0 {
			return errors.New("the pod is not reported")
		}
		return errors.Join(
			m.Want(1, "plimsoll_volume_stuck", "persistentvolume", v.PV, "namespace", l.Namespace, "persistentvolumeclaim", "data",
				"driver", v.Driver, "node", l.NodeName, "phase", "Unstage", "cause", "NodeUnreachable"),
			m.Want(0, "plimsoll_view_missing"))
	})

	view := readCluster(t, alive)
	if !slices.ContainsFunc(view.Volumes, func(w api.WaitingVolume) bool {
		return w.PersistentVolume == v.PV && w.Claim == "data" && w.Node == l.NodeName && w.Phase == api.PhaseUnstage &&
			w.Cause == api.CauseNodeUnreachable && !w.Since.IsZero()
	}) || !slices.ContainsFunc(view.BlockedPods, func(p api.BlockedPod) bool { return p.Namespace == l.Namespace && p.AttachedNode == l.NodeName }) {
		t.Errorf("nodes shows the volumes %+v and the pods %+v", view.Volumes, view.BlockedPods)
	}

	followAlert(t, alive, "PlimsollPodBlockedByVolume", alertLabels{"namespace": l.Namespace, "pod": "db-0"}, "NodeUnreachable", "kubectl taint node "+l.NodeName)
	followAlert(t, alive, "PlimsollAgentDown", nil, l.NodeName)
	page := alive.Plugin("nodes").Stdout
	t.Log("\n" + page)
	if !strings.Contains(page, "NodeUnreachable") || !strings.Contains(page, l.Namespace+"/db-0") {
		t.Error("kubectl plimsoll does not show the volume and the pod")
	}
}

func TestObserverSeesABackEndThatRefuses(t *testing.T) {
	l := lab.Shared(t)
	v := l.Driver().NewVolume("data", lab.VolumeOptions{})
	v.Fail(lab.Detach)
	observer := l.StartObserver(nil, "--stuck-after=1s")
	l.Delete(l.StartPod("db", "", v.Use))
	l.Eventually("the observer to report the refusal", func() error {
		return observer.Scrape().Want(1, "plimsoll_volume_stuck", "persistentvolume", v.PV, "phase", "Detach", "cause", "DetachFailing")
	})
	if r := l.Plimsoll("wait-detached", "--timeout=0"); r.Code != 1 || !strings.Contains(r.Stdout, v.PV+" ("+l.Namespace+"/data): the detach fails: ") {
		t.Errorf("wait-detached does not give the refusal: %s", r)
	}
	view := readCluster(t, l, "--stuck-after=1s")
	if !slices.ContainsFunc(view.Nodes, func(n api.ClusterNode) bool {
		return n.Name == l.NodeName && slices.Contains(n.Blockers, api.Blocker{Reason: api.BlockerVolumeStuck, Volume: v.PV})
	}) {
		t.Errorf("the stuck volume is not a blocker: %+v", view.Nodes)
	}
	v.Heal(lab.Detach)
	l.Eventually("the series to go", func() error {
		if _, series := observer.Scrape().Sum("plimsoll_volume_release_pending_seconds", "persistentvolume", v.PV); series > 0 {
			return fmt.Errorf("there are %d", series)
		}
		return nil
	})
}
