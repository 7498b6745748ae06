package holders

import (
	"encoding/binary"
	"math"
	"os"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// From linux/unix_diag.h, which x/sys does not cover.
const (
	diagShowName, diagShowVFS = 1, 2 // UDIAG_SHOW_*, the flags of a request
	diagName, diagVFS         = 0, 1 // UNIX_DIAG_*, the attributes of a reply
	diagMessageSize           = 16   // struct unix_diag_msg, which has the socket's inode at offset 4
)

// diagRequest is struct unix_diag_req.
type diagRequest struct {
	Family, Protocol, _, _    uint8
	States, Inode, Show, _, _ uint32
}

// boundSocket is a Unix socket with a name in a filesystem. It keeps that mount busy, though its
// descriptor shows only as "socket:[inode]".
type boundSocket struct {
	device stats.Device
	// inode is that of its file, and not the socket's own.
	inode uint64
	path  string
}

// findBoundSockets fills s.sockets from every network namespace that this process may enter.
func (s *scan) findBoundSockets() {
	own, _ := inodeOf(procfd.Process(s.kernel, os.Getpid()).Link("ns/net").Text(), "net")
	for id, task := range s.networks {
		if id == own {
			s.listSockets()
		} else {
			inNamespace(task.Path("ns/net"), unix.CLONE_NEWNET, s.listSockets)
		}
	}
}

// listSockets asks sock_diag(7) for the Unix sockets of this thread's network namespace.
func (s *scan) listSockets() {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	request, _ := binary.Append(nil, binary.NativeEndian, diagRequest{Family: unix.AF_UNIX, States: math.MaxUint32, Show: diagShowName | diagShowVFS})
	replies, _ := conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: request})
	for _, reply := range replies {
		if inode, socket := parseSocket(reply.Data); socket.device != 0 && s.Devices[socket.device] {
			s.sockets[inode] = socket
		}
	}
}

// parseSocket reads one reply of sock_diag. The device is 0 for a socket with no name in a filesystem.
func parseSocket(reply []byte) (inode uint64, socket boundSocket) {
	if len(reply) < diagMessageSize {
		return 0, socket
	}
	attributes, _ := netlink.UnmarshalAttributes(reply[diagMessageSize:])
	for _, a := range attributes {
		switch {
		case a.Type == diagName:
			socket.path = strings.TrimRight(string(a.Data), "\x00")
		case a.Type == diagVFS && len(a.Data) >= 8:
			// The kernel's own encoding of a device has the minor number in its low 20 bits.
			device := binary.NativeEndian.Uint32(a.Data[4:])
			socket.device = stats.Device(unix.Mkdev(device>>20, device&(1<<20-1)))
			socket.inode = uint64(binary.NativeEndian.Uint32(a.Data))
		}
	}
	return uint64(binary.NativeEndian.Uint32(reply[4:])), socket
}

// checkSocket adds a hold if a link leads to a bound socket. The kernel tells the socket's device and
// not its mount, so the socket's path chooses among the mounts of that device where it can.
func (v *visitor) checkSocket(link procfd.Link) {
	if len(v.sockets) == 0 {
		return
	}
	inode, _ := inodeOf(link.Text(), "socket")
	socket, wanted := v.sockets[inode]
	if !wanted {
		return
	}
	if v.EachFile != nil {
		v.EachFile(v.pid, socket.device, socket.inode)
		return
	}
	m := onlyDevice(socket.device)
	if id, ok := v.mountOfPath(procfd.Process(v.kernel, v.pid), socket.path); ok && v.mounts[id].Device == socket.device {
		m, wanted = v.mounts[id], v.wanted[id]
	}
	if wanted {
		v.addHold(BoundSocket, m, func() string { return socket.path })
	}
}
