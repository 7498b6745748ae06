package server

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const secretMetric = `plimsoll_pod{pod="payroll"} 1`

// servePort serves a port on the loopback, and returns its listener.
func servePort(t *testing.T, tokenFile string) *boundedListener {
	ok := func() error { return nil }
	port := Port{
		TokenFile: tokenFile, Healthy: ok, Ready: ok, Log: slog.New(slog.DiscardHandler),
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, secretMetric) }),
	}
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	listener, server := bounded(plain), newServer(port.routes(), port.Log)
	t.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return listener.(*boundedListener)
}

// get returns the status and the body of an answer, as one text.
func get(t *testing.T, to net.Listener, route, authorization string, compressed bool) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+to.Addr().String()+route, nil)
	request.Header.Set("Authorization", authorization)
	response, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: !compressed}).RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func TestOnlyTheTokenOpensTheMetrics(t *testing.T) {
	for _, saved := range []string{"s3cret", "s3cret\n", "\ufeffs3cret\r\n"} {
		port := servePort(t, testenv.WriteTree(t, map[string]string{"token": saved})+"/token")
		for _, wrong := range []string{"", "Bearer", "Bearer ", "Bearer s3cre", "Bearer s3crets", "Basic s3cret", "s3cret"} {
			if got := get(t, port, "/metrics", wrong, true); !strings.HasPrefix(got, "401 ") || strings.Contains(got, "payroll") {
				t.Errorf("%q gets %s", wrong, got)
			}
		}
		for _, compressed := range []bool{false, true} {
			if got := get(t, port, "/metrics", "Bearer s3cret", compressed); got != "200 "+secretMetric {
				t.Errorf("with the file %q, the token gets %s", saved, got)
			}
		}
	}
}

func TestWithoutATokenScrapesAreRefusedUntilThereIsOne(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	missing := servePort(t, file)
	for _, port := range []net.Listener{missing, servePort(t, testenv.WriteTree(t, map[string]string{"token": "\n"})+"/token")} {
		if scrape, probe := get(t, port, "/metrics", "Bearer ", true), get(t, port, "/healthz", "", true); !strings.HasPrefix(scrape, "401 ") || probe != "200 ok" {
			t.Errorf("a scrape gets %s, and a probe %s", scrape, probe)
		}
	}
	testenv.Must(t, os.WriteFile(file, []byte("late"), 0o600))
	testenv.Eventually(t, "the token to take effect", func() error {
		if got := get(t, missing, "/metrics", "Bearer late", true); !strings.HasPrefix(got, "200 ") {
			return errors.New(got)
		}
		return nil
	})
}

func TestACrowdGivesWayAndOnlyToItsOwnCost(t *testing.T) {
	port := servePort(t, "")
	dialFrom := func(ip string) net.Conn {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}).Dial("tcp", port.Addr().String())
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	isOpen := func(peer string) (count int) {
		port.mu.Lock()
		defer port.mu.Unlock()
		for _, c := range port.open {
			if c.peer == peer {
				count++
			}
		}
		return count
	}
	dialFrom("127.0.0.3")
	for range 3 * maxConnections {
		fmt.Fprint(dialFrom("127.0.0.2"), "GET /metrics HTTP/1.1\r\nUnfinished: ")
	}
	if got := get(t, port, "/healthz", "", true); got != "200 ok" {
		t.Errorf("a probe gets %s", got)
	}
	if crowd, bystander := isOpen("127.0.0.2"), isOpen("127.0.0.3"); crowd > maxConnections || bystander != 1 {
		t.Errorf("the crowd has %d connections, and the one that came before it %d", crowd, bystander)
	}
}

func TestReadersAreNotServedInTheHostsNetwork(t *testing.T) {
	own, _ := os.Readlink("/proc/self/ns/net")
	if hosts, err := os.Readlink("/proc/1/ns/net"); err == nil && own != hosts {
		testenv.Unavailable(t, "needs to run in the network of process 1")
	}
	if err := ServeReaders(t.Context(), Routes{}, slog.New(slog.DiscardHandler)); err == nil {
		t.Error("it listened")
	}
}
