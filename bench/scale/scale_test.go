//go:build bench

// Package scale measures the shipped agent on a real node, at a fifth of the largest supported size
// and then at all of it.
package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/bench/internal/page"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestMain(m *testing.M) { lab.Main(m) }

// One unit is a pod and its share of everything else.
const (
	foldersPerUnit, filesPerFolder = 20, 1000
	// Each filesystem is mounted five times, as a volume is: staged, published and at subPaths.
	filesystemsPerUnit, mountsPerFilesystem = 4, 5
	processesPerUnit                        = 40
	// One pod in writerEvery appends to a file ten times a second.
	writerEvery = 25

	settleFor   = 5 * time.Second
	scrapeEvery = 5 * time.Second
	restFor     = time.Minute
	patience    = 15 * time.Minute
)

// figure is one measure at one size.
type figure struct {
	name, format string
	value        float64
}

func TestScale(t *testing.T) {
	const small, full = 50, 250
	l := lab.Fresh(t, lab.Options{Disk: "12G", Mkfs: "-N 5600000", NoAgent: true, Kubelet: "maxPods: 253\nvolumeStatsAggPeriod: 24h"})
	mounts := l.TempDir()
	grow(t, l, mounts, 0, small)
	before := measure(t, l, mounts, small)
	t.Log(before)
	grow(t, l, mounts, small, full)
	after := measure(t, l, mounts, full)

	var table strings.Builder
	fmt.Fprintf(&table, "Measured with %s.\n\n"+
		"| | A fifth | Full size | Times as much |\n|---|---|---|---|\n", page.Machine(t))
	for i, f := range before {
		fmt.Fprintf(&table, "| %s | "+f.format+" | "+f.format+" | %.1f |\n", f.name, f.value, after[i].value, after[i].value/f.value)
	}
	page.Write(t, "scale", table.String())
}

func grow(t *testing.T, l *lab.Lab, mounts string, from, to int) {
	var pods []*corev1.Pod
	for i := from; i < to; i++ {
		script := fmt.Sprintf("for i in $(seq %d); do sleep 999999 & done", processesPerUnit-4)
		if i%writerEvery == 0 {
			script += "; while :; do date; sleep 0.1; done >/d/log"
		}
		pods = append(pods, l.Create(l.NewPod(fmt.Sprint("pod-", i), script, lab.WithEmptyDir("d"))))
	}
	var filling sync.WaitGroup
	turns := make(chan struct{}, 2)
	for _, pod := range pods {
		dir := l.Path(lab.EmptyDirPath(pod, "d"))
		testenv.Within(t, patience, "the emptyDir of "+pod.Name, func() error { _, err := os.Stat(dir); return err })
		turns <- struct{}{}
		filling.Go(func() {
			if err := fill(dir); err != nil {
				t.Error(err)
			}
			<-turns
		})
	}
	filling.Wait()
	for _, pod := range pods {
		l.WaitRunning(pod)
	}
	for i := from * filesystemsPerUnit; i < to*filesystemsPerUnit; i += 100 {
		l.Sh(`cd "$1"; for i in $(seq $2 $(($2 + 99))); do
			mkdir $i $(seq -f $i.%g 2 $3) && busybox mount -t tmpfs tmpfs "$1/$i" || exit
			for bind in $i.*; do busybox mount --bind "$1/$i" "$1/$bind"; done
		done`, mounts, strconv.Itoa(i), strconv.Itoa(mountsPerFilesystem))
	}
}

