package account

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats"
)

// eachWay runs a test with notification, without it, and with cAdvisor's walker. The test makes what
// has to be there beforehand, and then calls track.
func eachWay(t *testing.T, test func(f *fixture, track func())) {
	t.Parallel()
	ways := map[string]func(*fixture){
		"notification": func(f *fixture) { f.track(Options{}, withoutAudit()) },
		"fallback":     func(f *fixture) { f.track(Options{}, withoutNotification()) },
		"cadvisor":     func(f *fixture) { f.track(Options{Walk: true}, withFrequentScans()) },
	}
	for name, track := range ways {
		t.Run(name, func(t *testing.T) {
			if f := isolated(t); f != nil {
				test(f, func() { track(f) })
			}
		})
	}
}

// isolated returns a fixture of two trees, or nil in the process that only waits for the result.
func isolated(t *testing.T) *fixture {
	t.Parallel()
	if !testenv.InMountNamespace(t) {
		return nil
	}
	return newFixture(t, testenv.DiskOptions{MkfsArgs: []string{"-N", "120000"}, MountOptions: "nodelalloc"}, "a", "b")
}

func TestLinksHolesAndPreallocationCountAsDuDoes(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		a := f.roots[0]
		original := f.write(f.mkdir(a, "one"), "file", 4*mebibyte)
		track()
		before := f.du(a)
		f.must(os.Link(original, filepath.Join(a, "second name")))
		f.must(f.open(filepath.Join(a, "sparse")).Truncate(100 << 30))
		f.must(unix.Fallocate(int(f.open(filepath.Join(a, "reserved")).Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, 8*mebibyte))
		f.settle()
		if got := f.tree(a); got.Inodes != before.inodes+2 || (got.Bytes-before.bytes)/mebibyte != 8 {
			f.Errorf("the tree went from %+v to %+v, want 8 MiB and 2 inodes more", before, got)
		}
	})
}

func TestMountInsideIsNotEnteredEvenWhenItHangs(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		a := f.roots[0]
		track()
		testenv.Mount(f, "tmpfs", filepath.Join(a, "memory"), "tmpfs", 0, "")
		f.write(filepath.Join(a, "memory"), "file", mebibyte)
		f.write(f.roots[1], "file", mebibyte)
		testenv.Mount(f, f.roots[1], filepath.Join(a, "same disk"), "", unix.MS_BIND, "")
		fuse := testenv.NewFUSE(f, f.mkdir(a, "hung"))
		testenv.Mount(f, filepath.Join(fuse.Dir, "file"), f.write(a, "hung file", 0), "", unix.MS_BIND, "")
		fuse.Hang()

		// The account must not hang in the moment before it is told of the mounts, either.
		asked := time.Now()
		f.refresh(a)
		f.eventually("a new measurement", func() bool { return f.tree(a).Time.After(asked) })
		f.replan()
		f.write(a, "own", mebibyte)
		f.eventually("the tree's own file alone to count", func() bool { return f.tree(a).Bytes/mebibyte == 1 })

		table, err := stats.ReadTable(stats.Host{})
		f.must(err)
		once, _, err := walk.Measure(f.Context(), stats.Host{}, table, a)
		f.must(err)
		testenv.Eventually(f, "cAdvisor's walker to agree", func() error { return f.equals(a, amount{once.Bytes, once.Inodes}) })
		if held := fuse.Held(); held != 0 {
			f.Errorf("the hung mount got %d requests", held)
		}
	})
}

func TestFolderSwappedForALinkLeadsNowhere(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		a, secret := f.roots[0], f.mkdir(f.disk.Dir, "secret")
		f.write(secret, "large", 32*mebibyte)
		for i := range 200 {
			f.write(f.mkdir(a, "folder"+strconv.Itoa(i)), "file", 1)
			f.must(os.Symlink([]string{secret, "/"}[i%2], filepath.Join(a, "link"+strconv.Itoa(i))))
		}
		track()
		// A walk can meet a folder under both names, so some more than its size is still within the tree.
		most, seen := 3*f.du(a).bytes, map[time.Time]bool{}
		for i, start := 0, time.Now(); len(seen) < 12; i++ {
			if time.Since(start) > testenv.Patience {
				f.Fatalf("the tree was measured only %d times", len(seen))
			}
			n := strconv.Itoa(i % 200)
			f.must(unix.Renameat2(unix.AT_FDCWD, filepath.Join(a, "folder"+n), unix.AT_FDCWD, filepath.Join(a, "link"+n), unix.RENAME_EXCHANGE))
			tree := f.tree(a)
			seen[tree.Time] = true
			if tree.Bytes > most || tree.State == Failed {
				f.Fatalf("the tree is %+v, and holds less than %d bytes", tree, most)
			}
			f.refresh(a)
		}
		f.settle()
	})
}

