package account

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats/account/internal/openfiles"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the random changes")
	rounds = flag.Int("rounds", 8, "how many rounds of random changes each case makes")
)

func TestRandomChangesSettleToDu(t *testing.T) {
	// With the audit off, the filesystem must not change a file's blocks by itself later on.
	steady := map[string]string{"ext4": "nodelalloc", "xfs": "allocsize=4k"}
	cases := []struct {
		name                 string
		limits               limits
		walk, overflow, host bool
	}{
		{name: "notification", limits: withQuickAudit()},
		{name: "notification_alone", limits: withoutAudit()},
		{name: "with_the_host", limits: withoutAudit(), host: true},
		{name: "few_folders", limits: withFewFolders(), host: true},
		{name: "overflow", limits: withoutAudit(), overflow: true},
		{name: "no_notification", limits: withoutNotification()},
		{name: "cadvisor", limits: defaultLimits(), walk: true},
	}
	for _, fstype := range []string{"ext4", "xfs"} {
		for _, c := range cases {
			t.Run(fstype+"_"+c.name, func(t *testing.T) {
				t.Parallel()
				if !testenv.InMountNamespace(t) {
					return
				}
				disk := testenv.DiskOptions{FSType: fstype}
				if c.limits.auditCPU == 0 {
					disk.MountOptions = steady[fstype]
				}
				f := newFixture(t, disk, "a", "b", "c")
				// The host's folders are audited only every few hours, so they have only the changes that bring events.
				m := &mutator{fixture: f, rand: rand.New(rand.NewPCG(*seed, 0)), anything: c.limits.auditCPU > 0, tops: f.roots}
				if c.host {
					m.tops = append(m.tops, f.mkdir(f.disk.Dir, "var"), f.mkdir(f.disk.Dir, "srv"))
				}
				m.round()
				f.track(Options{Walk: c.walk}, c.limits)
				if walked := f.summary().Polled; (walked != "") != (c.walk || c.limits.noEvents) {
					testenv.Unavailable(t, "trees are walked because %q", walked)
				}
				m.play(c.overflow)
			})
		}
	}
}

// play makes the rounds of changes, some of them while events are lost if that is asked for.
func (m *mutator) play(overflow bool) {
	for round := range *rounds {
		m.Logf("seed %d, round %d", *seed, round)
		if overflow && round%4 == 0 {
			m.duringOverflow(m.round)
		} else {
			m.round()
		}
		m.settle()
		// What is at rest gets folded, and the next round has to unfold it.
		m.inspect(func(a *account) { a.now = time.Now().Add(keepAtMost); a.forgetIdle(); a.now = time.Now() })
	}
}

func withFewFolders() limits {
	l := withoutAudit()
	l.folders = 20
	return l
}

// settle waits until each folder that is being changed equals du, and all areas together equal du of the whole disk.
func (m *mutator) settle() {
	for _, top := range m.tops {
		testenv.Eventually(m, "the account to equal du", func() error { return m.equals(top, m.du(top)) })
	}
	if m.summary().Polled != "" {
		return // A link between two areas is seen only once each has been walked, and cAdvisor's walker tells of none.
	}
	testenv.Eventually(m, "the areas to add up to du of the disk", func() error {
		s, total := m.summary(), amount{}
		for _, area := range s.Areas {
			total = total.plus(amount{area.Bytes, area.Inodes})
		}
		for _, overlap := range s.Overlaps {
			total = total.minus(amount{overlap.Bytes, overlap.Inodes}.times(int64(len(overlap.Areas) - 1)))
		}
		if want := m.du(m.disk.Dir); total != want {
			return fmt.Errorf("they have %+v, want %+v", total, want)
		}
		return nil
	})
}

// duringOverflow calls change while the kernel's queue is full, so that no event tells of it.
func (f *fixture) duringOverflow(change func()) {
	text, err := os.ReadFile("/proc/sys/fs/fanotify/max_queued_events")
	f.must(err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	f.must(err)
	before, flood := f.summary().Overflows, f.mkdir(f.disk.Dir, "flood")
	f.whilePaused(func() {
		file := f.write(flood, "0", 0)
		for i := range limit {
			next := filepath.Join(flood, strconv.Itoa(i+1))
			f.must(os.Rename(file, next))
			file = next
		}
		change()
	})
	f.eventually("the overflow to be counted", func() bool { return f.summary().Overflows > before })
}

// mutator makes random changes. Many of them fail, such as a rename of a folder into itself, and
// that is as good as any other outcome.
type mutator struct {
	*fixture
	rand *rand.Rand
	// anything allows the changes that only the audit can find.
	anything bool
	// tops are the folders in which it makes changes.
	tops, files, dirs []string
	stillOpen         []*os.File
}

func (m *mutator) round() {
	for _, file := range m.stillOpen {
		m.must(file.Close())
	}
	m.stillOpen = nil
	for i := range 120 {
		if i%10 == 0 {
			m.list()
		}
		if m.change(); m.rand.IntN(40) == 0 {
			time.Sleep(time.Duration(m.rand.Int64N(int64(recheckEvery))))
		}
	}
	// A write through one name of a linked file is seen as long as that name lasts.
	m.list()
	for range 6 {
		m.writeTo(m.file(), true)
	}
	if file, err := os.OpenFile(m.file(), os.O_WRONLY|os.O_APPEND|unix.O_NOFOLLOW, 0); err == nil {
		m.grow(file, 200<<10)
		m.stillOpen = append(m.stillOpen, file)
		m.Cleanup(func() { _ = file.Close() })
	}
}

func (m *mutator) list() {
	m.files, m.dirs = nil, nil
	for _, root := range m.tops {
		m.must(filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				m.dirs = append(m.dirs, name)
			} else {
				m.files = append(m.files, name)
			}
			return err
		}))
	}
}

