//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// Each test here gets a real volume stuck, checks the answer, and applies the remedy. It does so as soon
// as the cause is known, since the kubelet's wait between tries doubles.

func TestCauseProcessHolderInAnotherPod(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	file := path.Join("/pods", strings.TrimPrefix(j.published(), lab.KubeletRoot+"/pods"), "app.log")
	shipper := j.StartPod("shipper", "", lab.WithVolume("pods", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: lab.KubeletRoot + "/pods"}}),
		func(pod *corev1.Pod) {
			c := &pod.Spec.Containers[0]
			c.VolumeMounts[0].MountPropagation = new(corev1.MountPropagationHostToContainer)
			// As its namespace's first process, sleep takes no notice of SIGTERM.
			c.Command, pod.Spec.RestartPolicy = []string{"sh", "-c", "exec sleep 9999 3>>" + file}, corev1.RestartPolicyNever
		})
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseProcessHolder)
	if h := j.wantHolder(v, j.PID(shipper)); h.Pod != j.Namespace+"/shipper" || h.Command != "sleep" || h.Path != file || !strings.HasPrefix(v.Command, "kubectl delete pod/shipper") {
		t.Errorf("the holder is %+v", h)
	}
	waitVolume(j.Lab, j.vol.PV, "to have the kubelet's error", func(v api.Volume) bool {
		return strings.Contains(v.KubeletError, "device or resource busy")
	})
	for _, name := range []string{j.vol.PV, j.Namespace + "/" + j.pod.Name, j.published()} {
		if out := j.Plimsoll("why", name); !strings.Contains(out.Stdout, "Cause: ProcessHolder") || !strings.Contains(out.Stdout, "    "+v.Command+"\n") {
			t.Errorf("why %s: %s", name, out)
		}
	}
	j.applyRemedy(v)
}

func TestCauseNestedMount(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	j.Sh(`mkdir "$1"; mount -t tmpfs inner "$1"`, j.published()+"/it's $(here)")
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseNestedMount)
	j.wantEvidence(v, "/it's $(here)")
	j.applyRemedy(v)
}

func TestASharedVolumeKeepsOnePodsErrorWhenAnotherPodLeaves(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	other := j.StartPod("other", "", j.vol.Use)
	j.start(`exec sleep 9999 <"$1"`, j.published())
	j.Delete(j.pod)
	// The other pod leaves in a long pause between two tries, so that its success is the last word in the log.
	j.Eventually("the kubelet to pause", func() error {
		if j.Sh(`grep -F "$2" "$1" | grep -F 'durationBeforeRetry 16s' || true`, j.LogFile("kubelet"), string(j.pod.UID)) == "" {
			return errors.New("its pauses are still short")
		}
		return nil
	})
	j.Delete(other)
	j.WaitGone(other)
	left := time.Now()
	v := waitVolume(j.Lab, j.vol.PV, "to be examined again", func(v api.Volume) bool { return v.Examined.After(left) })
	if !strings.Contains(v.KubeletError, string(j.pod.UID)) {
		t.Errorf("the kubelet's error is %q", v.KubeletError)
	}
	j.applyRemedy(v)
}

func TestCauseSubPathMount(t *testing.T) {
	j := jamOn(t, lab.Shared(t), func(pod *corev1.Pod) { pod.Spec.Containers[0].VolumeMounts[0].SubPath = "sub" })
	// The kubelet has been known to pile up mounts of a subPath, and takes one off at each try.
	point := lab.PodDir(j.pod, "volume-subpaths", j.vol.PV, lab.ContainerName, "0")
	j.Sh(`mount --bind "$1" "$2"; mount --make-private "$2"; umount "$1"
		for i in $(seq 20); do mount --bind "$2" "$1"; done; umount "$2"`, point, j.TempDir())
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseSubPathMount)
	j.wantEvidence(v, point)
	j.applyRemedy(v)
}

func TestCauseExtraMount(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	extra := j.TempDir()
	j.Run("mount", j.vol.Device(), extra)
	v := j.deleteAndSee(api.PhaseUnstage, api.CauseExtraMount)
	j.wantEvidence(v, extra)
	if len(v.Evidence) != 1 {
		t.Errorf("the kubelet root's second view counts as extra: %q", v.Evidence)
	}
	j.applyRemedy(v)
}

