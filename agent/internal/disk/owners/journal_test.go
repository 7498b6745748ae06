package owners

import (
	"testing"
	"time"
)

func TestTheAdviceOnTheJournalKeepsWhatIsRecent(t *testing.T) {
	now := time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC)
	const fileBytes = 128 << 20
	for name, c := range map[string]struct {
		files int
		every time.Duration
		goes  int
	}{
		"no archived file":          {0, 0, 0},
		"a quiet month":             {30, 23 * time.Hour, 28},
		"a quiet day":               {4, 6 * time.Hour, 0},
		"a flood through the night": {32, 20 * time.Minute, 28},
		"a flood in the last hour":  {32, time.Minute, 0},
	} {
		var files []JournalFile
		for i := range c.files {
			files = append(files, JournalFile{now.Add(-time.Duration(i) * c.every), fileBytes})
		}
		until, bytes := expendable(files, now)
		older := 0
		for _, f := range files {
			if !f.LastWrite.After(until) {
				older++
			}
		}
		if bytes != int64(c.goes)*fileBytes || older != c.goes {
			t.Errorf("%s: %d files go, with %d bytes; want %d", name, older, bytes, c.goes)
		}
	}
}
