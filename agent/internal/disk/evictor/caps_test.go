package evictor

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/writecap"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/stats"
)

// fakeCapper keeps what it was last asked to hold.
type fakeCapper struct {
	state writecap.State
	held  []writecap.Target
}

func (c *fakeCapper) Hold(targets []writecap.Target) { c.held = targets }
func (c *fakeCapper) State() writecap.State          { return c.state }

// withCappableHog has a DaemonSet's pod, which may not be evicted, take the disk past the line.
func withCappableHog(t *testing.T, mode api.EvictionMode, test func(*rig, *fakeCapper)) {
	t.Helper()
	withRig(t, mode, func(r *rig) {
		capper := &fakeCapper{state: writecap.State{Ready: true}}
		r.options.CapWrites, r.options.Capper = true, capper
		r.inKubeletsPlace()
		r.add("hog", 1030, ownedBy("DaemonSet"))
		test(r, capper)
	})
}

func TestACapIsHeldAndToldUntilThereIsRoom(t *testing.T) {
	withCappableHog(t, api.EvictionEnforce, func(r *rig, capper *fakeCapper) {
		r.run(5*time.Minute).want("Cap", "shop/hog")
		if !slices.Equal(capper.held, []writecap.Target{targetOf("uid-hog", device)}) || !slices.Equal(r.report.Capped, []string{"shop/hog"}) {
			r.t.Fatalf("held %v, reported %v", capper.held, r.report.Capped)
		}
		r.parts["uid-hog"][0].UsedBytes = new(int64(1010 * mb))
		r.run(time.Minute).want("Cap", "shop/hog")
		r.parts["uid-hog"][0].UsedBytes = new(int64(990 * mb))
		r.run(2*tick).want("None", "")
		if got := r.eventReasons(); len(capper.held) > 0 || !slices.Equal(got, slices.Concat(slices.Repeat([]string{"WritesCapped"}, 3), slices.Repeat([]string{"WritesUncapped"}, 3))) {
			r.t.Errorf("held %v, events %v", capper.held, got)
		}
		if e := r.events[2]; e.Object.Kind != "DaemonSet" || !strings.Contains(e.Message, "pod hog now fail") || strings.Contains(e.Message, " /") {
			r.t.Errorf("the workload's Event is %+v", e)
		}
		if r.report.Totals.Caps != 1 || r.events[1].Object.UID != "uid-hog" || r.record(0).Plan.Cap == nil || !slices.Equal(r.record(1).Lifted, []string{"shop/hog"}) {
			r.t.Errorf("report %+v, events %+v", r.report, r.events)
		}
	})
}

func TestWhatTheKubeletEvictsAfterACapIsInThatCapsRecord(t *testing.T) {
	withCappableHog(t, api.EvictionEnforce, func(r *rig, _ *fakeCapper) {
		r.add("bystander", 1)
		r.run(time.Minute).want("Cap", "shop/hog")
		r.change("bystander", func(pod *corev1.Pod) {
			pod.Status.Phase, pod.Status.Message = corev1.PodFailed, "The node was low on resource: ephemeral-storage."
		})
		r.deliver()
		if record := r.run(time.Second).record(0); record.Plan.Cap == nil || len(record.Kubelet) != 1 {
			r.t.Errorf("the record of %s has the kubelet's evictions %v", record.Plan.Decision, record.Kubelet)
		}
	})
}

func TestALapseIsTold(t *testing.T) {
	withCappableHog(t, api.EvictionEnforce, func(r *rig, capper *fakeCapper) {
		r.run(time.Second).want("Cap", "shop/hog")
		for _, lapsed := range []bool{false, true} {
			capper.state.InForce = map[writecap.Target]time.Time{capper.held[0]: time.Now()}
			if r.run(10 * time.Second); strings.Contains(r.report.Problem, "lapsed") != lapsed || slices.Contains(r.eventReasons(), "WritesCapLapsed") != lapsed {
				r.t.Errorf("the problem is %q, after the Events %v", r.report.Problem, r.eventReasons())
			}
		}
	})
}

func TestObserveCapsNobody(t *testing.T) {
	withCappableHog(t, api.EvictionObserve, func(r *rig, capper *fakeCapper) {
		r.run(lastWrite).want("Cap", "shop/hog")
		if got := r.eventReasons(); len(capper.held) > 0 || !slices.Equal(got, []string{"WouldCap"}) {
			r.t.Errorf("held %v, events %v", capper.held, got)
		}
	})
}

func TestAPauseLiftsEveryCap(t *testing.T) {
	withCappableHog(t, api.EvictionEnforce, func(r *rig, capper *fakeCapper) {
		r.run(time.Second).want("Cap", "shop/hog")
		r.node.Annotations = map[string]string{kube.PausedAnnotation: "true"}
		if r.run(tick); len(capper.held) > 0 {
			r.t.Errorf("held %v", capper.held)
		}
	})
}

func TestAPauseIsNoLapseWhileTheDiskHasNoFreshSample(t *testing.T) {
	withCappableHog(t, api.EvictionEnforce, func(r *rig, capper *fakeCapper) {
		r.run(time.Second).want("Cap", "shop/hog")
		capper.state.InForce = map[writecap.Target]time.Time{capper.held[0]: time.Now()}
		r.run(tick)
		r.sampleAge, r.node.Annotations = time.Minute, map[string]string{kube.PausedAnnotation: "true"}
		r.run(tick)
		capper.state.InForce = nil
		if r.run(time.Second); len(capper.held) > 0 || slices.Contains(r.eventReasons(), "WritesCapLapsed") {
			r.t.Errorf("held %v, events %v", capper.held, r.eventReasons())
		}
	})
}

