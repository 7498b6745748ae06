//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// Each test here gives the driver a habit of a real one, or leaves a mount where there is no driver at all.

func TestHabitOfKeepingAFileInTheStagingFolder(t *testing.T) {
	l := lab.Shared(t)
	j := newJam(t, l, l.NewDriver(lab.DriverOptions{Habits: []string{"-stages-below"}}).NewVolume("data", lab.VolumeOptions{}))
	j.vol.Fail(lab.Unmap)
	j.Delete(j.pod)
	j.Eventually("the unmap to be tried", func() error {
		if !j.vol.Began(lab.Unmap) {
			return errors.New("it has not been")
		}
		return nil
	})
	if v := j.see(api.PhaseUnstage, api.CauseDriverFailing); v.Command != "" {
		t.Errorf("the command is %s", v.Command)
	}
	j.vol.Heal(lab.Unmap)
	j.waitReleased()
}

func TestHabitOfNamingDeviceNodes(t *testing.T) {
	l := lab.Shared(t)
	j := newJam(t, l, l.NewDriver(lab.DriverOptions{Habits: []string{"-own-nodes"}}).NewVolume("data", lab.VolumeOptions{Block: true}))
	if v := volumeWhy(t, l, j.vol.PV); v.Cause != "" {
		t.Errorf("a healthy volume has the cause %s: %q", v.Cause, v.Evidence)
	}
	holder := j.start(`exec sleep 9999 <"$1"`, j.published())
	v := j.deleteAndSee(api.PhaseUnpublish, api.CauseProcessHolder)
	j.wantHolder(v, holder.PID)
	j.applyRemedy(v)
}

func TestHabitOfNotAttachingWithTheStagingMetadataLost(t *testing.T) {
	l := lab.Shared(t)
	j := newJam(t, l, l.NewDriver(lab.DriverOptions{NoAttach: true}).NewVolume("data", lab.VolumeOptions{}))
	j.Run("rm", path.Dir(j.vol.StagePath())+"/vol_data.json")
	v := j.deleteAndSee(api.PhaseUnstage, api.CauseKubeletForgot)
	j.Run("bash", "-c", v.Command)
	waitVolumeGone(l, j.vol.PV)
	j.Run("losetup", "--detach", j.vol.Device())
}

func TestMountInsideAnEmptyDirKeepsItsPod(t *testing.T) {
	for name, medium := range map[string]corev1.StorageMedium{"on disk": "", "in memory": corev1.StorageMediumMemory} {
		t.Run(name, func(t *testing.T) {
			l := lab.Shared(t)
			pod := l.StartPod("app", "", lab.WithVolume("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}))
			l.Sh(`mkdir "$1"; mount -t tmpfs inner "$1"`, lab.EmptyDirPath(pod, "scratch")+"/inner")
			l.Delete(pod)
			name := l.Namespace + "/app:scratch"
			waitVolume(l, name, "to be stuck", func(v api.Volume) bool { return v.Stuck && v.Cause == api.CauseNestedMount })
			l.WaitWarning("Pod", "app", "NestedMount")
			l.Run("bash", "-c", volumeWhy(t, l, l.Namespace+"/app").Command)
			l.WaitGone(pod)
			waitVolumeGone(l, name)
		})
	}
}

func TestVolumeThatStartsToMoveIsStuckNoMore(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	j := jamOn(t, l)
	holder := j.SitIn(j.published())
	j.Delete(j.pod)
	waitVolume(l, j.vol.PV, "to be stuck", func(v api.Volume) bool { return v.Stuck })
	j.Eventually("nodes to give the agent's cause", func() error {
		view := readCluster(t, l)
		named := func(w api.WaitingVolume) bool {
			return w.PersistentVolume == j.vol.PV && w.Cause == api.CauseProcessHolder
		}
		if !slices.ContainsFunc(view.Volumes, named) {
			return fmt.Errorf("it has %+v", view.Volumes)
		}
		return nil
	})
	holder.Kill()
	j.WaitReport("the volume to leave", func(r api.Report) error {
		v, err := volumeNamed(r, j.vol.PV)
		if err != nil {
			return nil //nolint:nilerr // It has left.
		}
		if v.Stuck && v.Cause != api.CauseProcessHolder {
			t.Fatalf("it is stuck anew: %+v", v)
		}
		return errors.New("it is in " + string(v.Phase))
	})
}

func TestLocalDataHoldsANodeUnlessAllowed(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	vol, _ := localVolume(t, l)
	l.Kubectl("cordon", l.NodeName)
	for flags, holds := range map[string]bool{
		"": true, "--hold-local-data": true, "--only-if-leaving --hold-local-data": true, "--allow-local-data": false, "--only-if-leaving": false,
	} {
		r := l.Plimsoll(append([]string{"wait-detached", "--node-name", l.NodeName, "--timeout=0"}, strings.Fields(flags)...)...)
		held, warned := r.Code == 1 && strings.Contains(r.Stdout, "LocalData"), r.Code == 0 && strings.Contains(r.Stderr, "Warning: "+vol.PV)
		if held != holds || warned == holds {
			t.Errorf("with %q: %s", flags, r)
		}
	}
	for _, node := range readCluster(t, l).Nodes {
		if slices.Contains(node.Blockers, api.Blocker{Reason: api.BlockerLocalData, Volume: vol.PV}) != (node.Name == l.NodeName) {
			t.Errorf("%s has the blockers %+v", node.Name, node.Blockers)
		}
	}
	// With the agent's own rights, the wait must still be able to end.
	ended := l.Launch("kubectl", "exec", "--namespace", lab.AgentNamespace, l.AgentPod().Name, "--", "plimsoll", "wait-detached", "--timeout=2m")
	l.Kubectl("delete", "pvc", vol.Claim)
	if r := ended(); r.Code != 0 {
		t.Errorf("with the claim gone: %s", r)
	}
}
