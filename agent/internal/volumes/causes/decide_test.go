package causes

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
)

func causesOf(e Evidence) (list []api.Cause) {
	for _, f := range Decide(e).Findings {
		list = append(list, f.Cause)
	}
	return list
}

func process(pid int, s string) Process {
	return Process{Holder: api.Holder{PID: pid, Command: s, Pod: s, How: "open file", Path: s}}
}

func onHost(pid int, command string) Process {
	p := process(pid, command)
	p.Pod = ""
	return p
}

// everything is evidence of each cause that can hold at once, with s wherever text from outside goes.
func everything(s string) Evidence {
	one, list := []Process{process(7, s)}, []string{s}
	return Evidence{
		Phase: api.PhaseUnstage, PV: s, Driver: s, Handle: s, Mountpoints: list, DriverHasWork: true,
		Disk: Disk{Name: s, Gone: "x" + s, Frozen: true, Stuck: []block.Device{{Name: s, InFlight: 1}}}, FUSE: FUSE{Waiting: 1, Daemon: one}, Server: Server{Source: s, Signs: list},
		Holders: one, Containers: one, StoppedParents: one, ThawWaiters: one, Nested: list, SubPaths: list,
		Stacked: []Stacked{{Kind: Mapper, Name: s, On: s, Mountpoints: list}}, Extra: []Extra{{Point: s, Users: one}},
		Leaks:    []Leak{{Entry: s, BoundAt: s, Points: list, Keepers: one}},
		NonEmpty: []NonEmptyMountpoint{{Dir: s, Names: list, MoveTo: s}}, Metadata: []Metadata{{Path: s, Problem: "is empty"}},
		Kubelet: Kubelet{Dead: true, Restarted: true, LastError: s}, NoDriver: "x" + s, Attachment: kube.Attachment{Name: s, DetachError: "x" + s},
		Gaps: []Gap{{Reason: s}},
	}
}

func TestLeadsWithWhatToMendFirst(t *testing.T) {
	order := causesOf(everything("x"))
	for _, pair := range [][2]api.Cause{
		{api.CauseKubeletDown, api.CauseContainerRunning},
		{api.CauseFrozen, api.CauseProcessHolder},
		{api.CauseFuseHung, api.CauseProcessHolder},
		{api.CauseProcessHolder, api.CauseNestedMount},
		{api.CauseMetadataMissing, api.CauseSubPathMount},
		{api.CauseNamespaceLeak, api.CauseDetachFailing},
	} {
		if first, second := slices.Index(order, pair[0]), slices.Index(order, pair[1]); first < 0 || first > second {
			t.Errorf("%s does not come before %s in %v", pair[0], pair[1], order)
		}
	}
}

func TestThinEvidence(t *testing.T) {
	waiting := Evidence{Phase: api.PhaseUnstage, Driver: "disk.test", DriverHasWork: true, Idle: time.Minute}
	blind := []Gap{{Reason: "not root", Hides: []api.Cause{api.CauseProcessHolder}}}
	for name, c := range map[string]struct {
		change func(*Evidence)
		want   []api.Cause
	}{
		"a driver that makes no progress": {func(*Evidence) {}, []api.Cause{api.CauseDriverFailing}},
		"a release that has just moved":   {func(e *Evidence) { e.Idle = 0 }, nil},
		"a wait for the cluster":          {func(e *Evidence) { e.DriverHasWork = false }, nil},
		"too long a wait for the cluster": {func(e *Evidence) { e.DriverHasWork, e.Overdue = false, true }, []api.Cause{api.CauseUnknown}},
		"an in-tree volume":               {func(e *Evidence) { e.Driver, e.Overdue = "kubernetes.io/nfs", true }, []api.Cause{api.CauseUnknown}},
		"processes that were not seen":    {func(e *Evidence) { e.Gaps, e.Overdue = blind, true }, []api.Cause{api.CauseUnknown}},
	} {
		e := waiting
		c.change(&e)
		if got := causesOf(e); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v; want %v", name, got, c.want)
		}
		if got, want := slices.Contains(Decide(e).RuledOut, api.CauseProcessHolder), c.want != nil && e.Gaps == nil; got != want {
			t.Errorf("%s: ProcessHolder is ruled out: %t; want %t", name, got, want)
		}
	}
}

