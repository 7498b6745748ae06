package writecap

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

func TestEveryMachineIsReadyOrSaysWhyNot(t *testing.T) {
	capper := newCapper(stats.Host{})
	background(t, capper.Run)
	state := awaitProof(capper)
	t.Logf("%+v", state)
	if state.Ready && state.Problem != "" || testenv.Virtual() && !state.Ready {
		t.Fail()
	}
}

func TestAHostWithoutCgroupV2IsAProblem(t *testing.T) {
	for want, file := range map[string]string{
		"needs cgroup v2":               "sys/fs/cgroup/memory/tasks",
		"cannot see the host's cgroups": "etc/hostname",
	} {
		capper := newCapper(stats.Host{Root: testenv.WriteTree(t, map[string]string{file: ""})})
		capper.Hold([]Target{{hogUID, 1}})
		capper.Run(t.Context())
		if state := capper.State(); state.Ready || len(state.InForce) > 0 || !strings.Contains(state.Problem, want) {
			t.Errorf("the state is %+v, want a problem with %q", state, want)
		}
	}
}

func TestAnAgentWithoutRootSaysSo(t *testing.T) {
	if !onVirtualNode(t) {
		return
	}
	agent := startChild(t, "agent", newCgroup(t), syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}})
	if problem := agent.ask(hogUID, "7:0"); !strings.Contains(problem, "needs root") {
		t.Errorf("the problem is %q", problem)
	}
}

func TestTheProofFailsIfNothingIsRefused(t *testing.T) {
	if !onVirtualNode(t) {
		return
	}
	filter, err := loadFilter()
	testenv.Must(t, err)
	defer filter.close()
	elsewhere, err := cgroupID(newCgroup(t))
	testenv.Must(t, err)
	if err := prove(filter, elsewhere); err == nil || !strings.Contains(err.Error(), "succeeded under a cap") {
		t.Errorf("the proof gave %v", err)
	}
}

func TestCapsFollowTheCallsOfHold(t *testing.T) {
	if !onVirtualNode(t) {
		return
	}
	capper, stopCapper := runCapper(t)
	testenv.Must(t, nothingAttached())
	cgroups, disk := newCgroup(t), newDisk(t, "ext4")
	hog, hogTarget := startWriter(t, systemdPod(cgroups, hogUID)), Target{hogUID, disk.device}
	otherTarget, noPod := Target{otherUID, disk.device}, Target{"", disk.device}

	t.Log("A target without a cgroup fails alone, until its cgroup is there.")
	stop := hold(t, capper, hogTarget, otherTarget, noPod)
	first := capper.State()
	if len(first.InForce) != 1 || first.Failed[otherTarget] == "" || first.Failed[noPod] == "" {
		t.Errorf("the state is %+v", first)
	}
	other := startWriter(t, systemdPod(cgroups, otherUID))
	other.awaitWrite(t, disk.file, refused)

	t.Log("A new list lifts one cap, and the other outlasts its first expiry.")
	stop()
	stop = hold(t, capper, hogTarget)
	other.awaitWrite(t, disk.file, allowed)
	testenv.Throughout(t, lifetime, "the cap", func() error { return hog.check("write", disk.file, refused) })
	if state := capper.State(); len(state.Failed) > 0 || len(state.InForce) != 1 || state.InForce[hogTarget] != first.InForce[hogTarget] {
		t.Errorf("the state is %+v, and was %+v", state, first)
	}

	t.Log("A loop that is stuck caps nobody.")
	stop()
	hog.awaitWrite(t, disk.file, allowed)
	testenv.Eventually(t, "the programs to be detached", nothingAttached)
	if state := capper.State(); len(state.InForce) > 0 {
		t.Errorf("the state is %+v", state)
	}

	t.Log("The end of Run lifts every cap.")
	hold(t, capper, hogTarget)
	hog.expect(t, "write", disk.file, refused)
	stopCapper()
	hog.expect(t, "write", disk.file, allowed)
	testenv.Must(t, nothingAttached())
	if state := capper.State(); state.Ready || len(state.InForce) > 0 {
		t.Errorf("the state is %+v", state)
	}
}

func TestCapsOnEveryPodAndPastTheLimit(t *testing.T) {
	if !onVirtualNode(t) {
		return
	}
	capper, _ := runCapper(t)
	cgroups, disk := newCgroup(t), newDisk(t, "ext4")
	hog, bystander := startWriter(t, systemdPod(cgroups, hogUID)), startWriter(t, systemdPod(cgroups, otherUID))
	targets := []Target{{hogUID, disk.device}}
	for pod := range tableSize / 4 {
		uid := fmt.Sprintf("%s%012d", hogUID[:24], pod)
		testenv.Must(t, os.Mkdir(systemdPod(cgroups, uid), 0o755))
		for device := range stats.Device(4) {
			targets = append(targets, Target{uid, disk.device + device})
		}
	}

	stop := background(t, func(ctx context.Context) { keepHolding(ctx, capper, targets...) })
	testenv.Eventually(t, "one cap too many to be refused", func() error {
		if state := capper.State(); len(state.InForce) > 0 || !strings.Contains(state.Failed[targets[0]], "at most 1024") {
			return fmt.Errorf("%d caps are in force, and the hog's has the error %q", len(state.InForce), state.Failed[targets[0]])
		}
		return nil
	})
	hog.expect(t, "write", disk.file, allowed)
	stop()

	hold(t, capper, targets[:tableSize]...)
	hog.awaitWrite(t, disk.file, refused)
	bystander.expect(t, "write", disk.file, allowed)
}

func TestAFrozenOrKilledAgentCapsNobody(t *testing.T) {
	if !onVirtualNode(t) {
		return
	}
	cgroups, disk := newCgroup(t), newDisk(t, "ext4")
	hog := startWriter(t, systemdPod(cgroups, hogUID))
	agent := startChild(t, "agent", systemdPod(cgroups, otherUID), syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWCGROUP})
	testenv.Must(t, agent.check(hogUID, disk.device.String(), allowed))
	hog.awaitWrite(t, disk.file, refused)

	testenv.Must(t, agent.Signal(unix.SIGSTOP))
	hog.awaitWrite(t, disk.file, allowed)
	if nothingAttached() == nil {
		t.Error("the programs are gone, so their own check of the expiry was not tested")
	}
	testenv.Must(t, agent.Signal(unix.SIGCONT))
	hog.awaitWrite(t, disk.file, refused)

	testenv.Must(t, agent.Kill())
	testenv.Eventually(t, "the programs to be detached", nothingAttached)
	hog.expect(t, "write", disk.file, allowed)
}
