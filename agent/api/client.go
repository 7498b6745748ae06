package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// DefaultRunDir is where the agent keeps its socket and its state.
const DefaultRunDir = "/run/plimsoll"

// ReaderPort is where an agent with --serve-readers listens, on the loopback of its pod.
const ReaderPort = 9732

// ErrNoAgent means that the agent cannot be reached. The error that wraps it says why.
var ErrNoAgent = errors.New("no agent answers")

// SocketPath returns the path of the agent's socket in runDir.
func SocketPath(runDir string) string { return filepath.Join(runDir, "agent.sock") }

// Client reads from a running agent. Its calls wait for as long as their context allows.
type Client struct {
	http http.Client
	// maxSilence is how long Du waits for a report of progress before the agent is taken to be frozen. A working one
	// gives its progress a few times a second.
	maxSilence time.Duration
	// clockAhead is how many nanoseconds the agent's clock was ahead of this machine's at its last answer.
	clockAhead atomic.Int64
}

// NewClient returns a Client of the agent that uses runDir.
func NewClient(runDir string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", SocketPath(runDir))
	}
	return &Client{http: http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}, maxSilence: 5 * time.Second}
}

// NewRemoteClient returns a Client of the agent that dial connects to. It keeps its connection from one call to the next, until Close.
func NewRemoteClient(dial func(context.Context) (net.Conn, error), maxSilence time.Duration) *Client {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	return &Client{http: http.Client{Transport: transport}, maxSilence: maxSilence}
}

// ClockHeader has the agent's time in each of its answers, in the format of RFC 3339.
const ClockHeader = "Plimsoll-Time"

// Now returns the present by the agent's clock. The ages of its numbers are counted from that, since this machine's may be off.
func (c *Client) Now() time.Time { return time.Now().Add(time.Duration(c.clockAhead.Load())) }

// Close ends the connections that the Client has kept.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// The largest answers that are read, many times what the busiest node gives. A summary is asked of many nodes at once.
const maxAnswerBytes, maxSummaryBytes = 256 << 20, 4 << 20

// Report returns the agent's latest report, however old.
func (c *Client) Report(ctx context.Context) (*Report, error) {
	return c.report(ctx, "/v1/report", maxAnswerBytes)
}

// Summary returns Report.Summary of the agent's latest report.
func (c *Client) Summary(ctx context.Context) (*Report, error) {
	return c.report(ctx, "/v1/summary", maxSummaryBytes)
}

func (c *Client) report(ctx context.Context, route string, maxBytes int64) (*Report, error) {
	report, err := get[Report](ctx, c, route, maxBytes)
	if err != nil {
		return nil, err
	}
	if report.Version != ReportVersion {
		return nil, fmt.Errorf("the agent's report has version %d, and this program reads version %d", report.Version, ReportVersion)
	}
	return &report, nil
}

// Conditions returns the agent's verdicts. It fails when they are too old to act on.
func (c *Client) Conditions(ctx context.Context) ([]Condition, error) {
	return get[[]Condition](ctx, c, "/v1/conditions", maxAnswerBytes)
}

// Why has the agent say why a PersistentVolume, a claim, a pod or a mount path will not arrive or let go.
func (c *Client) Why(ctx context.Context, name string) (Volume, error) {
	return get[Volume](ctx, c, "/v1/why?name="+url.QueryEscape(name), maxAnswerBytes)
}

// Record returns one of the agent's records of eviction decisions, by the name of its file.
func (c *Client) Record(ctx context.Context, name string) (json.RawMessage, error) {
	return get[json.RawMessage](ctx, c, "/v1/record?name="+url.QueryEscape(name), maxAnswerBytes)
}

// answer is what a route can give.
type answer interface {
	Report | []Condition | Volume | History | Incident | NodeUsage | Checkup | IO | json.RawMessage
}

func get[T answer](ctx context.Context, c *Client, route string, maxBytes int64) (T, error) {
	var value T
	body, err := c.open(ctx, route)
	if err != nil {
		return value, err
	}
	defer body.Close()
	document, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	if int64(len(document)) > maxBytes {
		return value, fmt.Errorf("the agent's answer is over %d MiB", maxBytes>>20)
	} else if err == nil {
		err = json.Unmarshal(document, &value)
	}
	if err != nil {
		return value, fmt.Errorf("read the agent's answer: %w", err)
	}
	return value, nil
}

// open returns the body of a route's answer, which the caller must close.
func (c *Client) open(ctx context.Context, route string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent"+route, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoAgent, errors.Unwrap(err))
	}
	if theirs, err := time.Parse(time.RFC3339Nano, response.Header.Get(ClockHeader)); err == nil {
		c.clockAhead.Store(int64(time.Until(theirs)))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, errors.New("the agent is too old to answer this: upgrade it")
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10))
	return nil, fmt.Errorf("the agent says: %s", strings.TrimSpace(string(reason)))
}
