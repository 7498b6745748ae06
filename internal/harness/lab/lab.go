// Package lab drives test/lab/node.sh, a real Kubernetes cluster on this machine, for the end-to-end
// tests and the benchmarks. It builds the image, starts the cluster, deploys the agent and makes pods,
// volumes and faults.
//
// Each node is a set of namespaces with its own disks, containerd and kubelet. A machine runs one lab at a
// time, so a second test process waits for the first to finish.
//
// Under `test/lab/vm.sh test` the tests run in a virtual machine, which is then the only node. Shared gives
// that one, and Virtual gives it to a test that needs it alone.
//
// A test gets a Lab from Shared, Separate, Fresh or Virtual, and its package's TestMain calls Main. A
// method that fails ends the test, unless its name begins with Try. The lab is stopped however the test
// ends, and the logs of the last one stay in /var/tmp/plimsoll-lab/*/logs.
//
// Tests poll with long deadlines and prove that a thing happens. How soon it happens is for a benchmark to say.
//
// Volumes come from test/csidriver, which has filesystem, raw block and inline volumes, optional staging and an
// attacher. A test can make any of its calls fail, hang, run slowly or report false success, for one volume or for all:
//
//	volume := l.Driver().NewVolume("data", lab.VolumeOptions{})
//	pod := l.StartPod("db", "", volume.Use)
//	volume.Fail(lab.Unstage)
//	l.Delete(pod)
//
// The Makefile installs programs under /var/tmp; LAB_BIN and TOOLS move them. .ci/run sets CI=true, so that a test
// that would skip fails instead.
package lab

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// StuckAfterFlag is what Shared and Separate add to the agent's flags, so that tests need not wait
// two minutes for a verdict.
const StuckAfterFlag = "--stuck-after=10s"

// Options describe a node. The zero value is a stock kubelet on one 2 GiB ext4 disk, with the agent
// as it is shipped.
type Options struct {
	// Disk and ImageDisk are sizes such as "2G". With ImageDisk, containerd has a disk of its own, and with
	// SnapshotDisk only its layers have.
	Disk, ImageDisk, SnapshotDisk string
	// FSType is the type of the disks, and Mkfs has further arguments for mkfs.
	FSType, Mkfs string
	// Kubelet has lines to add to the KubeletConfiguration.
	Kubelet string
	// AgentArgs are added to the agent's flags.
	AgentArgs []string
	// NoAgent leaves the agent out; Deploy adds it later.
	NoAgent bool
}

// Lab gives one test access to one node of the cluster.
type Lab struct {
	Client kubernetes.Interface
	// Config reaches the API server from this process. A program on the node finds it in KUBECONFIG.
	Config *rest.Config
	// Namespace is a Kubernetes namespace that no other test uses.
	Namespace string
	NodeName  string

	t       testing.TB
	cluster *cluster
	node    *node
}

// common is the cluster that the tests which call Shared or Separate use together.
var common struct {
	sync.Mutex
	cluster *cluster
	// hasAgent is true once an agent is ready on the cluster's first node.
	hasAgent bool
}

// commonOptions describe the first node of the common cluster. Its kubelet updates the Node's status
// more often than by default, since a pod cannot start until that status lists its volumes as in use.
var commonOptions = Options{Disk: "4G", Kubelet: "nodeStatusUpdateFrequency: 2s"}

// Main runs a package's tests and then stops the lab.
func Main(m *testing.M) {
	m.Run()
	stopCommon()
}

// Shared runs the test in parallel with others on one node. It suits a test that looks only at its own
// pods, volumes and mounts, and leaves the node, its conditions and the agent alone.
func Shared(t *testing.T) *Lab {
	t.Helper()
	t.Parallel()
	return useCommon(t)
}

// useCommon starts the common cluster and its agent if need be.
func useCommon(t *testing.T) *Lab {
	t.Helper()
	common.Lock()
	defer common.Unlock()
	if common.cluster == nil {
		common.cluster, common.hasAgent = startCluster(t, commonOptions), false
	}
	l := newLab(t, common.cluster, common.cluster.first)
	t.Cleanup(l.deletePods)
	if !common.hasAgent {
		// The virtual machine keeps its agent from one test process to the next.
		if _, err := l.findAgent(); err != nil || !testenv.Virtual() {
			l.Deploy(StuckAfterFlag)
		}
		common.hasAgent = true
	}
	return l
}

