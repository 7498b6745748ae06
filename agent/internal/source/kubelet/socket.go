package kubelet

import (
	"context"
	"errors"
	"net"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/stats"
)

// This file learns two things from the kubelet's PodResourcesSocket, without sending a request: which process is the
// kubelet, and whether it is frozen.

// dial connects to the kubelet's socket, which leaves no line in its log.
func dial(ctx context.Context, host stats.Host, root string) (*net.UnixConn, error) {
	dialer := net.Dialer{Timeout: greetingTimeout}
	conn, err := dialer.DialContext(ctx, "unix", host.Path(path.Join(root, PodResourcesSocket)))
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil //nolint:forcetypeassert // The network is "unix".
}

// socketListener asks the kernel who listens on the kubelet's socket, and returns 0 if it cannot tell.
// abandoned is true when the socket is there and nobody listens.
func socketListener(ctx context.Context, host stats.Host, root string) (pid int, abandoned bool) {
	conn, err := dial(ctx, host, root)
	if err != nil {
		return 0, errors.Is(err, unix.ECONNREFUSED)
	}
	defer conn.Close()
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid, false
}

// socketIsSilent reports whether the kubelet's socket takes a connection and then says nothing. A gRPC server
// that runs at all sends its settings first.
func socketIsSilent(ctx context.Context, host stats.Host, root string) bool {
	conn, err := dial(ctx, host, root)
	if err != nil {
		// Connections that were never accepted have filled its backlog.
		return errors.Is(err, unix.EAGAIN)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	_, err = conn.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
