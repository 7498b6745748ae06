package compat

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/fakeapi"
)

// A release's folder "stored" holds what its agent and observer really wrote: see package record.

func TestEveryStoredFileHasATest(t *testing.T) {
	tested := regexp.MustCompile(`^(volumes|claims|evictions|decisions/.*)\.json$`)
	forEachRelease(t, func(t *testing.T, dir string) {
		for _, name := range filesIn(t, dir+"/stored/run") {
			if !tested.MatchString(name) {
				t.Errorf("no test opens %s", name)
			}
		}
	})
}

func startAPIServer(t *testing.T, node corev1.Node, pods ...corev1.Pod) *fakeapi.Server {
	return fakeapi.Start(t, fakeapi.Cluster{Node: node, Pods: pods})
}

func startAgent(t *testing.T, m machine, cluster *fakeapi.Server, node string, args ...string) {
	start(t, m.args(append([]string{"agent", "--listen=127.0.0.1:0", "--kubeconfig=" + cluster.Kubeconfig, "--node-name=" + node}, args...)...)...)
}

// restoreRunDir copies a release's run folder to the machine, as if the named file had been written
// some time ago. It returns the function that moves times by as much.
func restoreRunDir(t *testing.T, dir string, m machine, name string, ago time.Duration) func(string) string {
	// Building takes long enough to matter to the times.
	must(t, buildProgram())
	must(t, os.CopyFS(m.runDir, os.DirFS(dir+"/stored/run")))
	file := filepath.Join(m.runDir, name)
	age := ageTo(t, read(t, file), ago)
	write(t, file, age(read(t, file)))
	return age
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)

// ageTo returns a function that moves each time in a text, so that the latest in sample lies ago in the past.
func ageTo(t *testing.T, sample string, ago time.Duration) func(string) string {
	parse := func(text string) time.Time {
		at, err := time.Parse(time.RFC3339Nano, text)
		must(t, err)
		return at
	}
	shift := (time.Since(parse(slices.Max(timestamp.FindAllString(sample, -1)))) - ago).Truncate(time.Second)
	return func(text string) string {
		return timestamp.ReplaceAllStringFunc(text, func(match string) string { return parse(match).Add(shift).Format(time.RFC3339Nano) })
	}
}

// checkRunDir fails if the agent has set aside a file of the release's, or deleted a record.
func checkRunDir(t *testing.T, dir string, m machine) {
	t.Helper()
	if aside, _ := filepath.Glob(m.runDir + "/*.unreadable"); len(aside) > 0 {
		t.Fatalf("broken promise: the agent made %s", filepath.Base(aside[0]))
	}
	for _, name := range filesIn(t, dir+"/stored/run/decisions") {
		if _, err := os.Stat(filepath.Join(m.runDir, "decisions", name)); err != nil {
			t.Fatalf("broken promise: %v", err)
		}
	}
}

func filesIn(t *testing.T, dir string) (names []string) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}
