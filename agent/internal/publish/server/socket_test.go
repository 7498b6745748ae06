package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestTwoAgentsHandTheSocketOver(t *testing.T) {
	dir := t.TempDir()
	client := api.NewClient(dir)
	start := func(name string) (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			Socket{
				RunDir: dir, Log: slog.New(slog.DiscardHandler),
				Routes: Routes{
					Latest:  func() *api.Report { return &api.Report{Version: api.ReportVersion, Node: name} },
					Current: func() error { return errors.New("too old") },
				},
			}.Serve(ctx, func(error) {})
		}()
		return func() { cancel(); <-done }
	}
	await := func(name string) {
		t.Helper()
		testenv.Eventually(t, name+" answers", func() error {
			report, err := client.Report(t.Context())
			if err == nil && report.Node != name {
				return fmt.Errorf("%s does", report.Node)
			}
			return err
		})
	}

	stopOld := start("old")
	await("old")
	if info, err := os.Stat(api.SocketPath(dir)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket: %v, %v", info, err)
	}
	if _, err := client.Conditions(t.Context()); err == nil || errors.Is(err, api.ErrNoAgent) {
		t.Errorf("old verdicts gave %v", err)
	}
	stopVisitor := start("visitor")
	await("visitor")
	stopVisitor()
	await("old")

	stopNew := start("new")
	await("new")
	stopOld()
	if _, err := client.Report(t.Context()); err != nil {
		t.Errorf("the old agent took the new one's socket with it: %v", err)
	}
	stopNew()
	if _, err := client.Report(t.Context()); !errors.Is(err, api.ErrNoAgent) {
		t.Errorf("with no agent: %v", err)
	}
}
