package server

import (
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// rereadTokenAfter is how soon a token that has been added or changed takes effect.
const rereadTokenAfter = 2 * time.Second

// tokenFile has the secret that a scrape must show as a bearer token. It is read when needed, so it may come after the start.
type tokenFile struct {
	name string
	log  *slog.Logger

	mu     sync.Mutex
	token  []byte
	err    error
	readAt time.Time
}

// current returns the token, or why there is none.
func (f *tokenFile) current() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) < rereadTokenAfter {
		return f.token, f.err
	}
	content, err := os.ReadFile(f.name)
	// Some editors begin a file with a byte order mark.
	token := bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if err == nil && len(token) == 0 {
		err = fmt.Errorf("%s is empty", f.name)
	}
	if err != nil && f.err == nil {
		f.log.Warn("Refusing every scrape until there is a token", "error", err)
	}
	f.token, f.err, f.readAt = token, err, time.Now()
	return token, err
}

// check returns nil for a request that shows the token. Its error is for the client, and so says nothing of this machine.
func (f *tokenFile) check(r *http.Request) error {
	token, err := f.current()
	if err != nil {
		return errors.New("this server has no token yet, and so refuses every scrape")
	}
	scheme, shown, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Prometheus sends the byte order mark of a file along with the token.
	shown = strings.TrimPrefix(strings.TrimSpace(shown), "\ufeff")
	if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(shown), token) != 1 {
		return errors.New("a scrape must show this server's bearer token")
	}
	return nil
}

// guard lets only the requests that show the token reach a handler.
func (f *tokenFile) guard(handler http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := f.check(r); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}
}
