package account

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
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

// fixture is an account of a disk of its own. Its roots are the host paths of the areas with Priority, as a pod's would be.
type fixture struct {
	*testing.T
	*Accounts
	disk  testenv.Disk
	roots []string
	// overlays and marks go into the plan, besides the roots. leaveHostUnread keeps the rest of the disk from being read.
	overlays        map[stats.Device]Overlay
	marks           map[string]Mark
	leaveHostUnread bool
	// unread leaves the account at rest. Otherwise a reader has it catch up four times a second, as an alert agent would.
	unread bool
}

// newFixture makes the roots. The test must be in its own mount namespace, and calls track next.
func newFixture(t *testing.T, disk testenv.DiskOptions, roots ...string) *fixture {
	f := &fixture{T: t, disk: testenv.NewDisk(t, disk)}
	for _, name := range roots {
		f.roots = append(f.roots, f.mkdir(f.disk.Dir, name))
	}
	return f
}

// track starts the account, and waits until it has measured everything.
func (f *fixture) track(options Options, limits limits) {
	f.start(f.Context(), options, limits)
	f.replan()
	f.settle()
	f.eventually("the first reading to end", func() bool { return !f.summary().Measuring })
}

// start starts the account, with no plan yet.
func (f *fixture) start(ctx context.Context, options Options, limits limits) {
	if options.Owner == nil {
		options.Owner = func(int) (string, bool) { return "", true }
	}
	accounts := Start(ctx, options)
	accounts.limits, f.Accounts = limits, accounts
	if !f.unread {
		go beat.Every(ctx, recheckEvery, func() {
			ctx, cancel := context.WithTimeout(ctx, recheckEvery)
			defer cancel()
			accounts.CatchUp(ctx)
		})
	}
}

// fsPath turns a host path on the disk into the account's.
func (f *fixture) fsPath(hostPath string) string {
	return filepath.Join("/", strings.TrimPrefix(hostPath, f.disk.Dir))
}

func (f *fixture) plan(moreRoots ...string) map[stats.Device]*Plan {
	table, err := stats.ReadTable(stats.Host{})
	f.must(err)
	mount, _ := table.Containing(f.disk.Dir)
	plan := &Plan{Mounts: []stats.Mount{mount}, Marks: map[string]Mark{"/": {Read: !f.leaveHostUnread, Split: true}}, Overlays: f.overlays}
	maps.Copy(plan.Marks, f.marks)
	for _, root := range slices.Concat(f.roots, moreRoots) {
		plan.Marks[f.fsPath(root)] = Mark{Priority: true}
	}
	return map[stats.Device]*Plan{mount.Device: plan}
}

func (f *fixture) replan(moreRoots ...string) { f.Set(f.plan(moreRoots...)) }

func (f *fixture) refresh(root string) { f.Refresh(f.summary().Device, f.fsPath(root)) }

// withFrequentScans keeps a change that is within the tolerance from waiting for as long as the cost of
// scanning this machine's /proc dictates, which under load is most of a test's patience.
func withFrequentScans() limits {
	l := defaultLimits()
	l.latestDriftScan = 5 * time.Second
	return l
}

// withoutAudit leaves the account nothing to go on but hints and open files.
func withoutAudit() limits {
	l := withFrequentScans()
	l.auditCPU = 0
	return l
}

// withQuickAudit finds what only the audit can within a test's patience, even on a loaded machine.
func withQuickAudit() limits {
	l := withFrequentScans()
	l.auditCPU = searchCPU
	return l
}

func withoutNotification() limits {
	l := withFrequentScans()
	l.noEvents = true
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

// summary returns the latest snapshot, which is empty before the first pass.
func (f *fixture) summary() *Snapshot {
	if all := f.Snapshots(); len(all) > 0 {
		return all[0]
	}
	return &Snapshot{}
}

// in returns the area at a host path, or the zero Area.
func (f *fixture) in(s *Snapshot, root string) Area {
	if i := slices.IndexFunc(s.Areas, func(area Area) bool { return area.Path == f.fsPath(root) }); i >= 0 {
		return s.Areas[i]
	}
	return Area{}
}

func (f *fixture) tree(root string) Area { return f.in(f.summary(), root) }

// awaitVouched waits until the check against statfs has vouched for every area since the call.
func (f *fixture) awaitVouched() {
	f.Helper()
	now := time.Now()
	f.eventually("every stamp to advance", func() bool {
		return !slices.ContainsFunc(f.summary().Areas, func(area Area) bool { return area.IsRead && !area.Time.After(now) })
	})
}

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
		testenv.Eventually(f, "the account to equal du", func() error { return f.equals(root, f.du(root)) })
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	testenv.Eventually(f, what, func() error {
		if !holds() {
			return fmt.Errorf("the snapshot is %.3000s", fmt.Sprintf("%+v", *f.summary()))
		}
		return nil
	})
}

func (f *fixture) deletedIn(folder string) (total amount) {
	for _, file := range f.summary().Deleted {
		if filepath.Dir(file.Path) == f.fsPath(folder) {
			total = total.plus(amount{file.Bytes, file.Inodes})
		}
	}
	return total
}

func (f *fixture) grownIn(root string) (total amount) {
	for _, growth := range f.tree(root).Growth {
		total = total.plus(amount{growth.Bytes, growth.Inodes})
	}
	return total
}

// lacksNotification reports whether the account gets no events, and if so marks the test as unable to run here.
func (f *fixture) lacksNotification() bool {
	f.Helper()
	reason := f.summary().Polled
	if reason != "" {
		testenv.Unavailable(f, "no notification: %s", reason)
	}
	return reason != ""
}

// whilePaused calls change while the account makes no pass and reads no event, so that all of them fall into one pass.
func (f *fixture) whilePaused(change func()) {
	f.Helper()
	if f.lacksNotification() {
		return
	}
	f.inspect(func(a *account) {
		a.events.listener.mu.Lock()
		defer a.events.listener.mu.Unlock()
		change()
	})
}

// inspect calls look between two passes.
func (f *fixture) inspect(look func(*account)) {
	d := f.all()[0]
	d.working.Lock()
	defer d.working.Unlock()
	look(d.account)
}
