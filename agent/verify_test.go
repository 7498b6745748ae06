package agent

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats"
)

func TestVerifyGivesTheReasonForEachDifference(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	mounts, err := stats.ReadTable(stats.Host{})
	if err != nil {
		t.Fatal(err)
	}
	truth, _, err := walk.Measure(t.Context(), stats.Host{}, mounts, dir)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		kind api.PartKind
		// before and after are how far off the two reports are.
		before, after int64
		age           time.Duration
		want          api.Match
	}{
		"equal":           {kind: api.PartEmptyDir, want: api.MatchSame},
		"caught up":       {kind: api.PartEmptyDir, before: 1, want: api.MatchSame},
		"growing":         {kind: api.PartEmptyDir, before: 1, after: 2, want: api.MatchChanging},
		"wrong at rest":   {kind: api.PartEmptyDir, before: 1, after: 1, want: api.MatchDifferent},
		"honestly stale":  {kind: api.PartEmptyDir, before: 1, after: 1, age: time.Hour, want: api.MatchBehind},
		"beyond any walk": {kind: api.PartDeletedOpen, before: 1, want: api.MatchUnwalked},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			off := c.before
			got, err := Verify(t.Context(), DefaultConfig(), func() (*api.Report, error) {
				part := api.Part{Kind: c.kind, Path: dir, Time: time.Now().Add(-c.age), UsedBytes: new(truth.Bytes + off), InodesUsed: &truth.Inodes}
				off = c.after
				return &api.Report{Pods: []api.Pod{{Parts: []api.Part{part}}}}, nil
			})
			if err != nil || len(got) != 1 || got[0].Match != c.want || got[0].Match != api.MatchSame && got[0].Reason == "" {
				t.Errorf("got %+v, %v; want %s, and a reason for any difference", got, err, c.want)
			}
		})
	}
}