func TestRootSwappedForALinkIsGone(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		track()
		a := f.roots[0]
		f.must(os.Remove(a))
		f.must(os.Symlink("/", a))
		f.eventually("the tree to be gone", func() bool { return f.tree(a).Path == "" })
		f.must(os.Remove(a))
		f.write(f.mkdir(a), "file", mebibyte)
		f.settle()
	})
}

func TestDeletedOpenFileCountsOnce(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		a := f.roots[0]
		name := filepath.Join(a, "file")
		track()
		first, second := f.open(name), f.open(name)
		f.grow(first, 4*mebibyte)
		f.must(os.Remove(name))
		f.grow(first, 4*mebibyte)
		f.eventually("the deleted file to count", func() bool { return f.deletedIn(a) == amount{f.onDisk(first), 1} })
		f.settle()
		f.must(first.Close())
		f.must(second.Close())
		f.eventually("the deleted file to go", func() bool { return len(f.summary().Deleted) == 0 })
	})
}

func TestWritesWithoutAnEventAreSeen(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	a := f.roots[0]
	early, reopened := f.open(filepath.Join(a, "early")), f.write(a, "reopened", 1)
	// A pass that runs during a change may miss a part of it, within the tolerance of a busy filesystem.
	const size, mayMiss = 16 * stampTolerance, 8 * stampTolerance
	memory := f.mapSparse(filepath.Join(a, "mapped"), size)
	f.track(Options{}, withoutAudit())

	for what, change := range map[string]func(){
		"a file opened before the start":   func() { f.grow(early, size) },
		"a file opened again":              func() { f.grow(f.open(reopened), size) },
		"a mapping whose file is not open": func() { copy(memory, make([]byte, size)) },
	} {
		change()
		changed, want := time.Now(), f.du(a)
		f.eventually("a stamp from after the change", func() bool { return f.tree(a).Time.After(changed) })
		if got := f.tree(a).Bytes; got < want.bytes-mayMiss {
			t.Errorf("the stamp claims to know of %s, but the tree has %d bytes of %d", what, got, want.bytes)
		}
		f.settle()
	}
}

func TestStampsNeverClaimMoreThanIsKnown(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		a := f.roots[0]
		name := f.write(a, "reopened", 0)
		track()
		base, file := f.du(a).bytes, f.open(name)
		const step = 256 << 10
		var written []time.Time
		// Only a stamp from after a write claims anything, so the test needs several of those.
		checked := map[time.Time]bool{}
		f.eventually("stamps from after the first write", func() bool {
			f.grow(file, step)
			written = append(written, time.Now())
			tree := f.tree(a)
			writes, _ := slices.BinarySearchFunc(written, tree.Time, time.Time.Compare)
			if due := base + int64(writes)*step; tree.Bytes < due {
				f.Fatalf("%d bytes were there at the stamp, which came with %d", due, tree.Bytes)
			}
			if writes > 0 {
				checked[tree.Time] = true
			}
			return len(checked) == 8
		})
		f.settle()
	})
}

func TestGrowthOutsideIsPlaced(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		top, spool := f.disk.Dir+"/var", f.mkdir(f.disk.Dir, "var", "spool")
		file := f.open(f.write(spool, "old", 8*mebibyte))
		track()
		f.eventually("a first pass", func() bool { return !f.summary().Used.Time.IsZero() })
		base, fresh := f.onDisk(file), f.open(filepath.Join(spool, "new"))
		f.grow(file, 16*mebibyte)
		f.grow(fresh, 4*mebibyte)
		grown, made := amount{f.onDisk(file) - base, 0}, amount{f.onDisk(fresh), 1}
		f.eventually("the growth to show", func() bool { return f.grownIn(top) == grown.plus(made) && f.tree(top).GrowthIn == "/var/spool" })
		f.must(os.Remove(filepath.Join(spool, "new")))
		f.eventually("the deleted file to move", func() bool {
			return f.grownIn(top) == grown && f.deletedIn(spool) == made
		})
	})
}

