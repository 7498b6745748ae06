package history

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const gibibyte = 1 << 30

// night feeds a Recorder one made-up report a second.
type night struct {
	*Recorder
	now time.Time
	// hog is what the one growing pod has on a disk of 100 GiB.
	hog int64
	// build is another pod, which may have many files.
	build, buildFiles int64
	conditions        []api.Condition
	volumes           []api.Volume
}

func newNight(archive *Archive, now time.Time) *night {
	return &night{Recorder: NewRecorder(archive, slog.New(slog.DiscardHandler)), now: now}
}

func (n *night) pass(span time.Duration, growth int64) {
	for range span / time.Second {
		n.now, n.hog = n.now.Add(time.Second), n.hog+growth
		n.look(moment{&api.Report{
			Time: n.now, Conditions: n.conditions, Volumes: n.volumes,
			Pods: []api.Pod{{Namespace: "batch", Name: "hog", Workload: "Job/import"}},
			Filesystems: []api.Filesystem{{
				Mountpoint: "/data", DeviceNumber: "8:1", Roles: []api.Role{"nodefs"}, State: api.StateFresh,
				CapacityBytes: new(int64(100 * gibibyte)), AvailableBytes: new(50*gibibyte - n.hog - n.build),
				Inodes: new(int64(1000)), InodesFree: new(1000 - n.buildFiles),
			}},
			Disks: []api.Disk{{DeviceNumber: "8:1", Owners: []api.Owner{
				{Kind: api.OwnerPods, Name: "shop/large", UID: "1", UsedBytes: 50 * gibibyte},
				{Kind: api.OwnerPods, Name: "batch/hog", UID: "2", UsedBytes: n.hog},
				{Kind: api.OwnerPods, Name: "ci/build", UID: "3", UsedBytes: n.build, InodesUsed: n.buildFiles},
			}}},
		}, &kube.View{}}, false)
	}
}

func (n *night) nearlyFull(status api.ConditionStatus) {
	n.conditions = []api.Condition{{Type: api.FilesystemNearlyFull, Status: status, Since: n.now, Reason: "Filling"}}
}

func (n *night) only(t *testing.T) api.Incident {
	t.Helper()
	if list := n.List(); len(list) != 1 {
		t.Fatalf("the incidents are %+v", list)
	}
	incident, err := n.Incident(t.Context(), api.LastIncident)
	testenv.Must(t, err)
	return incident
}

func TestAnIncidentNamesWhoGrewBeforeItBegan(t *testing.T) {
	n := newNight(NewArchive(""), midnight)
	n.pass(time.Hour, 0)
	n.pass(40*time.Second, gibibyte)
	n.nearlyFull(api.StatusTrue)
	began := n.now
	n.pass(time.Minute, 0)
	n.hog = 0
	n.nearlyFull(api.StatusFalse)
	n.pass(10*time.Minute, 0)

	got := n.only(t)
	if want := "/data reached 90% full; batch/hog grew by 40"; !strings.HasPrefix(got.Summary, want) {
		t.Errorf("the summary is %q, want %q", got.Summary, want)
	}
	if !got.Began.Equal(began) || got.Ended.Sub(began) != 61*time.Second || got.Interrupted {
		t.Errorf("it lasted from %v to %v", got.Began, got.Ended)
	}
	if first := got.Details.Disks[0].Samples[0]; *first.AvailableBytes != 50*gibibyte {
		t.Errorf("the plot starts at %d bytes free, after the rise began", *first.AvailableBytes)
	}
}

func TestTroubleThatFlapsOrIsUnknownIsOneIncident(t *testing.T) {
	n := newNight(NewArchive(""), midnight)
	for range 20 {
		n.nearlyFull(api.StatusTrue)
		n.pass(10*time.Second, 1)
		n.nearlyFull(api.StatusFalse)
		n.pass(time.Minute, 0)
	}
	n.nearlyFull(api.StatusTrue)
	n.pass(time.Second, 0)
	n.nearlyFull(api.StatusUnknown)
	n.pass(10*time.Minute, 0)
	if got := n.only(t); !got.Ended.IsZero() || len(got.Details.Disks[0].Samples) > maxSamples {
		t.Errorf("it ended at %v, with %d samples", got.Ended, len(got.Details.Disks[0].Samples))
	}
}

func TestANewAgentGoesOnWithAnIncident(t *testing.T) {
	archive := NewArchive("")
	first := newNight(archive, midnight)
	first.volumes = []api.Volume{{Namespace: "shop", Claim: "db", Stuck: true, Phase: api.PhaseUnpublish, Finding: api.Finding{Cause: api.CauseProcessHolder}}}
	first.pass(time.Minute, 0)

	second := newNight(archive, first.now.Add(5*time.Minute))
	second.resume(t.Context(), second.now)
	second.pass(time.Second, 0)
	if got := second.only(t); !got.Interrupted || !got.Ended.IsZero() {
		t.Errorf("an end that nobody saw is given as %v", got.Ended)
	}
	second.volumes = first.volumes
	second.pass(time.Second, 0)
	if got := second.only(t); got.Interrupted || got.Summary != "shop/db would not leave: ProcessHolder" {
		t.Errorf("the incident is %+v", got)
	}
}

