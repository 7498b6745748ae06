package account

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFanotifyIsTriedAgainAfterAPassingError(t *testing.T) {
	f := isolated(t)
	if f == nil {
		return
	}
	plan := f.plan()
	var descriptors unix.Rlimit
	f.must(unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors))
	restore := func() { f.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &descriptors)) }
	defer restore()
	// These fill the holes among the descriptors.
	var last *os.File
	for range 64 {
		last = f.open(f.disk.Dir + "/filler")
	}
	// That leaves room to open the disk, and too little for fanotify's queues.
	f.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(last.Fd()) + 4, Max: descriptors.Max}))
	f.start(t.Context(), Options{}, defaultLimits())
	f.Set(plan)
	f.eventually("fanotify to fail", func() bool { return strings.Contains(f.summary().Polled, unix.EMFILE.Error()) })
	restore()

	f.eventually("fanotify to start", func() bool { return f.summary().Polled == "" })
	f.write(f.roots[0], "file", mebibyte)
	f.settle()
}
