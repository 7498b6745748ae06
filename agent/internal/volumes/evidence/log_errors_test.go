package evidence

import (
	"strings"
	"testing"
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
