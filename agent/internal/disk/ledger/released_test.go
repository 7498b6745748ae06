package ledger

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// This test belongs with those in test/compat, which has what each release stored. It is here because the names show in
// a report only on a node that has the volumes.
func TestReleasedClaimsOpenWhole(t *testing.T) {
	files, _ := filepath.Glob("../../../../test/compat/testdata/*/stored/run/claims.json")
	if len(files) == 0 {
		t.Fatal("no release has stored a claim")
	}
	for _, file := range files {
		stored, err := os.ReadFile(file)
		testenv.Must(t, err)
		runDir := t.TempDir()
		testenv.Must(t, os.WriteFile(filepath.Join(runDir, "claims.json"), stored, 0o600))
		saved, err := store.Open(runDir)
		testenv.Must(t, err)
		known, err := store.Load[map[string]owners.LocalVolume](saved, formats.Claims)
		testenv.Must(t, err)

		var version1 struct {
			Data map[string]struct {
				Claim, Path string
				Released    bool
			}
		}
		testenv.Must(t, json.Unmarshal(stored, &version1))
		want := map[string]owners.LocalVolume{}
		for name, v := range version1.Data {
			want[name] = owners.LocalVolume{Claim: v.Claim, Path: v.Path, Released: v.Released}
		}
		if diff := cmp.Diff(want, known); diff != "" || len(want) == 0 {
			t.Errorf("broken promise: %s has %d claims, and reads with these changes:\n%s", file, len(want), diff)
		}
	}
}
