// Package arrivals provokes each cause of a volume that does not arrive, under a real kubelet. The end-to-end tests check
// the answers and cure them, and the benchmark times them.
package arrivals

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// Case is one way for a volume not to arrive.
type Case struct {
	Name  string
	Phase api.Phase
	Cause api.Cause
	// Evidence is a phrase that the answer's evidence must have.
	Evidence string
	Provoke  func(*testing.T, *lab.Lab) Stall
}

// Stall is a pod that waits.
type Stall struct {
	Pod *corev1.Pod
	// Still reports, without asking the agent, whether the arrival has come to where it stays.
	Still func() bool
	// Cure does what the answer's remedy says, and returns the pod that must then run.
	Cure func(api.Volume) *corev1.Pod
}

// Cases has every cause.
var Cases = []Case{
	{"the back end refuses", api.PhaseAttach, api.CauseAttachFailing, "switched to fail", faulty(lab.Attach, lab.Faults.Fail)},
	{"the back end never answers", api.PhaseAttach, api.CauseAttachFailing, "neither success nor an error", faulty(lab.Attach, lab.Faults.Hang)},
	{"no slot is left", api.PhaseAttach, api.CauseAttachFailing, "no slot left: 1 of 1", noSlot},
	{"another node has it", api.PhaseAttach, api.CauseAttachedElsewhere, "The node lab-node-", elsewhere},
	{"the driver is not running", api.PhaseAttach, api.CauseDriverAbsent, "No live socket", noDriver},
	{"the device never appears", api.PhaseStage, api.CauseDeviceMissing, "has not found its disk", noDevice},
	{"the stage fails", api.PhaseStage, api.CauseMountFailing, "switched to fail", faulty(lab.Stage, lab.Faults.Fail)},
	{"mkfs is running", api.PhaseStage, api.CauseMountFailing, "mkfs.ext4 (PID", slowMkfs},
	{"the publish hangs", api.PhasePublish, api.CauseMountFailing, "NodePublishVolume has begun", faulty(lab.Publish, lab.Faults.Hang)},
	{"many files get an fsGroup", api.PhasePublish, api.CauseOwnershipChange, "% of the way", manyFiles},
	{"two volumes have one handle", api.PhasePublish, api.CauseSharedHandle, "both have the handle", oneHandle},
	{"a Secret does not exist", api.PhasePublish, api.CauseSourceMissing, `secret "absent" not found`, noSource("secret", "generic")},
	{"a ConfigMap does not exist", api.PhasePublish, api.CauseSourceMissing, `configmap "absent" not found`, noSource("configmap")},
	{"the filesystem does not grow", api.PhaseResize, api.CauseResizeStuck, "has grown to 400Mi", noGrowth},
}

// waits creates a pod, whose arrival stands still once still says so.
func waits(l *lab.Lab, still func() bool, cure func(api.Volume), options ...lab.PodOption) Stall {
	pod := l.Create(l.NewPod("waits", "", options...))
	return Stall{pod, still, func(v api.Volume) *corev1.Pod { cure(v); return pod }}
}

func began(vol lab.Volume, call lab.Call) func() bool { return func() bool { return vol.Began(call) } }

func atOnce() bool { return true }

func faulty(call lab.Call, fault func(lab.Faults, lab.Call)) func(*testing.T, *lab.Lab) Stall {
	return func(_ *testing.T, l *lab.Lab) Stall {
		vol := l.Driver().NewVolume("data", lab.VolumeOptions{})
		fault(vol.Faults, call)
		return waits(l, began(vol, call), func(api.Volume) { vol.Heal(call) }, vol.Use)
	}
}

func noSlot(_ *testing.T, l *lab.Lab) Stall {
	driver := l.NewDriver(lab.DriverOptions{Habits: []string{"-slots=1"}})
	first, vol := driver.NewVolume("first", lab.VolumeOptions{}), driver.NewVolume("data", lab.VolumeOptions{})
	other := l.StartPod("first", "", first.Use)
	vol.Fail(lab.Attach)
	// The scheduler would know better.
	placed := func(pod *corev1.Pod) { pod.Spec.NodeName = l.NodeName }
	return waits(l, began(vol, lab.Attach), func(api.Volume) {
		l.Delete(other)
		first.WaitReleased()
		vol.Heal(lab.Attach)
	}, vol.Use, placed)
}

func elsewhere(t *testing.T, l *lab.Lab) Stall {
	driver, second := l.NewDriver(lab.DriverOptions{}), l.AddNode(t, lab.Options{NoAgent: true, Kubelet: "nodeStatusUpdateFrequency: 2s"})
	driver.RunOn(second, lab.DriverOptions{})
	vol := driver.NewVolume("data", lab.VolumeOptions{})
	second.Namespace = l.Namespace
	holder := second.StartPod("holder", "", vol.Use)
	return waits(l, atOnce, func(api.Volume) { l.Delete(holder) }, vol.Use)
}

