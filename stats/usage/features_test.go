package usage

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/usage/internal/notify"
)

func TestFanotifyIsTriedAgainAfterAPassingError(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	table, err := stats.ReadTable(stats.Host{})
	f.must(err)
	var descriptors unix.Rlimit
	f.must(unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors))
	restore := func() { f.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &descriptors)) }
	defer restore()

	f.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: descriptors.Max}))
	f.Tracker = Start(t.Context(), completed(Options{}))
	f.Set(table, []Root{{Path: f.roots[0]}, {Path: f.roots[1]}})
	f.eventually("fanotify to fail", func() bool { return strings.Contains(f.summary().Walked, unix.EMFILE.Error()) })
	restore()

	f.eventually("fanotify to start", func() bool { return f.summary().Walked == "" })
	f.write(f.roots[0], "file", mebibyte)
	f.settle()
	f.eventually("the trees to be indexed", func() bool { return f.indexBytes.Load() > 0 })
}

func TestOnlyAnErrorIsTriedAgainAndEverLessOften(t *testing.T) {
	for outcome, want := range map[error]int{nil: 1, notify.ErrNoOverlayEvents: 1, unix.ENOMEM: 6} {
		var fs filesystem
		tries, start := 0, time.Now()
		for since := time.Duration(0); since < time.Minute; since += passEvery {
			fs.try(start.Add(since), &fs.overlayEvents, func() error { tries++; return outcome })
		}
		if tries != want {
			t.Errorf("the outcome %v was tried %d times in a minute, want %d", outcome, tries, want)
		}
	}
}
