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

// agentStatCalls has the kernel count the calls of the stat family that the agent's cgroup makes while work runs.
func (n virtualNode) agentStatCalls(work func()) (calls uint64) {
	cgroup, err := os.Open("/sys/fs/cgroup" + n.Sh(`cut -d: -f3- "/proc/$1/cgroup"`, strconv.Itoa(n.AgentPID())))
	testenv.Must(n.t, err)
	defer cgroup.Close()
	var counters []*os.File
	for _, call := range []string{"statx", "newstat", "newlstat", "newfstat", "newfstatat"} {
		id, err := strconv.ParseUint(n.Run("cat", "/sys/kernel/tracing/events/syscalls/sys_enter_"+call+"/id"), 10, 64)
		testenv.Must(n.t, err)
		for cpu := range runtime.NumCPU() {
			event := &unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id, Bits: unix.PerfBitDisabled}
			fd, err := unix.PerfEventOpen(event, int(cgroup.Fd()), cpu, -1, unix.PERF_FLAG_PID_CGROUP|unix.PERF_FLAG_FD_CLOEXEC)
			testenv.Must(n.t, err)
			counters = append(counters, os.NewFile(uintptr(fd), call))
		}
	}
	for _, counter := range counters {
		testenv.Must(n.t, unix.IoctlSetInt(int(counter.Fd()), unix.PERF_EVENT_IOC_ENABLE, 0))
	}
	work()
	for _, counter := range counters {
		var count uint64
		testenv.Must(n.t, binary.Read(counter, binary.NativeEndian, &count))
		calls += count
	}
	for _, counter := range counters {
		testenv.Must(n.t, counter.Close())
	}
	return calls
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
	pod := n.StartPod("hoarder", "")
	addIdleFiles := func(folders string) {
		n.InPod(pod, fmt.Sprintf(`for d in %s; do mkdir -p /idle/$d; cd /idle/$d; for i in $(seq %d); do : >$i; done; done`, folders, few))
		n.waitLayerEqualsDu(pod)
		n.Run("sync")
		n.Eventually("the audit that follows a burst to end", func() error {
			if calls := n.agentStatCalls(func() { time.Sleep(5 * time.Second) }); calls > few {
				return fmt.Errorf("the agent made %d stat calls in 5 s", calls)
			}
			return nil
		})
	}
	// Each round appends to an old file and closes it, which kernels before 6.5 do not report to the layer's filesystem.
	callsWhileWriting := func() uint64 {
		calls := n.agentStatCalls(func() {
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
