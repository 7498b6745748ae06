package limits

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/harness/traces"
)

const mebibyte, podLimit = 1 << 20, 1200 << 20

// warningsFor follows a pod for some seconds, and returns its Events by the second in which each came.
func warningsFor(seconds int, used func(second int) int64) map[int]string {
	events, second := map[int]string{}, 0
	watch := New(func(e kube.Event) { events[second] = e.Message })
	node := source.Facts{Cluster: &kube.View{Pods: map[types.UID]*corev1.Pod{"1": {}}}}
	for ; second < seconds; second++ {
		node.Now = time.Unix(1e9+int64(second), 0)
		bytes := used(second)
		watch.Update(node, []api.Pod{{UID: "1", Time: node.Now, LimitBytes: new(int64(podLimit)), LimitUsedBytes: &bytes, Parts: []api.Part{
			{Kind: api.PartLayer, Name: "main", Path: "/var/lib/layer", UsedBytes: new(int64(4096)), BytesPerSecond: new(50.0)},
			{Kind: api.PartEmptyDir, Name: "scratch", Path: "/var/lib/scratch", UsedBytes: &bytes, BytesPerSecond: new(float64(bytes - used(second-1)))},
		}}})
	}
	return events
}

func TestSteadyGrowthIsAnnouncedEarlyAndOnceMore(t *testing.T) {
	events := warningsFor(120, func(second int) int64 { return int64(max(second, 0)) * 10 * mebibyte })
	var early, late int
	for second, message := range events {
		if second < 85 {
			early++
		} else if second > 85 {
			late++
		}
		if !strings.Contains(message, "reaches it in about") || !strings.Contains(message, "What grows is emptyDir scratch") || strings.Contains(message, "/var") {
			t.Errorf("the message is %q", message)
		}
	}
	if early != 1 || late != 1 || len(events) != 2 {
		t.Errorf("the Events are %v", events)
	}
}

func TestWhatIsWorthAWarning(t *testing.T) {
	logger := traces.Named(t, "logger")
	for name, c := range map[string]struct {
		used func(second int) int64
		want int
	}{
		"a quick start that stays small": {func(s int) int64 { return int64(min(max(s, 0), 2)) * 100 * mebibyte }, 0},
		"a pod that rests at two thirds": {func(int) int64 { return 800 * mebibyte }, 0},
		"a rotated log, at 150Mi":        {func(s int) int64 { bytes, _ := logger.At(max(s, 0)); return bytes * podLimit / (150 * mebibyte) }, 0},
		"a pod that rests near it":       {func(int) int64 { return 1100 * mebibyte }, 1},
		"one that wavers near it":        {func(s int) int64 { return int64(1015+s/60%2*10) * mebibyte }, 1},
	} {
		if events := warningsFor(3000, c.used); len(events) != c.want {
			t.Errorf("%s: the Events are %v", name, events)
		}
	}
}

func TestAPodAtRestIsToldOfItsLargestPart(t *testing.T) {
	if events := warningsFor(1, func(int) int64 { return 1100 * mebibyte }); !strings.HasSuffix(events[0], "Most of it is in emptyDir scratch.") {
		t.Errorf("the Events are %v", events)
	}
}

func TestAPodGetsTheForecastOfItsNearestLimit(t *testing.T) {
	watch := New(func(kube.Event) {})
	node := source.Facts{Cluster: &kube.View{Pods: map[types.UID]*corev1.Pod{"1": {}}}}
	var pods []api.Pod
	for second := range int64(91) {
		node.Now = time.Unix(1e9+second, 0)
		part := api.Part{Kind: api.PartEmptyDir, Name: "a", Time: node.Now, LimitBytes: new(int64(1000)), LimitUsedBytes: new(10 * second)}
		pods = []api.Pod{{UID: "1", Time: node.Now, LimitBytes: new(int64(1100)), LimitUsedBytes: part.LimitUsedBytes, Parts: []api.Part{part}}}
		watch.Update(node, pods)
	}
	if got := pods[0].SecondsToLimit; got == nil || *got != 10 {
		t.Errorf("the forecast is %v, want 10 s", got)
	}
}
