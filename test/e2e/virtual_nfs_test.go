//go:build e2e && virtual

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// Each test here that speaks NFS 4 has a minor version of its own. The client would otherwise notice that two addresses
// are one server, and use one connection for both tests.

func (n virtualNode) nfsJam(export nfsExport, version string, options ...lab.PodOption) inTreeJam {
	n.t.Helper()
	return n.inTreeJam("nfs", corev1.PersistentVolumeSpec{
		MountOptions:           []string{"hard", "nolock", "vers=" + version},
		PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: export.source()},
	}, options...)
}

func TestVirtualVolumeNFSServerReturns(t *testing.T) {
	n := onVirtualNode(t, lab.Shared(t))
	export := n.nfsExport()
	// The pod writes as it ends, when the server is away.
	j := n.nfsJam(export, "4.0", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "exec 3>/data/kept; trap 'echo " + precious + " >&3; exit' TERM; sleep 9999 & wait"}
	})
	if v := volumeWhy(t, n.Lab, j.vol.PV); v.Cause != "" {
		t.Errorf("with a healthy server, why says %s: %q", v.Cause, v.Evidence)
	}
	reconnect := n.cutOff(export.server)
	n.WaitReport("VolumeUnresponsive to name the volume", func(r api.Report) error {
		for _, c := range r.Conditions {
			if c.Type == api.VolumeUnresponsive && c.Status == api.StatusTrue && strings.Contains(c.Message, j.vol.PV) {
				return nil
			}
		}
		return errors.New("it does not")
	})
	j.seeInUse(api.CauseServerUnreachable)
	j.deleteAndSee(api.PhaseUnpublish, api.CauseServerUnreachable)
	n.Run("test", "!", "-s", export.dir+"/kept")
	reconnect()
	j.waitReleased()
	n.wantKept(`cat "$1/kept"`, export.dir)
}

func TestVirtualVolumeNFSServerGoneForGood(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3", "4.1"} {
		t.Run(version, func(t *testing.T) {
			n := onVirtualNode(t, lab.Shared(t))
			export := n.nfsExport()
			// The pod has the server's folder to itself, so nothing that the client has cached can answer the kubelet.
			// The short timeout cuts the minutes for which NFS 4.1 tries to end its session to seconds.
			j := n.nfsJam(export, version+",actimeo=0,timeo=30")
			n.Sh(`echo "$2" >"$1/kept"`, j.published(), precious)
			container := fmt.Sprint("/proc/", n.PID(j.pod))
			n.cutOff(export.server)
			v := j.deleteAndSee(api.PhaseUnpublish, api.CauseServerUnreachable)
			// A container that outlived the host's mount would make the last unmount itself, as it exits.
			n.Eventually("the container to end", func() error {
				if _, err := os.Stat(container); err == nil {
					return errors.New("it has not")
				}
				return nil
			})
			// The lookup of a name answers a failed request with another, so one forced unmount does not end it.
			lookup := n.Background(`exec stat "$1/kept"`, j.published())
			j.waitProc(lookup, "wchan", "rpc_wait_bit_killable")
			n.Background(`exec bash -c "$1"`, v.Command)
			j.waitReleased()
			if wait := n.Try("cat", fmt.Sprintf("/proc/%d/wchan", lookup.PID)).Stdout; strings.HasPrefix(wait, "rpc_") {
				t.Errorf("a lookup still waits in %s", wait)
			}
			n.wantKept(`cat "$1/kept"`, export.dir)
		})
	}
}

// This test restarts the kubelet, so it runs beside no other.
func TestVirtualNFSUnmountedLazily(t *testing.T) {
	n := onVirtualNode(t, lab.Shared(t))
	export := n.nfsExport()
	j := n.nfsJam(export, "3,actimeo=0")
	n.cutOff(export.server)
	j.deleteAndSee(api.PhaseUnpublish, api.CauseServerUnreachable)
	says := func(words string) func(api.Volume) bool {
		return func(v api.Volume) bool {
			return v.Cause == api.CauseServerUnreachable && strings.Contains(strings.Join(v.Evidence, " "), words)
		}
	}
	// Until the unmount begins, a kubelet that waits may only be measuring the volume.
	n.Eventually("the kubelet to begin the unmount", func() error {
		if !strings.Contains(n.Try("journalctl", "--output=cat", "--unit=kubelet", "--grep=UnmountVolume started").Stdout, string(j.pod.UID)) {
			return errors.New("it has not")
		}
		return nil
	})
	waitVolume(n.Lab, j.vol.PV, "to have the kubelet waiting", says("kubelet (PID"))
	n.Run("umount", "--no-canonicalize", "--internal-only", "--lazy", j.published())
	v := waitVolume(n.Lab, j.vol.PV, "to have the kubelet stranded", says("is unmounted, and kubelet"))
	t.Logf("%q\n%s", v.Evidence, v.Command)
	n.Run("bash", "-c", v.Command)
	j.waitReleased()
}

