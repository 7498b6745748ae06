package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxConnections bounds the memory and the file descriptors that the clients of one listener can take.
	maxConnections = 256
	// minIdle is how long a connection must have been idle before it may be closed to make room. It can be short, since
	// an honest client sends its request as soon as it has connected.
	minIdle = 50 * time.Millisecond
)

// boundedListener keeps at most maxConnections open. If it turned new ones away, anybody could shut out the kubelet's
// probes by leaving that many idle. So it makes room instead: of the address that has the most connections, it closes
// the one that has been idle longest.
//
// A connection is busy while a handler works on its request, and is never closed then. It is idle at all other times,
// which includes waiting for the client to send or to read.
type boundedListener struct {
	net.Listener
	mu   sync.Mutex
	open []*connection
}

func bounded(listener net.Listener) net.Listener { return &boundedListener{Listener: listener} }

type connection struct {
	net.Conn
	listener *boundedListener
	// peer is the client's IP address. It is empty on a Unix socket.
	peer string
	// idleSince is zero while the connection is busy. The listener's lock guards it.
	idleSince time.Time
}

func (l *boundedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: accepted, listener: l}
	if address, isTCP := accepted.RemoteAddr().(*net.TCPAddr); isTCP {
		c.peer = address.IP.String()
	}
	for {
		admitted, toClose := l.admit(c)
		switch {
		case admitted:
			return c, nil
		case toClose != nil:
			_ = toClose.Close()
		default:
			time.Sleep(minIdle / 10) // Nothing may be closed yet.
		}
	}
}

// admit adds a connection if there is room. Otherwise it returns the one to close, or nil if none may be closed yet.
func (l *boundedListener) admit(c *connection) (admitted bool, toClose *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) < maxConnections {
		c.idleSince, l.open = time.Now(), append(l.open, c)
		return true, nil
	}
	count, most := map[string]int{}, 0
	for _, other := range l.open {
		count[other.peer]++
		most = max(most, count[other.peer])
	}
	longestIdle := time.Now().Add(-minIdle)
	for _, other := range l.open {
		if count[other.peer] == most && !other.idleSince.IsZero() && other.idleSince.Before(longestIdle) {
			toClose, longestIdle = other, other.idleSince
		}
	}
	return false, toClose
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	c.listener.open = slices.DeleteFunc(c.listener.open, func(other *connection) bool { return other == c })
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// Write counts as idle, since it blocks only while the client does not read.
func (c *connection) Write(data []byte) (int, error) {
	wasBusy := c.setBusy(false)
	defer c.setBusy(wasBusy)
	return c.Conn.Write(data)
}

// setBusy marks the connection as busy, or as idle from now on, and returns whether it was busy.
func (c *connection) setBusy(busy bool) (wasBusy bool) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	wasBusy = c.idleSince.IsZero()
	c.idleSince = time.Now()
	if busy {
		c.idleSince = time.Time{}
	}
	return wasBusy
}

// connectionKey is the key under which newServer puts a request's connection in its context.
type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	conn := r.Context().Value(connectionKey{}).(net.Conn)
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		conn = secure.NetConn()
	}
	return conn.(*connection)
}

// busyDuring marks a request's connection as busy while handler runs.
func busyDuring(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := connectionOf(r)
		wasBusy := c.setBusy(true)
		defer c.setBusy(wasBusy)
		handler.ServeHTTP(w, r)
	}
}
