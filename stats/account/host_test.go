package account

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestAHiddenWriterOnTheHostIsFoundAndThenPolled(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	// The file lies in a folded subtree, and has no holes to give it away.
	spool := f.mkdir(f.disk.Dir, "spool")
	step := throughSocket(f, f.write(f.mkdir(spool, "a", "b"), "file", 0))
	f.track(Options{}, withoutAudit())
	step(0)
	testenv.Eventually(f, "the write to be found", func() error { return f.equals(spool, f.du(spool)) })
	f.awaitVouched()
	before := f.lastSurveys()
	step(stepSize)
	f.awaitVouched()
	if f.must(f.equals(spool, f.du(spool))); !slices.Equal(f.lastSurveys(), before) {
		t.Error("the second write brought a search too")
	}
}

func TestAnAreaLeavesOutThoseInsideIt(t *testing.T) {
	eachWay(t, func(f *fixture, track func()) {
		outer := f.roots[0]
		want, inner := f.du(outer), f.mkdir(outer, "volumes", "scratch")
		f.roots, f.marks = []string{inner}, map[string]Mark{f.fsPath(outer): {Priority: true}, f.fsPath(outer) + "/volumes": {}, f.fsPath(outer) + "/later": {}}
		f.write(inner, "old", mebibyte)
		track()
		f.grow(f.open(filepath.Join(inner, "new")), stepSize)
		f.write(f.mkdir(outer, "later"), "file", mebibyte)
		f.write(f.mkdir(outer, "own"), "volumes", mebibyte)
		want = want.plus(f.du(filepath.Join(outer, "own")))
		testenv.Eventually(f, "the outer area to have its own files", func() error { return f.equals(outer, want) })
		f.settle()
	})
}

// overlaps describes the snapshot's overlaps in whole mebibytes, such as "[/a /b]=4".
func (f *fixture) overlaps() (list []string) {
	s := f.summary()
	for _, overlap := range s.Overlaps {
		var paths []string
		for _, i := range overlap.Areas {
			paths = append(paths, s.Areas[i].Path)
		}
		slices.Sort(paths)
		list = append(list, fmt.Sprint(paths, "=", overlap.Bytes/mebibyte))
	}
	slices.Sort(list)
	return list
}

func TestLinksAndClonesBetweenAreasOverlap(t *testing.T) {
	for _, fstype := range []string{"xfs", "btrfs"} {
		t.Run(fstype, func(t *testing.T) {
			t.Parallel()
			if !testenv.InMountNamespace(t) {
				return
			}
			f := newFixture(t, testenv.DiskOptions{FSType: fstype}, "a", "b")
			inA, onHost := f.write(f.roots[0], "file", 2*mebibyte), f.write(f.mkdir(f.disk.Dir, "host", "deep"), "file", 4*mebibyte)
			f.write(f.mkdir(f.disk.Dir, "image"), "file", 8*mebibyte)
			testenv.Run(t, "sh", "-ec", `cd "$1"; sync -f .; cp --reflink image/file b/copy
				head -c 1M /dev/urandom | dd of=b/copy conv=notrunc status=none; sync -f .`, "sh", f.disk.Dir)
			f.track(Options{}, withoutAudit())
			f.must(errors.Join(os.Link(inA, f.mkdir(f.roots[0], "folder")+"/link"), os.Link(onHost, f.roots[0]+"/link"), os.Link(onHost, f.roots[0]+"/link2")))
			testenv.Eventually(f, "the overlaps", func() error {
				if got := f.overlaps(); !slices.Equal(got, []string{"[/a /host]=4", "[/b /image]=7"}) {
					return fmt.Errorf("they are %q", got)
				}
				return nil
			})
			f.settle()
		})
	}
}

func TestASubvolumeCountsWithTheFolderAroundIt(t *testing.T) {
	t.Parallel()
	if !testenv.InMountNamespace(t) {
		return
	}
	f := newFixture(t, testenv.DiskOptions{FSType: "btrfs"}, "a")
	data := f.mkdir(f.disk.Dir, "data")
	testenv.Run(t, "btrfs", "subvolume", "create", data+"/nested")
	f.write(data+"/nested", "file", 8*mebibyte)
	f.track(Options{}, withoutAudit())
	if got := f.tree(data).Bytes / mebibyte; got != 8 {
		t.Errorf("the folder has %d MiB, want 8", got)
	}
}

