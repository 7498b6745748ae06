package lab

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// cluster is a running lab.
type cluster struct {
	// first is the node that also runs the control plane.
	first *node
	// added counts the nodes that have joined after the first.
	added  atomic.Int64
	config *rest.Config
	client kubernetes.Interface
	// stop stops every node and unlocks the lab's folder.
	stop func()
	// applying keeps parallel calls of Apply from racing to create the same objects.
	applying   sync.Mutex
	bindReader sync.Once
	// scrapeToken is nil until Lab.ScrapeToken has found one.
	scrapeToken atomic.Pointer[string]
}

func startCluster(t testing.TB, o Options) *cluster {
	t.Helper()
	testenv.NeedRoot(t)
	if testenv.Virtual() {
		// vm.sh has started the cluster, and this process is on its node.
		return (&cluster{first: &node{pid: "1", hasImage: true}, stop: func() {}}).connect(t)
	}
	testenv.Must(t, build())
	c := &cluster{first: &node{}, stop: lockLab(t)}
	defer func() {
		if c.client == nil {
			c.stop()
		}
	}()
	c.first.up(t, o)
	return c.connect(t)
}

func (c *cluster) connect(t testing.TB) *cluster {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", Kubeconfig())
	testenv.Must(t, err)
	// The client has no rate limit and no proxy, and connects from inside the first node's network.
	config.QPS, config.Proxy, config.Dial = -1, http.ProxyURL(nil), c.first.dial
	c.config, c.client = config, kubernetes.NewForConfigOrDie(config)
	return c
}

// lockLab locks the lab's folder, which has room for one lab, and passes the lock to
// a watchdog process, which stops the lab when its standard input closes. So a test that panics, times
// out or is killed leaves neither a lab nor the lock behind.
func lockLab(t testing.TB) (stop func()) {
	lock, err := os.OpenFile(labDir()+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	testenv.Must(t, err)
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		start := time.Now()
		t.Log("waiting for another lab to stop")
		testenv.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
		t.Logf("waited %s", time.Since(start).Round(time.Second))
	}
	watchdog := exec.Command("sh", "-c", `read -r _; N=0 exec "$0" down`, script())
	watchdog.ExtraFiles = []*os.File{lock}
	watchdog.Stderr = os.Stderr
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := watchdog.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, watchdog.Start())
	return sync.OnceFunc(func() {
		_ = input.Close()
		if err := watchdog.Wait(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the lab:", err)
		}
	})
}

func (c *cluster) removeNode(t testing.TB, n *node) {
	if err := n.run("down"); err != nil {
		t.Error(err)
	}
	// Errors are ignored: the objects may be gone already, or the test may have stopped the API server.
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_ = c.client.AppsV1().DaemonSets(AgentNamespace).Delete(ctx, n.daemonSet(), metav1.DeleteOptions{})
	_ = c.client.CoreV1().Nodes().Delete(ctx, n.name(), metav1.DeleteOptions{})
}
