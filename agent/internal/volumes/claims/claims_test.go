package claims

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/stats"
)

const published = "/k/pods/uid/volumes/kubernetes.io~csi/pv-1/mount"

// scene is a running pod with a claim of 1,000 bytes, half of them free.
type scene struct {
	fs     api.Filesystem
	mounts []stats.Mount
	pod    *corev1.Pod
	// byDesign is what the API server says of the claim, and warnings what the report last had.
	byDesign atomic.Bool
	warnings []api.Warning
}

func (s *scene) has(free int64, forecast time.Duration) {
	s.fs.AvailableBytes, s.fs.ForecastSeconds = &free, nil
	if forecast > 0 || free == 0 {
		s.fs.ForecastSeconds = new(forecast.Seconds())
	}
}

// eventsOver runs a scene, which script changes at each tick, and returns the reasons of the Events on the claim.
func eventsOver(t *testing.T, span, tick time.Duration, script func(s *scene, second int)) (reasons []string) {
	synctest.Test(t, func(t *testing.T) {
		w := New(nil, func(e kube.Event) {
			if e.Object.Kind == "PersistentVolumeClaim" {
				reasons = append(reasons, e.Reason)
			}
		})
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "uid"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
		pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		volume := api.Volume{PersistentVolume: "pv-1", Namespace: "shop", Claim: "data", Driver: "disk.test", Handle: "h", DeviceNumber: "8:16", Phase: api.PhaseInUse}
		volume.Mountpoints = []string{published}
		s := &scene{fs: api.Filesystem{DeviceNumber: "8:16", State: api.StateFresh, CapacityBytes: new(int64(1000))}, mounts: []stats.Mount{
			{ID: 1, Device: 1, Root: "/", Point: "/", FSType: "ext4"},
			{ID: 2, Parent: 1, Device: 2, Root: "/", Point: kubelet.StagingPath("/k", "disk.test", "h"), FSType: "ext4"},
			{ID: 3, Parent: 1, Device: 2, Root: "/", Point: published, FSType: "ext4"},
		}}
		s.pod = pod
		w.details = lookup.New(lookup.Options[kube.Claim, details]{
			Timeout: time.Second,
			Fetch: func(context.Context, kube.Claim) (details, error) {
				return details{fullByDesign: s.byDesign.Load()}, nil
			},
		})
		go w.Run(t.Context())
		s.has(500, 0)
		for start := time.Now(); time.Since(start) < span; time.Sleep(tick) {
			script(s, int(time.Since(start).Seconds()))
			node := source.Facts{Now: time.Now(), Mounts: stats.NewTable(s.mounts, time.Now()), Cluster: &kube.View{Pods: map[types.UID]*corev1.Pod{"uid": pod}}}
			node.Kubelet.Root = "/k"
			s.warnings = w.Update(node, &api.Report{Volumes: []api.Volume{volume}, Filesystems: []api.Filesystem{s.fs}})[0].Warnings
		}
	})
	return reasons
}

