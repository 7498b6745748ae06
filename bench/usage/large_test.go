//go:build bench

package usage

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// TestALargeHostFolder times the first measurement of a folder of the host's at two sizes, and how soon a new file is named
// while that folder is being unpacked or has just been moved.
func TestALargeHostFolder(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	n, f := newNode(t, 1, *inodes), figures{}
	large := filepath.Join(n.root, "srv/large")
	first := func() float64 {
		var times []float64
		for range 3 {
			start := time.Now()
			a := n.startAgent(api.MethodNotify)
			a.awaitLedger(t, isWhole)
			times = append(times, time.Since(start).Seconds())
			a.stop()
		}
		return median(times)
	}
	populate(t, []string{large}, "first", *inodes/5)
	f["host.first.fifth"] = first()

	a := n.startAgent(api.MethodNotify)
	a.awaitLedger(t, isWhole)
	named := func(name string) float64 {
		start := time.Now()
		testenv.Must(t, exec.Command("fallocate", "-l", "500M", filepath.Join(n.root, name)).Run())
		a.awaitLedger(t, func(disk api.Disk) bool {
			return slices.ContainsFunc(disk.Owners, func(o api.Owner) bool { return o.Path == name && o.UsedBytes >= 500<<20 })
		})
		return time.Since(start).Seconds()
	}
	var unpacking sync.WaitGroup
	unpacking.Go(func() { populate(t, []string{large}, "rest", *inodes-*inodes/5) })
	time.Sleep(3 * time.Second)
	f["host.named.unpacking"] = named("/var/log/unpacking.log")
	unpacking.Wait()
	testenv.Must(t, os.Rename(large, filepath.Join(n.root, "srv/moved")))
	f["host.named.moved"] = named("/var/log/moved.log")
	a.stop()

	f["host.first"] = first()
	record(t, f)
}

func isWhole(disk api.Disk) bool { return !disk.Measuring }

func (a agent) awaitLedger(t *testing.T, wanted func(api.Disk) bool) {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if report, err := a.client.Report(t.Context()); err == nil && slices.ContainsFunc(report.Disks, wanted) {
			return
		}
	}
	t.Fatal("the ledger did not come to be as it should")
}
