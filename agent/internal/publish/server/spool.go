package server

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"
)

// An answer can have megabytes, and takes several times that to make. So only two are made at a time, and each waits for its
// client compressed, at about a twentieth of its size. A client that is slow to read then holds up nobody else.
var (
	turns       = make(chan struct{}, 2)
	compressors = sync.Pool{New: func() any {
		compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // Only a level that does not exist is an error.
		return compressor
	}}
)

// spool is a ResponseWriter that keeps what it is given.
type spool struct {
	http.ResponseWriter
	body   io.Writer
	status int
}

func (s *spool) Write(data []byte) (int, error) { return s.body.Write(data) }
func (s *spool) WriteHeader(status int)         { s.status = status }

// spooled sends what write writes. write must not wait for anything.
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
	// It goes in pieces, so that a client which keeps reading never counts as idle. An error means that the client has gone.
	_, _ = io.Copy(struct{ io.Writer }{w}, struct{ io.Reader }{body})
}

// takeTurn reports false if the client has gone meanwhile. Those who wait count as idle, so that a crowd of them blocks no probe.
func takeTurn(r *http.Request) bool {
	c := connectionOf(r)
	defer c.setWorking(c.setWorking(false))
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
