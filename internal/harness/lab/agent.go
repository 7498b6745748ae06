package lab

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// AgentNamespace is where deploy/plimsoll.yaml puts the agent.
const AgentNamespace = "plimsoll"

const (
	// requestTimeout limits one request to a server in the lab, so that a frozen server cannot hang a test.
	requestTimeout = 10 * time.Second
	// revisionKey is an annotation whose value tells the pods of one call to Deploy from earlier ones.
	revisionKey = "lab.test/revision"
)

// LoadAgentImage imports the built image, plimsoll:dev. Only a test that does not call Deploy needs it.
func (l *Lab) LoadAgentImage() {
	l.t.Helper()
	if !l.node.hasImage {
		l.ImportImage(Repo("dist", "plimsoll.tar"))
		l.node.hasImage = true
	}
}

// Deploy applies deploy/plimsoll.yaml with args added to the agent's flags, and waits for a new agent
// to be ready. The DaemonSet selects only this node, so that each node can have its own flags.
func (l *Lab) Deploy(args ...string) {
	l.t.Helper()
	l.LoadAgentImage()
	file, err := os.ReadFile(Repo("deploy", "plimsoll.yaml"))
	l.must(err)
	revision := unique("deploy")
	documents := strings.Split(string(file), "\n---\n")
	for i, document := range documents {
		if strings.Contains(document, "\nkind: DaemonSet\n") {
			documents[i] = l.adaptDaemonSet(document, revision, args)
		}
	}
	l.Apply(strings.Join(documents, "\n---\n"))
	l.waitForAgent(func(pod *corev1.Pod) bool { return pod.Annotations[revisionKey] == revision })
	l.ScrapeToken()
}

// adaptDaemonSet rewrites the shipped DaemonSet for this node, with a name, a revision and flags of its own.
func (l *Lab) adaptDaemonSet(document, revision string, args []string) string {
	l.t.Helper()
	var ds appsv1.DaemonSet
	l.must(yaml.UnmarshalStrict([]byte(document), &ds))
	ds.Name = l.node.daemonSet()
	pod := &ds.Spec.Template
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, revisionKey, revision)
	maps.Copy(pod.Spec.NodeSelector, l.nodeSelector())
	pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, args...)
	// With the shipped probe's longer period, each test would wait longer for its agent.
	if !testenv.Virtual() {
		pod.Spec.Containers[0].ReadinessProbe.PeriodSeconds = 1
	}
	adapted, err := yaml.Marshal(ds)
	l.must(err)
	return string(adapted)
}

// Undeploy removes the DaemonSet and waits until its pod is gone.
func (l *Lab) Undeploy() {
	l.t.Helper()
	pod := l.AgentPod()
	l.must(l.Client.AppsV1().DaemonSets(AgentNamespace).Delete(l.t.Context(), l.node.daemonSet(), metav1.DeleteOptions{}))
	l.WaitGone(pod)
}

// RestartAgent deletes the agent's pod and waits for the next to be ready.
func (l *Lab) RestartAgent() {
	l.t.Helper()
	old := l.AgentPod()
	l.Delete(old)
	l.waitForAgent(func(pod *corev1.Pod) bool { return pod.UID != old.UID })
}

// AgentPod waits for this node to have one agent, and for it to be ready.
func (l *Lab) AgentPod() *corev1.Pod {
	l.t.Helper()
	return l.waitForAgent(func(*corev1.Pod) bool { return true })
}

// waitForAgent waits until the node's only agent pod is a wanted one, is ready, and serves a report.
func (l *Lab) waitForAgent(wanted func(*corev1.Pod) bool) (pod *corev1.Pod) {
	l.t.Helper()
	l.Eventually("the agent to be ready", func() (err error) {
		pod, err = l.findAgent()
		if err != nil {
			return err
		}
		if !wanted(pod) || !ready(pod) {
			return fmt.Errorf("%s is old or not ready", pod.Name)
		}
		_, err = l.TryReport()
		return err
	})
	return pod
}

func (l *Lab) findAgent() (*corev1.Pod, error) {
	pods, err := l.Client.CoreV1().Pods(AgentNamespace).List(l.t.Context(), metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/component=agent", FieldSelector: "spec.nodeName=" + l.NodeName,
	})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) != 1 {
		return nil, fmt.Errorf("the node has %d agents", len(pods.Items))
	}
	return &pods.Items[0], nil
}

// AgentPID is the agent's process id in the node's PID namespace.
func (l *Lab) AgentPID() int {
	l.t.Helper()
	return l.PID(l.AgentPod())
}

// AgentLog is what the agent's pod has logged.
func (l *Lab) AgentLog() string {
	l.t.Helper()
	return l.Kubectl("logs", "--namespace", AgentNamespace, l.AgentPod().Name)
}

// TryReport is Report for an agent that may not answer.
func (l *Lab) TryReport() (api.Report, error) {
	ctx, cancel := context.WithTimeout(l.t.Context(), requestTimeout)
	defer cancel()
	report, err := api.NewClient(l.Path(api.DefaultRunDir)).Report(ctx)
	if err != nil {
		return api.Report{}, err
	}
	return *report, nil
}

// Report fetches the report from the agent's socket.
func (l *Lab) Report() api.Report {
	l.t.Helper()
	report, err := l.TryReport()
	l.must(err)
	return report
}

// WaitReport polls the report until check returns nil for it, and returns that report.
func (l *Lab) WaitReport(what string, check func(api.Report) error) (report api.Report) {
	l.t.Helper()
	l.Eventually(what, func() (err error) {
		report, err = l.TryReport()
		if err != nil {
			return err
		}
		return check(report)
	})
	return report
}

// Repo returns the path of a file in the checkout. The node sees the same path.
func Repo(elem ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", "..", ".."}, elem...)...)
}

// Binary is the path of the plimsoll program that is in the image.
func Binary() string { return Repo("bin", "plimsoll") }

// build makes the image and the CSI driver, once for each test process.
var build = sync.OnceValue(func() error {
	if out, err := exec.Command("make", "-C", Repo(), "image", "bin/csidriver").CombinedOutput(); err != nil {
		return fmt.Errorf("build the image and the CSI driver: %w\n%s", err, out)
	}
	return nil
})
