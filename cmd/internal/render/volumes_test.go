package render

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

func TestWhyShowsTheTimelineTheCausesAndWholePaths(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.Local)
	long, since := "/"+strings.Repeat("long-path/", 9), now.Add(-200*time.Second)
	got := Why(api.Volume{
		PersistentVolume: "pv-1", Namespace: "shop", Claim: "data\x1b[2J", Pods: []string{"shop/db-0"}, Mountpoints: []string{long},
		Phase: api.PhaseUnstage, Since: since, Stuck: true, Examined: now.Add(-20 * time.Second),
		Timeline: []api.Step{{Phase: api.PhaseUnpublish, Time: since}, {Phase: api.PhaseUnstage, Time: since.Add(time.Second)}},
		Finding: api.Finding{
			Cause: api.CauseExtraMount, Evidence: []string{"Also mounted at " + long}, Remedy: "Unmount it.", Command: "umount " + long, Risk: "None.",
		},
		Others:       []api.Finding{{Cause: api.CauseDriverAbsent, Evidence: []string{"No socket."}, Remedy: "Run it.", Risk: "None."}},
		KubeletError: "100% busy", Unchecked: []string{"One process."},
	}, true, now, 80)
	want := strings.ReplaceAll(`pv-1 is stuck in Unstage, 3m20s after its release began.

Cause: ExtraMount
  Also mounted at
    LONG

  Remedy: Unmount it.

    umount LONG

  Risk: None.

Also: DriverAbsent
  No socket.

  Remedy: Run it.
  Risk: None.

The kubelet's last error
  100% busy

  Claim   shop/data\x1b[2J
  Pods    shop/db-0
  Mount   LONG

Timeline
  2030-01-02 03:00:45  Unpublish  3m20s ago
  2030-01-02 03:00:46  Unstage    3m19s ago

Not checked
  One process.

The agent looked 20s ago.
`, "LONG", long)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
