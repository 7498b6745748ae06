package filesystems

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

var layout = kubelet.Layout{Root: "/k", Images: "/i", Containers: "/c", PodLogs: "/l"}

func TestRoles(t *testing.T) {
	for want, folders := range map[string][]string{
		"[nodefs imagefs]":     layout.Folders(),
		"[nodefs containerfs]": {"/k", "/c", "/l"},
		"[imagefs]":            {"/i", "/c"},
		"[logs]":               {"/l"},
		"[]":                   nil,
	} {
		if got := fmt.Sprint(roles(folders, layout)); got != want {
			t.Errorf("%v has roles %s, want %s", folders, got, want)
		}
	}
}

func TestFaultsAndPendingProbesAreTyped(t *testing.T) {
	var d Describer
	noLines := func(api.Filesystem) (_, _ *int64) { return nil, nil }
	for kind, want := range map[stats.FaultKind]api.FaultKind{
		stats.FaultReadOnly: api.FaultReadOnly, stats.FaultShutDown: api.FaultShutDown, stats.FaultIOError: api.FaultIOError,
		stats.FaultDisconnected: api.FaultDisconnected, stats.FaultStaleHandle: api.FaultStaleHandle, "": "",
	} {
		pending := kind == ""
		if fs := d.Describe([]stats.Filesystem{{FaultKind: kind, Pending: pending}}, layout, noLines)[0]; fs.FaultKind != want || d.Pending != pending {
			t.Errorf("%q became %q, and Pending is %t", kind, fs.FaultKind, d.Pending)
		}
	}
}

func TestRateAndTimeToTheLine(t *testing.T) {
	var d Describer
	start := time.Now()
	at := func(second int, free int64) api.Filesystem {
		space := stats.Space{Time: start.Add(time.Duration(second) * time.Second), CapacityBytes: 1000, AvailableBytes: free}
		return d.Describe([]stats.Filesystem{{State: stats.Fresh, Space: space}}, layout,
			func(api.Filesystem) (_, _ *int64) { return new(int64(100)), nil })[0]
	}
	if fs := at(0, 500); fs.BytesPerSecond != nil || fs.SecondsToLine != nil || fs.Inodes != nil {
		t.Errorf("one sample with no inode count gave %+v", fs)
	}
	if fs := at(2, 400); *fs.BytesPerSecond != 50 || fs.SecondsToLine != nil {
		t.Errorf("one write gave the rate %v, and the line in %v", *fs.BytesPerSecond, fs.SecondsToLine)
	}
	if fs := at(10, 900); fs.SecondsToLine != nil {
		t.Errorf("emptying, the line in %v", *fs.SecondsToLine)
	}
	if fs := at(11, 99); *fs.SecondsToLine != 0 {
		t.Errorf("past the line, the line in %v", *fs.SecondsToLine)
	}
}

func TestForecastIsToTheLineOrElseToZero(t *testing.T) {
	for want, line := range map[float64]*int64{70: new(int64(100)), 80: nil} {
		var d Describer
		var fs api.Filesystem
		start := time.Now()
		// The disk fills in steps, and the last 3 s have none.
		for second := range int64(245) {
			space := stats.Space{Time: start.Add(time.Duration(second) * time.Second), CapacityBytes: 4000, AvailableBytes: 3200 - second/10*100}
			fs = d.Describe([]stats.Filesystem{{State: stats.Fresh, Space: space}}, layout, func(api.Filesystem) (_, _ *int64) { return line, nil })[0]
		}
		if *fs.BytesPerSecond != 0 || (fs.SecondsToLine == fs.ForecastSeconds) != (line != nil) || math.Abs(*fs.SustainedBytesPerSecond-10) > 2 || math.Abs(*fs.ForecastSeconds/want-1) > 0.25 {
			t.Errorf("the rates are %v and %v, and the forecast %v; want 0, 10 and %v", *fs.BytesPerSecond, *fs.SustainedBytesPerSecond, *fs.ForecastSeconds, want)
		}
	}
}
