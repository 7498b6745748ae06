//go:build e2e && soak

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

var (
	soakFor  = flag.Duration("soak", time.Hour, "how long TestSoak and TestAHealthyNode last")
	soakSeed = flag.Uint64("seed", 1, "the seed of TestSoak's writers")
)

var raisedCondition = regexp.MustCompile(`Condition raised" condition=(\w+)`)

// soakSlack is by how much each figure may rise from the second quarter of the run to the last. The
// first quarter is for caches and pools to fill.
var soakSlack = map[string]float64{
	"process_resident_memory_bytes": 6 << 20,
	"go_memstats_next_gc_bytes":     2 << 20,
	"process_open_fds":              2,
	"go_threads":                    3,
	"go_goroutines":                 3,
}

// seriesSlack is how many series may come to stay. One with a fixed label, such as a kind of error, may first show at any time.
const seriesSlack = 2

// seriesOf returns the names and labels in a scrape. It leaves out the lost pods, which are meant to stay for 15 min.
func seriesOf(scrape string) (series []string) {
	for line := range strings.Lines(scrape) {
		if strings.HasPrefix(line, "plimsoll_") && !strings.HasPrefix(line, "plimsoll_pod_lost_") {
			series = append(series, line[:strings.LastIndexByte(line, ' ')])
		}
	}
	return series
}

// cameToStay returns the series that no scrape of the first quarter has, and every scrape of the last has. A count would not do: a
// scrape often still has the round's last pods, with about ten series each. The series of lastingPods, which
// are there throughout, are no leak. They can begin at any time, as a pod's counters of I/O do at its first read.
func cameToStay(scrapes [][]string, lastingPods []corev1.Pod) []string {
	first, last := scrapes[:len(scrapes)/4], scrapes[len(scrapes)*3/4:]
	return slices.DeleteFunc(slices.Clone(last[0]), func(series string) bool {
		has := func(scrape []string) bool { return slices.Contains(scrape, series) }
		lacks := func(scrape []string) bool { return !has(scrape) }
		isAbout := func(pod corev1.Pod) bool { return strings.Contains(series, string(pod.UID)) }
		return slices.ContainsFunc(first, has) || slices.ContainsFunc(last, lacks) || slices.ContainsFunc(lastingPods, isAbout)
	})
}

func TestSoakTellsALeakFromALateSeries(t *testing.T) {
	const leaked, late = `plimsoll_pod_io_bytes_total{uid="gone"}`, `plimsoll_pod_io_bytes_total{uid="lasting"}`
	scrapes := [][]string{{}, {leaked}, {leaked, late}, {leaked, late}}
	if got := cameToStay(scrapes, []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{UID: "lasting"}}}); !slices.Equal(got, []string{leaked}) {
		t.Errorf("these came to stay: %q", got)
	}
}

// TestSoak has pods, volumes and mounts come and go, while generated writers fill the disk and a hog comes in one round of three.
func TestSoak(t *testing.T) {
	u := newUntidy(t, "ext4", "--stuck-after=2m", "--eviction-limit=100", "--reclaim")
	l, random := u.Lab, rand.New(rand.NewPCG(*soakSeed, 0))
	u.leave(soakRoom)
	agent, mounts := l.AgentPod(), l.TempDir()
	lasting, err := l.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	readings := map[string][]float64{}
	var scrapes [][]string
	rounds, hogs := 0, int64(0)
	for end := time.Now().Add(*soakFor); time.Now().Before(end); rounds++ {
		hogs += u.writersRound(random, rounds, func() { soakRound(l, mounts, rounds) })
		u.expect(time.Second, hogs)
		metrics := l.Scrape()
		scrapes = append(scrapes, seriesOf(metrics.Text))
		for name := range soakSlack {
			value, _ := metrics.Sum(name)
			readings[name] = append(readings[name], value)
		}
	}
	if rounds < 8 {
		t.Fatalf("%d rounds are too few to show a trend", rounds)
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for name, values := range readings {
		early, late := median(values[rounds/4:rounds/2]), median(values[rounds*3/4:])
		t.Logf("%d rounds: %s went from %.0f to %.0f", rounds, name, early, late)
		if early == 0 || late-early > soakSlack[name] {
			t.Errorf("%s is not flat: %v", name, values)
		}
	}
	stayed := cameToStay(scrapes, lasting.Items)
	t.Logf("of the last scrape's %d series, these came to stay: %q", len(scrapes[rounds-1]), stayed)
	if len(scrapes[0]) == 0 || len(stayed) > seriesSlack {
		t.Errorf("the first scrape had %d series, and %d came to stay", len(scrapes[0]), len(stayed))
	}
	if now := l.AgentPod(); now.UID != agent.UID || now.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Errorf("the agent restarted: %+v", now.Status.ContainerStatuses)
	}
	for _, match := range raisedCondition.FindAllStringSubmatch(l.AgentLog(), -1) {
		if api.ConditionType(match[1]) != api.FilesystemNearlyFull {
			t.Errorf("%s was raised", match[1])
		}
	}
	// FillingFast may outlast the last hog by ten minutes.
	testenv.Within(t, 12*time.Minute, "every condition to clear", func() error { return healthy(l.Report()) })
	unmounts, failed := l.Driver().Unmounts()
	t.Logf("%d hogs, %d evictions, %d unmounts", hogs, l.Report().Eviction.Totals.Evictions, unmounts)
	if len(failed) > 0 || unmounts < 2*rounds {
		t.Errorf("of %d unmounts, these failed: %q", unmounts, failed)
	}
}

// soakRound makes pods, volumes and mounts with names never seen before, and waits until the report
// has gained and lost them all.
func soakRound(l *lab.Lab, mounts string, round int) {
	const podCount, mountCount = 4, 20
	name := fmt.Sprint("soak-", round)
	volume := l.Driver().NewVolume(name, lab.VolumeOptions{Size: 16 << 20})
	var pods []*corev1.Pod
	for i := range podCount {
		options := []lab.PodOption{lab.WithEmptyDir("d")}
		if i == 0 {
			options = append(options, volume.Use)
		}
		pods = append(pods, l.Create(l.NewPod(fmt.Sprint(name, "-", i),
			`cd /d; seq 200 | xargs mkdir; exec 3>held; rm held; while :; do date | tee -a /tmp/f >&3; sleep 0.5; done`, options...)))
	}
	l.Sh(`for i in $(seq $2); do mkdir -p "$1/$i" && mount -t tmpfs tmpfs "$1/$i"; done`, mounts+"/"+name, fmt.Sprint(mountCount))
	for _, pod := range pods {
		l.WaitRunning(pod)
	}
	reported := func(want int) func(api.Report) error {
		return func(r api.Report) error {
			var names []string
			for _, pod := range r.Pods {
				names = append(names, pod.Name)
			}
			for _, fs := range r.Filesystems {
				names = append(names, fs.Mountpoint)
			}
			for _, v := range r.Volumes {
				names = append(names, v.Claim)
			}
			if got := strings.Count(strings.Join(names, " "), "soak-"); got < want || want == 0 && got > 0 {
				return fmt.Errorf("it has %d of them", got)
			}
			return nil
		}
	}
	l.WaitReport("the round's objects to appear", reported(podCount+mountCount+1))
	for _, pod := range pods {
		l.Delete(pod)
	}
	l.Sh(`umount --lazy "$1"/* && rm -r "$1"`, mounts+"/"+name)
	volume.WaitReleased()
	l.WaitReport("the round's objects to go", reported(0))
}
