package writecap

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

// roleEnv makes the test program act as a pod's process or as an agent. Each answers a line of input with a line of output.
const roleEnv = "PLIMSOLL_TEST_ROLE"

const (
	allowed = "ok"
	refused = "no space left on device"
)

func TestMain(m *testing.M) {
	switch os.Getenv(roleEnv) {
	case "writer":
		giveUpMounting()
		answerLines(operate)
	case "agent":
		actAsAgent()
	default:
		m.Run()
	}
}

// giveUpMounting leaves this goroutine without CAP_SYS_ADMIN, as an ordinary container is.
func giveUpMounting() {
	runtime.LockOSThread()
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	err := unix.Capget(&header, &sets[0])
	sets[0].Effective &^= 1 << unix.CAP_SYS_ADMIN
	if err = errors.Join(err, unix.Capset(&header, &sets[0])); err != nil {
		panic(err)
	}
}

func answerLines(answer func(verb, argument string) error) {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		verb, argument, _ := strings.Cut(input.Text(), " ")
		err := answer(verb, argument)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			err = errno
		}
		fmt.Println(cmp.Or(err, errors.New(allowed)))
	}
}

// actAsAgent starts to hold a cap at each line of a pod's UID and a device.
func actAsAgent() {
	capper := newCapper(stats.Host{})
	go capper.Run(context.Background())
	answerLines(func(uid, number string) error {
		if state := awaitProof(capper); !state.Ready {
			return errors.New(state.Problem)
		}
		device, err := stats.ParseDevice(number)
		go keepHolding(context.Background(), capper, Target{uid, device})
		return err
	})
}

// openFiles are the files that a writer has used. It never closes one.
var openFiles = map[string]int{}

func operate(verb, path string) error {
	switch verb {
	case "create":
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		return file.Close()
	case "mkdir":
		return os.Mkdir(path, 0o755)
	case "mkfifo":
		return unix.Mkfifo(path, 0o644)
	case "symlink":
		return os.Symlink("target", path)
	case "read":
		_, err := os.ReadFile(path)
		return err
	case "truncate":
		return os.Truncate(path, 0)
	case "shorten":
		return os.Truncate(path, 1)
	case "rename":
		return os.Rename(path, path+".new")
	case "remove":
		return os.RemoveAll(path)
	}
	if _, ok := openFiles[path]; !ok {
		file, err := unix.Open(path, unix.O_RDWR, 0)
		if err != nil {
			return err
		}
		openFiles[path] = file
	}
	return operateOnFile(verb, openFiles[path])
}

func operateOnFile(verb string, file int) (err error) {
	switch verb {
	case "write":
		_, err = unix.Write(file, []byte("data"))
	case "fallocate":
		err = unix.Fallocate(file, 0, 0, 1<<20)
	case "sendfile":
		source, _ := unix.Open("/proc/self/exe", unix.O_RDONLY, 0)
		defer unix.Close(source)
		_, err = unix.Sendfile(file, source, nil, 4096)
	default:
		err = fmt.Errorf("unknown verb %q", verb)
	}
	return err
}

// child is a process that the test talks to.
type child struct {
	*os.Process
	input  io.Writer
	output *bufio.Scanner
}

// startChild runs the test program in a role, in a cgroup that it makes if need be.
func startChild(t *testing.T, role, cgroup string, attributes syscall.SysProcAttr) child {
	t.Helper()
	testenv.Must(t, os.MkdirAll(cgroup, 0o755))
	folder, err := os.Open(cgroup)
	testenv.Must(t, err)
	defer folder.Close()
	attributes.UseCgroupFD, attributes.CgroupFD = true, int(folder.Fd())
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.SysProcAttr = []string{roleEnv + "=" + role}, &attributes
	return start(t, cmd)
}

// startWriter starts a process in a container's cgroup beneath a pod's.
func startWriter(t *testing.T, podCgroup string) child {
	t.Helper()
	return startChild(t, "writer", filepath.Join(podCgroup, "container"), syscall.SysProcAttr{})
}

func start(t *testing.T, cmd *exec.Cmd) child {
	t.Helper()
	input, err := cmd.StdinPipe()
	testenv.Must(t, err)
	output, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	cmd.Stderr = os.Stderr
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		input.Close()
		_ = cmd.Process.Signal(unix.SIGCONT)
		_ = cmd.Wait()
	})
	return child{cmd.Process, input, bufio.NewScanner(output)}
}

func (c child) ask(verb, argument string) string {
	fmt.Fprintln(c.input, verb, argument)
	c.output.Scan()
	return c.output.Text()
}

func (c child) check(verb, argument, want string) error {
	if got := c.ask(verb, argument); got != want {
		return fmt.Errorf("%s %s: got %q, want %q", verb, argument, got, want)
	}
	return nil
}

func (c child) expect(t *testing.T, verb, argument, want string) {
	t.Helper()
	if err := c.check(verb, argument, want); err != nil {
		t.Error(err)
	}
}

// awaitWrite waits until a write to a file has the wanted result.
func (c child) awaitWrite(t *testing.T, path, want string) {
	t.Helper()
	testenv.Eventually(t, "a write's result", func() error { return c.check("write", path, want) })
}