// The kernel dates files by a clock that moves in ticks of some milliseconds, and a small disk is read within one.
func TestGrowthBeginsBetweenTheStartAndTheFirstReading(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	for round := range 20 {
		spool := f.mkdir(f.disk.Dir, "spool"+strconv.Itoa(round))
		f.write(spool, "before", 0)
		ctx, stop := context.WithCancel(f.Context())
		f.start(ctx, Options{}, withoutNotification())
		f.replan()
		for began := time.Now(); f.summary().Plan == nil; {
			if time.Since(began) > testenv.Patience {
				t.Fatal("the account published no snapshot")
			}
			runtime.Gosched() // A sleep would outlast the tick.
		}
		f.write(spool, "after", 0)
		f.eventually("both files to be counted", func() bool {
			f.refresh(spool)
			return f.tree(spool).Inodes == 3
		})
		if grown := f.grownIn(spool).inodes; grown != 1 {
			t.Errorf("round %d: %d inodes count as growth, want only the file that was made after the first reading", round, grown)
		}
		stop()
	}
}

func TestMoreFilesThanCanBeIndexedAreCounted(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	spool := f.mkdir(f.disk.Dir, "spool")
	limits := defaultLimits()
	limits.indexedFiles = 9000
	f.track(Options{}, limits)
	for made := int64(0); made < 12000; {
		for range 4000 {
			f.write(spool, strconv.FormatInt(made, 10), 0)
			made++
		}
		f.eventually("the files to be counted", func() bool { return f.grownIn(spool).inodes == made })
	}
	f.must(os.RemoveAll(spool))
	f.eventually("the folder to go", func() bool { return f.grownIn(spool) == amount{} })
}

func TestUnexplainedGrowthShowsUntilEveryTreeIsReadAgain(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	step := throughSocket(f, f.write(f.disk.Dir, "outside", 0))
	f.track(Options{}, withoutAudit())
	f.whilePaused(func() { step(0); step(stepSize) })
	f.eventually("the growth to be unexplained", func() bool { return f.summary().Unexplained.Bytes >= 2*stepSize-mebibyte })
	f.eventually("it to be put down to the host", func() bool { return f.summary().Unexplained.Bytes == 0 })
}

func TestAPassThatDoesNotEndShowsAsHung(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.track(Options{}, withoutAudit())
	f.inspect(func(a *account) {
		a.events.listener.mu.Lock() // The next pass blocks when it takes the events.
		f.Cleanup(a.events.listener.mu.Unlock)
	})
	f.eventually("the tree to be hung", func() bool { return f.tree(f.roots[0]).State == Hung })
	if age := time.Since(f.tree(f.roots[0]).Time); age < hungAfter {
		t.Errorf("the hung tree's stamp is only %v old", age)
	}
	f.CatchUp(t.Context()) // It must not wait.
}

func TestAnAccountAtRestMakesNoPass(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.unread = true
	f.track(Options{}, defaultLimits())
	f.eventually("a second with no pass", func() bool { return time.Since(f.summary().Used.Time) > time.Second })
	before := f.summary()
	f.write(f.roots[0], "file", mebibyte)
	time.Sleep(4 * recheckEvery)
	if f.summary() != before {
		t.Error("a pass was made that nobody had asked for")
	}
}

func TestBusyFolderIsMutedAndStaysExact(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	a := f.roots[0]
	f.track(Options{}, withoutAudit())
	var marks string
	f.whilePaused(func() {
		marks = fmt.Sprint("/proc/self/fdinfo/", f.all()[0].account.events.listener.group.Descriptor())
	})
	f.eventually("the folder to be muted", func() bool {
		info, err := os.ReadFile(marks)
		if f.must(err); strings.Contains(string(info), "fanotify ino:") {
			return true
		}
		f.whilePaused(func() {
			for i := range 32 * minMuteEvents {
				f.must(os.Remove(f.write(a, strconv.Itoa(i), 1)))
			}
		})
		return false
	})
	f.write(a, "made while muted", mebibyte)
	f.write(f.mkdir(a, "folder"), "file", mebibyte)
	f.settle()
}

