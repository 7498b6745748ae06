package account

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// stepByStep returns an account with no goroutine, which has its areas and has read nothing yet.
func (f *fixture) stepByStep() (a *account) {
	for device, plan := range f.plan() {
		a = newDisk(f.Context(), device, Options{Owner: func(int) (string, bool) { return "", true }}, withoutAudit()).account
		f.Cleanup(a.close)
		a.now = time.Now()
		f.must(a.usePlan(plan))
	}
	if a.events.listener == nil {
		testenv.Unavailable(f, "no notification: %v", a.events.err)
	}
	return a
}

func TestAHalfReadFolderThatMovesIntoAFirstSurveyIsReadToItsEnd(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	from, to := f.mkdir(f.disk.Dir, "from"), f.mkdir(f.disk.Dir, "to")
	f.write(f.mkdir(from, "moved", "deep"), "file", 4*mebibyte)
	f.marks = map[string]Mark{"/from": {}, "/to": {}}
	// A file's time of birth is coarse, and these must be older than the account.
	time.Sleep(50 * time.Millisecond)
	a := f.stepByStep()
	a.startSurveys(false)
	source, target := a.tops["/"].children["from"], a.tops["/"].children["to"]
	for source.children["moved"] == nil || source.children["moved"].listedAt.IsZero() {
		a.stepSurvey(source.area)
	}
	f.must(os.Rename(from+"/moved", to+"/moved"))
	for target.listedAt.IsZero() {
		a.stepSurvey(target.area)
	}

	testenv.Eventually(f, "the first reading to end", func() error {
		if a.pass(a.planInUse); a.measuring {
			return fmt.Errorf("the snapshot is %+v", *a.snapshot.Load())
		}
		return nil
	})
	if got, want := target.area.size, f.du(to); got != want {
		t.Errorf("the area has %+v, want %+v", got, want)
	}
}

func TestAPassingErrorGoesFromAnAreaThatIsNotRead(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.leaveHostUnread = true
	f.track(Options{}, withoutAudit())
	f.inspect(func(a *account) { a.failJob(a.tops["/"], unix.EMFILE) })
	f.eventually("the error to show", func() bool { return f.summary().Problem != "" })
	f.eventually("the error to go", func() bool { return f.summary().Problem == "" })
}

func TestARefreshJustAfterAScanGetsTheNextOne(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.track(Options{}, withoutAudit())
	var lastScan time.Time
	f.inspect(func(a *account) {
		lastScan = time.Now().Add(time.Second)
		a.writers.scanned.at, a.writers.hasDrifted, a.writers.latestDriftScan = lastScan, false, time.Hour
	})
	f.refresh(f.disk.Dir)
	f.eventually("another scan", func() (isDone bool) {
		f.inspect(func(a *account) { isDone = a.writers.scanned.at.After(lastScan) })
		return isDone
	})
}

func TestAnIdleFileInAFolderWithNoRoomForAnIndexHasNotChanged(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	limits := withoutAudit()
	limits.indexedFiles = 10
	f.track(Options{}, limits)
	spool := f.mkdir(f.disk.Dir, "spool")
	for i := range 20 {
		f.write(spool, fmt.Sprint(i), 0)
	}
	f.eventually("the files to be counted", func() bool { return f.grownIn(spool).inodes == 21 })
	f.inspect(func(a *account) {
		folder := a.tops["/"].children["spool"]
		if _, isChanging := a.changing[folder]; !isChanging || folder.index != nil {
			t.Errorf("the folder should be changing, with no index: %+v", folder)
		} else if a.hasChangedSize(watchedFile{folder, "0"}) {
			t.Error("the file calls for another listing")
		}
	})
}
