//go:build e2e

// Package record runs this tree's agent and observer under a real kubelet, through stuck volumes and
// evictions, and keeps what they stored as fixtures for test/compat. `make record-release` runs it.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/fakeasg"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

func TestRecordWhatIsStored(t *testing.T) {
	dir := os.Getenv("RECORD_RELEASE")
	if dir == "" {
		t.Fatal("run this through `make record-release`")
	}
	l := lab.Fresh(t, lab.Options{
		Disk: "1G", Kubelet: "nodeStatusUpdateFrequency: 2s\nevictionHard: {nodefs.available: 25%}",
		AgentArgs: []string{lab.StuckAfterFlag, "--eviction=enforce", "--eviction-hard=nodefs.available<50%"},
	})
	jamVolumes(l)
	web := evictTwice(t, l)
	letTheKubeletEvict(l)

	// run is the run folder, byte for byte. The files beside it are what else the tests need to know.
	copyFiles(t, l.Path(api.DefaultRunDir), filepath.Join(dir, "stored/run"))
	volumes := l.Report().Volumes
	for i := range volumes {
		// What the search for a cause found is not stored, and is full of this machine's details.
		v := &volumes[i]
		v.Finding, v.Others, v.Holders, v.Unchecked, v.KubeletError = api.Finding{Cause: v.Cause}, nil, nil, nil, ""
	}
	save(t, filepath.Join(dir, "stored/reported-volumes.json"), volumes)
	save(t, filepath.Join(dir, "stored/pods.json"), web)
	keepHistory(t, l, dir)
	save(t, filepath.Join(dir, "stored/node.json"), markNode(l))
}

// keepHistory copies the history's file, which is mostly zeros and so is compressed, and saves each incident as the release reads it.
func keepHistory(t *testing.T, l *lab.Lab, dir string) {
	l.Sh(`cp /var/lib/plimsoll/history /run/history; gzip -9 </run/history >"$1"`, filepath.Join(dir, "stored/history.gz"))
	// With no agent to ask, the command reads the copy.
	read := func(args ...string) []byte {
		return []byte(l.Run(append([]string{lab.Binary(), "history", "--run-dir=/absent", "--state-dir=/run", "-o", "json"}, args...)...))
	}
	var history api.History
	must(t, json.Unmarshal(read(), &history))
	for i := range history.Incidents {
		must(t, json.Unmarshal(read(history.Incidents[i].ID), &history.Incidents[i]))
	}
	save(t, filepath.Join(dir, "stored/reported-incidents.json"), history.Incidents)
}

// jamVolumes leaves a volume of each kind in use, and one stuck in each phase of a release.
func jamVolumes(l *lab.Lab) {
	driver := l.Driver()
	l.Bind("local", "local", corev1.PersistentVolumeSpec{
		Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: l.Sh("mkdir /var/log/local && echo /var/log/local")}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpExists}},
		}}}},
	})
	held, unstage, detach := driver.NewVolume("held", lab.VolumeOptions{}), driver.NewVolume("unstage", lab.VolumeOptions{}), driver.NewVolume("detach", lab.VolumeOptions{})
	db := l.Create(l.NewPod("db", "", driver.NewVolume("data", lab.VolumeOptions{}).Use, driver.NewVolume("raw", lab.VolumeOptions{Block: true}).Use,
		driver.Inline("scratch"), lab.Volume{Claim: "local"}.Use, func(pod *corev1.Pod) {
			// The kubelet evicts no critical pod.
			pod.Spec.PriorityClassName = "system-node-critical"
		}))
	pods := []*corev1.Pod{l.Create(l.NewPod("held", "", held.Use)), l.Create(l.NewPod("leaver", "", unstage.Use, detach.Use))}
	l.WaitRunning(db)
	for _, pod := range pods {
		l.WaitRunning(pod)
	}
	l.SitIn(held.PublishPath(pods[0]))
	unstage.Fail(lab.Unstage)
	detach.Fail(lab.Detach)
	for _, pod := range pods {
		l.Delete(pod)
	}
	for _, v := range []lab.Volume{held, unstage, detach} {
		l.WaitWarning("PersistentVolumeClaim", v.Claim, v.PV)
	}
}

