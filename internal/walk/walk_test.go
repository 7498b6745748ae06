package walk

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
)

func measure(t *testing.T, dir string, memory allowance) (total Total) {
	t.Helper()
	root, err := dirfd.Open(dir, "")
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	turn := pace.NewPool(1).NewTurn(t.Context())
	if _, err := turn.Run(func() (err error) { total, err = sum(root, "", turn, memory, nil); return err }); err != nil {
		t.Fatal(err)
	}
	return total
}

func TestPastItsMemoryAWalkSaysWhatItLeftOut(t *testing.T) {
	deep, linked := t.TempDir(), t.TempDir()
	err := os.MkdirAll(deep+strings.Repeat("/d", 100), 0o700)
	for i := range 100 {
		name := filepath.Join(linked, strconv.Itoa(i))
		err = errors.Join(err, os.WriteFile(name, nil, 0o600), os.Link(name, name+"-again"))
	}
	if err != nil {
		t.Fatal(err)
	}
	for dir, phrase := range map[string]string{deep: "deep are left out", linked: "count twice"} {
		if total := measure(t, dir, allowance{most: mostMemory}); total.Inodes != 101 || total.Inexact != "" {
			t.Errorf("with enough memory: %+v", total)
		}
		if total := measure(t, dir, allowance{most: 2 * levelCost}); !strings.Contains(total.Inexact, phrase) {
			t.Errorf("with too little: %+v", total)
		}
		borrowed.Add(sharedMemory)
		alone, needy := measure(t, dir, allowance{own: ownMemory, most: mostMemory}), measure(t, dir, allowance{own: 2 * levelCost, most: mostMemory})
		if left := borrowed.Add(-sharedMemory); alone.Inexact != "" || !strings.Contains(needy.Inexact, phrase) || left != 0 {
			t.Errorf("while others have all that is shared: %+v and %+v, and %d bytes were not given back", alone, needy, left)
		}
	}
}
