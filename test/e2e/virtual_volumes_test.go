//go:build e2e && virtual

package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// precious is what the tests of volumes write to a file named "kept", and expect to find there after a remedy.
const precious = "precious"

// inTreeJam is a jam on a volume that the kubelet mounts with no CSI driver.
type inTreeJam struct{ jam }

// inTreeJam binds a claim named "data" to a volume of an in-tree plugin, such as "nfs", and starts a pod on it.
func (n virtualNode) inTreeJam(plugin string, spec corev1.PersistentVolumeSpec, options ...lab.PodOption) inTreeJam {
	n.t.Helper()
	vol := lab.Volume{PV: n.name(plugin), Claim: "data", Driver: "kubernetes.io/" + plugin}
	spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("300Mi")}
	n.Bind(vol.PV, vol.Claim, spec)
	j := inTreeJam{newJam(n.t, n.Lab, vol, options...)}
	waitVolume(n.Lab, vol.PV, "to be in use", func(v api.Volume) bool { return v.Phase == api.PhaseInUse && v.Claim == vol.Claim })
	return j
}

func (j inTreeJam) published() string {
	return lab.PodDir(j.pod, "volumes", strings.ReplaceAll(j.vol.Driver, "/", "~"), j.vol.PV)
}

// waitReleased waits until the pod has gone, and neither the report nor the mount table has the volume.
func (j inTreeJam) waitReleased() {
	j.t.Helper()
	j.WaitGone(j.pod)
	waitVolumeGone(j.Lab, j.vol.PV)
	if table := j.Run("cat", "/proc/1/mountinfo"); strings.Contains(table, j.published()) {
		j.t.Errorf("%s has left the report, and is still mounted", j.vol.PV)
	}
}

// seeInUse waits until `why` gives a cause for a volume whose pod still runs.
func (j inTreeJam) seeInUse(cause api.Cause) (v api.Volume) {
	j.t.Helper()
	j.Eventually(fmt.Sprintf("why to say %s", cause), func() error {
		v = volumeWhy(j.t, j.Lab, j.vol.PV)
		if v.Phase != api.PhaseInUse || v.Cause != cause {
			return fmt.Errorf("it says %s in %s: %q", v.Cause, v.Phase, v.Evidence)
		}
		return nil
	})
	if strings.Contains(v.Command, "umount") {
		j.t.Errorf("the command %q unmounts the volume under its running pod", v.Command)
	}
	return v
}

// waitKubeletError waits until the agent, which is in a pod, has read an error from the host's journal.
func waitKubeletError(l *lab.Lab, volume, text string) {
	waitVolume(l, volume, "to have the kubelet's error "+text, func(v api.Volume) bool { return strings.Contains(v.KubeletError, text) })
}

// wantKept runs a script that prints the file "kept".
func (n virtualNode) wantKept(script string, args ...string) {
	n.t.Helper()
	if got := n.Sh(script, args...); got != precious {
		n.t.Errorf("the volume's file holds %q; want %q", got, precious)
	}
}

// wantKeptOnDisk checks that the ext4 on a device or in an image file is sound, and has the file "kept".
func (n virtualNode) wantKeptOnDisk(image string) {
	n.t.Helper()
	n.wantKept(`e2fsck -fn "$1" >&2; debugfs -R "cat /kept" "$1"`, image)
}

func TestVirtualVolumeHeldByAPodAndAUnit(t *testing.T) {
	n := onVirtualNode(t, lab.Shared(t))
	j := jamOn(t, n.Lab)
	file := path.Join("/pods", strings.TrimPrefix(j.published(), lab.KubeletRoot+"/pods"), "kept")
	pods := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: lab.KubeletRoot + "/pods"}}
	shipper := j.StartPod("shipper", "", lab.WithVolume("pods", pods), func(pod *corev1.Pod) {
		c := &pod.Spec.Containers[0]
		c.VolumeMounts[0].MountPropagation = new(corev1.MountPropagationHostToContainer)
		c.Command = []string{"sh", "-c", fmt.Sprintf("exec 3>%s; echo %s >&3; exec sleep 9999", file, precious)}
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	})
	shipperPID := j.PID(shipper)
	j.waitProc(lab.Process{PID: shipperPID}, "comm", "sleep")
	unit := n.name("backup") + ".service"
	n.Run("systemd-run", "--collect", "--service-type=exec", "--unit", unit, "--working-directory", j.published(), "sleep", "9999")
	n.undo(`systemctl stop "$1"`, unit)

	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseProcessHolder)
	if h := j.wantHolder(v, shipperPID); h.Pod != j.Namespace+"/shipper" || h.PodUID != string(shipper.UID) {
		t.Errorf("the holder in the pod is %+v", h)
	}
	j.wantEvidence(v, "unit "+unit)
	waitKubeletError(n.Lab, j.vol.PV, "device or resource busy")
	// The remedy ends the host's process, and says to ask again for the pod.
	j.Run("bash", "-c", v.Command)
	j.Eventually("the remedy for the pod", func() error {
		if v = j.see(api.PhaseUnpublish, api.CauseProcessHolder); !strings.Contains(v.Command, "delete pod/shipper") {
			return fmt.Errorf("the command is %q", v.Command)
		}
		return nil
	})
	j.applyRemedy(v)
	n.wantKeptOnDisk(j.vol.Image)
}