func TestWhoIsNeverCapped(t *testing.T) {
	hog := func(change func(*corev1.Pod)) func(*rig) {
		return func(r *rig) { r.change("hog", change); r.deliver() }
	}
	claimOn := func(deviceNumber string) func(*rig) {
		return func(r *rig) {
			r.volumes = []api.Volume{{Namespace: "shop", Claim: "data", DeviceNumber: deviceNumber}}
			hog(func(pod *corev1.Pod) {
				pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
			})(r)
		}
	}
	for name, c := range map[string]struct {
		change func(*rig)
		capped bool
	}{
		"critical":                {hog(func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(criticalPriority)) }), false},
		"opted out":               {hog(annotated(optOutAnnotation, "true")), false},
		"another namespace":       {func(r *rig) { r.options.Namespaces = []string{"batch"}; r.restart() }, false},
		"it has stopped writing":  {func(r *rig) { clear(r.wroteAt) }, false},
		"it writes only its log":  {func(r *rig) { r.parts["uid-hog"][0].Kind = api.PartLogs }, false},
		"a claim on the disk":     {claimOn(device), false},
		"a claim who knows where": {claimOn(""), false},
		"a claim on another disk": {claimOn("8:16"), true},
	} {
		t.Run(name, func(t *testing.T) {
			withCappableHog(t, api.EvictionEnforce, func(r *rig, capper *fakeCapper) {
				c.change(r)
				if r.run(20 * time.Second); (len(capper.held) > 0) != c.capped || len(r.evictions) > 0 {
					r.t.Errorf("held %v after %d evictions: %s", capper.held, len(r.evictions), r.report.Reason)
				}
			})
		})
	}
}

func TestACapThatCannotWorkIsReportedAndNotCountedOn(t *testing.T) {
	for why, state := range map[string]writecap.State{
		"needs cgroup v2": {Problem: "needs cgroup v2"},
		"no cgroup":       {Ready: true, Failed: map[writecap.Target]string{targetOf("uid-hog", device): "no cgroup"}},
	} {
		withCappableHog(t, api.EvictionEnforce, func(r *rig, capper *fakeCapper) {
			capper.state = state
			if r.run(10*time.Second).want("Blocked", "DaemonSet"); !strings.Contains(r.report.Problem, why) {
				r.t.Errorf("the problem is %q", r.report.Problem)
			}
		})
	}
}

func TestAVictimsReplacementIsCappedAndNotEvicted(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.options.CapWrites, r.options.Capper = true, &fakeCapper{state: writecap.State{Ready: true}}
		r.inKubeletsPlace()
		r.add("web-1", 1030, ownedBy("ReplicaSet"))
		r.run(time.Second).remove("web-1")
		r.run(time.Second)
		r.add("web-2", 1030, ownedBy("ReplicaSet"))
		r.run(2*firstBackOff).want("Cap", "shop/web-2", "web-1")
	})
}

func TestWhichHostPathsSpareAPodTheCap(t *testing.T) {
	root, capped, other := stats.Device(1), stats.Device(2), stats.Device(3)
	mounts := stats.NewTable([]stats.Mount{
		{ID: 1, Device: root, Point: "/"}, {ID: 2, Parent: 1, Device: other, Point: "/var"},
		{ID: 3, Parent: 2, Device: capped, Point: "/var/lib/kubelet"}, {ID: 4, Parent: 1, Device: 4, Point: "/mnt/disk"},
	}, time.Now())
	for _, c := range []struct {
		path     string
		kind     corev1.HostPathType
		readOnly bool
		spared   bool
	}{
		{path: "/var/lib/kubelet/state", spared: true},
		{path: "/var/lib/kubelet/state", readOnly: true},
		{path: "/var/lib/kubelet/csi.sock", kind: corev1.HostPathSocket},
		{path: "/var/lib/", spared: true},
		{path: "/may-be-a-link", spared: true},
		{path: "/var/may-be-a-link", spared: true},
		{path: "/var", spared: true},
		{path: "/mnt/disk"},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: c.path, Type: &c.kind}}}},
			Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "v", ReadOnly: c.readOnly}}}},
		}}
		if got := mayWriteHostPathOn(pod, capped.String(), mounts); got != c.spared {
			t.Errorf("%+v: spared is %v", c, got)
		}
	}
}

func TestADebuggerOrAnInlineVolumeSparesAPodTheCap(t *testing.T) {
	debugger := corev1.EphemeralContainerCommon{SecurityContext: &corev1.SecurityContext{Privileged: new(true)}}
	if !mayMount(&corev1.Pod{Spec: corev1.PodSpec{EphemeralContainers: []corev1.EphemeralContainer{{EphemeralContainerCommon: debugger}}}}) {
		t.Error("a pod with a privileged debugger may be capped")
	}
	for _, readOnly := range []bool{false, true} {
		inline := corev1.Volume{VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{ReadOnly: &readOnly}}}
		if spared := mayWriteInlineVolume(&corev1.Pod{Spec: corev1.PodSpec{Volumes: []corev1.Volume{inline}}}); spared == readOnly {
			t.Errorf("with readOnly %v, spared is %v", readOnly, spared)
		}
	}
}

func TestAPodThatMayMountIsSparedTheCap(t *testing.T) {
	adding := func(name corev1.Capability) *corev1.SecurityContext {
		return &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{name}}}
	}
	for security, spared := range map[*corev1.SecurityContext]bool{
		nil: false, adding("NET_ADMIN"): false, adding("SYS_ADMIN"): true, adding("all"): true, {Privileged: new(true)}: true,
	} {
		if pod := (&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}, {SecurityContext: security}}}}); mayMount(pod) != spared {
			t.Errorf("%v: spared is %t", security, !spared)
		}
	}
}
