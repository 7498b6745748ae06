package podfolders

import (
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

func TestAFailedListingLosesNoPod(t *testing.T) {
	root := testenv.WriteTree(t, map[string]string{"k/pods/" + dbUID + "/" + emptyDirs + "/cache/file": ""})
	finder := New(stats.Host{Root: root}, &kubelet.Cgroups{}, slog.New(slog.DiscardHandler), func() {})
	in := Input{Mounts: stats.NewTable(stats.ParseMounts([]byte("1 0 8:0 / / rw - ext4 /dev/sda rw\n")), time.Time{}), Layout: kubelet.Layout{Root: "/k"}}
	wantPods := func(when string, want int) {
		t.Helper()
		if pods := finder.Search(in); len(pods) != want || want > 0 && len(pods[0].Folders) != 2 {
			t.Errorf("%s, the pods are %+v; want %d, with a folder and an emptyDir", when, pods, want)
		}
	}
	wantPods("at first", 1)

	// A link to itself makes each listing fail, for root too.
	if err := errors.Join(os.RemoveAll(root+"/k"), os.Symlink("k", root+"/k")); err != nil {
		t.Fatal(err)
	}
	wantPods("when the listing fails", 1)
	wantPods("when it fails again", 1)

	if err := os.Remove(root + "/k"); err != nil {
		t.Fatal(err)
	}
	wantPods("once the folder is gone", 0)
}
