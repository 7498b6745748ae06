package notify

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestTheProbeAgreesWithAnOverlayOnADisk(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	merged := t.TempDir()
	t.Chdir(testenv.NewDisk(t, testenv.DiskOptions{Size: 16 << 20}).Dir)
	if err := errors.Join(os.Mkdir("upper", 0o700), os.Mkdir("work", 0o700), os.WriteFile("upper/file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	testenv.Mount(t, "overlay", merged, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=upper,workdir=work", t.TempDir()))
	before := testenv.Run(t, "cat", "/proc/self/mountinfo")

	want := probeWrite(merged + "/file")
	if got := ProbeOverlays(); !errors.Is(got, want) {
		t.Errorf("the probe gave %v, and a real overlay %v", got, want)
	}
	if after := testenv.Run(t, "cat", "/proc/self/mountinfo"); after != before {
		t.Errorf("the probe changed the mounts from\n%s\nto\n%s", before, after)
	}
	// A write that brings the watched filesystem no event is what an older kernel shows.
	if err := probeWrite(t.TempDir() + "/file"); !errors.Is(err, ErrNoOverlayEvents) {
		t.Errorf("a write with no event gave %v", err)
	}
}

func TestAProbeThatCannotRunSaysNothingOfTheKernel(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	// The runtime must have made its own descriptors before there are none to be had.
	testenv.Run(t, "true")
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }()
	if err := ProbeOverlays(); !errors.Is(err, unix.EMFILE) || errors.Is(err, ErrNoOverlayEvents) {
		t.Errorf("got %v, want the error itself", err)
	}
}
