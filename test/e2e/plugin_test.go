//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// desk asks about nodes other than the one that it runs on.
type desk struct{ *lab.Lab }

// hears asks until the answer succeeds and has every phrase.
func (d desk) hears(t *testing.T, command string, phrases ...string) {
	t.Helper()
	var answer lab.Result
	d.For(t).Eventually("an answer to "+command, func() error {
		answer = d.Plugin(strings.Fields(command)...)
		return wantAnswer(answer, 0, phrases...)
	})
	t.Logf("$ kubectl plimsoll %s\n%s", command, answer.Stdout)
}

func wantAnswer(answer lab.Result, code int, phrases ...string) error {
	words := strings.Join(strings.Fields(answer.Stdout+answer.Stderr), " ")
	for _, phrase := range phrases {
		if answer.Code != code || !strings.Contains(words, phrase) {
			return fmt.Errorf("want exit %d and %q, got %s", code, phrase, answer)
		}
	}
	return nil
}

// TestPlugin asks an operator's questions about two nodes, from a third.
func TestPlugin(t *testing.T) {
	d, o := desk{lab.Shared(t)}, lab.Options{Disk: "1G", AgentArgs: []string{lab.StuckAfterFlag}, Kubelet: "nodeStatusUpdateFrequency: 2s"}
	a, b := d.AddNode(t, o), d.AddNode(t, o)
	t.Run("why is this pod stuck", func(t *testing.T) { askWhy(t, d, a.For(t), b.For(t)) })
	t.Run("which claim fills next", func(t *testing.T) { askClaims(t, d, a.For(t)) })
	t.Run("what filled this node, and last night", func(t *testing.T) { askWhatFilled(t, d, b.For(t)) })
	t.Run("a pod's owners are warned of its limit", func(t *testing.T) { testLimitEvent(t, b.For(t)) })
	t.Run("a claim with no volume", func(t *testing.T) { askAboutAnUnboundClaim(d, a.For(t)) })
	t.Run("the node's own disk gets no remedy", func(t *testing.T) {
		if answer := a.Plimsoll("why", "/var/log"); wantAnswer(answer, 0, "plimsoll du") != nil || strings.Contains(answer.Stdout, "kill ") {
			t.Error(answer)
		}
	})
	t.Run("refusals", func(t *testing.T) { askWithoutRights(t, d, a.For(t)) })
	t.Run("a reader's limits", func(t *testing.T) { askWhatAReaderMayNot(t, d, a.For(t)) })
	t.Run("the node's /run is full", func(t *testing.T) { askWithRunFull(t, d, b.For(t)) })
	t.Run("the kubelet is down", func(t *testing.T) {
		a.For(t).Service("kubelet").Stop()
		d.hears(t, "status "+a.NodeName, "cannot be asked", "HEARD", string(api.VolumeUnmountStuck))
	})
}

func askWhy(t *testing.T, d desk, a, b *lab.Lab) {
	volume := a.Driver().NewVolume("orders", lab.VolumeOptions{})
	db := a.StartPod("db", "", volume.Use)
	a.SitIn(volume.PublishPath(db))
	a.Delete(db)
	successor := b.NewPod("successor", "", volume.Use)
	successor.Namespace = a.Namespace
	a.Create(successor)
	d.hears(t, "why successor -n "+a.Namespace, "has it on "+a.NodeName, "as root on "+a.NodeName, string(api.CauseProcessHolder))
	d.hears(t, "why pvc/"+a.Namespace+"/orders -o json", `"answer"`, `"holders"`, string(api.CauseProcessHolder))
	d.hears(t, "history "+a.NodeName, "orders would not leave: ProcessHolder")
}

