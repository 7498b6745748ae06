//go:build e2e && virtual && userns

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// This test needs Linux 6.12, and containerd 2 and a recent runc by way of vm.sh's RUNTIME_BIN. Debian's runtime cannot
// start such a pod, so no boot of kernels.sh has it. Put containerd 2, its shim and a runc such as 1.4 in a folder, and run:
//
//	sudo KERNEL=6.12 RUNTIME_BIN=/opt/runtime test/lab/vm.sh up
//	sudo test/lab/vm.sh test -tags e2e,virtual,userns -run TestVirtualPodInAUserNamespace ./test/e2e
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
