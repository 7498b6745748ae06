package usage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

const mebibyte = 1 << 20

// fixture is a tracker and its trees on a disk of their own.
type fixture struct {
	*testing.T
	*Tracker
	disk  testenv.Disk
	roots []string
	// unread leaves the tracker at rest. Otherwise a reader has it catch up four times a second, as an alert agent would.
	unread bool
}

// newFixture makes the trees. The test must be in its own mount namespace, and calls track next.
func newFixture(t *testing.T, disk testenv.DiskOptions, trees ...string) *fixture {
	f := &fixture{T: t, disk: testenv.NewDisk(t, disk)}
	for _, name := range trees {
		f.roots = append(f.roots, f.mkdir(f.disk.Dir, name))
	}
	return f
}

func (f *fixture) track(options Options, limits limits) {
	f.trackRoots(options, limits, f.plainRoots()...)
}

func (f *fixture) trackRoots(options Options, limits limits, roots ...Root) {
	// Birth times come from a coarse clock. A file made in the tick in which the tracker starts would count as new.
	made := time.Now()
	testenv.Eventually(f, "the coarse clock to tick", func() error {
		var now unix.Timespec
		f.must(unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now))
		if now.Nano() <= made.UnixNano() {
			return errors.New("it has not")
		}
		return nil
	})
	f.start(options, limits)
	f.setRoots(roots)
	f.settle()
}

// completed gives options the callbacks that a test has not set.
func completed(options Options) Options {
	if options.Owner == nil {
		options.Owner = func(int) (string, bool) { return "", true }
	}
	if options.Changed == nil {
		options.Changed = func(stats.Device, string, []string) {}
	}
	return options
}

// start starts the tracker, with no tree yet.
func (f *fixture) start(options Options, limits limits) {
	tracker := start(f.Context(), completed(options), limits)
	f.Tracker = tracker
	if !f.unread {
		go beat.Every(f.Context(), passEvery, func() {
			ctx, cancel := context.WithTimeout(f.Context(), passEvery)
			defer cancel()
			tracker.CatchUp(ctx)
		})
	}
}

// remount tells the tracker of the present mount table.
func (f *fixture) remount() { f.setRoots(f.plainRoots()) }

func (f *fixture) setRoots(roots []Root) {
	table, err := stats.ReadTable(stats.Host{})
	f.must(err)
	f.Set(table, roots)
}

func (f *fixture) plainRoots() (roots []Root) {
	for _, root := range f.roots {
		roots = append(roots, Root{Path: root})
	}
	return roots
}

// withFrequentScans keeps a change that is within the tolerance from waiting for as long as the cost of
// scanning this machine's /proc dictates, which under load is most of a test's patience.
func withFrequentScans() limits {
	l := defaultLimits()
	l.maxRoutineScanGap = 5 * time.Second
	return l
}

// withoutAudit leaves the tracker nothing to go on but hints and open files.
func withoutAudit() limits {
	l := withFrequentScans()
	l.auditCPU = 0
	return l
}

// withQuickAudit finds what only the audit can within a test's patience, even on a loaded machine.
func withQuickAudit() limits {
	l := withFrequentScans()
	l.auditCPU = walkCPU
	return l
}

func withoutNotification() limits {
	l := withFrequentScans()
	l.noNotify = true
	return l
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) mkdir(elem ...string) string {
	f.Helper()
	dir := filepath.Join(elem...)
	f.must(os.MkdirAll(dir, 0o755))
	return dir
}

func (f *fixture) write(dir, name string, size int) string {
	f.Helper()
	name = filepath.Join(dir, name)
	f.must(os.WriteFile(name, make([]byte, size), 0o644))
	return name
}

// open opens a file for writing until the test ends.
func (f *fixture) open(name string) *os.File {
	f.Helper()
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	f.must(err)
	f.Cleanup(func() { _ = file.Close() })
	return file
}

func (f *fixture) grow(file *os.File, size int) {
	f.Helper()
	_, err := file.Write(make([]byte, size))
	f.must(err)
}

// mapSparse maps a new sparse file until the test ends, and leaves no descriptor for it.
func (f *fixture) mapSparse(name string, size int) []byte {
	f.Helper()
	file := f.open(name)
	f.must(file.Truncate(int64(size)))
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_WRITE, unix.MAP_SHARED)
	f.must(errors.Join(err, file.Close()))
	f.Cleanup(func() { f.must(unix.Munmap(memory)) })
	return memory
}

func (f *fixture) descriptors() int {
	f.Helper()
	list, err := os.ReadDir("/proc/self/fd")
	f.must(err)
	return len(list)
}

func (f *fixture) onDisk(file *os.File) int64 {
	f.Helper()
	var stat unix.Stat_t
	f.must(unix.Fstat(int(file.Fd()), &stat))
	return stat.Blocks * 512
}

func (f *fixture) du(root string) amount {
	f.Helper()
	number := func(flag string) int64 {
		n, err := strconv.ParseInt(strings.Fields(testenv.Run(f, "du", "-sx", flag, root))[0], 10, 64)
		f.must(err)
		return n
	}
	return amount{number("-B1"), number("--inodes")}
}

func (f *fixture) tree(root string) Tree { return f.Snapshot().Trees[root] }

func (f *fixture) summary() Filesystem { return f.Snapshot().Filesystems[0] }

func (f *fixture) equals(root string, want amount) error {
	if got := f.tree(root); got.Time.IsZero() || (amount{got.Bytes, got.Inodes}) != want {
		return fmt.Errorf("%s is %+v, want %+v", root, got, want)
	}
	return nil
}

// settle waits until every tree equals du.
func (f *fixture) settle() {
	f.Helper()
	for _, root := range f.roots {
		testenv.Eventually(f, "the tracker to equal du", func() error { return f.equals(root, f.du(root)) })
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	testenv.Eventually(f, what, func() error {
		if !holds() {
			return fmt.Errorf("the snapshot is %+v", *f.Snapshot())
		}
		return nil
	})
}

func sumShares(shares []Share, folder string) (total amount) {
	for _, share := range shares {
		if share.Folder == folder {
			total = total.plus(amount{share.Bytes, share.Inodes})
		}
	}
	return total
}

// withEventsPaused calls change while the tracker reads no events, so that all of them fall into one pass.
func (f *fixture) withEventsPaused(change func()) {
	f.Helper()
	l := f.filesystems[f.summary().Device].listener
	if l == nil {
		testenv.Unavailable(f, "no notification: %s", f.summary().Walked)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}