func askAboutAnUnboundClaim(d desk, a *lab.Lab) {
	a.Apply(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "unbound", "namespace": "` + a.Namespace + `"},
		"spec": {"storageClassName": "absent", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}}`)
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "unbound"}}
	a.Create(a.NewPod("homeless", "", lab.WithVolume("data", source)))
	for _, name := range []string{"homeless", "pvc/unbound"} {
		a.Eventually("the claim to be blamed", func() error {
			return wantAnswer(d.Plugin("why", name, "-n", a.Namespace), 0, "has had no volume", "class absent does not exist")
		})
	}
	a.Eventually("claims to say so", func() error { return wantAnswer(d.Plugin("claims", "-n", a.Namespace), 0, "Not bound to a volume") })
	a.Eventually("a workload to be missed", func() error { return wantAnswer(d.Plugin("why", "sts/db"), 1, `"db" not found`) })
}

func askClaims(t *testing.T, d desk, a *lab.Lab) {
	still, filling := a.Driver().NewVolume("still", lab.VolumeOptions{Size: 64 << 20}), a.Driver().NewVolume("wal", lab.VolumeOptions{Size: 64 << 20})
	a.StartPod("writer", "head -c 48000000 /dev/zero >/still/a; while sleep 0.2; do head -c 400000 /dev/zero >>/wal/segment; done", still.Use, filling.Use)
	a.Eventually("the claim that grows to come before the fuller one", func() error {
		type claim struct{ Name, StuckIn string }
		var answer struct{ Claims []claim }
		result := d.Plugin("claims", "-n", a.Namespace, "-o", "json")
		err := json.Unmarshal([]byte(result.Stdout), &answer)
		// The claim of the question before this one may still be stuck, and then comes first.
		claims := slices.DeleteFunc(answer.Claims, func(c claim) bool { return c.StuckIn != "" })
		if err != nil || len(claims) < 2 || claims[0].Name != "wal" || claims[1].Name != "still" {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
	d.hears(t, "claims -n "+a.Namespace, "FULL IN")
	followAlert(t, a, "PlimsollClaimFilling", alertLabels{"namespace": a.Namespace, "persistentvolumeclaim": "wal"}, "segment")
}

func askWhatFilled(t *testing.T, d desk, b *lab.Lab) {
	hog := b.StartPod("hog", "", lab.WithEmptyDir("scratch"))
	name := b.Namespace + "/hog"
	// This leaves the disk just above the kubelet's line of 15%.
	b.Sh(`set -- "$1" $(stat -f -c '%a %b %S' "$1"); fallocate -l $((($2 - $3 * 175 / 1000) * $4)) "$1/core.dump"`, lab.EmptyDirPath(hog, "scratch"))
	b.WaitCondition(api.FilesystemNearlyFull, api.StatusTrue)
	d.hears(t, "nodes", b.NodeName+" 83%", name)
	d.hears(t, "du node/"+b.NodeName, name)
	d.hears(t, "du hog -n "+b.Namespace, "core.dump")
	d.hears(t, "top "+b.NodeName, name)
	d.hears(t, "__complete du -n "+b.Namespace+" ho", "hog")

	b.Delete(hog)
	b.WaitCondition(api.FilesystemNearlyFull, api.StatusFalse)
	d.hears(t, "history "+b.NodeName+" last", "ended after")
	// A reboot empties the run folder.
	b.Sh(`kill -9 "$1"; rm -r /run/plimsoll/*`, fmt.Sprint(b.AgentPID()))
	d.hears(t, "history "+b.NodeName+" last", "reached 83% full; "+name+" grew by", "EmptyDir scratch")
}

func testLimitEvent(t *testing.T, l *lab.Lab) {
	l.StartPod("grower", "head -c 30000000 /dev/zero >/scratch/a; while sleep 0.2; do head -c 400000 /dev/zero >>/scratch/a; done",
		lab.WithEmptyDir("scratch"), limitedTo("120Mi"))
	event := l.WaitWarning("Pod", "grower", "NearStorageLimit")
	followAlert(t, l, "PlimsollPodNearLimit", alertLabels{"namespace": l.Namespace, "pod": "grower"}, "scratch")
	if !strings.Contains(event.Message, "reaches it in about") || !strings.Contains(event.Message, "emptyDir scratch") || strings.Contains(event.Message, "/var") {
		t.Errorf("the Event says %q", event.Message)
	}
}

func askWithoutRights(t *testing.T, d desk, a *lab.Lab) {
	user := a.Namespace
	a.Kubectl("create", "clusterrole", user, "--verb=get,list", "--resource=pods,nodes,persistentvolumeclaims")
	a.Kubectl("create", "clusterrolebinding", user, "--clusterrole", user, "--user", user)
	const lacks = "create pods/portforward in the namespace plimsoll"
	testenv.Must(t, wantAnswer(d.Plugin("status", a.NodeName, "--as", user), 1, lacks))
	testenv.Must(t, wantAnswer(d.Plugin("claims", "-A", "--as", user), 0, lacks))
	testenv.Must(t, wantAnswer(d.Plugin("status", "nowhere"), 1, `no node named "nowhere"`))
	testenv.Must(t, wantAnswer(d.Plimsoll("status", "--node-name", a.NodeName), 1, "kubectl plimsoll status "+a.NodeName))
}

func askWhatAReaderMayNot(t *testing.T, d desk, a *lab.Lab) {
	for _, right := range []string{"create pods --subresource=exec", "get pods --subresource=proxy", "get secrets", "create pods", "delete pods", "get nodes --subresource=proxy"} {
		if r := a.Try(append([]string{"kubectl", "auth", "can-i", "--as", lab.Reader, "--namespace", lab.AgentNamespace}, strings.Fields(right)...)...); r.Code != 1 {
			t.Errorf("a reader may %s: %s", right, r)
		}
	}
	a.Kubectl("create", "secret", "generic", "keys", "--from-literal=key-of-the-bank=1")
	pod := a.StartPod("keeper", "", lab.WithVolume("keys", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "keys"}}))
	secret := lab.PodDir(pod, "volumes", "kubernetes.io~secret", "keys")
	a.Run("ln", "-s", secret, "/var/log/shortcut")
	for _, path := range []string{secret, secret + "/..data", "/var/log/shortcut", "/run", "/proc/1/root" + secret} {
		testenv.Must(t, wantAnswer(d.Plugin("du", path, "--node", a.NodeName), 1, "only root on the node"))
	}
	for _, name := range []string{lab.PodDir(pod), a.Namespace + "/keeper"} {
		if r := d.Plugin("du", name, "--node", a.NodeName, "-o", "json"); r.Code != 0 || strings.Contains(r.Stdout, "key-of-the-bank") {
			t.Errorf("du %s: %s", name, r)
		}
	}
	testenv.Must(t, wantAnswer(a.Plimsoll("du", secret, "-o", "json"), 0, "key-of-the-bank"))
	testenv.Must(t, wantAnswer(d.Plugin("explain", a.NodeName, "../volumes.json"), 1, "no incident or record"))
}

func askWithRunFull(t *testing.T, d desk, b *lab.Lab) {
	pod := b.StartPod("quiet", "echo hello >/scratch/greeting", lab.WithEmptyDir("scratch"))
	agent := b.AgentPod()
	// The node's /run is a tmpfs of its own.
	b.Sh(`mount -o remount,size=$(($(df -k --output=used /run | tail -n 1) + 1024))k /run; cat /dev/zero >/run/filler || true`)
	defer b.Sh(`mount -o remount,size=50% /run; rm /run/filler`)
	if r := b.Try("kubectl", "exec", "--namespace", agent.Namespace, agent.Name, "--", "plimsoll", "--version"); r.Code == 0 {
		t.Fatal("exec still works, so /run is not full")
	}
	d.hears(t, "status "+b.NodeName+" -o wide", "quiet")
	d.hears(t, "du node/"+b.NodeName, "FREES")
	d.hears(t, "du quiet -n "+pod.Namespace, "greeting")
	d.hears(t, "why quiet -n "+pod.Namespace, "is running and ready", "the runtime's state (/run) is")
	d.hears(t, "history "+b.NodeName, "DiskPressure")
	d.hears(t, "top "+b.NodeName, "quiet")
	if r := d.Plugin("nodes", "-o", "json"); !slices.ContainsFunc(nodesOf(t, r), func(n fleetNode) bool { return n.Name == b.NodeName && len(n.Disks) > 0 }) {
		t.Error(r)
	}
}

type fleetNode struct {
	Name  string
	Disks []json.RawMessage
}

func nodesOf(t *testing.T, r lab.Result) []fleetNode {
	var answer struct {
		Nodes   []fleetNode
		Missing []api.Missing
	}
	testenv.Must(t, json.Unmarshal([]byte(r.Stdout), &answer))
	for _, missing := range answer.Missing {
		if strings.Contains(missing.Reason, "forbidden") {
			t.Errorf("a reader lacks a right: %s", missing.Reason)
		}
	}
	return answer.Nodes
}
