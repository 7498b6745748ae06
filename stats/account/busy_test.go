package account

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// unpack writes small files into folders of twenty, as an image or a build does.
func unpack(dir string, files int) (err error) {
	for n := range files {
		folder := filepath.Join(dir, strconv.Itoa(n/20))
		err = errors.Join(err, os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, strconv.Itoa(n)), make([]byte, 1+n%5*6000), 0o600))
	}
	return err
}

// busyNode keeps a disk as busy as a node's is. The folders old/0 and so on hold images from before the account started.
func (f *fixture) busyNode() {
	in := func(folder string, n int) string { return filepath.Join(f.disk.Dir, folder, strconv.Itoa(n)) }
	f.mkdir(f.disk.Dir, "images")
	f.hostWritesAndDeletes()
	database, podLog := f.open(filepath.Join(f.disk.Dir, "database")), f.open(filepath.Join(f.roots[1], "log"))
	f.meanwhile(50*time.Millisecond, func(int) error {
		return errors.Join(errorOf(database.Write(make([]byte, 32<<10))), database.Sync(), errorOf(podLog.Write(make([]byte, 128<<10))))
	})
	f.meanwhile(time.Second, func(n int) error {
		return errors.Join(unpack(in("unpacking", n), 400), os.Rename(in("unpacking", n), in("images", n)),
			os.RemoveAll(in("images", n-2)), os.RemoveAll(in("old", n)))
	})
	f.meanwhile(700*time.Millisecond, func(n int) error {
		// The account hears of a pod after its first writes, and of its end before its files go.
		err := unpack(in("pods", n), 100)
		f.replan(in("pods", n-1), in("pods", n))
		return errors.Join(err, unpack(in("pods", n)+"/more", 300), os.RemoveAll(in("pods", n-2)))
	})
	f.meanwhile(3*time.Second, func(int) error { return unix.Syncfs(int(database.Fd())) }) //nolint:gocritic // The argument is a count, and no descriptor.
}

func TestStampsStayFreshOnABusyDisk(t *testing.T) {
	onEachFilesystem(t, func(f *fixture) {
		for n := range 4 {
			f.must(unpack(filepath.Join(f.disk.Dir, "old", strconv.Itoa(n)), 400))
		}
		f.sync()
		f.track(Options{}, withoutAudit())
		f.busyNode()
		// Ages are counted in passes, so that a loaded machine does not fail the test.
		const passes, freshPasses = 48, 4
		var starts []time.Time
		fresh, levels := 0, map[time.Time]bool{}
		for deadline := time.Now().Add(testenv.Patience); len(starts) < passes && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			// Passes that follow each other within a moment count as one.
			s := f.summary()
			if started := s.Used.Time; len(starts) == 0 || started.Sub(starts[len(starts)-1]) >= recheckEvery*3/4 {
				starts = append(starts, started)
				f.inspect(func(a *account) { levels[a.balance.trusted.since] = true })
				if !earlier(f.in(s, f.roots[0]).Time, f.in(s, f.roots[1]).Time).Before(starts[max(len(starts)-freshPasses, 0)]) {
					fresh++
				}
			}
		}
		// These trees are small enough to be kept fresh by reading them again and again, which a node's are not.
		searches := len(levels) - 1
		f.Logf("%d of %d passes had fresh stamps, and the trees were searched %d times", fresh, passes, searches)
		if fresh < passes*2/3 || searches > 2 {
			f.Fail()
		}
	})
}

func TestWritebackAfterADeletionStartsNoSearch(t *testing.T) {
	onEachFilesystem(t, func(f *fixture) {
		old := f.write(f.disk.Dir, "old", 4*stepSize)
		f.sync()
		f.track(Options{}, withoutAudit())
		f.whilePaused(func() { f.must(unpack(f.roots[0], 500)) })
		f.awaitVouched()
		f.must(os.Remove(old))
		f.awaitVouched()
		time.Sleep(trustAfter)
		before := f.lastSurveys()
		f.sync()
		f.awaitVouched()
		if !slices.Equal(f.lastSurveys(), before) {
			f.Error("the trees were searched")
		}
	})
}

// lastSurveys returns when each root was last read in full.
func (f *fixture) lastSurveys() (times []time.Time) {
	f.inspect(func(a *account) {
		for _, root := range f.roots {
			folder, _ := a.nearest(f.fsPath(root))
			times = append(times, folder.area.lastSurvey.started)
		}
	})
	return times
}

func TestAFoldedFolderNeverCountsTwice(t *testing.T) {
	onEachFilesystem(t, func(f *fixture) {
		sub := f.mkdir(f.roots[0], "sub")
		for n := range 20 {
			f.write(sub, strconv.Itoa(n), 512<<10)
		}
		f.sync()
		f.track(Options{}, withoutAudit())
		f.awaitVouched()
		f.inspect(func(a *account) {
			a.now = a.now.Add(keepAtMost)
			a.forgetIdle()
			if root, _ := a.nearest(f.fsPath(f.roots[0])); !root.folded {
				f.Fatal("the tree was not folded")
			}
			f.grow(f.open(filepath.Join(sub, "0")), 2<<20)
			a.writers.scanned.at = time.Time{} // The pass begins with a scan of /proc, and so is not repeated.
			a.pass(a.planInUse)
			if got, want := f.in(a.snapshot.Load(), f.roots[0]).Inodes, f.du(f.roots[0]).inodes; got != want {
				f.Errorf("the snapshot has %d inodes, and du %d", got, want)
			}
		})
	})
}
