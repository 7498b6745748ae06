package owners

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

func TestTimesToLimitAndLine(t *testing.T) {
	part := func(kind api.PartKind, name string, used int64, perSecond float64, limit *int64) api.Part {
		return api.Part{
			Kind: kind, Name: name, Path: "/" + name, DeviceNumber: "8:1", UsedBytes: &used, InodesUsed: new(int64(1)),
			BytesPerSecond: &perSecond, InodesPerSecond: new(0.0), LimitBytes: limit,
		}
	}
	for name, c := range map[string]struct {
		pod  api.Pod
		want float64
	}{
		"an emptyDir's own limit": {api.Pod{Parts: []api.Part{
			part(api.PartEmptyDir, "a", 40, 10, new(int64(100))), part(api.PartLayer, "a", 0, 1000, nil),
		}}, 6},
		"logs count against a container": {api.Pod{Parts: []api.Part{
			part(api.PartLayer, "a", 30, 0, new(int64(100))), part(api.PartLogs, "a", 20, 10, nil), part(api.PartLogs, "b", 20, 10, nil),
		}}, 5},
		"the pod's limit comes first": {api.Pod{LimitBytes: new(int64(100)), Parts: []api.Part{
			part(api.PartEmptyDir, "a", 40, 10, new(int64(100))), part(api.PartLayer, "a", 40, 10, nil),
		}}, 1},
		"past the limit": {api.Pod{Parts: []api.Part{part(api.PartEmptyDir, "a", 140, 10, new(int64(100)))}}, 0},
	} {
		holdAgainstLimits(&c.pod, true)
		if got := c.pod.SecondsToLimit; got == nil || *got != c.want {
			t.Errorf("%s: got %v, want %v seconds", name, got, c.want)
		}
	}

	limited := api.Pod{Parts: []api.Part{
		part(api.PartLayer, "a", 30, 0, new(int64(100))), part(api.PartLogs, "a", 20, 0, nil),
		part(api.PartImageVolume, "a", 1000, 0, nil), part(api.PartDeletedOpen, "8:1", 1000, 0, nil),
	}}
	for layersCount, want := range map[bool]int64{true: 50, false: 20} {
		holdAgainstLimits(&limited, layersCount)
		if container, pod := *limited.Parts[0].LimitUsedBytes, *limited.LimitUsedBytes; container != want || pod != 50 {
			t.Errorf("with layers on the node's disk %v, the kubelet holds %d against the container and %d against the pod", layersCount, container, pod)
		}
	}

	pod := api.Pod{Parts: []api.Part{part(api.PartEmptyDir, "a", 0, 10, nil), part(api.PartHostPath, "b", 0, 10, nil)}}
	disks := []api.Filesystem{
		{DeviceNumber: "8:1", AvailableBytes: new(int64(300)), LineBytes: new(int64(100))},
		{DeviceNumber: "8:2", AvailableBytes: new(int64(101)), LineBytes: new(int64(100))},
	}
	if got := secondsToLine(pod, disks); got == nil || *got != 10 {
		t.Errorf("the line is %v seconds off, want 10", got)
	}
}

func TestASidecarsLimitCountsOnlyTowardsThePods(t *testing.T) {
	limit := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("100")}}
	s := specOf(&corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "sidecar", Resources: limit, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		Containers:     []corev1.Container{{Name: "main", Resources: limit}},
	}})
	if len(s.limits) != 1 || s.limits[partName{api.PartLayer, "main"}] == nil || *s.limit != 200 {
		t.Errorf("the limits are %v, and the pod's is %d", s.limits, *s.limit)
	}
}
