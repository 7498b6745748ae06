//go:build e2e && virtual

package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// countStatCalls has the kernel count the calls of the stat family in the agent's cgroup, and returns a function that says how many are
// made while some work runs. The emulated machine at times hangs when a tracepoint is switched, so that is done once.
func (n virtualNode) countStatCalls() (during func(work func()) uint64) {
	cgroup, err := os.Open("/sys/fs/cgroup" + n.Sh(`cut -d: -f3- "/proc/$1/cgroup"`, strconv.Itoa(n.AgentPID())))
	testenv.Must(n.t, err)
	defer cgroup.Close()
	var counters []*os.File
	for _, call := range []string{"statx", "newstat", "newlstat", "newfstat", "newfstatat"} {
		id, err := strconv.ParseUint(n.Run("cat", "/sys/kernel/tracing/events/syscalls/sys_enter_"+call+"/id"), 10, 64)
		testenv.Must(n.t, err)
		for cpu := range runtime.NumCPU() {
			event := &unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id}
			fd, err := unix.PerfEventOpen(event, int(cgroup.Fd()), cpu, -1, unix.PERF_FLAG_PID_CGROUP|unix.PERF_FLAG_FD_CLOEXEC)
			testenv.Must(n.t, err)
			counters = append(counters, os.NewFile(uintptr(fd), call))
		}
	}
	total := func() (calls uint64) {
		for _, counter := range counters {
			var count uint64
			testenv.Must(n.t, binary.Read(counter, binary.NativeEndian, &count))
			calls += count
		}
		return calls
	}
	n.t.Cleanup(func() {
		for _, counter := range counters {
			testenv.Must(n.t, counter.Close())
		}
	})
	return func(work func()) uint64 {
		before := total()
		work()
		return total() - before
	}
}

// waitLayerEqualsDu waits until the report has a pod's layer exactly as du measures it.
func (n virtualNode) waitLayerEqualsDu(pod *corev1.Pod) {
	n.WaitReport("the layer to equal du", func(r api.Report) error {
		for _, p := range r.Pods {
			i := slices.IndexFunc(p.Parts, func(part api.Part) bool { return part.Kind == api.PartLayer && part.UsedBytes != nil })
			if p.UID != string(pod.UID) || i < 0 {
				continue
			}
			upper := p.Parts[i].Path
			got := fmt.Sprint(*p.Parts[i].UsedBytes, *p.Parts[i].InodesUsed)
			want := strings.Join(strings.Fields(n.Sh(`du -sB1 "$1" | cut -f1; du -s --inodes "$1" | cut -f1`, upper)), " ")
			if got != want || r.Usage.Method != api.MethodNotify {
				return fmt.Errorf("it is %s by %s (%s), and du says %s", got, r.Usage.Method, r.Usage.Reason, want)
			}
			return nil
		}
		return fmt.Errorf("it is not measured: %+v", r.Usage)
	})
}

func TestVirtualNodeDiskEqualsDf(t *testing.T) {
	n := onVirtualNode(t, lab.Virtual(t))
	n.WaitReport("the numbers of nodefs to equal df's", func(r api.Report) error {
		fs := filesystemWith(r, api.RoleNode)
		if fs.State != api.StateFresh || !fs.HasRole(api.RoleImage) || fs.Mountpoint != nodeDisk {
			return fmt.Errorf("it is %+v", fs)
		}
		return equalsDf(n.Lab, lab.KubeletRoot, fs)
	})
}

func TestVirtualIdleFilesInALayerCostNoStatCalls(t *testing.T) {
	const few, rounds = 500, 25
	n := onVirtualNode(t, lab.Virtual(t))
	pod, statCallsDuring := n.StartPod("hoarder", ""), n.countStatCalls()
	addIdleFiles := func(folders string) {
		n.InPod(pod, fmt.Sprintf(`for d in %s; do mkdir -p /idle/$d; cd /idle/$d; for i in $(seq %d); do : >$i; done; done`, folders, few))
		n.waitLayerEqualsDu(pod)
		n.Run("sync")
		// A burst brings audits, and has the planner watch the disk at a quicker pace for 65 s. Neither is the cost of idle files.
		time.Sleep(80 * time.Second)
		// A folder that has been at rest is listed once, at its first change.
		n.InPod(pod, "echo >>/idle/0/1")
		n.waitLayerEqualsDu(pod)
	}
	// Each round appends to an old file and closes it, which kernels before 6.5 do not report to the layer's filesystem.
	callsWhileWriting := func() uint64 {
		calls := statCallsDuring(func() {
			end := time.Now().Add(2 * rounds * time.Second)
			n.InPod(pod, fmt.Sprintf(`for i in $(seq %d); do printf %%9000s x >>/idle/0/$i; printf %%9000s x >/tmp/new; rm /tmp/new; sleep 1; done`, rounds))
			time.Sleep(time.Until(end))
		})
		n.waitLayerEqualsDu(pod)
		return calls
	}
	addIdleFiles("0")
	withFew := callsWhileWriting()
	addIdleFiles("1 2 3 4 5 6 7 8 9")
	withMany := callsWhileWriting()
	t.Logf("%d stat calls with %d idle files, and %d with %d", withFew, few, withMany, 10*few)
	if withFew == 0 || 2*withMany > 3*withFew {
		t.Error("want at most 1.5 times as many")
	}
}
