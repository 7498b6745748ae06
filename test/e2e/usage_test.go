//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// waitUsage waits until the pod's parts, in whole mebibytes and in the report's order, are want.
func waitUsage(l *lab.Lab, pod *corev1.Pod, want string) (found api.Pod) {
	l.WaitReport("the pod's usage to be "+want, func(r api.Report) error {
		i := slices.IndexFunc(r.Pods, func(p api.Pod) bool { return p.UID == string(pod.UID) })
		if i < 0 || r.Pods[i].UsedBytes == nil {
			return fmt.Errorf("it is not measured: %+v", r.Usage)
		}
		var parts []string
		for _, part := range r.Pods[i].Parts {
			word := fmt.Sprintf("%s=%d", part.Kind, *part.UsedBytes>>20)
			if part.Exited {
				word += "(exited)"
			}
			parts = append(parts, word)
		}
		found = r.Pods[i]
		if strings.Join(parts, " ") != want {
			return fmt.Errorf("it is %s", parts)
		}
		return nil
	})
	return found
}

func TestUsageCountsEveryPartOfAPod(t *testing.T) {
	l := lab.Shared(t)
	hostPath := filesystemWith(l.Report(), api.RoleNode).Mountpoint + "/" + l.Namespace
	l.Run("mkdir", hostPath)
	pod := l.StartPod("writer", `
		# XFS would allocate ahead of writes that extend a file, and can keep that for minutes.
		allocate() { fallocate -l $(($1 * 1048576)) $2; }
		fill() { : >$2; allocate $1 $2; head -c $(($1 * 1048576)) /dev/zero 1<>$2; }
		until [ -e /scratch/go ]; do sleep 0.2; done
		fill 9 /memory/file
		fill 5 /scratch/file
		fill 4 /tmp/file
		for i in $(seq 130); do printf '%8191s\n' x; done
		exec 3>/scratch/deleted 4>/tmp/deleted 5>/host/file
		rm /scratch/deleted /tmp/deleted
		allocate 2 /proc/self/fd/3; allocate 1 /proc/self/fd/4; allocate 6 /proc/self/fd/5
		sleep 999999`,
		lab.WithVolume("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("50Mi"))}}),
		lab.WithVolume("memory", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}),
		lab.WithVolume("host", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}),
		func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("100Mi")}
		})
	waitUsage(l, pod, "EmptyDir=0 Layer=0 Logs=0")
	l.Run("touch", lab.EmptyDirPath(pod, "scratch")+"/go")
	found := waitUsage(l, pod, "EmptyDir=5 Layer=4 Logs=1 DeletedOpen=3 HostPath=6")
	// On XFS the log can have up to 1 MiB allocated ahead of its end, which can take the sum past the next whole mebibyte.
	isTheSum := func(bytes int64) bool { return bytes >= 13<<20 && bytes < 14<<20+256<<10 }
	if !isTheSum(*found.UsedBytes) || found.Name != pod.Name || found.Namespace != pod.Namespace {
		t.Errorf("%s/%s uses %d bytes, want 13 to 14 MiB for %s", found.Namespace, found.Name, *found.UsedBytes, pod.Name)
	}
	if usage := l.Report().Usage; usage.Method != api.MethodNotify {
		t.Errorf("pods are measured by %s: %s", usage.Method, usage.Reason)
	}

	metrics := l.Scrape()
	if used, _ := metrics.Sum("plimsoll_pod_ephemeral_used_bytes", "uid", string(pod.UID)); !isTheSum(int64(used)) {
		t.Errorf("the metric of the pod's usage is %v, want 13 to 14 MiB", used)
	}
	for name, want := range map[string]int{
		"plimsoll_pod_ephemeral_limit_bytes":       100,
		"plimsoll_container_ephemeral_used_bytes":  5,
		"plimsoll_container_ephemeral_limit_bytes": 100,
		"plimsoll_pod_ephemeral_part_limit_bytes":  150,
	} {
		if got, _ := metrics.Sum(name, "uid", string(pod.UID)); int(got)>>20 != want {
			t.Errorf("%s is %v, want %d MiB", name, got, want)
		}
	}

	l.Eventually("a walk to agree with every part that it can see", func() error {
		result := l.Plimsoll("status", "--verify", "-o", "json")
		var verified struct{ Parts []api.Comparison }
		if err := json.Unmarshal([]byte(result.Stdout), &verified); err != nil {
			return fmt.Errorf("%w: %s", err, result)
		}
		var matches []string
		for _, c := range verified.Parts {
			if c.UID == string(pod.UID) {
				matches = append(matches, string(c.Match))
			}
		}
		if got := strings.Join(matches, " "); got != "Same Same Same Unwalked Unwalked" {
			return fmt.Errorf("the parts are %s", got)
		}
		return nil
	})
}

func TestUsageFindsLayersThatExitedBeforeTheAgentStarted(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	pod := l.StartPod("initialised", "", func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "init", Image: lab.Image, ImagePullPolicy: corev1.PullNever,
			Command: []string{"sh", "-c", "head -c 7340032 /dev/zero >/tmp/file"},
		}}
	})
	const want = "Layer=7(exited) Layer=0 Logs=0 Logs=0"
	waitUsage(l, pod, want)
	l.RestartAgent()
	waitUsage(l, pod, want)

	l.Delete(pod)
	l.Eventually("the pod's series to go with it", func() error {
		if _, series := l.Scrape().Sum("plimsoll_pod_ephemeral_used_bytes", "uid", string(pod.UID)); series > 0 {
			return fmt.Errorf("%d are left", series)
		}
		return nil
	})
}
