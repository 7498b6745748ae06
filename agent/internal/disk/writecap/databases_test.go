package writecap

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// database has shell scripts that run in its folder. write stores the number in $1, and read prints all that are stored.
type database struct{ create, serve, write, read string }

var databases = map[string]database{
	"postgres": {
		create: `initdb --no-sync --locale=C db && echo 'create table numbers (n int, padding text)' | postgres --single -D db postgres`,
		serve:  `exec postgres -D db -k "$PWD" -c listen_addresses=`,
		write:  `psql -h "$PWD" -c "insert into numbers values ($1, repeat('x', 1000))" postgres`,
		read:   `psql -h "$PWD" -At -c 'select n from numbers' postgres`,
	},
	"redis-server": {
		create: "true",
		serve:  `exec redis-server --port 0 --unixsocket socket --appendonly yes --appendfsync always`,
		write:  `redis-cli -e -s socket rpush numbers "$1" && redis-cli -s socket bgrewriteaof`,
		read:   `redis-cli -e -s socket lrange numbers 0 -1`,
	},
}

func TestADatabaseKeepsAllThatItConfirmed(t *testing.T) {
	if !onVirtualNode(t) {
		return
	}
	for name, db := range databases {
		t.Run(name, func(t *testing.T) { capADatabase(t, filepath.Dir(testenv.NeedProgram(t, name)), db) })
	}
}

func capADatabase(t *testing.T, programs string, db database) {
	const nobody = 65534
	capper, _ := runCapper(t)
	disk, container := newDisk(t, "ext4"), cgroupfsPod(newCgroup(t), hogUID)+"/container"
	// The test's own folders are closed to other users, and too deep for a socket's name.
	const dir = "/mnt"
	testenv.Mount(t, disk.dir, dir, "", syscall.MS_BIND, "")
	testenv.Must(t, os.Chown(dir, nobody, nobody))
	testenv.Must(t, os.MkdirAll(container, 0o755))
	cgroup, err := os.Open(container)
	testenv.Must(t, err)
	defer cgroup.Close()
	inPod := func(script string, args ...string) *exec.Cmd {
		cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + programs + ":/usr/bin"}
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd()), Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
	try := func(script string, args ...string) (string, error) {
		out, err := inPod(script, args...).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, out)
		}
		return string(out), err
	}
	serve := func() (kill func()) {
		server := inPod(db.serve)
		testenv.Must(t, server.Start())
		return func() {
			testenv.Eventually(t, "the container to end", func() error { return killAll(container) })
			_ = server.Wait()
		}
	}
	var confirmed []string
	next := 0
	write := func() error {
		next++
		_, err := try(db.write, strconv.Itoa(next))
		if err == nil {
			confirmed = append(confirmed, strconv.Itoa(next))
		}
		return err
	}

	_, err = try(db.create)
	testenv.Must(t, err)
	kill := serve()
	for range 5 {
		testenv.Eventually(t, "a write", write)
	}
	lift := hold(t, capper, Target{hogUID, disk.device})
	if write() == nil {
		t.Error("it confirmed a write under the cap")
	}
	// It starts again under the cap, and once more after it.
	kill()
	kill = serve()
	for range 3 {
		_ = write()
	}
	lift()
	capper.Hold(nil)
	testenv.Eventually(t, "the cap to lift", nothingAttached)
	kill()
	defer serve()()
	testenv.Eventually(t, "a write after the cap", write)

	stored, err := try(db.read)
	testenv.Must(t, err)
	for _, number := range confirmed {
		if !strings.Contains("\n"+stored, "\n"+number+"\n") {
			t.Errorf("it confirmed %v, and has %q", confirmed, stored)
		}
	}
}

// killAll returns nil once a cgroup has no process left to kill.
func killAll(cgroup string) error {
	processes, err := os.ReadFile(cgroup + "/cgroup.procs")
	for id := range strings.FieldsSeq(string(processes)) {
		pid, _ := strconv.Atoi(id)
		_ = syscall.Kill(pid, syscall.SIGKILL)
		err = fmt.Errorf("it still has %d", pid)
	}
	return err
}
