//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestHungFUSEWithProbe(t *testing.T) {
	l, mounts := hangThreeMounts(t, true)
	followAlert(t, l, "PlimsollFilesystemHung", alertLabels{"node": l.NodeName}, "Hung")
	for _, f := range mounts {
		if held := f.Held(); held != 1 {
			t.Errorf("the agent has %d calls outstanding on %s, want 1", held, f.Dir)
		}
	}
	recoverOne(l, mounts[0], api.StateFresh)
	terminateAgent(t, l)
}

func TestHungFUSEWithoutProbe(t *testing.T) {
	l, mounts := hangThreeMounts(t, false)
	for _, f := range mounts {
		if held := f.Held(); held != 1 {
			t.Errorf("%s holds %d requests, want only that of the test's own caller", f.Dir, held)
		}
	}
	recoverOne(l, mounts[0], api.StateUnprobed)
	terminateAgent(t, l)
	l.Undeploy()
}

// hangThreeMounts hangs one mount before the agent starts and two after, and sees that the agent
// reports them and otherwise goes on as before.
func hangThreeMounts(t *testing.T, probe bool) (*lab.Lab, []*testenv.FUSE) {
	l := lab.Separate(t, lab.Options{NoAgent: true})
	hang := func() *testenv.FUSE {
		f := l.FUSE("")
		f.Hang()
		if !probe {
			// Unprobed, a mount shows that it hangs only by the requests that wait on it.
			l.Background(`exec stat -f "$1" >/dev/null`, f.Dir)
			t.Cleanup(f.Release)
		}
		return f
	}
	early := hang()
	l.Deploy("--remote-interval=1s", "--probe-fuse="+strconv.FormatBool(probe))
	mounts := []*testenv.FUSE{early, hang(), hang()}
	for _, f := range mounts {
		waitForState(l, f.Dir, api.StateHung)
	}
	l.WaitCondition(api.VolumeUnresponsive, api.StatusTrue)

	pod := string(l.AgentPod().UID)
	processes, threads := countTasks(l, pod)
	if processes == 0 {
		t.Fatal("found no process of the agent's pod")
	}
	testenv.Throughout(t, 20*time.Second, "the agent works on", func() error {
		if hung, _ := l.Scrape().Sum("plimsoll_filesystem_hung"); hung != 3 {
			return fmt.Errorf("the scrape has %v hung filesystems", hung)
		}
		for _, fs := range l.Report().Filesystems {
			if !strings.HasPrefix(fs.FSType, "fuse") && fs.State != api.StateFresh {
				return fmt.Errorf("%s is %s", fs.Mountpoint, fs.State)
			}
		}
		return nil
	})
	// A leak would add three for each second. Go's runtime adds a few threads of its own accord.
	if p, th := countTasks(l, pod); p > processes+1 || th > threads+12 {
		t.Errorf("processes went from %d to %d, and threads from %d to %d", processes, p, threads, th)
	}
	if c := l.Condition(api.FilesystemUnresponsive); string(c.Status) != string(api.StatusFalse) {
		t.Errorf("a mount that is not the node's own made FilesystemUnresponsive %s", c.Status)
	}
	return l, mounts
}

func waitForState(l *lab.Lab, mountpoint string, state api.FilesystemState) {
	l.WaitReport(fmt.Sprintf("%s to be %s", mountpoint, state), func(r api.Report) error {
		i := slices.IndexFunc(r.Filesystems, func(fs api.Filesystem) bool { return fs.Mountpoint == mountpoint })
		if i < 0 {
			return errors.New("it is not reported")
		}
		if got := r.Filesystems[i].State; got != state {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}

func recoverOne(l *lab.Lab, f *testenv.FUSE, healthy api.FilesystemState) {
	f.Release()
	waitForState(l, f.Dir, healthy)
}

func countTasks(l *lab.Lab, podUID string) (processes, threads int) {
	dirs, _ := filepath.Glob(l.Path("proc", "[0-9]*"))
	for _, dir := range dirs {
		if cgroup, _ := os.ReadFile(dir + "/cgroup"); strings.Contains(string(cgroup), podUID) {
			tasks, _ := os.ReadDir(dir + "/task")
			processes, threads = processes+1, threads+len(tasks)
		}
	}
	return processes, threads
}

// terminateAgent sends SIGTERM itself, since after the kubelet's a SIGKILL would hide a slow exit.
func terminateAgent(t *testing.T, l *lab.Lab) {
	pid := strconv.Itoa(l.AgentPID())
	l.Run("kill", "-TERM", pid)
	start := time.Now()
	// The limit is the pod's grace period.
	testenv.Within(t, 10*time.Second, "the agent to exit", func() error {
		if _, err := os.Stat(l.Path("proc", pid)); err == nil {
			return errors.New("its process is still there")
		}
		return nil
	})
	t.Logf("the agent exited within %s", time.Since(start).Round(time.Millisecond))
}
