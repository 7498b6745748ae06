package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// TestRunningPrograms looks at an agent and an observer from outside: their routes, the conditions,
// and which document each route and command gives. TestJSONFields holds those documents' insides.
func TestRunningPrograms(t *testing.T) {
	m, cluster := machineWithVolume(t), startAPIServer(t, plainNode())
	agentPort, observerPort := freeAddress(t), freeAddress(t)
	stopAgent := start(t, m.args("NODE_NAME=N1", "agent", "--listen="+agentPort)...)
	stopObserver := start(t, "observer", "--listen="+observerPort, "--kubeconfig="+cluster.Kubeconfig)
	socket := filepath.Join(m.runDir, "agent.sock")

	var today []string
	for program, address := range map[string]string{"agent": agentPort, "observer": observerPort} {
		for _, route := range []string{"/healthz", "/readyz", "/metrics"} {
			body := waitOK(t, "tcp", address, route)
			today = append(today, fmt.Sprintf("%s GET %s: answers 200", program, route))
			for _, metric := range []string{"plimsoll_build_info", "plimsoll_report_timestamp_seconds", "plimsoll_view_missing"} {
				if strings.Contains(body, "\n"+metric) {
					today = append(today, fmt.Sprintf("%s GET %s: has %s", program, route, metric))
				}
			}
		}
	}
	for _, c := range decode[[]api.Condition](t, waitOK(t, "unix", socket, "/v1/conditions")) {
		today = append(today, "agent.sock GET /v1/conditions: has "+string(c.Type))
	}
	report := waitOK(t, "unix", socket, "/v1/report")
	today = append(today, "agent with NODE_NAME=N1: is on node "+decode[api.Report](t, report).Node)
	for _, missing := range decode[api.Report](t, report).Missing {
		// Whether root is missing depends on who runs the test.
		if missing.Source == "apiserver" || missing.Source == "kubelet" {
			today = append(today, "agent on its own: reports as missing "+missing.Source)
		}
	}

	for name, document := range map[string]string{
		"agent.sock GET /v1/report": report,
		"status -o json":            output(t, m.args("status", "-o", "json")...),
		"status --verify -o json":   output(t, newMachine(t).args("status", "--verify", "-o", "json")...),
		"why -o json":               output(t, m.args("why", "-o", "json", "pv-1")...),
		"nodes -o json":             output(t, "nodes", "-o", "json", "--kubeconfig="+cluster.Kubeconfig),
	} {
		fields := decode[map[string]json.RawMessage](t, document)
		for _, key := range []string{"version", "phase"} {
			if fields[key] != nil {
				today = append(today, fmt.Sprintf("%s: %s is %s", name, key, fields[key]))
			}
		}
		for _, key := range []string{"pods", "volumes", "blockers", "conditions", "parts", "nodes", "blockedPods"} {
			if strings.HasPrefix(string(fields[key]), "[") {
				today = append(today, fmt.Sprintf("%s: %s is a list", name, key))
			}
		}
	}
	today = append(today, fmt.Sprint("agent on SIGTERM: exit ", stopAgent()), fmt.Sprint("observer on SIGTERM: exit ", stopObserver()))
	keepPromises(t, "running.txt", today)
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// waitOK returns the body of a route's first answer with status 200. A route that does not exist
// fails at once.
func waitOK(t *testing.T, network, address, route string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	var body []byte
	testenv.Eventually(t, "GET "+route, func() error {
		response, err := client.Get("http://plimsoll" + route)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		switch body, err = io.ReadAll(response.Body); response.StatusCode {
		case http.StatusOK:
		case http.StatusServiceUnavailable:
			return fmt.Errorf("%s: %s", response.Status, body)
		default:
			t.Fatalf("broken promise: GET %s over %s: %s", route, network, response.Status)
		}
		return err
	})
	return string(body)
}
