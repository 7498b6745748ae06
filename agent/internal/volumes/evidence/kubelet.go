package evidence

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
)

// describeKubelet says whether the kubelet works, and returns its process if it has one.
func (x *Examiner) describeKubelet(ctx context.Context, state kubelet.State) (k causes.Kubelet, process holders.Process, runs bool) {
	process, runs = x.scanner.Describe(state.PID)
	runs = runs && process.State != "Z" // A zombie has exited.
	k.PID, k.Unit = state.PID, state.Unit
	k.Stopped, k.Frozen = runs && process.State == "T", state.Health == kubelet.HealthFrozen
	// Having no process is not enough to call it dead, since the machine may have no kubelet at all. Either the agent
	// has seen one before, or one has left its socket behind.
	k.Dead = !runs && (state.Health != kubelet.HealthUnknown || refuses(ctx, x.host.Path(path.Join(state.Root, kubelet.PodResourcesSocket))))
	return k, process, runs
}

// readKubelet looks at the kubelet's process, log and folders, and at the CSI driver that it calls.
func (e *examination) readKubelet(ctx context.Context, log kubeletLog) {
	described, process, runs := e.describeKubelet(ctx, e.node.Kubelet)
	e.found.Kubelet = described
	k := &e.found.Kubelet
	if !runs && !k.Dead {
		e.addGap("No kubelet was found.", api.CauseKubeletDown)
	}
	k.LastError = log.lastError(e.Volume, e.Pods)
	if log.err != nil {
		e.addGap(fmt.Sprintf("The kubelet's log was not read: %v.", log.err))
	}
	// A kubelet that restarts after a volume's last pod has left may never unstage it. For most volumes the Node's
	// status shows that. For one that the status never lists, the only sign is the order of those two events.
	if e.Unlisted && runs && k.LastError == "" {
		k.Restarted = e.leftBefore(process.Started, log.err == nil)
	}
	if !e.found.DriverHasWork {
		return
	}
	e.readPlaces()
	if kubelet.IsCSI(e.Volume.Driver) {
		var gaps []causes.Gap
		e.found.NoDriver, gaps = e.missingDriver(ctx, e.node.Kubelet.Root, e.Volume.Driver)
		e.found.Gaps = append(e.found.Gaps, gaps...)
	}
}

// kubeletLogged reports whether the kubelet's last error for the volume quotes errno. A log has only text to go by.
func (e *examination) kubeletLogged(errno unix.Errno) bool {
	return strings.Contains(strings.ToLower(e.found.Kubelet.LastError), errno.Error())
}

// leftBefore reports whether the volume's last pod had left when the kubelet started. If the agent did not see the pod
// leave, it assumes so for a volume that an earlier kubelet staged and for which this one has logged no error.
func (e *examination) leftBefore(started time.Time, logRead bool) bool {
	if !e.Unpublished.IsZero() {
		return e.Unpublished.Before(started)
	}
	if !logRead || e.Volume.Staging.Metadata == "" {
		return false
	}
	staged, err := os.Lstat(e.host.Path(e.Volume.Staging.Metadata))
	return err == nil && staged.ModTime().Before(started)
}
