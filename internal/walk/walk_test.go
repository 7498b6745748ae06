package walk

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

func open(t *testing.T, dir string) dirfd.Dir {
	root, err := dirfd.Open(dir, "")
	testenv.Must(t, err)
	t.Cleanup(root.Close)
	return root
}

func TestSumCountsADeepTreeAndEachLinkedFileOnce(t *testing.T) {
	deep, linked := t.TempDir(), t.TempDir()
	var err error
	for i := range 50 {
		name := filepath.Join(linked, strconv.Itoa(i))
		err = errors.Join(err, os.WriteFile(name, nil, 0o600), os.Link(name, name+"-again"), os.Mkdir(name+"-folder", 0o700))
		err = errors.Join(err, os.MkdirAll(deep+strings.Repeat("/d", i+1), 0o700), os.Mkdir(deep+strings.Repeat("/d", i)+"/sibling", 0o700))
	}
	testenv.Must(t, err)
	for _, dir := range []string{deep, linked} {
		if total, err := Sum(t.Context(), open(t, dir), nil); err != nil || total.Inodes != 101 || total.Inexact != "" {
			t.Errorf("got %+v, %v; want 101 inodes", total, err)
		}
	}
}

func TestAWalkGoesOnAfterTheFolderThatItIsInWasMoved(t *testing.T) {
	top := t.TempDir()
	testenv.Must(t, errors.Join(os.MkdirAll(top+"/a"+strings.Repeat("/d", 3*keptOpen), 0o700), os.MkdirAll(top+"/b"+strings.Repeat("/d", 3*keptOpen), 0o700)))
	root := open(t, top)
	self, err := root.Stat()
	testenv.Must(t, err)
	bottoms := 0
	walker := New(root, self.Device, dirfd.AllFields, func(e Entry) bool {
		if e.Depth == 3*keptOpen {
			bottoms++
			// The branch that the walk is in is one of the two.
			if bottoms == 1 {
				testenv.Must(t, errors.Join(os.Rename(top+"/a/d/d", top+"/a/moved"), os.Rename(top+"/b/d/d", top+"/b/d/moved")))
			}
		}
		return true
	})
	defer walker.Close()
	for buffer := make([]byte, BufferSize); !walker.Done(); {
		testenv.Must(t, walker.Step(buffer))
	}
	if bottoms == 0 {
		t.Error("the walk reached no branch's end")
	}
}
