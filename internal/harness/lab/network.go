package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// dial connects from inside the node's network.
func (n *node) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return inNetwork(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// inNetwork opens a socket inside the node's network. A socket stays in the namespace that it was made in.
func inNetwork[S io.Closer](n *node, open func() (S, error)) (socket S, err error) {
	target, err := os.Open("/proc/" + n.pid + "/ns/net")
	if err != nil {
		return socket, fmt.Errorf("the node is down: %w", err)
	}
	defer target.Close()
	linux.OnDisposableThread(func() {
		err = unix.Setns(int(target.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			socket, err = open()
		}
	})
	return socket, err
}

// HTTP returns a client that reaches the IP addresses of the node and its pods. It cannot resolve their names.
func (l *Lab) HTTP() *http.Client {
	return &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DialContext: l.node.dial, DisableKeepAlives: true}}
}

// Get returns the body at url, which must come with status 200.
func Get(client *http.Client, url string) ([]byte, error) {
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return body, err
}

// Serve runs a handler of this process on the node's loopback address, and returns its URL.
func (l *Lab) Serve(handler http.Handler) string {
	l.t.Helper()
	return l.ServeAt("127.0.0.1:0", handler)
}

// ServeAt is Serve on an address of the caller's choice.
func (l *Lab) ServeAt(address string, handler http.Handler) string {
	l.t.Helper()
	server := l.NewServer(address, handler)
	server.Start()
	return server.URL
}

// NewServer listens on an address of the node's until the test ends. The caller starts it, with or without TLS.
func (l *Lab) NewServer(address string, handler http.Handler) *httptest.Server {
	l.t.Helper()
	listener, err := inNetwork(l.node, func() (net.Listener, error) { return net.Listen("tcp", address) })
	l.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	l.t.Cleanup(server.Close)
	return server
}
