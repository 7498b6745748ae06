package server

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestAWalkOutlastsTheServersTimeoutsAndEndsWithItsClient(t *testing.T) {
	const timeout = 500 * time.Millisecond
	dir, ended := t.TempDir(), make(chan struct{})
	server := newServer(Routes{Du: func(ctx context.Context, name string, progress func(api.Contents)) (api.Contents, error) {
		defer close(ended)
		for n := int64(0); ctx.Err() == nil; n++ {
			progress(api.Contents{Name: name, Walking: true, WalkedInodes: n})
			time.Sleep(timeout / 4)
		}
		return api.Contents{}, ctx.Err()
	}}.handler(), slog.New(slog.DiscardHandler))
	server.ReadTimeout, server.WriteTimeout = timeout, timeout
	listener, err := net.Listen("unix", api.SocketPath(dir))
	testenv.Must(t, err)
	defer server.Close()
	go func() { _ = server.Serve(bounded(listener)) }()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	const name = "/a b&c=%"
	_, err = api.NewClient(dir).Du(ctx, name, func(sofar api.Contents) {
		if sofar.WalkedInodes >= 8 && sofar.Name == name {
			stop()
		}
	})
	if ctx.Err() == nil {
		t.Fatalf("the stream broke: %v", err)
	}
	<-ended
}
