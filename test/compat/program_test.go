package compat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const repo = "../.."

// programDir holds the program that the tests build.
var programDir string

func TestMain(m *testing.M) {
	var err error
	if programDir, err = os.MkdirTemp("", "compat"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programDir)
	m.Run()
}

// goTool runs the go command in the repository, without cgo as `make build` does, so that the two
// share compiled packages.
func goTool(args ...string) (string, error) {
	if err := noteSources(); err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = repo, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}

// noteSources lists the product's folders. `go test` caches a result until something that the test
// process itself looked at changes, and does not see what the compiler or Helm reads for it.
var noteSources = sync.OnceValue(func() error {
	_, err := os.Stat(filepath.Join(repo, "go.mod"))
	for _, dir := range []string{"agent", "cmd", "deploy", "eviction", "internal", "stats"} {
		err = errors.Join(err, filepath.WalkDir(filepath.Join(repo, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return err
})

var buildProgram = sync.OnceValue(func() error {
	_, err := goTool("build", "-buildvcs=false", "-ldflags=-s -w", "-o", programDir, "./cmd/plimsoll", "./cmd/kubectl-plimsoll")
	return err
})

// pluginProgram, as the first argument of a command, calls the plugin instead.
const pluginProgram = "kubectl-plimsoll"

// command returns a call of today's program. Arguments before the first that has no "=" are its
// environment, as in a shell. It inherits none, and so finds no cluster or cloud by accident.
func command(ctx context.Context, t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	must(t, buildProgram())
	env := []string{"HOME=" + programDir, "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true"}
	for len(args) > 0 && strings.Contains(args[0], "=") {
		env, args = append(env, args[0]), args[1:]
	}
	program := "plimsoll"
	if len(args) > 0 && args[0] == pluginProgram {
		program, args = pluginProgram, args[1:]
	}
	cmd := exec.CommandContext(ctx, filepath.Join(programDir, program), args...)
	cmd.Env = env
	return cmd
}

type result struct {
	code           int
	stdout, stderr string
}

// run runs today's program to its end, whatever its exit code.
func run(t *testing.T, args ...string) result {
	t.Helper()
	must(t, buildProgram()) // Before the clock starts: the first build takes minutes.
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, t, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// output runs today's program, which must succeed, and returns its standard output.
func output(t *testing.T, args ...string) string {
	t.Helper()
	r := run(t, args...)
	if r.code != 0 {
		t.Fatalf("plimsoll %s: exit %d: %s", strings.Join(args, " "), r.code, r.stderr)
	}
	return r.stdout
}

// start runs today's program until the test ends, and shows its log if the test fails. The function
// that it returns stops it sooner, as the kubelet would, and gives its exit code.
func start(t *testing.T, args ...string) (stop func() int) {
	t.Helper()
	var log bytes.Buffer
	ctx, cancel := context.WithCancel(t.Context())
	cmd := command(ctx, t, args...)
	cmd.Stderr, cmd.WaitDelay = &log, testenv.Patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	stop = sync.OnceValue(func() int {
		cancel()
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	})
	must(t, cmd.Start())
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("plimsoll %s:\n%s", strings.Join(args, " "), &log)
		}
	})
	return stop
}

// machine is where a test's program looks and writes, in place of the real one.
type machine struct{ hostRoot, kubeletRoot, runDir string }

func newMachine(t *testing.T) machine {
	// A socket's path must be short, which that of t.TempDir is not.
	runDir, err := os.MkdirTemp(programDir, "run")
	must(t, err)
	m := machine{hostRoot: t.TempDir(), kubeletRoot: "/kubelet", runDir: runDir}
	m.mkdir(t, "pods")
	return m
}

// mkdir makes a folder beneath the kubelet's root.
func (m machine) mkdir(t *testing.T, dir string) string {
	dir = filepath.Join(m.hostRoot, m.kubeletRoot, dir)
	must(t, os.MkdirAll(dir, 0o755))
	return dir
}

// args adds the flags that keep a command on this machine.
func (m machine) args(args ...string) []string {
	return append(args, "--host-root="+m.hostRoot, "--kubelet-root="+m.kubeletRoot, "--run-dir="+m.runDir)
}

// waitReport returns the first report of the machine's agent that passes check.
func (m machine) waitReport(t *testing.T, what string, check func(*api.Report) error) (report *api.Report) {
	t.Helper()
	testenv.Eventually(t, what, func() (err error) {
		if report, err = api.NewClient(m.runDir).Report(t.Context()); err != nil {
			return err
		}
		return check(report)
	})
	return report
}
