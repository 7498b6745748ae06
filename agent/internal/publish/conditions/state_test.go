package conditions

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
)

// scene is a healthy node whose facts a test changes, and a clock that it moves.
type scene struct {
	node    source.Facts
	volumes []api.Volume
	disks   []api.Disk
	state   State
}

func newScene() *scene {
	return &scene{node: source.Facts{
		Now: time.Now(), Cluster: &kube.View{}, Kubelet: kubelet.State{Health: kubelet.HealthAlive},
		Filesystems: []api.Filesystem{
			{Mountpoint: "/", Roles: []api.Role{api.RoleNode}, State: api.StateFresh, CapacityBytes: new(int64(1000)), AvailableBytes: new(int64(500)), LineBytes: new(int64(100))},
			{Mountpoint: "/mnt/\x1b[2J", DeviceNumber: "0:9", State: api.StateFresh},
		},
	}}
}

func (s *scene) nodefs() *api.Filesystem { return &s.node.Filesystems[0] }

func (s *scene) run(span time.Duration) {
	for end := s.node.Now.Add(span); s.node.Now.Before(end); s.node.Now = s.node.Now.Add(100 * time.Millisecond) {
		s.state = s.state.Next(s.node, &api.Report{Volumes: s.volumes, Disks: s.disks})
	}
}

func (s *scene) get(kind api.ConditionType) api.Condition {
	list := s.state.Conditions()
	return list[slices.IndexFunc(list, func(c api.Condition) bool { return c.Type == kind })]
}

func (s *scene) raised() string {
	var list []string
	for _, c := range s.state.Conditions() {
		if c.Status == api.StatusTrue {
			list = append(list, string(c.Type)+"/"+c.Reason)
		}
	}
	return strings.Join(list, " ")
}

func TestEachProblemRaisesItsOwnConditionAndClears(t *testing.T) {
	for want, spoil := range map[string]func(*scene){
		"FilesystemNearlyFull/BytesLow":                                            func(s *scene) { s.nodefs().AvailableBytes = new(int64(149)) },
		"FilesystemNearlyFull/InodesLow":                                           func(s *scene) { s.nodefs().Inodes, s.nodefs().InodesFree = new(int64(100)), new(int64(4)) },
		"FilesystemNearlyFull/FillingFast":                                         func(s *scene) { s.nodefs().SustainedBytesPerSecond, s.nodefs().ForecastSeconds = new(7.0), new(57.0) },
		"FilesystemFaulted/FilesystemFailed":                                       func(s *scene) { s.nodefs().Fault = "shut down" },
		"FilesystemStatsStale/NoFreshSample":                                       func(s *scene) { s.nodefs().State = api.StateStale },
		"FilesystemUnresponsive/FilesystemHung FilesystemStatsStale/NoFreshSample": func(s *scene) { s.nodefs().State = api.StateHung },
		// A file server's fault must not say that this machine is broken.
		"FilesystemStatsStale/NoFreshSample VolumeUnresponsive/MountHung": func(s *scene) { s.nodefs().State, s.nodefs().Remote = api.StateHung, true },
		"VolumeUnresponsive/MountHung":                                    func(s *scene) { s.node.Filesystems[1].State = api.StateHung },
		"VolumeUnresponsive/MountFaulted":                                 func(s *scene) { s.node.Filesystems[1].Fault = "shut down" },
		"VolumeUnmountStuck/Frozen": func(s *scene) {
			s.volumes = []api.Volume{
				{Stuck: true, Since: s.node.Now},
				{Stuck: true, Since: s.node.Now.Add(-time.Hour), Finding: api.Finding{Cause: api.CauseFrozen}},
			}
		},
		"KubeletUnresponsive/KubeletFrozen": func(s *scene) { s.node.Kubelet.Health = kubelet.HealthFrozen },
	} {
		s := newScene()
		s.run(time.Second)
		spoil(s)
		if s.run(diskHangLimit + time.Second); s.raised() != want {
			t.Errorf("raised %q, want %q", s.raised(), want)
		}
		for _, c := range s.state.Conditions() {
			if strings.Contains(c.Message, "\x1b") {
				t.Errorf("%s has an escape code in %q", c.Type, c.Message)
			}
		}
		well := newScene()
		s.node.Filesystems, s.node.Kubelet, s.volumes = well.node.Filesystems, well.node.Kubelet, nil
		if s.run(time.Minute); s.raised() != "" {
			t.Errorf("after %q was mended: %q", want, s.raised())
		}
	}
}

func TestAValueThatHoversKeepsTheStatus(t *testing.T) {
	s := newScene()
	s.nodefs().AvailableBytes = new(int64(149))
	s.run(5 * time.Second)
	first := s.get(api.FilesystemNearlyFull)
	for _, free := range []int64{151, 148, 165, 120, 169} {
		s.nodefs().AvailableBytes = new(free)
		s.run(time.Minute)
		if c := s.get(api.FilesystemNearlyFull); c.Status != api.StatusTrue || c.Since != first.Since {
			t.Fatalf("at %d free, %+v became %+v", free, first, s.get(api.FilesystemNearlyFull))
		}
	}
}

func TestABlipRaisesNothing(t *testing.T) {
	s := newScene()
	for range 20 {
		s.nodefs().State = api.StateHung
		s.run(time.Second)
		if s.raised() != "" {
			t.Fatal(s.raised())
		}
		s.nodefs().State = api.StateFresh
		s.run(time.Second)
	}
}

func TestARestartKeepsALastingProblemAndEndsOneThatIsOver(t *testing.T) {
	first := metav1.NewTime(time.Now().Add(-time.Hour))
	s := newScene()
	s.run(time.Second)
	s.node.Cluster = &kube.View{Node: &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: "VolumeUnresponsive", Status: corev1.ConditionTrue, Reason: "MountHung", LastTransitionTime: first},
		{Type: "FilesystemFaulted", Status: corev1.ConditionTrue, Reason: "FilesystemFailed", LastTransitionTime: first},
	}}}}
	s.run(12 * time.Second)
	s.node.Filesystems[1].State = api.StateHung
	s.run(time.Minute)
	if c := s.get(api.VolumeUnresponsive); s.raised() != "VolumeUnresponsive/MountHung" || !c.Since.Equal(first.Time) {
		t.Errorf("raised %q since %v", s.raised(), c.Since)
	}
}
