package account

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account/internal/notify"
)

// mountOverlay makes the first tree the upper folder of an overlay, and returns where that is mounted.
func (f *fixture) mountOverlay(lower string) string {
	merged := f.TempDir()
	testenv.Mount(f, "overlay", merged, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", lower, f.roots[0], f.mkdir(f.disk.Dir, "work")))
	return merged
}

// planOverlay puts the first tree's overlay into the plan. With hidden, the account cannot see its mount, as under CRI-O.
func (f *fixture) planOverlay(merged string, hidden bool) {
	var overlay unix.Stat_t
	f.must(unix.Stat(merged, &overlay))
	if hidden {
		merged = ""
	}
	f.overlays = map[stats.Device]Overlay{stats.Device(overlay.Dev): {Upper: f.fsPath(f.roots[0]), Point: merged}}
}

// Each write is closed at once, and is too small for statfs to give it away. So only an event can show it.
func TestEachChangeThroughAnOverlayIsSeenWithNoWalk(t *testing.T) {
	for _, layers := range []string{"one filesystem", "two filesystems", "a watch"} {
		t.Run(layers, func(t *testing.T) {
			f := isolated(t)
			if f == nil {
				return
			}
			lower := f.mkdir(f.disk.Dir, "lower")
			if layers == "two filesystems" {
				lower = f.TempDir()
			}
			f.write(f.mkdir(lower, "etc"), "shipped", 5000)
			f.write(f.mkdir(f.roots[0], "var", "log"), "old", 1)
			merged := f.mountOverlay(lower)
			limits := withoutAudit()
			if strings.HasSuffix(layers, "watch") {
				limits.probeOverlays = func() error { return notify.ErrNoOverlayEvents }
			}
			f.planOverlay(merged, false)
			f.track(Options{}, limits)
			for _, script := range []string{
				"head -c 9000 /dev/zero >>var/log/old", "head -c 9000 /dev/zero >>etc/shipped", "head -c 9000 /dev/zero >>etc/shipped",
				"mkdir -p a/b; head -c 9000 /dev/zero >a/b/new", "mv a c", "head -c 9000 /dev/zero >>c/b/new", ": >var/log/old", "rm -r c etc",
			} {
				testenv.Run(t, "sh", "-ec", `cd "$0"; `+script, merged)
				f.settle()
			}
			if walked := f.summary().Polled; walked != "" {
				t.Errorf("the layer is walked because %q", walked)
			}
			testenv.Eventually(t, "the overlay to be free", func() error { return unix.Unmount(merged, 0) })
		})
	}
}

func TestANodeDiskThatIsAnOverlayIsMeasured(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	// With its layers on two filesystems, an overlay gives its files another device number than its folders.
	f.disk.Dir = f.mountOverlay(f.TempDir())
	f.roots = []string{f.mkdir(f.disk.Dir, "pod")}
	f.write(f.roots[0], "file", 4*mebibyte)
	f.start(t.Context(), Options{}, withoutAudit())
	f.replan()
	f.eventually("the file to count", func() bool { return f.tree(f.roots[0]).Bytes/mebibyte == 4 })
}

func TestAWatchedOverlayReportsWhatItsWriterClosed(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	merged := f.mountOverlay(f.mkdir(f.disk.Dir, "lower"))
	closes, err := notify.OpenCloses()
	f.must(err)
	defer closes.Close()
	dir, err := dirfd.Open(merged, "")
	f.must(err)
	defer dir.Close()
	f.must(closes.Watch(dir))
	before := f.descriptors()
	f.write(f.roots[1], "elsewhere", 1)
	f.must(os.Remove(f.write(merged, "deleted", 1)))
	f.write(merged, "kept", 1)
	closed, more, lost := closes.Read()
	if len(closed) != 1 || closed[0].Path != filepath.Join(merged, "kept") || more || lost || f.descriptors() != before {
		t.Errorf("read %+v, more=%t, lost=%t, and %d descriptors are left open", closed, more, lost, f.descriptors()-before)
	}
}

func TestALayerThatCannotBeWatchedIsWalkedUntilTheProbeSucceeds(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	var mended atomic.Bool
	limits := withoutAudit()
	limits.probeOverlays = func() error {
		if mended.Load() {
			return nil
		}
		return unix.ENOMEM
	}
	merged := f.mountOverlay(f.TempDir())
	f.planOverlay(merged, true)
	f.track(Options{}, limits)
	f.write(merged, "file", mebibyte)
	f.settle()
	if walked := f.summary().Polled; walked != errOverlayHidden.Error() {
		t.Errorf("the layer is walked because %q, want %q", walked, errOverlayHidden)
	}
	mended.Store(true)
	f.eventually("the layer to be followed too", func() bool { return f.summary().Polled == "" })
	f.write(merged, "later", 1)
	f.settle()
}
