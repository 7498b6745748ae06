package server

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"
)

// This file bounds the memory that answers take. An answer can have megabytes, and takes several times that to make.
// So a request waits for one of two turns, writes its whole answer into a gzip buffer of about a twentieth of the
// size, and gives the turn back. Only then is the answer sent, so a client that is slow to read holds up nobody else.

var (
	// turns is a semaphore: takeTurn sends to it, and pack receives.
	turns       = make(chan struct{}, 2)
	compressors = sync.Pool{New: func() any {
		compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // Only a level that does not exist is an error.
		return compressor
	}}
)

// spool is a ResponseWriter that diverts the body and the status. Headers still go to the real one.
type spool struct {
	http.ResponseWriter
	body   io.Writer
	status int
}

func (s *spool) Write(data []byte) (int, error) { return s.body.Write(data) }
func (s *spool) WriteHeader(status int)         { s.status = status }

// spooled makes an answer with write, and then sends it. write runs within a turn, so it must not wait for anything.
func spooled(w http.ResponseWriter, r *http.Request, write func(http.ResponseWriter)) {
	if !takeTurn(r) {
		return
	}
	packed, status := pack(w, write)
	var body io.Reader = packed
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
	} else {
		body, _ = gzip.NewReader(packed) // pack has just written its header.
	}
	w.WriteHeader(status)
	// The wrappers hide WriteTo and ReadFrom, so that Copy sends the body in pieces. In one long Write, even a client
	// that keeps reading would count as idle and could be closed (connections.go). An error means that the client has
	// gone.
	_, _ = io.Copy(struct{ io.Writer }{w}, struct{ io.Reader }{body})
}

// takeTurn waits for a turn, and reports false if the client has gone meanwhile. The connection counts as idle while it
// waits, so that it can be closed to make room. Otherwise a queue of requests could shut out the kubelet's probes.
func takeTurn(r *http.Request) bool {
	c := connectionOf(r)
	wasBusy := c.setBusy(false)
	defer c.setBusy(wasBusy)
	select {
	case turns <- struct{}{}:
		return true
	case <-r.Context().Done():
		return false
	}
}

// pack makes an answer, and ends the turn.
func pack(w http.ResponseWriter, write func(http.ResponseWriter)) (packed *bytes.Buffer, status int) {
	defer func() { <-turns }()
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	packed = new(bytes.Buffer)
	compressor.Reset(packed)
	kept := &spool{ResponseWriter: w, body: compressor, status: http.StatusOK}
	write(kept)
	_ = compressor.Close() // A buffer takes every write.
	return packed, kept.status
}
