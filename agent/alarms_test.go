package agent_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/filesystems"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/conditions"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/claims"
	"github.com/plimsoll-io/plimsoll/internal/harness/traces"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	gibibyte = 1 << 30
	// bytesPerInode is mkfs.ext4's.
	bytesPerInode = 16 << 10
	never         = -1
)

// replay is a recorded workload on a node's disk or on a claim.
type replay struct {
	trace    traces.Trace
	isClaim  bool
	capacity int64
	// startPercent is how much of its bytes and inodes the disk has in use before the workload begins.
	startPercent int64
}

func (r replay) spaceAt(second int) stats.Space {
	bytes, inodes := r.trace.At(second)
	s := stats.Space{Time: time.Now(), CapacityBytes: r.capacity, Inodes: r.capacity / bytesPerInode}
	s.AvailableBytes = max(s.CapacityBytes*(100-r.startPercent)/100-bytes, 0)
	s.InodesFree = max(s.Inodes*(100-r.startPercent)/100-inodes, 0)
	return s
}

// lines are the kubelet's defaults for a node's disk.
func (r replay) lines(api.Filesystem) (bytes, inodes *int64) {
	if r.isClaim {
		return nil, nil
	}
	return new(r.capacity / 10), new(r.capacity / bytesPerInode / 20)
}

// firstAlarm plays some seconds, a tick at a time, through the forecast and the real condition or claim's warning. The alert
// PlimsollInodesRunningOut is imitated.
func (r replay) firstAlarm(t *testing.T, seconds, tick int) (second int) {
	second = never
	synctest.Test(t, func(t *testing.T) {
		var describer filesystems.Describer
		var state conditions.State
		watch := claims.New(nil, func(kube.Event) {})
		go watch.Run(t.Context())
		sample, layout := stats.Filesystem{State: stats.Fresh}, kubelet.Layout{Root: "/k", Images: "/i", RuntimeState: "/run"}
		if !r.isClaim {
			sample.Folders = []string{layout.Root}
		}
		inodesWereFineAt := 0
		for at := 0; at < seconds && second == never; at += tick {
			sample.Space = r.spaceAt(at)
			node := source.Facts{Now: time.Now(), Cluster: &kube.View{}, Filesystems: describer.Describe([]stats.Filesystem{sample}, layout, r.lines)}
			report := &api.Report{Filesystems: node.Filesystems}
			if fs := node.Filesystems[0]; ptr.Deref(fs.ForecastSeconds, math.Inf(1)) >= 86400 || float64(*fs.InodesFree) >= 0.4*float64(*fs.Inodes) {
				inodesWereFineAt = at
			}
			if r.isClaim {
				report.Volumes = []api.Volume{{Claim: "data", Phase: api.PhaseInUse, DeviceNumber: node.Filesystems[0].DeviceNumber}}
				if len(watch.Update(node, report)[0].Warnings) > 0 {
					second = at
				}
			} else if state = state.Next(node, report); isNearlyFull(state) || at-inodesWereFineAt > 600 {
				second = at
			}
			time.Sleep(time.Duration(tick) * time.Second)
		}
	})
	return second
}

func isNearlyFull(state conditions.State) bool {
	for _, c := range state.Conditions() {
		if c.Type == api.FilesystemNearlyFull {
			return c.Status == api.StatusTrue
		}
	}
	return false
}

func TestAlarmsOnRecordedWorkloads(t *testing.T) {
	const hour = 3600
	for name, c := range map[string]struct {
		replay
		alarms bool
	}{
		"PostgreSQL loads half of its claim":        {replay{traces.Named(t, "postgres"), true, 5 * gibibyte / 4, 0}, false},
		"and then its WAL is kept for ever":         {replay{traces.Named(t, "postgres-leak"), true, 5 * gibibyte / 4, 0}, true},
		"30,000 files are unpacked on a small disk": {replay{traces.Named(t, "unpack"), false, 2 * gibibyte, 24}, false},
		"and never removed":                         {replay{traces.Named(t, "unpack-leak"), false, 2 * gibibyte, 24}, true},
	} {
		if second := c.firstAlarm(t, hour, 1); (second != never) != c.alarms {
			t.Errorf("%s: the first alarm is at %d s", name, second)
		}
	}
}
