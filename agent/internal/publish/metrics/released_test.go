package metrics

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/awshook"
)

// This test belongs with those in test/compat, which explains the files of promises. It is here
// because no one running agent has every series at once.
func TestReleasedMetrics(t *testing.T) {
	var report api.Report
	var cluster api.Cluster
	if err := json.Unmarshal([]byte(reportWithEverySeries), &report); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(clusterWithEverySeries), &cluster); err != nil {
		t.Fatal(err)
	}
	// A pod with too many parts has a series that says so.
	report.Pods[0].Parts = append(report.Pods[0].Parts, make([]api.Part, 1000)...)
	hook := func() awshook.Counts { return awshook.Counts{} }
	today := slices.Concat(
		promisesOf(t, "agent", Handler(func() *api.Report { return &report }, "v")),
		promisesOf(t, "observer", ClusterHandler(func() *api.Cluster { return &cluster }, hook, "v")))

	if dir := os.Getenv("RECORD_RELEASE"); dir != "" {
		for _, d := range declarations {
			if !slices.ContainsFunc(today, func(line string) bool { return strings.Contains(line, " "+d.name+": ") }) {
				t.Errorf("%s would go unguarded: give it a series in this file's report or cluster", d.name)
			}
		}
		if err := os.WriteFile(filepath.Join(dir, "metrics.txt"), []byte(strings.Join(today, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, release := range releaseFolders(t) {
		promises, err := os.ReadFile(filepath.Join(release, "metrics.txt"))
		if err != nil {
			t.Fatal(err)
		}
		for promise := range strings.SplitSeq(strings.TrimSpace(string(promises)), "\n") {
			if !slices.Contains(today, promise) {
				t.Errorf("broken promise of release %s: %s", filepath.Base(release), promise)
			}
		}
	}
}

// releaseFolders looks upwards, so that it works wherever this package lives.
func releaseFolders(t *testing.T) []string {
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if folders, _ := filepath.Glob(filepath.Join(dir, "test/compat/testdata/*")); len(folders) > 0 {
			return folders
		}
	}
	t.Fatal("test/compat/testdata has no release")
	return nil
}

// promisesOf scrapes a handler, and returns each metric's type and the labels that it was given.
func promisesOf(t *testing.T, program string, handler http.Handler) []string {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for name, family := range families {
		// One series of each of the library's collectors shows that it is still registered.
		if !strings.HasPrefix(name, "plimsoll_") && name != "go_goroutines" && name != "process_cpu_seconds_total" {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s %s: is a %s", program, name, strings.ToLower(family.GetType().String())))
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				lines = append(lines, fmt.Sprintf("%s %s: label %s=%q", program, name, label.GetName(), label.GetValue()))
			}
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// The released labels have their values from these two, so add to them and change nothing.
const (
	reportWithEverySeries = `{
"time": "2026-01-01T00:10:00Z",
"filesystems": [{"mountpoint": "/", "device": "/dev/sda1", "deviceNumber": "8:1", "fstype": "ext4", "roles": ["nodefs"],
	"state": "Fresh", "time": "2026-01-01T00:10:00Z", "capacityBytes": 9, "availableBytes": 5, "usedBytes": 4, "inodes": 9, "inodesFree": 5,
	"bytesPerSecond": 1, "inodesPerSecond": 1, "lineBytes": 1, "lineInodes": 1, "secondsToLine": 4, "forecastSeconds": 4},
	{"mountpoint": "/mnt/wal", "device": "/dev/sdb", "deviceNumber": "8:16", "fstype": "xfs", "state": "Fresh",
		"sustainedBytesPerSecond": 1, "forecastSeconds": 4}],
"nearLimits": [{"namespace": "shop", "pod": "db", "uid": "u1", "usedBytes": 1, "limitBytes": 2}],
"pods": [{"namespace": "shop", "name": "db", "uid": "u1", "time": "2026-01-01T00:10:00Z", "usedBytes": 1, "inodesUsed": 1, "limitBytes": 2,
	"bytesPerSecond": 1, "inodesPerSecond": 1, "secondsToLimit": 1, "secondsToLine": 4, "limitUsedBytes": 1,
	"memoryVolumes": [{"kind": "Memory", "name": "cache", "usedBytes": 1, "limitBytes": 2}],
	"parts": [{"kind": "Layer", "name": "app", "state": "Slow", "usedBytes": 1, "limitBytes": 2, "limitUsedBytes": 1}]}],
"disks": [{"deviceNumber": "8:1", "owners": [{"kind": "Journal", "time": "2026-01-01T00:10:00Z", "usedBytes": 3, "reclaimableBytes": 2, "bytesPerSecond": 1}]}],
"usage": {"filesystems": [{"deviceNumber": "8:1", "method": "notify", "unownedBytes": 3, "unownedInodes": 3}]},
"volumes": [
	{"persistentVolume": "pv-1", "namespace": "shop", "claim": "data", "deviceNumber": "8:1", "phase": "InUse"},
	{"persistentVolume": "pv-2", "namespace": "shop", "claim": "logs", "driver": "csi.test", "phase": "Unstage",
		"since": "2026-01-01T00:00:00Z", "stuck": true, "cause": "ProcessHolder"},
	{"persistentVolume": "pv-3", "namespace": "shop", "claim": "wal", "deviceNumber": "8:16", "phase": "InUse", "warnings": [{"reason": "ClaimFull"}]},
	{"inline": "scratch", "pods": ["shop/db"], "driver": "csi.test", "phase": "Unpublish", "since": "2026-01-01T00:00:00Z"}],
"releases": [{"driver": "csi.test", "phase": "Detach", "count": 1, "sumSeconds": 1, "buckets": [{"seconds": 1, "count": 1}]}],
"arrivals": [{"persistentVolume": "pv-4", "namespace": "shop", "claim": "new", "pods": ["shop/web"], "driver": "csi.test", "phase": "Stage",
	"since": "2026-01-01T00:00:00Z", "stuck": true, "cause": "MountFailing"}],
"arrivalTimes": [{"driver": "csi.test", "phase": "Stage", "count": 1, "sumSeconds": 1, "buckets": [{"seconds": 1, "count": 1}]}],
"conditions": [{"type": "VolumeUnmountStuck", "status": "True"}],
"eviction": {"mode": "observe", "decision": "None", "capped": ["shop/db"], "cannotHelp": {"time": "2026-01-01T00:00:00Z", "decision": "Futile"}},
"utilization": {"requested": 0.25, "underused": true},
"missing": [{"source": "kubelet"}]}`

	clusterWithEverySeries = `{
"time": "2026-01-01T00:10:00Z", "verdict": "Normal",
"nodes": [{"name": "n1", "lease": "Expired", "action": "Replace", "blockers": [{"reason": "LocalData", "volume": "pv-local"}]}],
"volumes": [{"node": "n1", "persistentVolume": "pv-1", "namespace": "shop", "claim": "data", "driver": "csi.test", "phase": "Detach",
	"since": "2026-01-01T00:00:00Z", "stuck": true, "cause": "DetachFailing"}],
"blockedPods": [{"namespace": "shop", "name": "db", "node": "n2", "persistentVolume": "pv-1", "claim": "data", "attachedNode": "n1",
	"since": "2026-01-01T00:00:00Z"}]}`
)