func TestHostileTreeDegradesAlone(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	hostile, neighbour := f.roots[0], f.roots[1]
	small := withoutAudit()
	small.folders, small.indexedFiles = 3000, 3000
	f.track(Options{}, small)

	// Far deeper than a path can be long, and with more folders and files than may be remembered.
	dir, err := unix.Open(hostile, unix.O_DIRECTORY, 0)
	for range 6000 {
		f.must(err)
		f.must(unix.Mkdirat(dir, "sibling", 0o755))
		f.must(unix.Mkdirat(dir, "deeper", 0o755))
		parent := dir
		dir, err = unix.Openat(parent, "deeper", unix.O_DIRECTORY, 0)
		f.must(unix.Close(parent))
	}
	f.must(unix.Close(dir))
	wide := f.mkdir(hostile, "wide")
	for i := range 20000 {
		f.write(wide, strconv.Itoa(i), 0)
	}

	ctx, stop := context.WithCancel(t.Context())
	var churn sync.WaitGroup
	churn.Go(func() {
		for from, to := "deeper/deeper", "wide/moved"; ctx.Err() == nil; from, to = to, from {
			_ = os.Rename(filepath.Join(hostile, from), filepath.Join(hostile, to))
			time.Sleep(time.Millisecond)
		}
	})
	f.eventually("the tree to be limited", func() bool { return f.tree(hostile).State == Limited })
	for i := range 5 {
		f.refresh(hostile)
		f.write(neighbour, strconv.Itoa(i), mebibyte)
		want := f.du(neighbour)
		f.eventually("the neighbour to keep up", func() bool {
			descriptors := f.descriptors()
			if tree := f.tree(hostile); descriptors > 40 || tree.State == Failed {
				t.Fatalf("%d descriptors are open, and the tree is %+v", descriptors, tree)
			}
			return f.equals(neighbour, want) == nil && f.tree(neighbour).State == Current
		})
	}
	stop()
	churn.Wait()
	f.settle()
	f.inspect(func(a *account) {
		if a.folders > small.folders || a.indexedFiles > small.indexedFiles {
			t.Errorf("%d folders and %d files are remembered", a.folders, a.indexedFiles)
		}
	})

	testenv.Run(t, "rm", "-rf", wide, filepath.Join(hostile, "deeper"))
	f.eventually("the tree to be followed again", func() bool { return f.tree(hostile).State == Current })
	f.settle()
}

func TestStoppedAccountLeavesNothingBehind(t *testing.T) {
	for name, walks := range map[string]bool{"notification": false, "cadvisor": true} {
		t.Run(name, func(t *testing.T) {
			f := isolated(t)
			if f == nil {
				return
			}
			f.du(f.roots[0])
			before, running := f.descriptors(), goleak.IgnoreCurrent()
			ctx, stop := context.WithCancel(t.Context())
			f.start(ctx, Options{Walk: walks}, defaultLimits())
			f.replan()
			f.settle()
			f.write(f.roots[0], "file", mebibyte)
			f.settle()
			f.eventually("the disk to unmount while it is followed", func() bool { return unix.Unmount(f.disk.Dir, 0) == nil })
			stop()
			f.eventually("everything to be released", func() bool {
				return goleak.Find(running) == nil && f.descriptors() <= before
			})
		})
	}
}

func TestWalksFitTheirBudgetAndFavourGrowth(t *testing.T) {
	costs := []time.Duration{time.Millisecond, 20 * time.Millisecond, 20 * time.Millisecond, 10 * time.Second}
	weights := []float64{1, 1, growingWeight, 1}
	var r spacing
	for i, cost := range costs {
		r.add(cost, weights[i])
	}
	var spent float64
	var intervals []time.Duration
	for i, cost := range costs {
		intervals = append(intervals, r.interval(cost, weights[i], searchCPU))
		spent += float64(cost) / float64(intervals[i])
	}
	if spent > searchCPU || spent < 0.9*searchCPU {
		t.Errorf("the walks take %.3f of a core, want just under %.3f", spent, searchCPU)
	}
	if intervals[0] > 2*time.Second || intervals[2] > intervals[1]/4 {
		t.Errorf("the intervals are %v; want the small tree's short beside a giant, and the growing one's shorter than its twin's", intervals)
	}
}

func TestAnOldFileThatBecomesLargeHasGrownOnlyByWhatWasAdded(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		top := f.disk.Dir + "/var"
		file := f.open(f.write(f.mkdir(top), "old", mebibyte*3/4))
		track()
		f.eventually("a first pass", func() bool { return !f.summary().Used.Time.IsZero() && !f.summary().Measuring })
		base := f.onDisk(file)
		f.grow(file, 2*mebibyte)
		f.eventually("the growth to show", func() bool { return f.grownIn(top).bytes == f.onDisk(file)-base })
	})
}

func TestAFolderThatChangesAreaInMidJobKeepsItsNotes(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	dir := f.mkdir(f.disk.Dir, "soon-a-part")
	f.track(Options{}, withoutAudit())
	f.write(dir, "first", 0)
	f.eventually("the folder to be followed", func() bool { return f.grownIn(dir).inodes == 1 })
	f.inspect(func(a *account) {
		folder, _ := a.reach(f.fsPath(dir))
		a.beginJob(folder, &changes{all: true})
		a.noteName(folder, "first", change{})
		a.moveToArea(folder, a.areas[slices.IndexFunc(a.areas, func(other *area) bool { return other != folder.area })])
		if !slices.Contains(folder.area.waiting, folder) {
			t.Error("no round of the new area will come to the folder's notes")
		}
	})
}
