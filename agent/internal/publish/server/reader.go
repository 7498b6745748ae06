package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// ServeReaders serves the routes on the loopback of the agent's pod until ctx ends. Only a port-forward can reach that, so the API
// server decides who may ask. It refuses to listen in the host's network, whose loopback is open to every process on the node.
func ServeReaders(ctx context.Context, routes Routes, log *slog.Logger) error {
	var kernel linux.Kernel
	own, ownErr := os.Readlink(kernel.Proc("self/ns/net"))
	hosts, hostsErr := os.Readlink(kernel.Process(1, "ns/net"))
	if err := errors.Join(ownErr, hostsErr); err != nil {
		return fmt.Errorf("cannot tell whether the agent has a network of its own: %w", err)
	} else if own == hosts {
		return errors.New("--serve-readers needs a pod with hostPID and without hostNetwork, so that its loopback is its own")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", api.ReaderPort))
	if err != nil {
		return err
	}
	server := newServer(routes.handler(), log)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(bounded(listener)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
