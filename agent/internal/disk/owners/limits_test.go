package owners

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

func partOf(kind api.PartKind, name string, used int64, limit *int64) api.Part {
	return api.Part{Kind: kind, Name: name, Path: "/" + name, DeviceNumber: "8:1", UsedBytes: &used, InodesUsed: new(int64(1)), LimitBytes: limit}
}

func TestWhatCountsAgainstALimit(t *testing.T) {
	limited := api.Pod{Parts: []api.Part{
		partOf(api.PartLayer, "a", 30, new(int64(100))), partOf(api.PartLogs, "a", 20, nil),
		partOf(api.PartImageVolume, "a", 1000, nil), partOf(api.PartDeletedOpen, "8:1", 1000, nil),
	}}
	for layersCount, want := range map[bool]int64{true: 50, false: 20} {
		fillLimitUsage(&limited, nil, layersCount)
		if container, pod := *limited.Parts[0].LimitUsedBytes, *limited.LimitUsedBytes; container != want || pod != 50 {
			t.Errorf("with layers on the node's disk %v, the kubelet holds %d against the container and %d against the pod", layersCount, container, pod)
		}
	}
}

func TestAPodsOwnGrowthIsForecastToTheLineOfItsDisk(t *testing.T) {
	disks := []api.Filesystem{
		{DeviceNumber: "8:1", Mountpoint: "/", AvailableBytes: new(int64(300)), LineBytes: new(int64(100))},
		{DeviceNumber: "8:2", Mountpoint: "/images", AvailableBytes: new(int64(101)), LineBytes: new(int64(100))},
	}
	var trends Trends
	for second := range int64(30) {
		pod := api.Pod{Time: time.Unix(1e9+second, 0), Parts: []api.Part{partOf(api.PartEmptyDir, "a", 10*second, nil), partOf(api.PartHostPath, "b", 10*second, nil)}}
		if got := ptr.Deref(trends.secondsToLine(pod, disks), -1); second < 20 && got != -1 || second > 22 && got != 10 {
			t.Errorf("after %d s the line is %v s off", second, got)
		}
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

func TestAnExitedLayerCountsAgainstNoLimit(t *testing.T) {
	pod := api.Pod{Parts: []api.Part{partOf(api.PartLayer, "a", 30, new(int64(100))), partOf(api.PartLogs, "a", 20, nil)}}
	pod.Parts[0].Exited = true
	fillLimitUsage(&pod, nil, true)
	if container, whole := *pod.Parts[0].LimitUsedBytes, *pod.LimitUsedBytes; container != 20 || whole != 20 {
		t.Errorf("%d is held against the container and %d against the pod, want only the logs' 20", container, whole)
	}
}
