package ledger

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	mebibyte = 1 << 20
	dbUID    = "11111111-0000-0000-0000-000000000000"
	otherUID = "22222222-0000-0000-0000-000000000000"
)

// node is a real disk laid out as a kubelet and a runtime would, and a Ledger that follows it.
type node struct {
	*testing.T
	disk    testenv.Disk
	ledger  *Ledger
	facts   source.Facts
	volumes []api.Volume
	// Each of the processes in owners belongs to a pod, as its cgroup would say.
	owners sync.Map
}

// newNode returns nil in the process that only waits for the result.
func newNode(t *testing.T) *node {
	t.Parallel()
	if !testenv.InMountNamespace(t) {
		return nil
	}
	n := &node{T: t, disk: testenv.NewDisk(t, testenv.DiskOptions{})}
	n.facts.Cluster = &kube.View{}
	n.facts.Kubelet.Layout = kubelet.Layout{Root: n.mkdir("kubelet"), PodLogs: n.mkdir("log/pods"), Containers: n.mkdir("runtime")}
	// The host's own mount table, which is read under CRI-O, is in this stand-in for /proc.
	cgroups := &kubelet.Cgroups{Kernel: linux.Kernel{Root: n.mkdir("kernel")}}
	n.ledger = newLedger(Options{Log: slog.New(slog.DiscardHandler), Cgroups: cgroups, HostWalk: true}, func(pid int) (string, bool) {
		uid, _ := n.owners.Load(pid)
		_, err := os.Stat("/proc/" + strconv.Itoa(pid))
		name, _ := uid.(string)
		return name, err == nil
	})
	go n.ledger.Run(t.Context())
	return n
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// path takes a relative name to be on the disk.
func (n *node) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(n.disk.Dir, name)
}

func (n *node) mkdir(name string) string {
	n.Helper()
	n.must(os.MkdirAll(n.path(name), 0o755))
	return n.path(name)
}

func (n *node) write(name, content string) string {
	n.Helper()
	n.mkdir(filepath.Dir(n.path(name)))
	n.must(os.WriteFile(n.path(name), []byte(content), 0o644))
	return n.path(name)
}

func (n *node) fill(name string, mebibytes int) string {
	return n.write(name, strings.Repeat("x", mebibytes*mebibyte))
}

func (n *node) emptyDir(uid, name string) string {
	return n.mkdir(filepath.Join("kubelet/pods", uid, "volumes/kubernetes.io~empty-dir", name))
}

// overlay mounts a container's root, with its writable layer in upper.
func (n *node) overlay(point, upper string) string {
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", n.mkdir("image"), n.mkdir(upper), n.mkdir(filepath.Dir(upper)+"/work"))
	testenv.Mount(n, "overlay", n.path(point), "overlay", 0, options)
	return n.path(point)
}

// inPod starts a shell script as a process of a pod. It should end in a read, which waits until stop.
func (n *node) inPod(uid, script string, args ...string) (stop func()) {
	cmd := exec.Command("sh", append([]string{"-c", "read go; " + script, "sh"}, args...)...)
	stdin, err := cmd.StdinPipe()
	n.must(err)
	n.must(cmd.Start())
	n.owners.Store(cmd.Process.Pid, uid)
	_, err = stdin.Write([]byte("\n"))
	n.must(err)
	stop = func() { _, _ = stdin.Close(), cmd.Wait() }
	n.Cleanup(stop)
	return stop
}

func (n *node) declare(uid string, spec corev1.PodSpec) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", UID: types.UID(uid)}, Spec: spec}
	n.facts.Cluster = &kube.View{Pods: map[types.UID]*corev1.Pod{pod.UID: pod}, Changes: n.facts.Cluster.Changes + 1}
}

// await ticks as the agent's loop does, until check is content.
func (n *node) await(what string, check func(api.Report) bool) (report api.Report) {
	n.Helper()
	testenv.Eventually(n, what, func() error {
		table, err := stats.ReadTable(stats.Host{})
		n.must(err)
		if n.facts.Mounts == nil || !slices.Equal(table.Mounts, n.facts.Mounts.Mounts) {
			n.facts.Mounts = table
		}
		ctx, cancel := context.WithTimeout(n.Context(), time.Second)
		defer cancel()
		n.ledger.CatchUp(ctx, true)
		n.facts.Now = time.Now()
		if report.Pods, report.Disks, report.Usage = n.ledger.Update(n.facts, n.volumes, n.ledger.Latest()); !check(report) {
			return fmt.Errorf("the pods are %q, and the rest %+v", outline(report), report.Usage)
		}
		return nil
	})
	return report
}

// expect waits until the report's outline is want.
func (n *node) expect(want ...string) api.Report {
	n.Helper()
	return n.await(fmt.Sprintf("%q", want), func(r api.Report) bool { return slices.Equal(outline(r), want) })
}

// outline has a line for each pod, with sizes in whole mebibytes.
func outline(r api.Report) []string {
	size := func(bytes *int64) string {
		if bytes == nil {
			return "?"
		}
		return strconv.FormatInt(*bytes/mebibyte, 10)
	}
	var lines []string
	for _, pod := range r.Pods {
		words := []string{fmt.Sprintf("%s/%s %s:", pod.Namespace, pod.Name, size(pod.UsedBytes))}
		for _, part := range pod.Parts {
			name := strings.Replace(part.Name, part.DeviceNumber, "disk", 1)
			word := fmt.Sprintf("%s/%s=%s", part.Kind, name, size(part.UsedBytes))
			if part.Exited {
				word += "(exited)"
			}
			words = append(words, word)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}
