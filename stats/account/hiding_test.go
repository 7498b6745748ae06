package account

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// deletedBytesReach waits until the deleted files add up to want, and to little more.
func (f *fixture) deletedBytesReach(want int64) {
	testenv.Eventually(f, "the deleted file to count", func() error {
		var got int64
		for _, share := range f.summary().Deleted {
			got += share.Bytes
		}
		if got < want || got > want+mebibyte/2 {
			return fmt.Errorf("%d bytes do", got)
		}
		return nil
	})
}

func (f *fixture) openDeleted(name string) *os.File {
	file := f.open(name)
	f.must(os.Remove(name))
	return file
}

func TestADeletedFileCountsWhenItsPathIsTooLongToTell(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.track(Options{}, withoutAudit())
	dir := f.open(f.write(f.roots[0], "anchor", 0))
	parent, name := f.roots[0], strings.Repeat("x", 255)
	for range 20 {
		f.must(os.Mkdir(filepath.Join(parent, name), 0o700))
		next, err := os.Open(filepath.Join(parent, name))
		f.must(err)
		_ = dir.Close()
		dir, parent = next, fmt.Sprint("/proc/self/fd/", next.Fd())
	}
	defer dir.Close()
	f.grow(f.openDeleted(parent+"/file"), 4*mebibyte)
	f.deletedBytesReach(4 * mebibyte)
}

func TestADeletedFileCountsWhenItsHolderIsInAChroot(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	jail, program := f.mkdir(f.roots[0], "jail"), testenv.NeedProgram(t, "busybox")
	testenv.Run(t, "cp", program, jail+"/busybox")
	f.track(Options{}, withoutAudit())
	file := f.openDeleted(jail + "/file")
	f.grow(file, 4*mebibyte)
	holder := exec.Command("/busybox", "sleep", "999")
	holder.Dir, holder.Stdout, holder.SysProcAttr = "/", file, &unix.SysProcAttr{Chroot: jail}
	f.must(holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	f.must(file.Close())
	// The file must be found again, and not merely be remembered from this process.
	f.grow(f.openDeleted(jail+"/another"), mebibyte)
	f.deletedBytesReach(5 * mebibyte)
}

func TestManySmallOpenFilesDoNotHideALargeOne(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	for i := range 2500 {
		f.openDeleted(filepath.Join(f.roots[0], fmt.Sprint(i)))
	}
	large := f.openDeleted(filepath.Join(f.roots[0], "large"))
	f.track(Options{}, withoutAudit())
	for i := range int64(2) {
		f.grow(large, 4*mebibyte)
		f.deletedBytesReach((i + 1) * 4 * mebibyte)
	}
	if len(f.summary().Crowded) == 0 {
		t.Error("nobody is said to have too many open files")
	}
}

func TestAStepOfTheClockAgesNoTree(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	f.track(Options{}, withoutAudit())
	f.settle()
	if age := testenv.Stepped(t, time.Now(), time.Hour).Sub(f.tree(f.roots[0]).Time); age > 30*time.Minute {
		t.Errorf("the tree is %v old", age)
	}
}
