package plugin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/httpstream"
	spdystream "k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// maxSilence is how long an agent may take to say its first word. The API server waits far longer for a frozen kubelet.
const maxSilence = 15 * time.Second

// errNoRight is a refusal of the port-forward.
var errNoRight = errors.New("you need the right to create pods/portforward")

// clientOf returns a client of an agent, which the caller must close. Each of its connections is a port-forward that ends in this
// process, so no port is opened on this machine. Its errors wrap api.ErrNoAgent where the question never came to the agent.
func (p *plugin) clientOf(agent agentPod) *api.Client {
	return api.NewRemoteClient(func(ctx context.Context) (net.Conn, error) { return p.connectTo(ctx, agent) }, maxSilence)
}

func (p *plugin) connectTo(ctx context.Context, agent agentPod) (net.Conn, error) {
	if why := agent.whyCannotAnswer(); why != "" {
		return nil, errors.New(why)
	}
	conn, err := p.forward(ctx, agent)
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w in the namespace %s, which its Role plimsoll-reader gives", errNoRight, agent.Namespace)
	}
	return conn, err
}

// forward connects to the agent's port for readers.
func (p *plugin) forward(ctx context.Context, agent agentPod) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	// client-go's dialers take no context, so one may still be waiting when this returns.
	done := make(chan outcome)
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	go func() {
		conn, err := p.dial(agent)
		select {
		case done <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case o := <-done:
		return o.conn, o.err
	case <-ctx.Done():
		return nil, errSilent
	}
}

var errSilent = errors.New("nothing came through the kubelet")

// openSession tries SPDY and then WebSocket, since a proxy may allow only one of them. SPDY costs the API server less.
func (p *plugin) openSession(agent agentPod) (httpstream.Connection, error) {
	url := p.client.Core.Post().Namespace(agent.Namespace).Resource("pods").Name(agent.Name).SubResource("portforward").URL()
	tlsConfig, err := p.tunnelTLS()
	if err != nil {
		return nil, err
	}
	upgrader, err := spdystream.NewRoundTripperWithConfig(spdystream.RoundTripperConfig{TLS: tlsConfig, Proxier: p.config.Proxy, PingPeriod: 5 * time.Second})
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(p.config, upgrader)
	if err != nil {
		return nil, err
	}
	session, _, spdyErr := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url).Dial(portforward.PortForwardProtocolV1Name)
	if spdyErr == nil {
		return session, nil
	}
	if webSocket, err := portforward.NewSPDYOverWebsocketDialer(url, p.config); err == nil {
		if session, _, err := webSocket.Dial(portforward.PortForwardProtocolV1Name); err == nil {
			return session, nil
		}
	}
	return nil, spdyErr
}

// newTunnelTLS returns the TLS settings that all port-forwards share. Each has a connection of its own, and reading the keys and
// making a full handshake for each of a thousand would take most of a command's time.
func newTunnelTLS(config *rest.Config) (*tls.Config, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if tlsConfig != nil {
		tlsConfig.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	return tlsConfig, err
}

// dial opens a port-forward to the agent's port for readers, and returns its data stream as a connection.
func (p *plugin) dial(agent agentPod) (net.Conn, error) {
	session, err := p.openSession(agent)
	if err != nil {
		return nil, err
	}
	// The kubelet connects once it has a pair of streams: one for its complaints, and one for the data.
	open := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(api.ReaderPort))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	complaints, complaintsErr := open(corev1.StreamTypeError)
	data, dataErr := open(corev1.StreamTypeData)
	if err := cmp.Or(complaintsErr, dataErr); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	_ = complaints.Close() // This ends only the writing.
	t := &tunnel{Conn: data.(net.Conn), session: session, complaint: make(chan string, 1)}
	go func() {
		complaint, _ := io.ReadAll(io.LimitReader(complaints, 1024))
		t.complaint <- string(complaint)
		close(t.complaint)
	}()
	return t, nil
}

// tunnel is one connection through a port-forward of its own.
type tunnel struct {
	net.Conn
	session httpstream.Connection
	// complaint gets what the kubelet says when the forwarding ends, which is nothing if all went well.
	complaint chan string
}

// Read reads from the data stream. When a forward fails, that stream just ends, and the reason comes on the error
// stream. So after an error Read waits up to a second for the kubelet's complaint, and returns that instead.
func (t *tunnel) Read(buffer []byte) (int, error) {
	n, err := t.Conn.Read(buffer)
	if err == nil {
		return n, nil
	}
	select {
	case complaint := <-t.complaint:
		if strings.Contains(complaint, "connection refused") {
			err = errors.New("the agent is not listening; it may be starting, and its log says if it cannot")
		} else if complaint != "" {
			err = errors.New(complaint)
		}
	case <-time.After(time.Second):
	}
	return n, err
}

func (t *tunnel) Close() error { return t.session.Close() }
