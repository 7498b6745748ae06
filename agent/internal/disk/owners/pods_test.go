package owners

import (
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
)

func TestAPartThatIsTooSmallToListIsInThePodsSums(t *testing.T) {
	const configMaps, small, reserved = "/var/lib/kubelet/pods/a/volumes/kubernetes.io~configmap", 200 << 10, 24 << 10
	s := newScene(map[string]int64{emptyDirOf("a"): 1, configMaps: 0})
	s.Pods[0].Folders = append(s.Pods[0].Folders, podfolders.Folder{Path: configMaps, Kind: api.PartOther, Name: podfolders.OtherConfigMaps})
	s.snapshot.Areas[s.area(configMaps)].Bytes = small
	s.snapshot.Areas[s.area(emptyDirOf("a"))].ReservedBytes = reserved
	s.snapshot.Used.Bytes += small + reserved

	pods, ledger := s.views()
	pod := pods[0]
	if len(pod.Parts) != 1 {
		t.Errorf("only the emptyDir should be listed of %+v", pod.Parts)
	}
	if want := int64(mebibyte + small + reserved); *pod.UsedBytes != want || ledger.Owners[0].UsedBytes != want {
		t.Errorf("the pod uses %d bytes, and %d in the ledger, want %d", *pod.UsedBytes, ledger.Owners[0].UsedBytes, want)
	}
	if want := int64(mebibyte + small); *pod.LimitUsedBytes != want {
		t.Errorf("%d bytes count against its limit, want %d", *pod.LimitUsedBytes, want)
	}
	if unowned := *s.usage.Filesystems[0].UnownedBytes; unowned != 0 {
		t.Errorf("%d of its bytes are also unowned", unowned)
	}
}
