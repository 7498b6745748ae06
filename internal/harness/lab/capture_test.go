package lab

import (
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestCaptureKeepsAllOutputHoweverShortTheWait(t *testing.T) {
	const writers, linesEach = 4, 500
	const script = `write() { for i in $(seq 500); do echo out; done; }; write & write & write & write; wait; echo err >&2; exit 3`
	want := Result{Stdout: strings.Repeat("out\n", writers*linesEach), Stderr: "err\n", Code: 3}
	var crowd sync.WaitGroup
	for range 50 {
		crowd.Go(func() {
			cmd := exec.Command("sh", "-c", script)
			// On a busy machine, any delay can pass before the output is read.
			cmd.WaitDelay = time.Nanosecond
			if got := capture(cmd); got != want {
				t.Errorf("exit %d, %d of %d bytes of output, and %q", got.Code, len(got.Stdout), len(want.Stdout), got.Stderr)
			}
		})
	}
	crowd.Wait()
}