func TestCauseNamespaceLeak(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	keeper := j.leak()
	v := j.deleteAndSee(api.PhaseDetach, api.CauseNamespaceLeak)
	j.wantHolder(v, keeper.PID)
	j.applyRemedy(v)
}

func TestLeakedAfterAForcedDetach(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	keeper, device := j.leak(), j.vol.Device()
	j.vol.Skip(lab.Detach)
	v := j.deleteAndSee(api.PhaseLeaked, api.CauseNamespaceLeak)
	j.wantHolder(v, keeper.PID)
	j.Run("bash", "-c", v.Command)
	waitVolumeGone(j.Lab, j.vol.PV)
	j.Run("losetup", "--detach", device)
}

func TestCauseDeviceHeld(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	loop := j.Sh(`truncate -s 8M "$1"; losetup --find --show "$1"`, j.published()+"/disk.img")
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseDeviceHeld)
	j.wantEvidence(v, loop+" ")
	j.applyRemedy(v)
}

// jamOnFUSE plays a driver that serves its volume by FUSE.
func jamOnFUSE(t *testing.T, l *lab.Lab) (jam, *testenv.FUSE) {
	t.Helper()
	vol := l.NewDriver(lab.DriverOptions{PublishOnly: true}).NewVolume("bucket", lab.VolumeOptions{})
	vol.Skip(lab.Publish)
	j := newJam(t, l, vol)
	return j, j.FUSE(j.published())
}

func TestCauseFuseDead(t *testing.T) {
	j, daemon := jamOnFUSE(t, lab.Shared(t))
	daemon.Kill()
	waitStuck(t, j.Lab, "pvc/bucket", "Run", "FuseDead", "the agent does not probe it")
	j.applyRemedy(j.deleteAndSee(api.PhaseUnpublish, api.CauseFuseDead))
}

func TestCauseFuseHung(t *testing.T) {
	j, daemon := jamOnFUSE(t, lab.Shared(t))
	daemon.Hang()
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseFuseHung)
	j.applyRemedy(v)
}

// freeze freezes a filesystem until the test ends, whether or not it is still mounted by then.
func (j jam) freeze(dir string) {
	j.t.Helper()
	device, scratch := j.Run("findmnt", "--noheadings", "--output", "SOURCE", dir), j.TempDir()
	image := j.Run("losetup", "--noheadings", "--output", "BACK-FILE", device)
	j.t.Cleanup(func() {
		j.Try("sh", "-ec", `test "$(losetup -nO BACK-FILE "$1")" = "$3"; mount "$1" "$2"; fsfreeze -u "$2" || :; umount "$2"`, "sh", device, scratch, image)
	})
	j.Run("fsfreeze", "--freeze", dir)
}

func TestCauseFrozen(t *testing.T) {
	t.Run("with a writer", func(t *testing.T) {
		l := lab.Shared(t)
		j := newJam(t, l, l.Driver().NewVolume("data", lab.VolumeOptions{FSType: "xfs", Size: 300 << 20}))
		j.freeze(j.published())
		writer := j.Background(`exec mkdir "$1/new"`, j.published())
		j.waitProc(writer, "wchan", "percpu_rwsem_wait")
		v := j.deleteAndSee(api.PhaseUnpublish, api.CauseFrozen)
		j.wantHolder(v, writer.PID)
		j.applyRemedy(v)
	})
	t.Run("and unmounted", func(t *testing.T) {
		j := jamOn(t, lab.Shared(t))
		j.freeze(j.published())
		j.applyRemedy(j.deleteAndSee(api.PhaseDetach, api.CauseFrozen))
	})
}

func TestCauseIOStalled(t *testing.T) {
	l := lab.Shared(t)
	vol, store, scratch := l.Driver().NewVolume("data", lab.VolumeOptions{}), l.TempDir(), l.TempDir()
	// The volume's image goes on a disk of its own, whose freeze stalls the loop device.
	l.Sh(`truncate -s 100M "$2/store"; mkfs.ext4 -q "$2/store"; mount -o loop "$2/store" "$1"; mv "$3" "$1/image"; ln -s "$1/image" "$3"`,
		store, scratch, vol.Image)
	t.Cleanup(func() { l.Try("umount", "--lazy", store) })
	j := newJam(t, l, vol)
	j.InPod(j.pod, "echo unwritten > /data/file")
	j.freeze(store)
	v := j.deleteAndSee(api.PhaseUnstage, api.CauseIOStalled)
	j.wantEvidence(v, path.Base(vol.Device()))
	j.Run("fsfreeze", "--unfreeze", store)
	j.waitReleased()
}

