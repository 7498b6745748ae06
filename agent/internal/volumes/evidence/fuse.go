package evidence

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/linux/fusectl"
	"github.com/plimsoll-io/plimsoll/stats"
)

// readFUSE finds out whether a FUSE volume's daemon hangs or has gone. It hangs if requests stand still in its queue,
// which watchQueue (queues.go) has put in e.stalled. It has gone if calls on the mount fail with ENOTCONN, or if the
// scan of the processes found none that has its connection open.
func (e *examination) readFUSE() {
	if e.Storage.kind() != stats.FUSE || len(e.mounts.own) == 0 {
		return
	}
	fuse := &e.found.FUSE
	fuse.Connection, fuse.Waiting = fusectl.Connection(uint64(e.Storage.Device)), e.stalled
	control, _ := e.node.Mounts.Containing(fusectl.Dir)
	fuse.ControlMounted = control.FSType == "fusectl"
	if e.queueErr != nil {
		e.addGap(fmt.Sprintf("The FUSE connection was not looked at: %v.", e.queueErr), api.CauseFuseHung)
	}
	daemon, served := e.scan.FUSEDaemons[fuse.Connection]
	_, hasUnmatchedDaemon := e.scan.FUSEDaemons[0] // An older kernel does not tell a daemon's connection.
	scanIncomplete := slices.ContainsFunc(e.found.Gaps, func(g causes.Gap) bool { return slices.Contains(g.Hides, api.CauseFuseDead) })
	switch {
	case e.sampled().FaultKind == api.FaultDisconnected, e.kubeletLogged(unix.ENOTCONN):
		fuse.Dead = "Calls on the mount fail with ENOTCONN."
	case served, scanIncomplete, e.Storage.FSType == "virtiofs":
		// The daemon was found, or may exist unseen: the scan missed some processes, or it runs outside this machine,
		// as that of virtiofs does.
	case hasUnmatchedDaemon && len(e.scan.FUSEDaemons) == 1:
		e.addGap("This kernel does not tell which daemon serves a FUSE mount.", api.CauseFuseDead)
	default:
		fuse.Dead = fmt.Sprintf("No process has FUSE connection %d open, so calls on the mount fail with ENOTCONN.", fuse.Connection)
	}
	if served {
		fuse.Daemon = e.process(daemon, "FUSE daemon", "")
	}
}