func (m *mutator) pick(names []string) string {
	if len(names) == 0 {
		return m.fresh()
	}
	return names[m.rand.IntN(len(names))]
}

func (m *mutator) file() string { return m.pick(m.files) }

// fresh draws from few names, so that it often hits one that exists.
func (m *mutator) fresh() string {
	return filepath.Join(m.pick(m.dirs), fmt.Sprintf("n%d", m.rand.IntN(24)))
}

// subdir is never a root.
func (m *mutator) subdir() string {
	if dir := m.pick(m.dirs); filepath.Dir(dir) != m.disk.Dir {
		return dir
	}
	return m.fresh()
}

func (m *mutator) change() {
	switch n := m.rand.IntN(100); {
	case n < 25:
		m.writeTo(m.fresh(), m.anything)
	case n < 37:
		m.writeTo(m.file(), m.anything)
	case n < 50:
		_ = os.Mkdir(m.fresh(), 0o755)
	case n < 60:
		_ = os.Link(m.file(), m.fresh())
	case n < 63:
		_ = os.Symlink(strings.Repeat("nowhere/", 1+m.rand.IntN(100)), m.fresh())
	case n < 73:
		_ = syscall.Rename(m.file(), m.fresh())
	case n < 76:
		_ = syscall.Rename(m.file(), m.file())
	case n < 83:
		_ = syscall.Rename(m.subdir(), m.fresh())
	case n < 86:
		_ = unix.Renameat2(unix.AT_FDCWD, m.subdir(), unix.AT_FDCWD, m.file(), unix.RENAME_EXCHANGE)
	case n < 94:
		_ = os.Remove(m.file())
	case n < 96:
		_ = os.RemoveAll(m.subdir())
	case m.anything:
		_ = os.Truncate(m.file(), m.rand.Int64N(64<<10))
	}
}

func (m *mutator) writeTo(name string, linkedToo bool) {
	var stat unix.Stat_t
	if unix.Lstat(name, &stat) == nil && stat.Nlink > 1 && !linkedToo {
		return
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	switch size := 1 + m.rand.Int64N(128<<10); m.rand.IntN(5) {
	case 0:
		m.must(file.Truncate(size))
	case 1:
		m.must(unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size))
	default:
		_, err = file.WriteAt(make([]byte, size), m.rand.Int64N(256<<10))
		m.must(err)
	}
}

func TestAnOverflowCostsTheNeighboursNoFullRead(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	quiet, writer := f.roots[0], f.roots[1]
	f.writeMany(quiet, 2000, 0)
	folder := f.mkdir(writer, "a", "b")
	f.track(Options{}, withoutAudit())
	before := f.lastSurveys()
	// The file is too small for statfs to give it away.
	f.duringOverflow(func() { f.write(folder, "unheard", 4096) })
	lost := time.Now()
	f.eventually("stamps from after the overflow", func() bool { return f.tree(quiet).Time.After(lost) && f.tree(writer).Time.After(lost) })
	f.must(errors.Join(f.equals(quiet, f.du(quiet)), f.equals(writer, f.du(writer))))
	if !slices.Equal(f.lastSurveys(), before) {
		t.Error("a tree was read in full")
	}
}

func TestCatchUpShowsEveryChangeAtRest(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	root := f.roots[0]
	log := f.open(filepath.Join(root, "log"))
	f.unread = true
	f.track(Options{}, withoutAudit())
	time.Sleep(openfiles.BusyFor)
	for name, change := range map[string]func(){
		"a new file":                func() { f.write(root, "new", 4096) },
		"one block of a quiet file": func() { f.grow(log, 4096) },
	} {
		change()
		changed := time.Now()
		// Under load a pass may end before the tree's job, so it can take more than one.
		f.eventually("a stamp from after "+name, func() bool { f.CatchUp(f.Context()); return f.tree(root).Time.After(changed) })
		f.must(f.equals(root, f.du(root)))
	}
}