func TestCauseDeviceGone(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	j := newJam(t, l, l.Driver().NewVolume("data", lab.VolumeOptions{FSType: "xfs", Size: 300 << 20}))
	j.Run("xfs_io", "-x", "-c", "shutdown", j.published())
	if c := j.WaitCondition(api.VolumeUnresponsive, api.StatusTrue); !strings.Contains(c.Message, j.vol.PV) {
		t.Errorf("while the volume is in use, the condition says %q", c.Message)
	}
	j.WaitWarning("Pod", j.pod.Name, "ClaimReadOnly")
	j.applyRemedy(j.deleteAndSee(api.PhaseUnpublish, api.CauseDeviceGone))
	j.WaitCondition(api.VolumeUnresponsive, api.StatusFalse)
}

func TestCauseContainerRunning(t *testing.T) {
	j := jamOn(t, lab.Separate(t, lab.Options{}))
	pid := j.PID(j.pod)
	shim := j.Run("ps", "-o", "ppid=", "-p", strconv.Itoa(pid))
	j.Run("kill", "-STOP", shim)
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseContainerRunning)
	if h := j.wantHolder(v, pid); h.Pod != j.Namespace+"/"+j.pod.Name {
		t.Errorf("the holder is %+v", h)
	}
	j.applyRemedy(v)
}

func TestCauseDriverAbsent(t *testing.T) {
	l := lab.Shared(t)
	driver := l.NewDriver(lab.DriverOptions{})
	j := newJam(t, l, driver.NewVolume("data", lab.VolumeOptions{}))
	driver.Kill()
	j.deleteAndSee(api.PhaseUnpublish, api.CauseDriverAbsent)
	driver.Start()
	j.waitReleased()
}

func TestCauseDriverFailing(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	j.vol.Hang(lab.Unpublish)
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseDriverFailing)
	j.wantEvidence(v, "inferred")
	if !slices.Contains(v.RuledOut, api.CauseProcessHolder) || len(v.Holders) > 0 {
		t.Errorf("ruled out: %v; holders: %+v", v.RuledOut, v.Holders)
	}
	j.vol.Heal(lab.Unpublish)
	j.waitReleased()
}

func TestCauseFilesBeneathMountpoint(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	j.Sh(`umount "$1"; echo precious > "$1/orders.db"`, j.published())
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseFilesBeneathMountpoint)
	j.wantEvidence(v, "orders.db")
	j.applyRemedy(v)
	words := strings.Fields(v.Command)
	if got := j.Sh(`cat ` + words[len(words)-1] + `/orders.db`); got != "precious" {
		t.Errorf("the file that was moved aside holds %q", got)
	}
}

func TestCauseMetadataMissing(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	j.Run("truncate", "--size=0", path.Dir(j.published())+"/vol_data.json")
	j.applyRemedy(j.deleteAndSee(api.PhaseUnpublish, api.CauseMetadataMissing))
}

func TestCauseKubeletForgot(t *testing.T) {
	j := jamOn(t, lab.Separate(t, lab.Options{}))
	j.vol.Fail(lab.Unstage)
	j.Delete(j.pod)
	j.WaitGone(j.pod)
	j.Service("kubelet").Restart()
	j.vol.Heal(lab.Unstage)
	j.applyRemedy(j.see(api.PhaseLeaked, api.CauseKubeletForgot))
}

func TestCauseKubeletDead(t *testing.T) {
	j := jamOn(t, lab.Separate(t, lab.Options{}))
	j.Service("kubelet").Kill()
	j.deleteAndSee(api.PhaseUnpublish, api.CauseKubeletDown)
	j.Service("kubelet").Start()
	j.waitReleased()
}

