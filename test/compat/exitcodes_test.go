package compat

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// calls are command lines whose exit codes are promised. Add to them, and change none.
//
// $NODE keeps a call on the test's machine, and $AGENT points it at a stand-in for an agent. $CLEAR
// and $BUSY are the kubeconfig files of clusters whose node n1 has no volume, and has one.
var calls = []string{
	"--version", "--help", "help status", "completion bash", "no-such-command", "status --no-such-flag", "probe-helper",
	"agent $NODE --eviction=no", "agent $NODE --stuck-after=-1s", "agent $NODE --eviction-hard=nodefs.free<1%", "agent $NODE --kubeconfig=$EMPTY/absent",
	"status $AGENT", "status $AGENT -o JSON", "status $AGENT -o no", "status $NODE", "status $NODE --verify", "status $AGENT --verify",
	"status $AGENT --eviction-hard=NodeFS.available<2gi --eviction-margin=1.5GI", "top $AGENT", "top $AGENT --sort=Growth",
	"check $AGENT FilesystemNearlyFull", "check $AGENT VolumeUnmountStuck", "check $AGENT KubeletUnresponsive",
	"check $AGENT volumeunmountstuck", "check $AGENT filesystem-nearly-full", "check $AGENT filesystem_nearly_full",
	"check $NODE FilesystemNearlyFull", "check $AGENT NoSuchCondition", "check",
	"why $NODE pv-1", "why $NODE pv-absent", "why", "explain $EMPTY/absent", "explain $CLEAR", "explain",
	"nodes --kubeconfig=$CLEAR", "KUBECONFIG=$CLEAR nodes", "nodes", "nodes --hold-percent=0",
	"observer --listen=127.0.0.1:0", "observer --lifecycle-deadline=49h",
	"wait-detached --kubeconfig=$CLEAR --node-name=n1 --timeout=0", "wait-detached --kubeconfig=$BUSY --node-name=n1 --timeout=0",
	"wait-detached --kubeconfig=$BUSY --node-name=n1 --timeout=0 --only-if-leaving", "wait-detached", "wait-detached --timeout=-1s",
	"cleanup --kubeconfig=$CLEAR", "cleanup", "copy-to $EMPTY", "copy-to $EMPTY/absent", "copy-to",
	"du $NODE shop/absent", "du a b", "history $NODE", "history $NODE --state-dir=$EMPTY", "history a b", "explain $NODE last",
}

func TestExitCodes(t *testing.T) {
	node, withAgent := machineWithVolume(t), machineWithStandIn(t)
	busy := plainNode()
	busy.Status.VolumesInUse = []corev1.UniqueVolumeName{"kubernetes.io/csi/csi.test^disk-1"}
	variables := map[string]string{
		"NODE": strings.Join(node.args(), " "), "AGENT": strings.Join(withAgent.args(), " "), "EMPTY": t.TempDir(),
		"CLEAR": startAPIServer(t, plainNode()).Kubeconfig, "BUSY": startAPIServer(t, busy).Kubeconfig,
	}
	var today []string
	for _, call := range calls {
		args := strings.Fields(os.Expand(call, func(name string) string { return variables[name] }))
		today = append(today, fmt.Sprintf("%s: exit %d", call, run(t, args...).code))
	}
	keepPromises(t, "exit-codes.txt", today)
}

func plainNode() corev1.Node { return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}} }

// machineWithVolume has a volume, pv-1, that a pod left behind.
func machineWithVolume(t *testing.T) machine {
	m := newMachine(t)
	write(t, m.mkdir(t, "pods/aaaaaaaa-0000-0000-0000-000000000001/volumes/kubernetes.io~csi/pv-1/mount")+"/data", "x")
	return m
}

// machineWithStandIn answers on its socket with a condition of each status, and with a pod whose usage
// a walk will not confirm.
func machineWithStandIn(t *testing.T) machine {
	m := newMachine(t)
	// A walk needs a mount table, and so the real root.
	m.hostRoot, m.kubeletRoot = "/", m.mkdir(t, "")
	conditions := []api.Condition{
		{Type: api.FilesystemNearlyFull, Status: api.StatusFalse},
		{Type: api.VolumeUnmountStuck, Status: api.StatusTrue},
		{Type: api.KubeletUnresponsive, Status: api.StatusUnknown},
	}
	part := api.Part{Kind: api.PartEmptyDir, Path: m.kubeletRoot, Time: time.Now().Add(time.Hour), UsedBytes: new(int64(1)), InodesUsed: new(int64(1000))}
	report := api.Report{Version: api.ReportVersion, Time: time.Now(), Conditions: conditions, Pods: []api.Pod{{Parts: []api.Part{part}}}}
	answers := map[string][]byte{"/v1/report": encode(t, report), "/v1/conditions": encode(t, conditions)}
	listener, err := net.Listen("unix", api.SocketPath(m.runDir))
	must(t, err)
	server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(answers[r.URL.Path]) })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return m
}
