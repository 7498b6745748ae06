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
	maxConnections = 256
	// patience is how long a client may keep the server waiting before its connection can be given to a newcomer. An honest
	// client's request is there as soon as its connection is.
	patience = 50 * time.Millisecond
)

// boundedListener keeps at most maxConnections. To turn newcomers away would let a crowd of idle connections shut out the kubelet's
// probes. So it makes room instead: of the address that has the most connections, it closes the one that has been idle longest.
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
	// idleSince is zero while the server is working for it. The listener's lock guards it.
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
		admitted, spare := l.admit(c)
		switch {
		case admitted:
			return c, nil
		case spare != nil:
			_ = spare.Close()
		default:
			time.Sleep(patience / 10)
		}
	}
}

// admit adds a connection if there is room. Otherwise it returns the one to close, or nil if none may be closed yet.
func (l *boundedListener) admit(c *connection) (admitted bool, spare *connection) {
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
	longestIdle := time.Now().Add(-patience)
	for _, other := range l.open {
		if count[other.peer] == most && !other.idleSince.IsZero() && other.idleSince.Before(longestIdle) {
			spare, longestIdle = other, other.idleSince
		}
	}
	return false, spare
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	c.listener.open = slices.DeleteFunc(c.listener.open, func(other *connection) bool { return other == c })
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// Write counts as idle, since it blocks only while the client does not read.
func (c *connection) Write(data []byte) (int, error) {
	defer c.setWorking(c.setWorking(false))
	return c.Conn.Write(data)
}

// setWorking says whether the server is working for the connection, and returns whether it was.
func (c *connection) setWorking(working bool) (was bool) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	was, c.idleSince = c.idleSince.IsZero(), time.Now()
	if working {
		c.idleSince = time.Time{}
	}
	return was
}

type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	conn := r.Context().Value(connectionKey{}).(net.Conn)
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		conn = secure.NetConn()
	}
	return conn.(*connection)
}

// working keeps a request's connection from being closed for a newcomer while a handler works on it.
func working(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := connectionOf(r)
		defer c.setWorking(c.setWorking(true))
		handler.ServeHTTP(w, r)
	}
}
