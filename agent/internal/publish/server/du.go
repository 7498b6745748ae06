package server

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// serveDu streams a walk as lines of JSON: its progress, and then its result. The walk ends when the client goes away.
func (s Routes) serveDu(w http.ResponseWriter, r *http.Request) {
	stream := http.NewResponseController(w)
	// A write that fails cancels the request's context, so its error needs no handling here.
	send := func(contents api.Contents) {
		_ = stream.SetWriteDeadline(time.Now().Add(writeTimeout))
		_ = json.NewEncoder(w).Encode(contents)
		_ = stream.Flush()
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	contents, err := s.Du(r.Context(), r.URL.Query().Get("name"), send)
	if err == nil {
		send(contents)
	} else if r.Context().Err() == nil {
		refuse(w, err)
	}
}
