package usage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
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
		empty := f.du(a)
		track()
		testenv.Mount(f, "tmpfs", filepath.Join(a, "memory"), "tmpfs", 0, "")
		f.write(filepath.Join(a, "memory"), "file", mebibyte)
		f.write(f.roots[1], "file", mebibyte)
		testenv.Mount(f, f.roots[1], filepath.Join(a, "same disk"), "", unix.MS_BIND, "")
		fuse := testenv.NewFUSE(f, f.mkdir(a, "hung"))
		testenv.Mount(f, filepath.Join(fuse.Dir, "file"), f.write(a, "hung file", 0), "", unix.MS_BIND, "")
		fuse.Hang()

		// The tracker must not hang in the moment before it is told of the mounts, either.
		asked := time.Now()
		f.Refresh(a)
		f.eventually("a new measurement", func() bool { return f.tree(a).Time.After(asked) })
		f.remount()
		want := empty.plus(f.du(f.write(a, "own", mebibyte)))
		testenv.Eventually(f, "the tree's own file alone to count", func() error { return f.equals(a, want) })

		table, err := stats.ReadTable(stats.Host{})
		f.must(err)
		once, substituted, err := Measure(f.Context(), stats.Host{}, table, a)
		if f.must(err); once.Bytes != want.bytes || substituted == "" {
			f.Errorf("Measure = %+v, %q; want the tree's own file, and a reason", once, substituted)
		}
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
			f.Refresh(a)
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
		f.eventually("the tree to be gone", func() bool { return f.tree(a).State == Gone && f.tree(a).Time.IsZero() })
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
		f.eventually("the deleted file to count", func() bool { return sumShares(f.summary().Deleted, a) == amount{f.onDisk(first), 1} })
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
		spool := f.mkdir(f.disk.Dir, "var", "spool")
		file := f.open(f.write(spool, "old", 8*mebibyte))
		track()
		f.eventually("a first pass", func() bool { return !f.summary().Used.Time.IsZero() })
		base, fresh := f.onDisk(file), f.open(filepath.Join(spool, "new"))
		f.grow(file, 16*mebibyte)
		f.grow(fresh, 4*mebibyte)
		grown, made := amount{f.onDisk(file) - base, 0}, amount{f.onDisk(fresh), 1}
		f.eventually("the growth to show", func() bool { return sumShares(f.summary().Grown, spool) == grown.plus(made) })
		f.must(os.Remove(filepath.Join(spool, "new")))
		f.eventually("the deleted file to move", func() bool {
			s := f.summary()
			return sumShares(s.Grown, spool) == grown && sumShares(s.Deleted, spool) == made
		})
	})
}

func TestMoreFilesOutsideThanHaveRecordsAreCounted(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	spool := f.mkdir(f.disk.Dir, "spool")
	f.track(Options{}, defaultLimits())
	for made := int64(0); made < maxOutsideFiles+4000; {
		for range 4000 {
			f.write(spool, strconv.FormatInt(made, 10), 0)
			made++
		}
		f.eventually("the files to be counted", func() bool { return sumShares(f.summary().Grown, spool).inodes == made })
	}
	f.must(os.RemoveAll(spool))
	f.eventually("the folder to go", func() bool { return sumShares(f.summary().Grown, spool) == amount{} })
}

func TestRecordsOfGrowthOutsideAreBounded(t *testing.T) {
	o, folder := newOutsideGrowth(nil, nil), &outsideFolder{files: map[string]outsideFile{}, merged: map[writer]amount{}}
	o.folders[1] = folder
	record := func(name string, bytes int64) {
		o.recordFile(folder, name, dirfd.Stat{Blocks: bytes / dirfd.BlockSize, Links: 1}, nil, change{by: &writer{}, arrived: true})
	}
	record("large", mebibyte)
	for i := range maxOutsideFiles {
		record(strconv.Itoa(i), 4096)
	}
	o.trim()
	if _, kept := folder.files["large"]; !kept || len(folder.files) > maxOutsideFiles {
		t.Errorf("%d records are left, and the large file's is among them: %v", len(folder.files), kept)
	}
	if got, want := folder.growth()[writer{}], (amount{mebibyte + maxOutsideFiles*4096, maxOutsideFiles + 1}); got != want {
		t.Errorf("the folder has grown by %+v, want %+v", got, want)
	}
}

func TestUnexplainedGrowthShowsUntilEveryTreeIsReadAgain(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	// Writes to a mapping bring no event, and no scan of /proc can catch a descriptor for them.
	memory := f.mapSparse(filepath.Join(f.disk.Dir, "outside"), 32*mebibyte)
	f.track(Options{}, withoutAudit())
	started := time.Now()
	f.eventually("a pass with every tree measured", func() bool { return f.summary().Used.Time.After(started) })
	copy(memory, make([]byte, len(memory)))
	f.eventually("the growth to be unexplained", func() bool { return f.summary().Unexplained.Bytes > 30*mebibyte })
	f.eventually("it to be put down to the host", func() bool {
		f.Refresh(f.roots...)
		return f.summary().Unexplained.Bytes == 0
	})
}

