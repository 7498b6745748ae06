package du

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// facts returns the real mount table, with no cluster.
func facts(t *testing.T) source.Facts {
	t.Helper()
	table, err := stats.ReadTable(stats.Host{})
	testenv.Must(t, err)
	return source.Facts{Mounts: table, Cluster: &kube.View{}}
}

func newWalker(node source.Facts, report api.Report) *Walker {
	w := New(stats.Host{}, account.Options{}.FindDeleted)
	w.Update(node, &report, nil)
	return w
}

func walkName(t *testing.T, w *Walker, name string) api.Contents {
	t.Helper()
	contents, err := w.Walk(t.Context(), name, Anywhere, func(api.Contents) {})
	testenv.Must(t, err)
	return contents
}

func walkPath(t *testing.T, dir string) api.Contents {
	t.Helper()
	return walkName(t, newWalker(facts(t), api.Report{}), dir)
}

// fill makes a file of some kibibytes, and the folders above it.
func fill(t *testing.T, name string, kib int) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	testenv.Must(t, os.WriteFile(name, make([]byte, kib<<10), 0o644))
}

// crowd makes n empty files in dir.
func crowd(t *testing.T, dir string, n int) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(dir, 0o755))
	for i := range n {
		testenv.Must(t, unix.Mknod(dir+"/"+strconv.Itoa(i), unix.S_IFREG|0o644, 0))
	}
}

// keepDoing calls do with 0, 1, 2 and so on until the test ends.
func keepDoing(t *testing.T, do func(i int)) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			do(i)
		}
	})
	t.Cleanup(func() { stop(); running.Wait() })
}

// checkAgainstDu compares the only tree's totals with those of coreutils' du.
func checkAgainstDu(t *testing.T, c api.Contents) {
	t.Helper()
	tree := c.Trees[0]
	if tree.Problem != "" {
		t.Fatal(tree.Problem)
	}
	total := func(flag string) string { return strings.Fields(testenv.Run(t, "du", "-sx", flag, tree.HostPath))[0] }
	if got, want := fmt.Sprint(*tree.UsedBytes, *tree.InodesUsed), total("-B1")+" "+total("--inodes"); got != want {
		t.Errorf("the bytes and inodes are %s, and du has %s", got, want)
	}
}

// entryAt returns the entry with a path on the host, or else the zero entry.
func entryAt(entries []api.Entry, hostPath string) api.Entry {
	for _, e := range entries {
		if e.HostPath == hostPath {
			return e
		}
	}
	return api.Entry{}
}

// openIn counts this process's descriptors of dir and of what is in it.
func openIn(dir string) (n int) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) {
			n++
		}
	}
	return n
}