func TestCauseKubeletDown(t *testing.T) {
	j := jamOn(t, lab.Separate(t, lab.Options{}))
	j.Service("kubelet").Freeze()
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseKubeletDown)
	if len(v.Others) == 0 || v.Others[0].Cause != api.CauseContainerRunning {
		t.Errorf("the other causes are %+v; want the container that nobody stops", v.Others)
	}
	j.WaitCondition(api.KubeletUnresponsive, api.StatusTrue)
	j.Eventually("nodes to tell a dead kubelet from a dead machine", func() error {
		view := readCluster(t, j.Lab)
		expired := slices.ContainsFunc(view.Nodes, func(n api.ClusterNode) bool { return n.Name == j.NodeName && n.Lease == api.LeaseExpired })
		if !expired || !slices.ContainsFunc(view.Volumes, func(w api.WaitingVolume) bool { return w.Node == j.NodeName && w.Cause == api.CauseKubeletDown }) {
			return fmt.Errorf("it has %+v and %+v", view.Nodes, view.Volumes)
		}
		return nil
	})
	j.applyRemedy(v)
	j.WaitCondition(api.KubeletUnresponsive, api.StatusFalse)
}

func TestCauseDetachFailing(t *testing.T) {
	j := jamOn(t, lab.Shared(t))
	j.vol.Fail(lab.Detach)
	j.wantEvidence(j.deleteAndSee(api.PhaseDetach, api.CauseDetachFailing), "switched to fail")
	j.vol.Heal(lab.Detach)
	j.waitReleased()
}

func TestStuckRawBlockVolume(t *testing.T) {
	l := lab.Shared(t)
	j := newJam(t, l, l.Driver().NewVolume("data", lab.VolumeOptions{Block: true}))
	holder := j.start(`exec sleep 9999 <"$1"`, j.published())
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseProcessHolder)
	j.wantHolder(v, holder.PID)
	if !v.Block || len(v.Others) > 0 {
		t.Errorf("block: %t; other causes: %+v", v.Block, v.Others)
	}
	j.applyRemedy(v)
}

func TestStuckInlineVolume(t *testing.T) {
	l := lab.Shared(t)
	pod := l.StartPod("app", "", l.Driver().Inline("scratch"))
	holder := l.SitIn(lab.PodDir(pod, "volumes", "kubernetes.io~csi", "scratch", "mount"))
	l.Delete(pod)
	name := l.Namespace + "/app:scratch"
	v := waitVolume(l, name, "to be held", func(v api.Volume) bool { return v.Cause == api.CauseProcessHolder })
	if len(v.Holders) != 1 || v.Holders[0].PID != holder.PID || v.PersistentVolume != "" {
		t.Errorf("the entry is %+v", v)
	}
	l.Run("bash", "-c", v.Command)
	l.WaitGone(pod)
	waitVolumeGone(l, name)
}

// localVolume binds a local PersistentVolume to a disk that the host has mounted.
func localVolume(t *testing.T, l *lab.Lab) (vol lab.Volume, source string) {
	t.Helper()
	source, vol = l.TempDir(), lab.Volume{PV: "local-" + l.Namespace, Claim: "local", Driver: "kubernetes.io/local-volume"}
	l.Sh(`truncate -s 16M "$2/image"; mkfs.ext4 -q "$2/image"; mount -o loop "$2/image" "$1"`, source, l.TempDir())
	t.Cleanup(func() { l.Try("umount", "--lazy", source) })
	l.Bind(vol.PV, vol.Claim, corev1.PersistentVolumeSpec{
		Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("16Mi")},
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: source}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{l.NodeName}}},
		}}}},
	})
	return vol, source
}

// A local volume's own source mount, and a process in that, are neither a cause nor a leak.
func TestStuckLocalVolume(t *testing.T) {
	l := lab.Shared(t)
	vol, source := localVolume(t, l)
	j := newJam(t, l, vol)
	l.SitIn(source)
	holder := l.SitIn(lab.PodDir(j.pod, "volumes", "kubernetes.io~local-volume", vol.PV))
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseProcessHolder)
	j.wantHolder(v, holder.PID)
	if len(v.Holders) > 1 || len(v.Others) > 0 {
		t.Errorf("holders: %+v; other causes: %+v", v.Holders, v.Others)
	}
	l.Run("bash", "-c", v.Command)
	l.WaitGone(j.pod)
	waitVolumeGone(l, vol.PV)
}
