package history

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// startArchive runs an archive of dir until stop is called or the test ends.
func startArchive(t *testing.T, dir string) (archive *Archive, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	archive = NewArchive(dir)
	running.Go(func() { archive.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	<-archive.loaded
	return archive, stop
}

func TestWhatIsWholeIsReadAndTheRestIsTold(t *testing.T) {
	for name, c := range map[string]struct {
		harm       func(file []byte) []byte
		kept, told string
	}{
		"nothing":                    {func(b []byte) []byte { return b }, "a b c", ""},
		"a flip in an empty slot":    {func(b []byte) []byte { b[9*slotBytes] ^= 1; return b }, "a b c", ""},
		"a flip in an entry":         {func(b []byte) []byte { b[slotBytes+40] ^= 1; return b }, "a c", "1 of the file's 128 slots cannot be read"},
		"a flip in an entry's start": {func(b []byte) []byte { b[0] ^= 1; return b }, "b c", "cannot be read"},
		"a cut after an entry":       {func(b []byte) []byte { return b[:slotBytes+4096] }, "a b", "shorter"},
		"a cut in an entry":          {func(b []byte) []byte { return b[:slotBytes+40] }, "a", "shorter"},
		"a cut to nothing":           {func([]byte) []byte { return nil }, "", "shorter"},
		"a later release": {func(b []byte) []byte {
			copy(b, zipped(fmt.Sprintf(`{"version": %d}`, formats.Incident.Version()+1)))
			return b
		}, "b c", "a later release wrote 1"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			f := openWhole(t, dir)
			for _, id := range []string{"a", "b", "c"} {
				testenv.Must(t, f.save(api.Incident{ID: id}))
			}
			testenv.Must(t, f.Close())
			content, err := os.ReadFile(f.Name())
			testenv.Must(t, err)
			testenv.Must(t, os.WriteFile(f.Name(), c.harm(content), 0o600))

			check := func(when, want string) {
				archive, err := ReadArchive(dir)
				testenv.Must(t, err)
				kept, told := strings.Join(slices.Sorted(maps.Keys(readAll(t, dir))), " "), archive.Unread()
				if kept != want || !strings.Contains(told, c.told) || (told == "") != (c.told == "") {
					t.Errorf("%s, it has %q and says %q", when, kept, told)
				}
			}
			check("with no agent", c.kept)
			archive, stop := startArchive(t, dir)
			archive.save(api.Incident{ID: "new"})
			stop()
			check("after an agent has run", strings.TrimSpace(c.kept+" new"))
		})
	}
}

func TestTheHistoryOutlivesItsFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	archive, stop := startArchive(t, dir)
	archive.save(api.Incident{ID: "before"})
	testenv.Eventually(t, "the first save", func() error {
		if len(readAll(t, dir)) != 1 {
			return os.ErrNotExist
		}
		return nil
	})
	testenv.Must(t, os.RemoveAll(dir))
	archive.save(api.Incident{ID: "after"})
	stop()
	if all := readAll(t, dir); len(all) != 2 || archive.Problem() != "" || archive.Unread() != "" {
		t.Errorf("the file has %v; problem %q, unread %q", all, archive.Problem(), archive.Unread())
	}
}
