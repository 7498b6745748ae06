//go:build e2e && virtual && userns

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// This test needs Linux 6.12, and containerd 2 and a recent runc by way of vm.sh's RUNTIME_BIN.
func TestVirtualPodInAUserNamespace(t *testing.T) {
	n := onVirtualNode(t, lab.Shared(t))
	pod := n.StartPod("remapped", `
		fill() { head -c $(($1 * 1048576)) /dev/zero; }
		fill 5 >/scratch/file
		fill 4 >/tmp/file
		exec 3>/scratch/deleted
		rm /scratch/deleted
		fill 2 >&3
		sleep 999999`, lab.WithEmptyDir("scratch"), func(pod *corev1.Pod) { pod.Spec.HostUsers = new(false) })
	if uids := strings.Fields(n.InPod(pod, "cat /proc/self/uid_map")); uids[1] == "0" {
		t.Fatalf("the pod's root is the host's: %q", uids)
	}
	waitUsage(n.Lab, pod, "EmptyDir=5 Layer=4 Logs=0 DeletedOpen=2")
}
