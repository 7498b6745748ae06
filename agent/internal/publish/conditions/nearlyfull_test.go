package conditions

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/filesystems"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

// withLedger returns a scene whose nodefs has these owners. Another disk has a larger one.
func withLedger(owners ...api.Owner) *scene {
	s := newScene()
	s.nodefs().DeviceNumber = "8:1"
	s.node.Kubelet.Eviction.ImageCleanUpFreePercent = 10 // It starts at the line, as it does by default.
	s.disks = []api.Disk{{DeviceNumber: "8:1", Owners: owners}, {DeviceNumber: "8:2", Owners: []api.Owner{garbage(api.OwnerImagesUnused, 999)}}}
	return s
}

func garbage(kind api.OwnerKind, bytes int64) api.Owner {
	return api.Owner{Garbage: true, Kind: kind, Name: "old:1", UsedBytes: bytes, ReclaimableBytes: &bytes}
}

func TestNearlyFullSaysWhichByHowMuchAndWho(t *testing.T) {
	const full, near = "nodefs (/) is 86% full", ": 140B free, 40B above its eviction line of 100B"
	for want, change := range map[string]func(*scene){
		full + ", claim shop/log adds 9B/s, pod shop/db holds 600B" + near: func(*scene) {},
		full + ", claim shop/log adds 9B/s and holds 50B" + near:           func(s *scene) { s.disks[0].Owners = s.disks[0].Owners[1:] },
		full + near: func(s *scene) { s.disks = nil },
		// Nobody is named for a small part of the growth.
		full + ", pod shop/db holds 600B" + near: func(s *scene) { s.nodefs().SustainedBytesPerSecond = new(100.0) },
		// Until all is measured, nobody is called the largest.
		full + ", claim shop/log adds 9B/s" + near: func(s *scene) { s.disks[0].Measuring = true },
		full + ", a folder of the host's holds 7B" + near: func(s *scene) {
			s.disks[0].Owners = []api.Owner{{Kind: api.OwnerFolder, Name: "/secret", Path: "/secret", UsedBytes: 7}}
		},
		"nodefs (/) is 93% full, unused image old:1 holds 900B: 70B free, 30B below its eviction line of 100B (clean-up would free 900B)": func(s *scene) {
			s.nodefs().AvailableBytes, s.disks[0].Owners = new(int64(70)), []api.Owner{garbage(api.OwnerImagesUnused, 900)}
		},
		"nodefs (/) is 96% full of inodes, pod shop/db adds 2 inodes/s, claim shop/log holds 80 inodes: 4 inodes free": func(s *scene) {
			s.nodefs().AvailableBytes, s.nodefs().Inodes, s.nodefs().InodesFree = new(int64(500)), new(int64(100)), new(int64(4))
		},
	} {
		s := withLedger(
			api.Owner{Kind: api.OwnerPods, Name: "shop/db", UsedBytes: 600, InodesUsed: 6, InodesPerSecond: new(2.0)},
			api.Owner{Kind: api.OwnerClaim, Name: "shop/log", UsedBytes: 50, InodesUsed: 80, BytesPerSecond: new(9.0)})
		s.nodefs().AvailableBytes = new(int64(140))
		change(s)
		s.run(20 * time.Second)
		if got := s.get(api.FilesystemNearlyFull).Message; got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestWhatTheKubeletWillCleanUpIsRoom(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"a full image cache":            {func(*scene) {}, ""},
		"slow growth towards the line":  {func(s *scene) { s.nodefs().SustainedBytesPerSecond, s.nodefs().ForecastSeconds = new(0.1), new(100.0) }, ""},
		"growth that outruns clean-up":  {func(s *scene) { s.nodefs().SustainedBytesPerSecond, s.nodefs().ForecastSeconds = new(0.3), new(33.0) }, "FillingFast"},
		"the same with no forecast":     {func(s *scene) { s.nodefs().SustainedBytesPerSecond = new(0.3) }, ""},
		"too little to clean up":        {func(s *scene) { s.disks[0].Owners = s.disks[0].Owners[1:] }, "BytesLow"},
		"an image of unknown yield":     {func(s *scene) { s.disks[0].Owners[0].ReclaimableBytes = nil }, "BytesLow"},
		"what only a person can remove": {func(s *scene) { s.disks[0].Owners[0].Garbage = false }, "BytesLow"},
		"a ledger that is not ready":    {func(s *scene) { s.disks[0].Measuring = true }, "BytesLow"},
		"only another disk's ledger":    {func(s *scene) { s.disks = s.disks[1:] }, "BytesLow"},
		"image clean-up is off":         {func(s *scene) { s.node.Kubelet.Eviction.ImageCleanUpFreePercent = 0 }, "BytesLow"},
		"clean-up starts past the line": {func(s *scene) { s.node.Kubelet.Eviction.ImageCleanUpFreePercent = 9 }, "BytesLow"},
		"past the line":                 {func(s *scene) { s.nodefs().AvailableBytes = new(int64(99)) }, "BytesLow"},
		"no line to start a clean-up":   {func(s *scene) { s.nodefs().AvailableBytes, s.nodefs().LineBytes = new(int64(10)), nil }, "BytesLow"},
	} {
		s := withLedger(garbage(api.OwnerImagesUnused, 30), garbage(api.OwnerDeadContainers, 30))
		s.nodefs().AvailableBytes = new(int64(110))
		c.change(s)
		s.run(time.Minute)
		if got := strings.TrimPrefix(s.raised(), "FilesystemNearlyFull/"); got != c.want {
			t.Errorf("%s raises %q, want %q", name, got, c.want)
		}
	}
}

// play samples a disk of 1,000 MiB for ten minutes. It returns the reasons that the condition went through, and the
// second of its last change.
func play(line *int64, usedMiB func(second float64) float64) (reasons string, changed float64) {
	var describer filesystems.Describer
	s, last := newScene(), "FilesystemsHaveRoom"
	for tick := range 6000 {
		second := float64(tick) / 10
		space := stats.Space{Time: s.node.Now, CapacityBytes: 1000 << 20, AvailableBytes: int64(max(1000-usedMiB(second), 0) * (1 << 20))}
		s.node.Filesystems = describer.Describe([]stats.Filesystem{{State: stats.Fresh, Space: space, Folders: []string{"/k"}}},
			kubelet.Layout{Root: "/k"}, func(api.Filesystem) (_, _ *int64) { return line, nil })
		s.run(100 * time.Millisecond)
		if reason := s.get(api.FilesystemNearlyFull).Reason; reason != last {
			reasons, last, changed = strings.TrimSpace(reasons+" "+reason), reason, second
		}
	}
	return reasons, changed
}

func TestNearlyFullFollowsRealWriters(t *testing.T) {
	line := new(int64(100 << 20))
	during := func(second, from, to float64) float64 { return min(max(second, from), to) - from }
	for name, c := range map[string]struct {
		line    *int64
		usedMiB func(float64) float64
		reasons string
		by      float64
	}{
		"a sawtooth on a disk that once brushes the line": {line, func(s float64) float64 {
			return 360 + 3*min(math.Mod(s, 20), 10) + 550*(during(s, 100, 100.1)-during(s, 110, 110.1))*10
		}, "BytesLow FilesystemsHaveRoom", 141},
		"an image pull": {line, func(s float64) float64 { return 300 + 30*during(s, 200, 210) }, "", 0},
		"a hog that is removed": {line, func(s float64) float64 {
			return 500 + 3*during(s, 0, 100) - 3000*during(s, 100, 100.1)
		}, "FillingFast FilesystemsHaveRoom", 131},
		"a load that stops halfway":    {line, func(s float64) float64 { return 300 + 3*during(s, 0, 100) }, "", 0},
		"a hog that stops":             {line, func(s float64) float64 { return 500 + 3*during(s, 0, 100) }, "FillingFast FilesystemsHaveRoom", 191},
		"a hog where there is no line": {nil, func(s float64) float64 { return 100 + 2*s }, "FillingFast BytesLow", 430},
		"a step every 45 s":            {line, func(s float64) float64 { return 100 + 60*math.Floor(s/45) }, "FillingFast BytesLow", 590},
	} {
		if reasons, changed := play(c.line, c.usedMiB); reasons != c.reasons || changed > c.by {
			t.Errorf("%s gave %q by %v s, want %q by %v s", name, reasons, changed, c.reasons, c.by)
		}
	}
}

func TestMovingNumbersRewordTheMessageOnlyNowAndThen(t *testing.T) {
	s, messages := newScene(), map[string]bool{}
	for free := range int64(100) {
		s.nodefs().AvailableBytes = &free
		s.run(time.Second)
		if c := s.get(api.FilesystemNearlyFull); c.Status == api.StatusTrue {
			messages[c.Message] = true
		}
	}
	if len(messages) != 4 {
		t.Errorf("in 100 s the messages were %v, want one for each 30 s", messages)
	}
}
