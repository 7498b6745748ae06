package usage

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats/usage/internal/index"
)

func TestManyNamesOfOneFileLeaveRoomForOtherLinkedFiles(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	dir, err := dirfd.Open("/", f.disk.Dir)
	f.must(err)
	defer dir.Close()
	self, err := dir.Stat()
	f.must(err)
	outside, folder := newOutsideGrowth(nil, nil), &outsideFolder{files: map[string]outsideFile{}}
	link := func(file, name string) {
		f.must(os.Link(file, filepath.Join(f.disk.Dir, name)))
		outside.lookAt(dir, self.Device, folder, name, change{by: &writer{}, arrived: true, created: true})
	}
	popular := f.write(f.roots[0], "popular", 0)
	for n := range index.MaxShared + 1 {
		link(popular, strconv.Itoa(n))
	}
	link(f.write(f.roots[0], "other", 0), "other")
	if len(outside.linked) != 2 {
		t.Errorf("the trees are told of %d files, want 2", len(outside.linked))
	}
}
