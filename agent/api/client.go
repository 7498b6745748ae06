package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
)

// DefaultRunDir is where the agent keeps its socket and its state.
const DefaultRunDir = "/run/plimsoll"

// ErrNoAgent means that the socket cannot be reached. The error that wraps it says why.
var ErrNoAgent = errors.New("no agent answers")

// SocketPath returns the path of the agent's socket in runDir.
func SocketPath(runDir string) string { return filepath.Join(runDir, "agent.sock") }

// Client reads from a running agent. Its calls wait for as long as their context allows.
type Client struct{ http http.Client }

// NewClient returns a Client of the agent that uses runDir.
func NewClient(runDir string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", SocketPath(runDir))
	}
	return &Client{http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// Report returns the agent's latest report, however old.
func (c *Client) Report(ctx context.Context) (*Report, error) {
	report, err := get[Report](ctx, c, "/v1/report")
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
	return get[[]Condition](ctx, c, "/v1/conditions")
}

func get[T Report | []Condition | History | Incident](ctx context.Context, c *Client, route string) (T, error) {
	var value T
	body, err := c.open(ctx, route)
	if err != nil {
		return value, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&value); err != nil {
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
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, errors.New("the agent is too old to answer this: upgrade it")
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	return nil, fmt.Errorf("the agent says: %s", strings.TrimSpace(string(reason)))
}