func TestVirtualVolumeNFSInlineAndHeld(t *testing.T) {
	n := onVirtualNode(t, lab.Shared(t))
	export := n.nfsExport()
	use := lab.WithVolume("share", corev1.VolumeSource{NFS: export.source()})
	leaving, staying := n.Create(n.NewPod("leaving", "", use)), n.Create(n.NewPod("staying", "cd /share; sleep 9999", use))
	n.WaitRunning(leaving)
	n.WaitRunning(staying)
	dir := func(pod *corev1.Pod) string { return lab.PodDir(pod, "volumes", "kubernetes.io~nfs", "share") }
	n.Sh(`echo "$2" >"$1/kept"`, dir(leaving), precious)
	holder := n.SitIn(dir(leaving))
	n.Delete(leaving)

	name := n.Namespace + "/leaving:share"
	v := waitVolume(n.Lab, name, "to be held", func(v api.Volume) bool { return v.Cause == api.CauseProcessHolder })
	if len(v.Holders) != 1 || v.Holders[0].PID != holder.PID || len(v.Others) > 0 {
		t.Errorf("the holders are %+v, and the other causes %+v; want only PID %d", v.Holders, v.Others, holder.PID)
	}
	// The kubelet logs what umount has said on a later line of its error.
	waitKubeletError(n.Lab, name, "device is busy")
	n.Run("bash", "-c", v.Command)
	n.WaitGone(leaving)
	waitVolumeGone(n.Lab, name)
	n.wantKept(`cat "$1/kept"`, dir(staying))
	n.Delete(staying)
	n.WaitGone(staying)
}

func TestVirtualVolumeAutomountIsLeftAlone(t *testing.T) {
	n := onVirtualNode(t, lab.Shared(t))
	export, dir := n.nfsExport(), path.Join(nodeDisk, n.name("auto"))
	n.Sh(`echo "$2" >"$1/kept"`, export.dir, precious)
	// The timeout is longer than the time between two probes, so a probe would keep the mount for ever.
	n.Run("systemd-mount", "--automount=yes", "--timeout-idle-sec=15", "--type=nfs", "--options=vers=3,nolock", export.server+":"+export.dir, dir)
	n.undo(`systemd-umount "$1"; rmdir "$1"`, dir)
	unit := n.Run("systemd-escape", "--path", "--suffix=mount", dir)
	mounted := func() bool { return n.Try("systemctl", "is-active", unit).Code == 0 }
	ask := func() {
		n.Plimsoll("why", dir)
		n.Plimsoll("why", dir+"/kept")
		n.Plimsoll("status", "--run-dir", n.TempDir())
	}

	ask()
	testenv.Throughout(t, 15*time.Second, "the automount has never been triggered", func() error {
		time.Sleep(5 * time.Second)
		if at := n.Run("systemctl", "show", "--value", "--property=InactiveExitTimestampMonotonic", unit); at != "0" {
			return errors.New(n.Run("journalctl", "--output=cat", "--unit", strings.TrimSuffix(unit, "mount")+"automount"))
		}
		return nil
	})

	user := n.SitIn(dir)
	n.wantKept(`cat "$1/kept"`, dir)
	n.WaitReport("the mount to be listed", func(r api.Report) error {
		if filesystemAt(r, dir).Mountpoint == "" {
			return errors.New("it is not")
		}
		return nil
	})
	if v := volumeWhy(t, n.Lab, dir); v.Cause != api.CauseProcessHolder || !mounted() {
		t.Errorf("while a process is in the mount, why says %s: %q", v.Cause, v.Evidence)
	}
	user.Kill()
	n.Eventually("the idle mount to expire", func() error {
		time.Sleep(2 * time.Second)
		if mounted() {
			return errors.New("it is still mounted")
		}
		return nil
	})
}