func TestAMovedFolderIsNotReadAgain(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	from, to := f.mkdir(f.disk.Dir, "from"), f.mkdir(f.disk.Dir, "to")
	f.writeMany(f.mkdir(from, "large"), 5000, 0)
	f.track(Options{}, withoutAudit())
	moved := time.Now()
	f.must(os.Rename(from+"/large", to+"/renamed"))
	f.write(f.mkdir(f.disk.Dir, "log"), "new", stepSize)
	f.awaitVouched()
	for _, dir := range []string{from, to, f.disk.Dir + "/log"} {
		f.must(f.equals(dir, f.du(dir)))
	}
	f.inspect(func(a *account) {
		top, _ := a.nearest("/to/renamed")
		top.each(func(one *folder) {
			if one.listedAt.After(moved) {
				t.Errorf("%s was listed again", one.path())
			}
		})
	})
}

func TestAChangeInALargeFolderListsItOnlyOnce(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	cache := f.mkdir(f.disk.Dir, "cache")
	for i := range 3000 {
		f.write(cache, strconv.Itoa(i), 0)
	}
	f.track(Options{}, withoutAudit())
	listings := map[time.Time]bool{}
	for i := range 6 {
		f.write(cache, strconv.Itoa(i), 8192)
		f.must(os.Remove(filepath.Join(cache, strconv.Itoa(100+i))))
		f.awaitVouched()
		f.must(f.equals(cache, f.du(cache)))
		f.inspect(func(a *account) { listings[a.tops["/"].children["cache"].listedAt] = true })
	}
	if len(listings) != 1 {
		t.Errorf("the folder was listed %d times", len(listings))
	}
}

func TestSmallSubtreesAtRestAreFolded(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	for image := range 10 {
		f.must(unpack(filepath.Join(f.disk.Dir, "images", strconv.Itoa(image)), 400))
	}
	f.track(Options{}, withoutAudit())
	f.inspect(func(a *account) {
		if a.folders > 20 {
			t.Errorf("%d of 200 folders are remembered", a.folders)
		}
	})
}

func TestWithTheHostUnreadOnlyWhatChangesIsLookedAt(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.leaveHostUnread = true
	f.writeMany(f.mkdir(f.disk.Dir, "var", "idle"), 1000, 0)
	log := f.open(f.write(f.mkdir(f.disk.Dir, "var", "log"), "old", 8*mebibyte))
	f.track(Options{}, withoutAudit())
	before := f.lastSurveys()
	for range 3 {
		f.grow(log, stepSize)
		f.awaitVouched()
	}
	if got := f.tree(f.disk.Dir + "/var"); f.grownIn(f.disk.Dir+"/var").bytes/mebibyte != 3*stepSize/mebibyte || got.Inodes > 10 || got.IsRead {
		t.Errorf("the host's folder is %+v", got)
	}
	if !slices.Equal(f.lastSurveys(), before) {
		t.Error("the host's writes brought a search")
	}
}

func TestHeldNamesADeletedFileAndItsHolder(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	name := filepath.Join(f.disk.Dir, "log")
	f.track(Options{}, withoutAudit())
	f.open(name)
	file := f.openDeleted(name)
	f.grow(file, stepSize)
	f.eventually("the file to be held", func() bool {
		held := f.summary().Deleted
		return len(held) == 1 && held[0].Path == "/log" && held[0].Bytes == f.onDisk(file) &&
			slices.Equal(held[0].PIDs, []int{os.Getpid()}) && held[0].Program != ""
	})
}

func TestWhatXFSReservesIsItsWritersUntilWriteback(t *testing.T) {
	t.Parallel()
	if !testenv.InMountNamespace(t) {
		return
	}
	f := newFixture(t, testenv.DiskOptions{FSType: "xfs"}, "a", "b")
	a, b := f.roots[0], f.roots[1]
	f.track(Options{}, withoutAudit())
	for _, writer := range []struct {
		dir      string
		reserved func() int64
	}{
		{a, func() int64 { return f.tree(a).ReservedBytes }},
		{f.disk.Dir, func() int64 { return reservedBytes(f.summary()) - f.tree(a).ReservedBytes }},
	} {
		// Any sync on the machine ends the reserve early, so the test tries again until it has seen one.
		round := 0
		f.eventually("the writer to have most of the reserve", func() bool {
			round++
			f.whilePaused(func() { f.must(unpack(filepath.Join(writer.dir, strconv.Itoa(round)), 500)) })
			f.awaitVouched()
			reserved := writer.reserved()
			return reserved > 4*mebibyte && reserved > reservedBytes(f.summary())*3/4 && f.tree(b).ReservedBytes == 0
		})
		f.sync()
		f.eventually("the reserve to go", func() bool { return reservedBytes(f.summary()) < mebibyte })
	}
}