func fill(dir string) error {
	for folder := range foldersPerUnit {
		name := filepath.Join(dir, strconv.Itoa(folder))
		if err := os.Mkdir(name, 0o700); err != nil {
			return err
		}
		fd, err := unix.Open(name, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		for file := 1; file < filesPerFolder && err == nil; file++ {
			err = unix.Mknodat(fd, strconv.Itoa(file), unix.S_IFREG|0o600, 0)
		}
		_ = unix.Close(fd)
		if err != nil {
			return err
		}
	}
	return nil
}

// startCold starts an agent on cold inode caches, so that the kernel charges it for filling them. It returns when every pod is measured.
func startCold(t *testing.T, l *lab.Lab, units int) (took time.Duration, inodes int64) {
	l.Run("sync", "--file-system", lab.KubeletRoot)
	if err := os.WriteFile("/proc/sys/vm/drop_caches", []byte("2"), 0); err != nil {
		t.Fatal(err)
	}
	l.Deploy()
	started := l.AgentPod().Status.ContainerStatuses[0].State.Running.StartedAt.Time
	testenv.Within(t, patience, "every pod to be measured", func() error {
		time.Sleep(time.Second)
		report, err := l.TryReport()
		inodes = sumInodes(report)
		if err == nil && inodes < int64(units*foldersPerUnit*filesPerFolder) {
			err = fmt.Errorf("%d inodes are", inodes)
		}
		return err
	})
	return time.Since(started), inodes
}

func measure(t *testing.T, l *lab.Lab, mounts string, units int) []figure {
	var starts [3]time.Duration
	var inodes int64
	for i := range starts {
		if i > 0 {
			l.Undeploy()
		}
		starts[i], inodes = startCold(t, l, units)
	}
	defer l.Undeploy()
	t.Log("first measurements:", starts)
	slices.Sort(starts[:])
	measured := starts[1]
	time.Sleep(settleFor)

	url := l.MetricsURL()
	first, from := l.ScrapeURL(url), time.Now()
	var scrapes []time.Duration
	var oldest time.Duration
	for time.Since(from) < restFor {
		time.Sleep(scrapeEvery)
		began := time.Now()
		if _, err := lab.Get(l.Scraper(), url); err != nil {
			t.Fatal(err)
		}
		scrapes = append(scrapes, time.Since(began))
		report := l.Report()
		for _, pod := range report.Pods {
			oldest = max(oldest, report.Time.Sub(pod.Time))
		}
	}
	last := l.ScrapeURL(url)
	value := func(m lab.Metrics, name string) float64 {
		sum, series := m.Sum(name)
		if series == 0 {
			t.Fatalf("the agent does not export %s", name)
		}
		return sum
	}
	cpu := (value(last, "process_cpu_seconds_total") - value(first, "process_cpu_seconds_total")) / time.Since(from).Seconds()
	if pod := l.AgentPod(); pod.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Errorf("the agent restarted after %v, with the log:\n%s", pod.Status.ContainerStatuses[0].LastTerminationState.Terminated,
			l.Kubectl("logs", "--previous", "--namespace", pod.Namespace, pod.Name))
	}
	why := l.Command(lab.Binary(), "why", mounts+"/0")
	if out, err := why.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	number := func(script string) float64 {
		n, err := strconv.ParseFloat(l.Sh(script, strconv.Itoa(l.AgentPID())), 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	return []figure{
		{"Pods", "%.0f", float64(units)},
		{"Mounts", "%.0f", number("wc -l </proc/1/mountinfo")},
		{"Inodes in pods", "%.0f", float64(inodes)},
		{"Processes", "%.0f", number("ls /proc | grep -c '^[0-9]'")},
		{"From the start until every pod is measured, median of three", "%.0f s", measured.Seconds()},
		{"CPU time of the last of those", "%.0f s", value(first, "process_cpu_seconds_total")},
		{"CPU afterwards", "%.1f%%", 100 * cpu},
		{"Resident memory", "%.0f MiB", value(last, "process_resident_memory_bytes") / (1 << 20)},
		{"Resident memory at its peak", "%.0f MiB", number("awk '/^VmHWM/ {print $2}' /proc/$1/status") / (1 << 10)},
		{"Charged to its cgroup, with the kernel's caches", "%.0f MiB", number(cgroupMemory) / (1 << 20)},
		{"Threads", "%.0f", value(last, "go_threads")},
		{"Series", "%.0f", float64(strings.Count(last.Text, "\nplimsoll_"))},
		{"Median scrape", "%.0f ms", float64(slices.Sorted(slices.Values(scrapes))[len(scrapes)/2].Milliseconds())},
		{"Slowest scrape", "%.0f ms", float64(slices.Max(scrapes).Milliseconds())},
		{"Greatest age of a pod's usage", "%.1f s", oldest.Seconds()},
		{"CPU time of `plimsoll why` on a mount", "%.1f s", (why.ProcessState.UserTime() + why.ProcessState.SystemTime()).Seconds()},
	}
}

func sumInodes(report api.Report) (sum int64) {
	for _, pod := range report.Pods {
		if pod.InodesUsed != nil {
			sum += *pod.InodesUsed
		}
	}
	return sum
}

const cgroupMemory = `v1=$(sed -n 's/^[0-9]*:memory://p' /proc/$1/cgroup)
	if [ -n "$v1" ]; then cat /sys/fs/cgroup/memory$v1/memory.usage_in_bytes
	else cat /sys/fs/cgroup$(sed -n 's/^0:://p' /proc/$1/cgroup)/memory.current; fi`