func TestBusyFolderIsMutedAndStaysExact(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	a := f.roots[0]
	f.track(Options{}, withoutAudit())
	marks := fmt.Sprintf("/proc/self/fdinfo/%d", fanotifyDescriptor(f))
	f.eventually("the folder to be muted", func() bool {
		info, err := os.ReadFile(marks)
		if f.must(err); strings.Contains(string(info), "fanotify ino:") {
			return true
		}
		f.withEventsPaused(func() {
			for i := range 2 * muteEvents {
				f.must(os.Remove(f.write(a, strconv.Itoa(i), 1)))
			}
		})
		return false
	})
	f.write(a, "made while muted", mebibyte)
	f.write(f.mkdir(a, "folder"), "file", mebibyte)
	f.settle()
}

func fanotifyDescriptor(f *fixture) int {
	for fd := range 100 {
		if link, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); link == "anon_inode:[fanotify]" {
			return fd
		}
	}
	testenv.Unavailable(f, "no fanotify: %s", f.summary().Walked)
	return -1
}

func TestHostileTreeDegradesAlone(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	hostile, neighbour := f.roots[0], f.roots[1]
	small := withoutAudit()
	small.treeMemory = 256 << 10
	f.track(Options{}, small)

	// Far deeper than a path can be long, and wider than the index may be.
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
		f.Refresh(hostile)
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
	if memory := f.indexBytes.Load(); memory > 4096 {
		t.Errorf("the indexes take %d bytes, though only the neighbour should have one", memory)
	}

	testenv.Run(t, "rm", "-rf", wide, filepath.Join(hostile, "deeper"))
	f.eventually("the tree to be followed again", func() bool { return f.tree(hostile).State == Current })
	f.settle()
}

func TestHungTreeShowsAndHoldsUpNoOther(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	stuck, neighbour := f.roots[0], f.roots[1]
	dir := f.mkdir(stuck, "folder")
	f.track(Options{}, withoutAudit())

	// The tracker is not told of this mount, so it takes the path to the tree for a safe one.
	fuse := testenv.NewFUSE(t, stuck)
	fuse.Hang()
	f.Refresh(stuck)
	f.eventually("the tree to be hung", func() bool { return f.tree(stuck).State == Hung })
	if age := time.Since(f.tree(stuck).Time); age < hungAfter {
		t.Errorf("the hung tree's stamp is only %v old", age)
	}
	f.write(neighbour, "file", mebibyte)
	want := f.du(neighbour)
	f.eventually("the neighbour to keep up", func() bool {
		f.Refresh(stuck)
		return f.equals(neighbour, want) == nil
	})
	if held := fuse.Held(); held != 1 {
		t.Errorf("%d calls are stuck, want 1", held)
	}
	fuse.Kill()
	f.must(unix.Unmount(stuck, unix.MNT_DETACH))
	f.write(dir, "file", mebibyte)
	f.settle()
}

func TestStoppedTrackerLeavesNothingBehind(t *testing.T) {
	for name, walk := range map[string]bool{"notification": false, "cadvisor": true} {
		t.Run(name, func(t *testing.T) {
			f := isolated(t)
			if f == nil {
				return
			}
			f.du(f.roots[0])
			before, running := f.descriptors(), goleak.IgnoreCurrent()
			ctx, stop := context.WithCancel(t.Context())
			f.Tracker = Start(ctx, completed(Options{Walk: walk}))
			f.remount()
			f.settle()
			f.write(f.roots[0], "file", mebibyte)
			f.settle()
			f.eventually("the disk to unmount while it is followed", func() bool { return unix.Unmount(f.disk.Dir, 0) == nil })
			stop()
			f.eventually("everything to be released", func() bool {
				return goleak.Find(running) == nil && f.descriptors() <= before && f.indexBytes.Load() == 0
			})
		})
	}
}

func TestWalksFitTheirBudgetAndFavourGrowth(t *testing.T) {
	costs := []time.Duration{time.Millisecond, 20 * time.Millisecond, 20 * time.Millisecond, 10 * time.Second}
	weights := []float64{1, 1, growingWeight, 1}
	var r schedule
	for i, cost := range costs {
		r.add(cost, weights[i])
	}
	var spent float64
	var intervals []time.Duration
	for i, cost := range costs {
		intervals = append(intervals, r.interval(cost, weights[i], walkCPU))
		spent += float64(cost) / float64(intervals[i])
	}
	if spent > walkCPU || spent < 0.9*walkCPU {
		t.Errorf("the walks take %.3f of a core, want just under %.3f", spent, walkCPU)
	}
	if intervals[0] > 2*time.Second || intervals[2] > intervals[1]/4 {
		t.Errorf("the intervals are %v; want the small tree's short beside a giant, and the growing one's shorter than its twin's", intervals)
	}
}
