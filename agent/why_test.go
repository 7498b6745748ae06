package agent_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// askWhy asks with no agent, no cluster and no kubelet.
func askWhy(t *testing.T, name string) (api.Volume, error) {
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	c := agent.DefaultConfig()
	c.RunDir, c.KubeletRoot = t.TempDir(), t.TempDir()
	return agent.Why(t.Context(), c, name)
}

func waitForCause(t *testing.T, name string, want api.Cause) (v api.Volume) {
	t.Helper()
	testenv.Eventually(t, "the cause "+string(want), func() (err error) {
		if v, err = askWhy(t, name); err == nil && v.Cause != want {
			err = errors.New(string(v.Cause) + ": " + strings.Join(v.Evidence, " "))
		}
		return err
	})
	return v
}

// keepRunning starts a script, which finds a folder in $1, and ends it with the test.
func keepRunning(t *testing.T, script, dir string) int {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script, "sh", dir, t.TempDir())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = cmd.Wait() }()
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return cmd.Process.Pid
}

// The mount's name would run a command, clear the screen and split in three if it were not quoted.
const awkwardName = "it's a $(touch pwned)\n\x1b[2J\xff"

func TestWhyOnAPlainMountGivesARemedyThatWorks(t *testing.T) {
	for _, c := range []struct {
		name, script string
		want         api.Cause
		// stays is true where the script's process is the holder.
		stays bool
	}{
		{"shell", `cd "$1"; exec sleep 999`, api.CauseProcessHolder, true},
		{"deaf process", `trap "" TERM; exec sleep 999 3>"$1/log"`, api.CauseProcessHolder, true},
		{"nested", `mkdir "$1/a"; mount -t tmpfs a "$1/a"; mkdir "$1/a/b"; mount -t tmpfs b "$1/a/b"; echo only >"$1/a/b/copy"`, api.CauseNestedMount, false},
		{"bound elsewhere", `mkdir "$1/a"; mount --bind "$1/a" "$2"`, api.CauseExtraMount, false},
		{"loop device", `truncate -s 4M "$1/image"; losetup --find "$1/image"`, api.CauseDeviceHeld, false},
		{"loop device on the disk", `losetup --find "$(findmnt -no SOURCE "$1")"`, api.CauseDeviceHeld, false},
		{"mounted image", `truncate -s 4M "$1/image"; mkfs.ext4 -q "$1/image"; mount "$(losetup --find --show "$1/image")" "$2"`, api.CauseDeviceHeld, false},
		{"private copy", `exec unshare --mount sleep 999`, api.CauseNamespaceLeak, true},
		{"shut down", `xfs_io -x -c shutdown "$1"`, api.CauseDeviceGone, false},
		{"frozen", `fsfreeze --freeze "$1"`, api.CauseFrozen, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !testenv.InMountNamespace(t) {
				return
			}
			t.Chdir(t.TempDir())
			disk := testenv.NewDisk(t, testenv.DiskOptions{Size: 32 << 20, Dir: filepath.Join(t.TempDir(), awkwardName)})
			t.Cleanup(func() {
				if t.Failed() && c.want == api.CauseFrozen {
					_ = exec.Command("fsfreeze", "--unfreeze", disk.Dir).Run()
				}
			})
			pid := 0
			if c.stays {
				pid = keepRunning(t, c.script, disk.Dir)
			} else {
				testenv.Run(t, "sh", "-ec", "PATH=$PATH:/usr/sbin; "+c.script, "sh", disk.Dir, t.TempDir())
			}
			v := waitForCause(t, disk.Dir, c.want)
			if c.stays && !slices.ContainsFunc(v.Holders, func(h api.Holder) bool { return h.PID == pid }) {
				t.Errorf("the holders are %+v; want PID %d", v.Holders, pid)
			}
			if said := strings.Join(v.Evidence, "") + v.Command; strings.ContainsFunc(said, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Errorf("the answer is not printable: %q", said)
			}
			checkRemedy(t, disk.Dir, v)
		})
	}
}

// checkRemedy runs the command for a mount, which must then be free to go.
func checkRemedy(t *testing.T, dir string, v api.Volume) {
	testenv.Mount(t, "tmpfs", "/run", "tmpfs", 0, "")
	testenv.Run(t, "bash", "-c", "PATH=$PATH:/usr/sbin; "+v.Command)
	if _, err := os.Stat("pwned"); err == nil {
		t.Errorf("%s ran a part of the path", v.Command)
	}
	if v.Cause == api.CauseNestedMount {
		testenv.Run(t, "sh", "-c", "grep only /run/rescued.*/copy")
	}
	if v.Cause != api.CauseDeviceGone {
		waitForCause(t, dir, "")
		testenv.Run(t, "umount", dir)
	}
	if _, err := askWhy(t, dir); err == nil || !strings.Contains(err.Error(), "nothing is mounted") {
		t.Errorf("after the unmount: %v", err)
	}
}

func TestWhyTellsAHungFUSEMountFromADeadOneWithoutTouchingIt(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	fuse := testenv.NewFUSE(t, "")
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(fuse.Dir, link); err != nil {
		t.Fatal(err)
	}
	fuse.Hang()
	waitForCause(t, link+"/", "")
	keepRunning(t, `exec stat "$1/file"`, fuse.Dir)
	waitForCause(t, link, api.CauseFuseHung)
	if held := fuse.Held(); held != 1 {
		t.Errorf("the daemon holds %d requests; want only the one of stat", held)
	}
	tells := tellsFUSEDaemons(t)
	fuse.Kill()
	if !tells {
		t.Log("this kernel does not tell which daemon serves a mount")
		return
	}
	testenv.Run(t, "sh", "-c", waitForCause(t, link, api.CauseFuseDead).Command)
}

// tellsFUSEDaemons reports whether the kernel names the connection of an open /dev/fuse. A daemon must be running.
func tellsFUSEDaemons(t *testing.T) bool {
	t.Helper()
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	found := false
	for _, link := range links {
		if target, _ := os.Readlink(link); target != "/dev/fuse" {
			continue
		}
		info, err := os.ReadFile(strings.Replace(link, "/fd/", "/fdinfo/", 1))
		if strings.Contains(string(info), "fuse_connection:") {
			return true
		}
		found = found || err == nil
	}
	if !found {
		t.Fatal("cannot tell whether the kernel names FUSE connections: no process has /dev/fuse open")
	}
	return false
}
