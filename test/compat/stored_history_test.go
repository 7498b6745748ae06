package compat

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// firstRelease kept no history, and no names of claims.
const firstRelease = "0a032ea"

// forEachLaterRelease is forEachRelease without the first.
func forEachLaterRelease(t *testing.T, check func(t *testing.T, dir string)) {
	forEachRelease(t, func(t *testing.T, dir string) {
		if filepath.Base(dir) != firstRelease {
			check(t, dir)
		}
	})
}

func TestStoredHistoryOpensWhole(t *testing.T) {
	forEachLaterRelease(t, func(t *testing.T, dir string) {
		packed, err := gzip.NewReader(strings.NewReader(read(t, dir+"/stored/history.gz")))
		must(t, err)
		file, err := io.ReadAll(packed)
		must(t, err)
		stateDir, m := t.TempDir(), newMachine(t)
		must(t, os.WriteFile(filepath.Join(stateDir, "history"), file, 0o600))

		incidents := decode[[]json.RawMessage](t, read(t, dir+"/stored/reported-incidents.json"))
		if len(incidents) == 0 {
			t.Fatal("the release recorded no incident")
		}
		for _, was := range incidents {
			id := decode[api.Incident](t, string(was)).ID
			// Encoding it once more gives its strings the escapes that the stored copy has.
			is := leaves(t, encode(t, json.RawMessage(output(t, m.args("history", id, "-o", "json", "--state-dir="+stateDir)...))))
			for path, value := range leaves(t, was) {
				if is[path] != value {
					t.Errorf("broken promise: incident %s had %s = %s, and has %s", id, path, value, is[path])
				}
			}
		}
	})
}