func noDriver(_ *testing.T, l *lab.Lab) Stall {
	driver := l.NewDriver(lab.DriverOptions{})
	vol := driver.NewVolume("data", lab.VolumeOptions{})
	driver.Kill()
	return waits(l, atOnce, func(api.Volume) { driver.Start() }, vol.Use)
}

func noDevice(_ *testing.T, l *lab.Lab) Stall {
	vol := l.Driver().NewVolume("data", lab.VolumeOptions{})
	vol.Skip(lab.Attach)
	return waits(l, began(vol, lab.Stage), func(v api.Volume) {
		vol.Heal(lab.Attach)
		l.Sh(v.Command)
	}, vol.Use)
}

// slowMkfs has a real mkfs wait on a pipe for its list of bad blocks.
func slowMkfs(_ *testing.T, l *lab.Lab) Stall {
	vol, pipe := l.Driver().NewVolume("data", lab.VolumeOptions{}), l.TempDir()+"/pipe"
	vol.Hang(lab.Stage)
	l.Run("mkfifo", pipe)
	l.Background(`until device=$(losetup -nO NAME -j "$1") && [ "$device" ]; do sleep 0.1; done; mkfs.ext4 -q -l "$2" $device; rm "$2"`, vol.Image, pipe)
	return waits(l, began(vol, lab.Stage), func(api.Volume) {
		l.Sh(`: >"$1"; while [ -e "$1" ]; do sleep 0.1; done`, pipe)
		vol.Heal(lab.Stage)
	}, vol.Use)
}

func manyFiles(_ *testing.T, l *lab.Lab) Stall {
	vol := l.Driver().NewVolume("data", lab.VolumeOptions{FSType: "ext4", Size: 8 << 30})
	writer := l.StartPod("writer", "", vol.Use)
	l.MakeFiles(vol.PublishPath(writer), 300)
	l.Delete(writer)
	vol.WaitReleased()
	stall := waits(l, nil, func(api.Volume) {}, vol.Use, lab.WithFSGroup(2000))
	stall.Still = exists(l, vol.PublishPath(stall.Pod))
	return stall
}

func exists(l *lab.Lab, file string) func() bool {
	return func() bool {
		entries, _ := os.ReadDir(l.Path(path.Dir(file)))
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == path.Base(file) })
	}
}

func oneHandle(_ *testing.T, l *lab.Lab) Stall {
	first := l.Driver().NewVolume("first", lab.VolumeOptions{})
	second := l.Driver().NewVolume("second", lab.VolumeOptions{Handle: first.Handle})
	pod := l.Create(l.NewPod("waits", "", first.Use, second.Use))
	return Stall{pod, began(first, lab.Publish), func(api.Volume) *corev1.Pod {
		l.Delete(pod)
		l.WaitGone(pod)
		return l.Create(l.NewPod("waits", "", first.Use, l.Driver().NewVolume("own", lab.VolumeOptions{}).Use))
	}}
}

// noSource takes the words by which kubectl creates the object.
func noSource(kind ...string) func(*testing.T, *lab.Lab) Stall {
	return func(_ *testing.T, l *lab.Lab) Stall {
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}
		if kind[0] == "configmap" {
			source = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "absent"}}}
		}
		return waits(l, atOnce, func(api.Volume) { l.Sh("kubectl create -n $1 "+strings.Join(kind, " ")+" absent", l.Namespace) }, lab.WithVolume("files", source))
	}
}

func noGrowth(_ *testing.T, l *lab.Lab) Stall {
	vol := l.Driver().NewVolume("data", lab.VolumeOptions{FSType: "xfs", Size: 300 << 20, Expandable: true})
	vol.Fail(lab.Expand)
	pod := l.StartPod("waits", "", vol.Use)
	vol.Grow(pod, 400<<20)
	return Stall{pod, atOnce, func(v api.Volume) *corev1.Pod {
		l.Sh(v.Command)
		l.InPod(pod, `test $(($(stat -f -c '%b * %S' /data) >> 20)) -gt 300`)
		// The claim keeps its error until the driver's own call succeeds.
		vol.Heal(lab.Expand)
		return pod
	}}
}

// Find returns the arrival of the stall's pod that has the case's answer, or an error that says what the report has instead.
func (c Case) Find(r api.Report, stall Stall) (api.Volume, error) {
	own := slices.DeleteFunc(slices.Clone(r.Arrivals), func(v api.Volume) bool { return v.Pods[0] != stall.Pod.Namespace+"/"+stall.Pod.Name })
	if i := slices.IndexFunc(own, c.Matches); i >= 0 {
		return own[i], nil
	}
	return api.Volume{}, fmt.Errorf("the pod's arrivals are %+v", own)
}

// Matches reports whether an entry is the case's answer.
func (c Case) Matches(v api.Volume) bool {
	return v.Phase == c.Phase && v.Cause == c.Cause && strings.Contains(strings.Join(v.Evidence, "\n"), c.Evidence)
}
