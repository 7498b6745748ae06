package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Routes are the questions that the agent answers. None changes anything.
type Routes struct {
	// Latest returns an up-to-date report, or nil before the first.
	Latest func() *api.Report
	// Current returns the reason when there is no report, or the latest is too old to act on.
	Current func() error
	// Du walks what name stands for. It fails only before its first call of progress, or because ctx has ended.
	Du  func(ctx context.Context, name string, progress func(api.Contents)) (api.Contents, error)
	Why func(ctx context.Context, name string) (api.Volume, error)
	IO  func(ctx context.Context, name string) (api.IO, error)
	// History lists the incidents, and Incident returns one whole.
	History  func() (api.History, error)
	Incident func(ctx context.Context, id string) (api.Incident, error)
	// Search, Usage and Checkup are asked of all nodes at once, and give a few kilobytes.
	Search  func(context.Context, api.Search) (api.History, error)
	Usage   func(api.UsageQuery) (api.NodeUsage, error)
	Checkup func(ctx context.Context, since time.Duration) (api.Checkup, error)
	// Record returns one of the agent's records of eviction decisions, by its file's name.
	Record func(name string) (json.RawMessage, error)
}

func (s Routes) handler() http.Handler {
	mux := http.NewServeMux()
	for route, part := range map[string]func(*api.Report) *api.Report{
		"GET /v1/report": func(whole *api.Report) *api.Report { return whole }, "GET /v1/summary": (*api.Report).Summary,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			if report := s.Latest(); report != nil {
				reply(w, r, part(report), nil)
			} else {
				unavailable(w, errors.New("the agent is starting"))
			}
		})
	}
	// node-problem-detector asks for these and gives up within seconds. They are small, so they skip reply, which would
	// queue them behind large answers (spool.go).
	mux.HandleFunc("GET /v1/conditions", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Current(); err != nil {
			unavailable(w, err)
		} else {
			writeJSON(w, s.Latest().Conditions)
		}
	})
	mux.HandleFunc("GET /v1/du", s.serveDu)
	mux.HandleFunc("GET /v1/why", func(w http.ResponseWriter, r *http.Request) {
		volume, err := s.Why(r.Context(), r.FormValue("name"))
		reply(w, r, volume, err)
	})
	mux.HandleFunc("GET /v1/io", func(w http.ResponseWriter, r *http.Request) {
		io, err := s.IO(r.Context(), r.FormValue("name"))
		reply(w, r, io, err)
	})
	mux.HandleFunc("GET /v1/history", func(w http.ResponseWriter, r *http.Request) {
		history, err := s.History()
		reply(w, r, history, err)
	})
	mux.HandleFunc("GET /v1/incident", func(w http.ResponseWriter, r *http.Request) {
		incident, err := s.Incident(r.Context(), r.FormValue("id"))
		reply(w, r, incident, err)
	})
	mux.HandleFunc("GET /v1/search", func(w http.ResponseWriter, r *http.Request) {
		if search, err := api.ParseSearch(r.URL.Query()); err != nil {
			refuse(w, err)
		} else {
			found, err := s.Search(r.Context(), search)
			reply(w, r, found, err)
		}
	})
	mux.HandleFunc("GET /v1/usage", func(w http.ResponseWriter, r *http.Request) {
		usage, err := s.Usage(api.ParseUsageQuery(r.URL.Query()))
		reply(w, r, usage, err)
	})
	mux.HandleFunc("GET /v1/checkup", func(w http.ResponseWriter, r *http.Request) {
		if since, err := time.ParseDuration(r.FormValue("since")); err != nil {
			refuse(w, err)
		} else {
			checkup, err := s.Checkup(r.Context(), since)
			reply(w, r, checkup, err)
		}
	})
	mux.HandleFunc("GET /v1/record", s.serveRecord)
	return busyDuring(mux)
}

// answer is what a route can give.
type answer interface {
	*api.Report | []api.Condition | api.Volume | api.History | api.Incident | api.NodeUsage | api.Checkup | api.IO | json.RawMessage
}

// reply sends an answer, or else err.
func reply[T answer](w http.ResponseWriter, r *http.Request, body T, err error) {
	if err != nil {
		refuse(w, err)
		return
	}
	// Finding the answer may have taken longer than a client is given to read it.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	spooled(w, r, func(w http.ResponseWriter) { writeJSON(w, body) })
}

// refuse says why a question has no answer. The status is never 404, which tells a client that the agent is too old for the route.
func refuse(w http.ResponseWriter, err error) {
	http.Error(w, err.Error(), http.StatusUnprocessableEntity)
}

func writeJSON[T answer](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(api.ClockHeader, time.Now().UTC().Format(time.RFC3339Nano))
	if err := json.NewEncoder(w).Encode(body); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// serveRecord reads the file inside spooled, so that the limit on answers in the making also covers a large record.
// Nothing there may wait, and this does not, since the records' folder is in memory.
func (s Routes) serveRecord(w http.ResponseWriter, r *http.Request) {
	spooled(w, r, func(w http.ResponseWriter) {
		if record, err := s.Record(r.FormValue("name")); err != nil {
			refuse(w, err)
		} else {
			writeJSON(w, record)
		}
	})
}
