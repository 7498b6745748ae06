package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/prometheus/exporter-toolkit/web"
)

// Port is the TCP endpoint. It serves /metrics, /healthz and /readyz, and nothing else.
type Port struct {
	Address string
	// WebConfigFile, if set, turns on TLS and authentication in exporter-toolkit's format.
	WebConfigFile string
	// TokenFile, if set, has the bearer token without which a scrape is refused.
	TokenFile string
	// Metrics renders a scrape. It must not wait for anything, since only two answers are made at a time (spool.go).
	Metrics http.Handler
	// CatchUp, if set, is called before Metrics to bring the report up to date. It may wait.
	CatchUp func()
	// Healthy and Ready return the reason when the answer is no.
	Healthy, Ready func() error
	Log            *slog.Logger
}

// Serve returns when ctx ends, or at once if the port or the config cannot be used.
func (p Port) Serve(ctx context.Context) error {
	if err := web.Validate(p.WebConfigFile); err != nil {
		return fmt.Errorf("read the web config %q: %w", p.WebConfigFile, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.Address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	server := newServer(p.routes(), p.Log)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err = web.Serve(bounded(listener), server, &web.FlagConfig{WebConfigFile: &p.WebConfigFile}, p.Log)
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("serve on %s: %w", p.Address, err)
}

func (p Port) routes() http.Handler {
	metrics := busyDuring(http.HandlerFunc(p.serveMetrics))
	if p.TokenFile != "" {
		metrics = (&tokenFile{name: p.TokenFile, log: p.Log}).guard(metrics)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	for route, check := range map[string]func() error{"GET /healthz": p.Healthy, "GET /readyz": p.Ready} {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) {
			if err := check(); err != nil {
				unavailable(w, err)
			} else {
				fmt.Fprintln(w, "ok")
			}
		})
	}
	// Anybody can reach this port, so a connection is closed after one answer. A flood of requests then needs a new
	// connection for each, and the listener (connections.go) limits those.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		mux.ServeHTTP(w, r)
	})
}

func (p Port) serveMetrics(w http.ResponseWriter, r *http.Request) {
	// This undoes the "Connection: close" of routes. A scraper that has shown the token, if one is needed, may keep its connection.
	w.Header().Del("Connection")
	if p.CatchUp != nil {
		p.CatchUp()
	}
	spooled(w, r, func(w http.ResponseWriter) { p.Metrics.ServeHTTP(w, r) })
}
