package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/beat"
)

// socketCheckInterval is how often an agent checks that some agent answers on the socket.
const socketCheckInterval = 2 * time.Second

// Socket serves the routes on a Unix socket in RunDir. The report names processes and files, so only the agent's own
// user may connect.
type Socket struct {
	RunDir string
	Routes Routes
	Log    *slog.Logger
}

// Serve takes the socket over from any earlier agent, and returns when ctx ends. It takes it back
// whenever nobody answers there, as when a second agent has come and gone. It calls onBind with the
// outcome of each attempt to make the socket.
func (s Socket) Serve(ctx context.Context, onBind func(error)) {
	path := api.SocketPath(s.RunDir)
	server := newServer(s.Routes.handler(), s.Log)
	var own *binding
	var serving sync.WaitGroup
	beat.Every(ctx, socketCheckInterval, func() {
		if own != nil && answers(ctx, path) {
			return
		}
		own.close(path)
		next, err := bind(path)
		if err == nil {
			serving.Go(func() { _ = server.Serve(bounded(next.listener)) })
		}
		own = next
		onBind(err)
	})
	own.close(path)
	_ = server.Close()
	serving.Wait()
}

// answers reports whether anyone listens on the socket. A dial that a shutdown cuts short counts as yes.
func answers(ctx context.Context, path string) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || ctx.Err() != nil
}

// binding is a listener, and the socket file that was made for it.
type binding struct {
	listener *net.UnixListener
	file     os.FileInfo
}

// bind listens in a private folder and then moves the socket into place, so that it is never open
// to others and never missing during a take-over.
func bind(path string) (*binding, error) {
	dir := filepath.Join(filepath.Dir(path), "."+rand.Text()[:6])
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the socket in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer func() { _ = os.RemoveAll(dir) }()
	temp := filepath.Join(dir, "s")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: temp, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", path, errors.Unwrap(err))
	}
	// The file is about to move, and binding.close decides whether to remove it.
	listener.SetUnlinkOnClose(false)
	file, err := os.Stat(temp)
	err = errors.Join(err, os.Chmod(temp, 0o600))
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return &binding{listener, file}, nil
}

// close stops listening, and removes the socket file unless it is another agent's by now.
func (b *binding) close(path string) {
	if b == nil {
		return
	}
	if file, err := os.Stat(path); err == nil && os.SameFile(file, b.file) {
		_ = os.Remove(path)
	}
	_ = b.listener.Close()
}
