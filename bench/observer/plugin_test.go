//go:build bench

package observer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/tools/portforward"

	"github.com/plimsoll-io/plimsoll/bench/internal/page"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const (
	nodesGoal, whyGoal = 10 * time.Second, 2 * time.Second
	// One stand-in is the kubelet of every node, and answers for each agent.
	standInAddress, standInPort = "10.99.0.1", 20000
	standInDelay                = 20 * time.Millisecond
	// silentOneIn says how many stand-ins never answer.
	silentOneIn = 100
)

// TestNodesFromTheDesk times the plugin in the large cluster, with a stand-in for each node's agent.
func TestNodesFromTheDesk(t *testing.T) {
	l := lab.Fresh(t, lab.Options{})
	var pods []*corev1.Pod
	for i := range podsPerNode {
		pods = append(pods, l.Create(l.NewPod(fmt.Sprint("pod-", i), "", lab.WithEmptyDir("data"))))
	}
	for _, pod := range pods {
		l.WaitRunning(pod)
	}
	stuck := l.Driver().NewVolume("stuck", lab.VolumeOptions{})
	stuck.Fail(lab.Attach)
	l.Create(l.NewPod("stuck", "", stuck.Use))
	l.StartPod("healthy", "", l.Driver().NewVolume("healthy", lab.VolumeOptions{}).Use)
	report := l.Report()
	summary, err := json.Marshal(report.Summary())
	testenv.Must(t, err)

	l.Service("controller-manager").Stop()
	l.Service("scheduler").Stop()
	c := newCluster(l, *nodes)
	c.create(t, l)
	l.Run("ip", "address", "add", standInAddress+"/32", "dev", "lo")
	l.NewServer(fmt.Sprint(standInAddress, ":", standInPort), standIn(summary)).StartTLS()
	model := l.AgentPod()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(writers)
	for i := range c.nodes {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("stand-in-", i), Labels: model.Labels}, Spec: *model.Spec.DeepCopy()}
		pod.Spec.NodeName = nodeName(i)
		if i%silentOneIn == silentOneIn-1 {
			pod.Name += "-silent"
		}
		pod.Spec.PriorityClassName, pod.Spec.Priority = "", nil
		group.Go(func() error {
			made, err := c.CoreV1().Pods(model.Namespace).Create(ctx, pod, metav1.CreateOptions{})
			if err == nil {
				made.Status.Phase, made.Status.PodIP = corev1.PodRunning, standInAddress
				_, err = c.CoreV1().Pods(model.Namespace).UpdateStatus(ctx, made, metav1.UpdateOptions{})
			}
			if err == nil {
				_, err = c.CoreV1().Nodes().PatchStatus(ctx, nodeName(i), fmt.Appendf(nil,
					`{"status": {"addresses": [{"type": "InternalIP", "address": %q}], "daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`, standInAddress, standInPort))
			}
			return err
		})
	}
	testenv.Must(t, group.Wait())
	c.live(t)
	time.Sleep(renewEvery)

	var out table
	out.line("The plugin with %d nodes and %d pods, over 5 runs. A stand-in for the kubelets gives each summary, of %d bytes, after %s. One agent in %d never answers.",
		c.nodes, c.pods(), len(summary), standInDelay, silentOneIn)
	out.machine(t)
	out.line("| Command | Median | Worst |\n|---|---|---|")
	for _, command := range []string{"nodes", "top"} {
		var times []time.Duration
		for range 5 {
			began := time.Now()
			answer := l.Plugin(command)
			times = append(times, time.Since(began))
			if silent := strings.Count(answer.Stdout, "(no answer)"); answer.Code != 0 || silent != c.nodes/silentOneIn || !strings.Contains(answer.Stdout, nodeName(0)) {
				t.Fatalf("%d nodes did not answer: %.2000s", silent, answer)
			}
		}
		cells, worst := spread(times)
		out.line("| `kubectl plimsoll %s` | %s |", command, cells)
		if worst > nodesGoal {
			t.Errorf("%s took %s", command, worst)
		}
	}
	for _, c := range []struct{ pod, phrase string }{{"healthy", "is running and ready"}, {"stuck", "AttachFailing"}} {
		var times []time.Duration
		for range 5 {
			began := time.Now()
			answer := l.Plugin("why", c.pod, "-n", l.Namespace)
			if times = append(times, time.Since(began)); !strings.Contains(answer.Stdout, c.phrase) {
				t.Fatal(answer)
			}
		}
		cells, worst := spread(times)
		if out.line("| `kubectl plimsoll why`, on a %s pod of a real node | %s |", c.pod, cells); worst > whyGoal {
			t.Errorf("why %s took %s", c.pod, worst)
		}
	}
	page.Write(t, "plugin", out.String())
}

// standIn takes a port-forward as a kubelet does, and answers the request in it with a summary.
func standIn(summary []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
			return
		}
		answer := func(stream httpstream.Stream, accepted <-chan struct{}) {
			<-accepted
			if _, err := http.ReadRequest(bufio.NewReader(stream)); err == nil && !strings.HasSuffix(r.URL.Path, "-silent") {
				time.Sleep(standInDelay)
				fmt.Fprintf(stream, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(summary), summary)
			}
		}
		session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, accepted <-chan struct{}) error {
			if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
				go answer(stream, accepted)
			}
			return nil
		})
		if session != nil {
			<-session.CloseChan()
			_ = session.Close()
		}
	}
}