func TestReleasedRecordsBecomeAnIncidentOnce(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS("../../../test/compat/testdata/0a032ea/stored/run")))
	earlier, err := store.Open(dir)
	testenv.Must(t, err)
	archive := NewArchive("")
	for range 2 {
		n := newNight(archive, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
		n.importRecords(earlier, n.now)
		n.pass(time.Second, 0)
		got := n.only(t)
		if len(got.Details.Decisions) != 5 || got.Details.Decisions[0].Record == nil || got.PodsLost == 0 || got.Ended.IsZero() {
			t.Errorf("%q has %d decisions and %d lost pods", got.Summary, len(got.Details.Decisions), got.PodsLost)
		}
	}
}

func TestTheDiskThatRanShortIsNamedBeforeAFullerOne(t *testing.T) {
	n := newNight(NewArchive(""), midnight)
	disk := func(mountpoint string, available int64, forecast *float64) api.Filesystem {
		return api.Filesystem{
			Mountpoint: mountpoint, DeviceNumber: mountpoint, Roles: []api.Role{api.RoleNode}, State: api.StateFresh,
			CapacityBytes: new(int64(100)), AvailableBytes: &available, ForecastSeconds: forecast,
		}
	}
	n.nearlyFull(api.StatusTrue)
	n.look(moment{&api.Report{Time: midnight, Conditions: n.conditions, Filesystems: []api.Filesystem{disk("/still", 20, nil), disk("/filling", 40, new(60.0))}}, &kube.View{}}, false)
	if got := n.only(t); got.Summary != "/filling reached 60% full" || !got.LossesUnseen {
		t.Errorf("with no API server the incident is %+v", got)
	}
}

func TestAFaultKeepsItsNameWhileItsConditionClears(t *testing.T) {
	n := newNight(NewArchive(""), midnight)
	n.conditions = []api.Condition{{Type: api.VolumeUnresponsive, Status: api.StatusTrue}}
	n.look(moment{&api.Report{Time: midnight, Conditions: n.conditions, Filesystems: []api.Filesystem{{Mountpoint: "/nfs", State: api.StateHung}}}, &kube.View{}}, false)
	n.pass(10*time.Second, 0)
	if got := n.only(t); got.Summary != "a volume stopped answering: /nfs" {
		t.Errorf("the summary is %q", got.Summary)
	}
}

func TestTroubleAfterAQuietTimeIsANewIncident(t *testing.T) {
	archive := NewArchive("")
	first := newNight(archive, midnight)
	first.nearlyFull(api.StatusTrue)
	first.pass(time.Minute, 0)
	second := newNight(archive, first.now)
	second.resume(t.Context(), second.now)
	second.pass(5*time.Minute, 0)
	second.nearlyFull(api.StatusTrue)
	second.pass(time.Second, 0)
	second.conditions = append(second.conditions, api.Condition{Type: api.KubeletUnresponsive, Status: api.StatusTrue})
	second.pass(time.Second, 0)
	list := second.List()
	if got, err := second.Incident(t.Context(), "diskpressure"); len(list) != 3 || err != nil || got.ID != list[1].ID {
		t.Errorf("the newest pressure among %+v is %s: %v", list, got.ID, err)
	}
}

func TestWhatIsNotMeasuredYetIsNotBlamed(t *testing.T) {
	ledger := api.Disk{Measuring: true, Owners: []api.Owner{{Kind: api.OwnerUnaccounted, UsedBytes: gibibyte}}}
	if owners := new(trail).grown(ledger, nil); len(owners) > 0 {
		t.Errorf("the owners are %+v", owners)
	}
}

func TestGrowthIsCreditedOnceToAnOwnerWithTwoLines(t *testing.T) {
	for name, lines := range map[string][]api.Owner{
		"an image in two namespaces": {
			{Kind: api.OwnerImagesInUse, Name: "app:1", ID: "sha256:a"},
			{Kind: api.OwnerImagesUnused, Name: "app:latest", ID: "sha256:a"},
		},
		"two deleted files of one name": {
			{Kind: api.OwnerDeletedOpen, Name: "/var/log/app.log"},
			{Kind: api.OwnerDeletedOpen, Name: "/var/log/app.log"},
		},
	} {
		past, ledger := new(trail), api.Disk{Owners: lines}
		past.follow(ledger, midnight, false)
		lines[0].UsedBytes, lines[1].UsedBytes = 3*gibibyte, gibibyte
		past.follow(ledger, midnight.Add(time.Second), false)
		got := past.grown(ledger, nil)
		if len(got) != 1 || got[0].Name != lines[0].Name || got[0].GrewBytes != 4*gibibyte || *got[0].UsedBytes != 4*gibibyte {
			t.Errorf("%s: 4 GiB were written, and the owners are %+v", name, got)
		}
	}
}

func TestTroubleBetweenTwoLooksIsKept(t *testing.T) {
	n, node := newNight(NewArchive(""), midnight), source.Facts{Cluster: &kube.View{}}
	n.Update(node, &api.Report{Time: midnight, Volumes: []api.Volume{{PersistentVolume: "pv-1", Stuck: true}}})
	n.Update(node, &api.Report{Time: midnight.Add(100 * time.Millisecond)})
	n.catchUp(false)
	if got := n.only(t); got.Subject != "pv-1" || got.Ended.IsZero() {
		t.Errorf("the incident is %+v", got)
	}
}