func TestNeverTellsAnyoneToKillInitOrTheKubelet(t *testing.T) {
	stubborn := onHost(9, "x")
	stubborn.IgnoresTerm = true
	got := Decide(Evidence{Kubelet: Kubelet{PID: 5}, Holders: []Process{onHost(1, "systemd"), onHost(5, "kubelet"), onHost(8, "x"), onHost(8, "y"), stubborn}}).Findings[0].Command
	if want := "grep -qxFe x /proc/8/comm && { kill 8; kill -KILL 9; }"; got != want {
		t.Errorf("the command is %q; want %q", got, want)
	}
}

func TestNeverUnmountsBrokenStorageUnderARunningPod(t *testing.T) {
	for cause, e := range map[api.Cause]Evidence{
		api.CauseDeviceGone:        {Disk: Disk{Gone: "x"}},
		api.CauseServerUnreachable: {Server: Server{Signs: []string{"x"}}},
		api.CauseFuseHung:          {FUSE: FUSE{Waiting: 1}},
		api.CauseFuseDead:          {FUSE: FUSE{Dead: "x"}},
	} {
		for phase, want := range map[api.Phase]bool{api.PhaseInUse: false, api.PhaseUnpublish: true} {
			e.Phase, e.Mountpoints = phase, []string{"/volume"}
			if f := Decide(e).Findings[0]; f.Cause != cause || strings.Contains(f.Command, "umount") != want {
				t.Errorf("%s in %s gives %+v", cause, phase, f)
			}
		}
	}
}

func TestTheHoldersOfALostDiskGoBeforeItsMount(t *testing.T) {
	e := Evidence{Phase: api.PhaseUnpublish, Mountpoints: []string{"/volume"}, Disk: Disk{Gone: "x"}, Holders: []Process{onHost(8, "x")}}
	if f := Decide(e).Findings[0]; f.Cause != api.CauseDeviceGone || !strings.HasSuffix(f.Command, " kill 8") {
		t.Errorf("the first finding is %+v", f)
	}
	e.Holders[0].Pod = "shop/shipper"
	if f := Decide(e).Findings[0]; f.Command != "kubectl delete pod/shipper -n shop" || !strings.Contains(f.Risk, "emptyDirs") {
		t.Errorf("with a holder in a pod, the first finding is %+v", f)
	}
}

func TestACallerThatWaitsOnBrokenStorageIsNoHolder(t *testing.T) {
	e := Evidence{Holders: []Process{{Holder: api.Holder{PID: 7}, Waiting: true}}}
	if got := causesOf(e); !slices.Equal(got, []api.Cause{api.CauseProcessHolder}) {
		t.Errorf("on sound storage: %v", got)
	}
	e.FUSE.Waiting = 1
	if got := causesOf(e); !slices.Equal(got, []api.Cause{api.CauseFuseHung}) {
		t.Errorf("on a hung mount: %v", got)
	}
}

func TestAnyTextStaysPrintable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := Decide(everything(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))))
		said := append([]string{v.KubeletError}, v.Unchecked...)
		for _, f := range v.Findings {
			if f.Remedy == "" || f.Risk == "" {
				t.Fatalf("%s has no remedy or no risk", f.Cause)
			}
			said = slices.Concat(said, f.Evidence, []string{f.Remedy, f.Command, f.Risk})
		}
		for _, s := range said {
			if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' }) {
				t.Fatalf("%q is not printable", s)
			}
		}
	})
}

func TestTheRunbookHasEveryCause(t *testing.T) {
	runbook, err := os.ReadFile("../../../../docs/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cause := range append(Observable(), api.CauseDriverFailing, api.CauseNodeUnreachable, api.CauseUnknown) {
		if !strings.Contains(string(runbook), "\n## "+string(cause)+"\n") {
			t.Errorf("the runbook has no entry for %s", cause)
		}
	}
}
