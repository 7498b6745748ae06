package index

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// listingCounter counts an index's work: it asks whether it fits once for each update, and after each batch that it lists.
type listingCounter struct{ asked int }

func (*listingCounter) Watch(dirfd.Key)   {}
func (*listingCounter) Unwatch(dirfd.Key) {}
func (c *listingCounter) Fits(int64) bool { c.asked++; return true }

// newIndex reads a tree, and returns its index and the function that updates it.
func newIndex(t *testing.T, top string, owner Owner) (x *Index, update func(Hints)) {
	root, err := dirfd.Open(top, "/")
	testenv.Must(t, err)
	t.Cleanup(func() { root.Close() })
	x, err = New(root, "", owner)
	testenv.Must(t, err)
	update = func(hints Hints) {
		turn := pace.NewPool(1).NewTurn(t.Context())
		_, err := turn.Run(func() error {
			_, err := x.Update(root, turn, hints, 0)
			return err
		})
		testenv.Must(t, err)
	}
	update(Hints{})
	return x, update
}

func TestAFileWhoseCloseWasNotNamedIsNotPolledForGood(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	top := testenv.NewDisk(t, testenv.DiskOptions{}).Dir
	x, update := newIndex(t, top, &listingCounter{})
	var created, anyName Hints
	for name, size := range map[string]int64{"plain": 0, "sparse": minHole} {
		testenv.Must(t, errors.Join(os.WriteFile(filepath.Join(top, name), nil, 0o600), os.Truncate(filepath.Join(top, name), size)))
		created.AddName(x.root, []byte(name), true)
	}
	update(created)
	open := len(x.eventless)
	anyName.AddFolder(x.root)
	update(anyName)
	if _, polled := x.eventless[folderEntry{x.root, "sparse"}]; open != 2 || !polled || len(x.eventless) != 1 {
		t.Errorf("%d files were polled while open, and then %v", open, x.eventless)
	}
}

func TestANewHardLinkListsNoFolder(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	const folders, files = 50, 2000
	top := testenv.NewDisk(t, testenv.DiskOptions{}).Dir
	file := func(n int) string { return filepath.Join(top, strconv.Itoa(n%folders), strconv.Itoa(n)) }
	for n := range files {
		testenv.Must(t, errors.Join(os.MkdirAll(filepath.Dir(file(n)), 0o700), os.WriteFile(file(n), []byte{1}, 0o600)))
	}
	var counter listingCounter
	x, update := newIndex(t, top, &counter)
	bytes, inodes := x.Usage()

	hints := Hints{}
	for n := range folders {
		name := "link" + strconv.Itoa(n)
		testenv.Must(t, errors.Join(os.Link(file(n), filepath.Join(top, name)), os.WriteFile(filepath.Join(top, name), make([]byte, 8192), 0o600)))
		hints.AddName(x.root, []byte(name), false)
	}
	counter.asked = 0
	update(hints)
	if listed := counter.asked - 1; listed > 0 {
		t.Errorf("%d links had %d batches listed", folders, listed)
	}
	if gotBytes, gotInodes := x.Usage(); gotBytes != bytes+folders*4096 || gotInodes != inodes {
		t.Errorf("the tree went from %d bytes and %d inodes to %d and %d, want a block more for each link", bytes, inodes, gotBytes, gotInodes)
	}
}