// evictTwice has one pod of a ReplicaSet evicted, and then its replacement. It returns the pod that
// was there all along, and the second replacement.
func evictTwice(t *testing.T, l *lab.Lab) []corev1.Pod {
	template := l.NewPod("web", "", lab.WithEmptyDir("data"))
	_, err := l.Client.AppsV1().ReplicaSets(l.Namespace).Create(t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: template.ObjectMeta,
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	oldestFirst := func() (pods []corev1.Pod) {
		l.Eventually("two pods", func() error {
			list, err := l.Client.CoreV1().Pods(l.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
			if pods = list.Items; err == nil && len(pods) != 2 {
				err = fmt.Errorf("there are %d", len(pods))
			}
			return err
		})
		slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		return pods
	}
	// Until it has the role, the agent records evictions that fail.
	hog := l.WaitRunning(&oldestFirst()[1])
	l.InPod(hog, "dd if=/dev/zero of=/data/big bs=1M count=450")
	l.WaitWarning("Node", l.NodeName, "refused to evict")
	l.Kubectl("apply", "-f", lab.Repo("deploy", "enforce.yaml"))
	l.WaitGone(hog)

	hog = l.WaitRunning(&oldestFirst()[1])
	l.InPod(hog, "fallocate -l 450M /data/big")
	l.WaitGone(hog)
	pods := oldestFirst()
	for i, pod := range pods {
		pods[i] = corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, OwnerReferences: pod.OwnerReferences}}
	}
	return pods
}

// letTheKubeletEvict fills the disk from a pod that the agent may not evict.
func letTheKubeletEvict(l *lab.Lab) {
	l.StartPod("exempt", "fallocate -l 680M /data/big", lab.WithEmptyDir("data"), func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "plimsoll.io/do-not-evict", "true")
	})
	l.Eventually("a record of the kubelet's eviction", func() error {
		if l.Try("grep", "-rq", `"kubelet":`, api.DefaultRunDir+"/decisions").Code != 0 {
			return errors.New("there is none")
		}
		return nil
	})
}

// markNode has the observer protect the node and hold its machine. It returns the Node, without the
// details of this machine.
func markNode(l *lab.Lab) corev1.Node {
	const instance = "i-0123456789abcdef0"
	l.Kubectl("patch", "node", l.NodeName, "-p", `{"spec": {"providerID": "aws:///eu-west-1a/`+instance+`"}}`)
	var group fakeasg.Service
	group.Terminate(instance, "plimsoll")
	// A node is protected only when it is not the only one whose lease has expired.
	l.Apply("apiVersion: v1\nkind: Node\nmetadata: {name: silent}")
	l.Apply("apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: silent, namespace: kube-node-lease}")
	l.Service("kubelet").Freeze()
	l.StartObserver(fakeasg.Env(l.Serve(&group)), "--lifecycle-hook=plimsoll", "--lease-expiry=6s", "--unhealthy-conditions=KernelDeadlock",
		"--protect-label=example.com/keep", "--protect-annotation=example.com/keep=please")
	var node *corev1.Node
	l.Eventually("both annotations", func() error {
		if node = l.Node(); node.Annotations["plimsoll.io/protection"] == "" || node.Annotations["plimsoll.io/terminating"] == "" {
			return fmt.Errorf("it has %v", node.Annotations)
		}
		return nil
	})
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, Annotations: node.Annotations},
		Spec:       corev1.NodeSpec{ProviderID: node.Spec.ProviderID},
		Status:     corev1.NodeStatus{Conditions: node.Status.Conditions, VolumesInUse: node.Status.VolumesInUse, VolumesAttached: node.Status.VolumesAttached},
	}
}

// copyFiles leaves out the socket, and files that are still being written under a hidden name.
func copyFiles(t *testing.T, from, to string) {
	must(t, fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o755)
		case !entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), "."):
			return nil
		}
		content, err := os.ReadFile(filepath.Join(from, name))
		return errors.Join(err, os.WriteFile(filepath.Join(to, name), content, 0o644))
	}))
}

func save[T []api.Volume | []api.Incident | []corev1.Pod | corev1.Node](t *testing.T, path string, value T) {
	content, err := json.MarshalIndent(value, "", " ")
	must(t, errors.Join(err, os.WriteFile(path, append(content, '\n'), 0o644)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
