package account

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestAFailingStatfsShowsUntilItWorksAgain(t *testing.T) {
	t.Parallel()
	if !testenv.InMountNamespace(t) {
		return
	}
	f := newFixture(t, testenv.DiskOptions{}, "a")
	f.track(Options{}, withoutAudit())
	if f.lacksNotification() {
		return
	}
	// An account with no copy of its mount opens the mount point for each statfs, and this one has gone.
	var working mount
	f.inspect(func(a *account) {
		one := &a.mounts.list[0]
		working = *one
		one.detached, one.Point = -1, filepath.Join(f.disk.Dir, "gone")
	})
	f.eventually("the failure to show", func() bool {
		area := f.tree(f.roots[0])
		return strings.Contains(f.summary().Problem, "statfs") && area.State == Slow && strings.Contains(area.Detail, "statfs")
	})
	f.inspect(func(a *account) { a.mounts.list[0] = working })
	f.eventually("the failure to go", func() bool { return f.summary().Problem == "" && f.tree(f.roots[0]).State == Current })
}
