package evidence

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/stats"
)

// The states of a TCP connection in /proc/net/tcp.
const (
	tcpEstablished = 1
	tcpSynSent     = 2
)

// readServer collects the signs that a network volume's server does not answer. It sends the server nothing, and goes
// by the agent's probes of the mount, the host's TCP connections, and the calls that the scan of the processes found
// waiting. scanned is when that scan ended.
func (e *examination) readServer(ctx context.Context, scanned time.Time) {
	if e.Storage.kind() != stats.Network {
		return
	}
	server := &e.found.Server
	server.Source = e.Storage.Source
	if len(e.mounts.own) == 0 {
		server.Stranded = e.strandedInKubelet(ctx, scanned)
		return
	}
	sign := func(format string, args ...any) { server.Signs = append(server.Signs, fmt.Sprintf(format, args...)) }
	if sampled := e.sampled(); sampled.State == api.StateHung {
		sign("A probe of %s has not returned.", server.Source)
	} else if sampled.FaultKind != "" {
		sign("The mount of %s %s.", server.Source, sampled.Fault)
	}
	connections, err := e.connections(e.Storage)
	// An idle client may have no connection at all, which is no sign.
	switch {
	case err != nil:
		e.addGap(fmt.Sprintf("The connections to the server were not looked at: %v.", err), api.CauseServerUnreachable)
	// watchQueue (queues.go) saw this many bytes stay unacknowledged.
	case e.stalled > 0:
		sign("%s has acknowledged none of %d bytes for a second.", e.Storage.Server, e.stalled)
	case connections.opening && !connections.open:
		sign("The node keeps trying to connect to %s, and gets no answer.", e.Storage.Server)
	}
	// A call on a healthy server waits too, so only one that still waits after causes.StallAfter is a sign.
	waits := func(h holders.Hold) bool { return h.WaitsForServer() && h.Mount.Device == e.Storage.Device }
	if !slices.ContainsFunc(e.scan.Holds, waits) || !beat.Sleep(ctx, causes.StallAfter-time.Since(scanned)) {
		return
	}
	for _, p := range e.users(func(h holders.Hold) bool { return waits(h) && h.StillWaits() }) {
		sign("%s (PID %d) has had no answer from the server for over a second.", p.Command, p.PID)
	}
}

// strandedInKubelet returns the kubelet, and the programs that it runs, if they still wait for the server in a call on
// one of the volume's mount points that has been unmounted since.
func (e *examination) strandedInKubelet(ctx context.Context, scanned time.Time) []causes.Process {
	return e.processesOf(e.scan.Stranded, func(call holders.Hold) bool {
		isOnVolume := slices.ContainsFunc(e.Volume.Publications, func(p kubelet.Publication) bool {
			_, within := stats.Beneath(p.Path, call.Path)
			return within
		})
		return isOnVolume && e.isRunByKubelet(call.PID) && beat.Sleep(ctx, causes.StallAfter-time.Since(scanned)) && call.StillWaits()
	})
}

// isRunByKubelet reports whether a process is the kubelet or descends from it, as its umount does.
func (e *examination) isRunByKubelet(pid int) bool {
	for pid > 1 {
		if pid == e.node.Kubelet.PID {
			return true
		}
		p, _ := e.scanner.Describe(pid)
		pid = p.Parent
	}
	return false
}

// connections sums up the host's TCP connections to one server.
type connections struct {
	open, opening bool
	// unacknowledged is in bytes.
	unacknowledged int
}

func (x *Examiner) connections(s Storage) (c connections, err error) {
	address := net.ParseIP(s.Server)
	if address == nil {
		return c, nil
	}
	// /proc/1/net has the connections of the host's network namespace.
	network, err := procfs.NewFS(x.kernel.Proc("1"))
	if err != nil {
		return c, err
	}
	read := network.NetTCP //nolint:staticcheck // Netlink would show this pod's connections, not the host's.
	if address.To4() == nil {
		read = network.NetTCP6 //nolint:staticcheck // As above.
	}
	lines, err := read()
	anyPort := s.Port == "" || s.Port == "0"
	for _, line := range lines {
		if line.RemAddr.Equal(address) && (anyPort || s.Port == strconv.FormatUint(line.RemPort, 10)) {
			c.open, c.opening = c.open || line.St == tcpEstablished, c.opening || line.St == tcpSynSent
			if line.St == tcpEstablished {
				c.unacknowledged += int(line.TxQueue)
			}
		}
	}
	return c, err
}