func TestWhatAClaimsOwnerIsTold(t *testing.T) {
	for name, c := range map[string]struct {
		script func(s *scene, second int)
		want   []string
	}{
		"healthy":                        {func(*scene, int) {}, nil},
		"full by design":                 {func(s *scene, _ int) { s.has(0, 0); s.byDesign.Store(true) }, nil},
		"full before the agent started":  {func(s *scene, _ int) { s.has(0, 0) }, []string{"ClaimFull"}},
		"full, and mounted read-only":    {func(s *scene, _ int) { s.has(0, 0); s.mounts[2].Options = "ro,relatime" }, nil},
		"full, and only read by its pod": {func(s *scene, _ int) { s.has(0, 0); s.pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true }, nil},
		"nearly full and at rest":        {func(s *scene, _ int) { s.has(20, 0) }, nil},
		"mostly empty, with hours left":  {func(s *scene, _ int) { s.has(900, 3*time.Hour) }, nil},
		"nearly full, with hours left":   {func(s *scene, _ int) { s.has(100, 3*time.Hour) }, []string{"ClaimFilling"}},
		"a moment's burst now and then":  {func(s *scene, second int) { s.has(500, time.Duration(max(2-second%20, 0))*time.Minute) }, nil},
		"a forecast that comes and goes": {func(s *scene, second int) { s.has(100, time.Duration(second/100%2)*time.Minute) }, []string{"ClaimFilling"}},
		"filled at one stroke":           {func(s *scene, second int) { s.has(int64(max(500-500*second, 0)), 0) }, []string{"ClaimFull"}},
		"out of inodes": {func(s *scene, second int) {
			s.fs.Inodes, s.fs.InodesFree = new(int64(100)), new(int64(max(100-second, 0)))
		}, []string{"ClaimFull"}},
		"read-only after an error":  {func(s *scene, _ int) { s.fs.FaultKind = api.FaultReadOnly }, []string{"ClaimReadOnly"}},
		"a stale handle":            {func(s *scene, _ int) { s.fs.FaultKind = api.FaultStaleHandle }, []string{"ClaimStale"}},
		"staged anew under its pod": {func(s *scene, _ int) { s.mounts[1].Device = 3 }, []string{"ClaimStale"}},
		"a folder of the node, by design": {func(s *scene, _ int) {
			s.mounts[1], s.mounts[2].Device, s.mounts[2].Root = s.mounts[0], 1, "/var/lib/volumes/h"
		}, nil},
	} {
		if got := eventsOver(t, 50*time.Minute, time.Second, c.script); !slices.Equal(got, c.want) {
			t.Errorf("%s: the Events are %v, want %v", name, got, c.want)
		}
	}
}

func TestAWarningNeedsNoFrequentTicks(t *testing.T) {
	got := eventsOver(t, 20*time.Second, 3*time.Second, func(s *scene, _ int) { s.has(100, time.Minute) })
	if !slices.Equal(got, []string{"ClaimFilling"}) {
		t.Errorf("the Events are %v", got)
	}
}

func TestAFullClaimWarnsUntilItIsKnownToHaveRoomOrIsAnnotated(t *testing.T) {
	const hour, settle = 3600, 180
	steps := []struct {
		name   string
		change func(*scene)
		warns  bool
	}{
		{"it is full", func(s *scene) { s.has(0, 0) }, true},
		{"its samples have stopped", func(s *scene) { s.fs.State = api.StateStale }, true},
		{"it is annotated", func(s *scene) { s.fs.State = api.StateFresh; s.byDesign.Store(true) }, false},
		{"the annotation has gone", func(s *scene) { s.byDesign.Store(false) }, true},
		{"it has room", func(s *scene) { s.has(300, 0) }, false},
	}
	var wrong []string
	eventsOver(t, time.Duration(len(steps))*time.Hour, time.Second, func(s *scene, second int) {
		step := steps[second/hour]
		step.change(s)
		if second%hour > settle && (len(s.warnings) > 0) != step.warns {
			wrong = append(wrong, step.name)
		}
	})
	if len(wrong) > 0 {
		t.Errorf("the warning is wrong while %q", slices.Compact(wrong))
	}
}

func TestAFolderThatIsFillingSoonHasItsNewCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := New(nil, func(kube.Event) {}), time.Now()
		w.details = lookup.New(lookup.Options[kube.Claim, details]{
			Timeout: time.Second,
			Fetch: func(context.Context, kube.Claim) (details, error) {
				if time.Since(began) < 10*time.Second {
					return details{capacity: new(int64(1000))}, nil
				}
				return details{capacity: new(int64(2000))}, nil
			},
		})
		go w.Run(t.Context())
		report := &api.Report{Disks: []api.Disk{{DeviceNumber: "8:1", Owners: []api.Owner{
			{Kind: api.OwnerClaim, Detail: api.ClaimDetail + "pv", Name: "shop/data", Pods: []string{"shop/db"}, Time: began, UsedBytes: 600},
		}}}}
		var folder *api.ClaimFolder
		for ; time.Since(began) < 90*time.Second; time.Sleep(time.Second) {
			folder = w.folderOf(api.Volume{Namespace: "shop", Claim: "data", DeviceNumber: "8:1"}, report)
		}
		if *folder.CapacityBytes != 2000 {
			t.Errorf("its capacity is %d", *folder.CapacityBytes)
		}
	})
}
