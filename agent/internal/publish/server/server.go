// Package server is the agent's three ways in.
//
//   - The port (port.go) has health for anybody, and metrics for those who show the token (token.go).
//   - The socket (socket.go) has the report and every other route (routes.go), for root on the node.
//   - The readers' port (reader.go) has the same routes on the loopback of the agent's pod, for those who may port-forward to it.
//
// Each keeps a bounded number of connections (connections.go), and a bounded amount of memory for each answer (spool.go).
//
// The chart's scrape token is that of a service account with no rights, so that the cluster fills its Secret in. The agent compares a
// scrape's token with its own copy and does not ask the API server, so scrapes go on while that is down. A standalone agent does not
// open the readers' port.
package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	// readTimeout is how long a client may take to send a request, and writeTimeout to read an answer or one line of a stream.
	readTimeout, writeTimeout = 5 * time.Second, 30 * time.Second
	// idleTimeout outlasts the usual interval between two scrapes.
	idleTimeout = 2 * time.Minute
	// maxHeaderBytes has room for a token, and for a request that names a path of 4,096 bytes.
	maxHeaderBytes = 16 << 10
)

// newServer returns a server for a listener from bounded.
func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, c)
		},
		// With HTTP/2 one connection could hold hundreds of requests.
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	return server
}

// unavailable answers 503 with the reason.
func unavailable(w http.ResponseWriter, reason error) {
	http.Error(w, reason.Error(), http.StatusServiceUnavailable)
}
