package evidence

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
)

func TestAnInlineVolumeDoesNotTakeTheErrorOfAnotherPodsVolumeOfItsName(t *testing.T) {
	log := kubeletLog{lines: []string{
		`Error: MountVolume.SetUp failed for volume "data" (UniqueName: "kubernetes.io/nfs/uid-a-data") pod "a" (UID: "uid-a") : timed out`,
		`Error: MountVolume.SetUp failed for volume "data" (UniqueName: "kubernetes.io/configmap/uid-b-data") pod "b" (UID: "uid-b") : not found`,
	}}
	if got := log.lastMountError(ArrivalTarget{Name: "data", Driver: "kubernetes.io/nfs", PodUID: "uid-a", IsInline: true}); !strings.HasSuffix(got, "timed out") {
		t.Errorf("the error is %q", got)
	}
}

// entryFor returns the kubelet's words for the outcome of one pod's step on a shared volume.
func entryFor(pod, outcome string) string {
	return outcome + ` for volume "pv" (UniqueName: "kubernetes.io/csi/d^h") pod "` + pod + `" (UID: "` + pod + `")`
}

func TestAnotherPodsSuccessDoesNotEndAPodsFailureToMount(t *testing.T) {
	failed, worked := entryFor("a", "MountVolume.SetUp failed"), entryFor("b", "MountVolume.SetUp succeeded")
	for name, c := range map[string]struct {
		lines []string
		want  string
	}{
		"another pod's success":       {[]string{failed, worked}, failed},
		"the same, in quotes":         {[]string{failed, strings.ReplaceAll(worked, `"`, `\"`)}, failed},
		"its own success":             {[]string{failed, entryFor("a", "MountVolume.SetUp succeeded"), worked}, ""},
		"a step for the whole volume": {[]string{entryFor("a", "MountVolume.MountDevice failed"), worked}, ""},
		"a third pod's old failure":   {[]string{entryFor("c", "MountVolume.SetUp failed"), worked}, ""},
	} {
		if got := (kubeletLog{lines: c.lines}).lastMountError(ArrivalTarget{Name: "pv", Driver: "d", Handle: "h", PodUID: "a"}); got != c.want {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}

func TestAnotherPodsSuccessDoesNotEndAPodsFailureToUnmount(t *testing.T) {
	failed := entryFor("a", "UnmountVolume.TearDown failed")
	log := kubeletLog{lines: []string{failed, entryFor("b", "UnmountVolume.TearDown succeeded")}}
	v := kubelet.Volume{PV: "pv", Driver: "d", Handle: "h", Publications: []kubelet.Publication{{PodUID: "a"}}}
	if got := log.lastError(v, []string{"a", "b"}); got != failed {
		t.Errorf("while the pod has the volume, the error is %q", got)
	}
	v.Publications = nil
	if got := log.lastError(v, []string{"a", "b"}); got != "" {
		t.Errorf("once the pod's folder has gone, the error is %q", got)
	}
}