// Separate runs the test in parallel with others, on a node of its own that it may break. The agent
// gets StuckAfterFlag before o.AgentArgs, and the kubelet gets the same settings as in Shared.
func Separate(t *testing.T, o Options) *Lab {
	t.Helper()
	o.AgentArgs = append([]string{StuckAfterFlag}, o.AgentArgs...)
	o.Kubelet = commonOptions.Kubelet + "\n" + o.Kubelet
	return Shared(t).AddNode(t, o)
}

// Fresh starts a new lab, which the test may break, and stops it when the test ends. The test must not
// call t.Parallel; subtests that each call AddNode may.
func Fresh(t testing.TB, o Options) *Lab {
	t.Helper()
	stopCommon()
	c := startCluster(t, o)
	t.Cleanup(c.stop)
	return newLab(t, c, c.first).withAgent(o)
}

// AddNode joins a further node, with its own disks, kubelet and agent, until t ends. t is l's test or
// one of its subtests. The result has a namespace of its own.
func (l *Lab) AddNode(t testing.TB, o Options) *Lab {
	t.Helper()
	if testenv.Virtual() {
		t.Fatal("the virtual machine cannot add nodes")
	}
	n := &node{index: int(l.cluster.added.Add(1))}
	t.Cleanup(func() { l.cluster.removeNode(t, n) })
	n.up(t, o)
	return newLab(t, l.cluster, n).withAgent(o)
}

func (l *Lab) withAgent(o Options) *Lab {
	l.t.Helper()
	if !o.NoAgent {
		l.Deploy(o.AgentArgs...)
	}
	return l
}

// For returns a Lab of the same node and namespace whose failures go to the subtest t.
func (l *Lab) For(t testing.TB) *Lab {
	sub := *l
	sub.t = t
	return &sub
}

// InNewNamespace returns a Lab of the same node for the subtest t, whose pods go when t ends.
func (l *Lab) InNewNamespace(t testing.TB) *Lab {
	sub := newLab(t, l.cluster, l.node)
	t.Cleanup(sub.deletePods)
	return sub
}

// stopCommon stops the common cluster, if it runs.
func stopCommon() {
	common.Lock()
	defer common.Unlock()
	if common.cluster != nil {
		common.cluster.stop()
		common.cluster = nil
	}
}

// serial numbers the names and ports that must be unique in the lab.
var serial atomic.Int64

// unique makes a name that nothing else in the lab has.
func unique(prefix string) string {
	// The virtual machine's cluster outlives this process.
	if testenv.Virtual() {
		prefix += fmt.Sprint(os.Getpid())
	}
	return fmt.Sprintf("%s-%d", prefix, serial.Add(1))
}

func newLab(t testing.TB, c *cluster, n *node) *Lab {
	t.Helper()
	l := &Lab{Client: c.client, Config: c.config, Namespace: unique("test"), NodeName: n.name(), t: t, cluster: c, node: n}
	_, err := l.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: l.Namespace}}, metav1.CreateOptions{})
	l.must(err)
	// The API server refuses pods until the namespace has its service account.
	waitObject(l, l.Client.CoreV1().ServiceAccounts(l.Namespace).Get, "default", "to exist as a service account", func(*corev1.ServiceAccount) bool { return true })
	return l
}

func (l *Lab) must(err error) {
	l.t.Helper()
	testenv.Must(l.t, err)
}

// Eventually polls check until it returns nil. If it never does, the failure shows the lab's state.
func (l *Lab) Eventually(what string, check func() error) {
	l.t.Helper()
	done := false
	defer func() {
		if !done {
			l.t.Log(l.describe())
		}
	}()
	testenv.Eventually(l.t, what, check)
	done = true
}

// describe returns the cluster's pods and warnings and the agent's log and status, for a failed test.
func (l *Lab) describe() string {
	return l.Try("sh", "-c", `exec 2>&1
		kubectl get pods,volumeattachments -A -o wide --request-timeout 5s
		kubectl get events -A --field-selector type=Warning --request-timeout 5s | tail -n 15
		tail -n 25 /var/log/pods/plimsoll_*/*/*.log
		timeout 5 "$1" status
		echo "more in $2"`, "sh", Binary(), l.node.dir("logs")).Stdout
}
