//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// jam is a running pod with one volume, which a test then keeps from being released.
type jam struct {
	*lab.Lab
	t   *testing.T
	vol lab.Volume
	pod *corev1.Pod
}

func newJam(t *testing.T, l *lab.Lab, vol lab.Volume, options ...lab.PodOption) jam {
	t.Helper()
	return jam{Lab: l, t: t, vol: vol, pod: l.StartPod("user-of-"+vol.Claim, "", append([]lab.PodOption{vol.Use}, options...)...)}
}

// jamOn starts a pod on a plain volume of the node's common driver.
func jamOn(t *testing.T, l *lab.Lab, options ...lab.PodOption) jam {
	t.Helper()
	return newJam(t, l, l.Driver().NewVolume("data", lab.VolumeOptions{}), options...)
}

func (j jam) published() string { return j.vol.PublishPath(j.pod) }

func volumeNamed(r api.Report, name string) (api.Volume, error) {
	if i := slices.IndexFunc(r.Volumes, func(v api.Volume) bool { return v.Name() == name }); i >= 0 {
		return r.Volumes[i], nil
	}
	return api.Volume{}, fmt.Errorf("the report has no volume %s", name)
}

// waitVolume waits until the report has a volume that passes check.
func waitVolume(l *lab.Lab, name, what string, check func(api.Volume) bool) (found api.Volume) {
	l.WaitReport(name+" "+what, func(r api.Report) (err error) {
		found, err = volumeNamed(r, name)
		if err == nil && !check(found) {
			entry, _ := json.Marshal(found)
			err = errors.New(string(entry))
		}
		return err
	})
	return found
}

func waitVolumeGone(l *lab.Lab, name string) {
	l.WaitReport(name+" to leave the report", func(r api.Report) error {
		if v, err := volumeNamed(r, name); err == nil {
			return fmt.Errorf("it is in %s: %s %q", v.Phase, v.Cause, v.Evidence)
		}
		return nil
	})
}

// volumeWhy runs `why -o json` behind a prefix, such as env.
func volumeWhy(t *testing.T, l *lab.Lab, name string, prefix ...string) (v api.Volume) {
	t.Helper()
	if err := json.Unmarshal([]byte(l.Run(append(prefix, lab.Binary(), "why", "-o", "json", name)...)), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

// see waits until the report gives the volume a cause, and checks that `why` gives it too, with the volume's names.
func (j jam) see(phase api.Phase, cause api.Cause) api.Volume {
	j.t.Helper()
	waitVolume(j.Lab, j.vol.PV, fmt.Sprintf("to be in %s for %s", phase, cause), func(v api.Volume) bool {
		return v.Phase == phase && v.Cause == cause && v.Claim != ""
	})
	var v api.Volume
	j.Eventually("why to agree", func() error {
		v = volumeWhy(j.t, j.Lab, j.Namespace+"/"+j.vol.Claim)
		if v.Cause != cause {
			return fmt.Errorf("it says %s: %q", v.Cause, v.Evidence)
		}
		return nil
	})
	if v.PersistentVolume != j.vol.PV || v.Namespace != j.Namespace || v.Claim != j.vol.Claim || v.Driver != j.vol.Driver {
		j.t.Errorf("why names %s, %s/%s and %s; want %s, %s/%s and %s",
			v.PersistentVolume, v.Namespace, v.Claim, v.Driver, j.vol.PV, j.Namespace, j.vol.Claim, j.vol.Driver)
	}
	if v.Remedy == "" || v.Risk == "" || len(v.Evidence) == 0 || len(v.Timeline) == 0 {
		j.t.Errorf("the answer lacks a remedy, a risk, evidence or a timeline: %+v", v)
	}
	wantFromTheDesk(j.Lab, "pvc/"+j.vol.Claim, cause)
	j.t.Logf("%s: %q\n%s\nkubelet: %s", v.Cause, v.Evidence, v.Command, v.KubeletError)
	return v
}

// deleteAndSee deletes the pod, which starts the release, and then calls see.
func (j jam) deleteAndSee(phase api.Phase, cause api.Cause) api.Volume {
	j.t.Helper()
	j.Delete(j.pod)
	return j.see(phase, cause)
}

// applyRemedy runs the command that the agent suggests, and waits for the volume to be released.
func (j jam) applyRemedy(v api.Volume) {
	j.t.Helper()
	if v.Command == "" {
		j.t.Fatalf("%s has no command", v.Cause)
	}
	j.Run("bash", "-c", v.Command)
	j.waitReleased()
}

func (j jam) waitReleased() {
	j.t.Helper()
	j.WaitGone(j.pod)
	j.vol.WaitReleased()
	waitVolumeGone(j.Lab, j.vol.PV)
}

func (j jam) wantHolder(v api.Volume, pid int) api.Holder {
	j.t.Helper()
	i := slices.IndexFunc(v.Holders, func(h api.Holder) bool { return h.PID == pid })
	if i < 0 {
		j.t.Fatalf("the holders are %+v; want PID %d", v.Holders, pid)
	}
	return v.Holders[i]
}

func (j jam) wantEvidence(v api.Volume, text string) {
	j.t.Helper()
	if !strings.Contains(strings.Join(v.Evidence, "\n"), text) {
		j.t.Errorf("the evidence is %q; want %q in it", v.Evidence, text)
	}
}

// start runs a script that ends with `exec sleep`, and waits until it has got that far.
func (j jam) start(script string, args ...string) lab.Process {
	j.t.Helper()
	p := j.Background(script, args...)
	j.waitProc(p, "comm", "sleep")
	return p
}

// waitProc waits until a file in a process's /proc folder contains want.
func (j jam) waitProc(p lab.Process, file, want string) {
	j.t.Helper()
	j.Eventually(fmt.Sprintf("%s of PID %d to be %s", file, p.PID, want), func() error {
		if got := j.Try("cat", fmt.Sprintf("/proc/%d/%s", p.PID, file)); !strings.Contains(got.Stdout, want) {
			return errors.New(got.String())
		}
		return nil
	})
}

// leak binds the volume at another path in a mount namespace of its own.
func (j jam) leak() lab.Process {
	j.t.Helper()
	return j.start(`exec unshare --mount --propagation slave sh -ec 'mount --bind "$0" "$1"; exec sleep 9999' "$1" "$2"`,
		j.published(), j.TempDir())
}
