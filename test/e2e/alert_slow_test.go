//go:build e2e && soak

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// These make the situations of the alerts that no other test makes.

func TestSlowAlertOnStaleNumbers(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	logs := l.FUSE("/var/log/pods")
	logs.Hang()
	t.Cleanup(logs.Release)
	l.WaitCondition(api.FilesystemStatsStale, api.StatusTrue)
	followAlert(t, l, "PlimsollStatsStale", alertLabels{"node": l.NodeName}, "FilesystemStatsStale True", "/var/log/pods")
}

func TestSlowAlertOnInodes(t *testing.T) {
	l := lab.Separate(t, lab.Options{Mkfs: "-N 30000"})
	l.StartPod("large", "fallocate -l 209715200 /d/a", lab.WithEmptyDir("d"))
	// The forecast believes a steady leak once it has used two thirds of the room. This one stops short of the eviction line.
	l.StartPod("sessions", "cd /d; for i in $(seq 0 99); do seq $((i * 250 + 1)) $((i * 250 + 250)) | xargs touch; sleep 1; done", lab.WithEmptyDir("d"))
	testenv.Within(t, 2*testenv.Patience, "the loss of inodes to be forecast", func() error {
		for _, fs := range l.Report().Filesystems {
			if fs.HasRole(api.RoleNode) && ptr.Deref(fs.ForecastSeconds, 0) > 0 && float64(*fs.InodesFree) < 0.4*float64(*fs.Inodes) {
				return nil
			}
		}
		return fmt.Errorf("the filesystems are %+v", l.Report().Filesystems)
	})
	// The pod with the inodes comes first, though the other has more bytes.
	page := followAlert(t, l, "PlimsollInodesRunningOut", alertLabels{"node": l.NodeName}, "/sessions", "/large")
	if strings.Index(page, "/sessions") > strings.Index(page, "/large") {
		t.Error(page)
	}
}
