// Package store keeps what must outlive a restart of the agent: its state files and its eviction
// records. Package formats has their versions.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// Store is one of the agent's two folders: --run-dir, which a reboot empties, or --state-dir, which lasts.
// Load, Save and Records accept a nil Store, which keeps nothing, but
// RecordPath and SaveRecord do not. Its functions do I/O, so they do not belong on the agent's loop.
type Store struct{ dir string }

// Open makes dir, for root alone, if it does not exist.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the state folder: %w", err)
	}
	return &Store{dir: dir}, nil
}

// envelope is the outside of a state file.
type envelope struct {
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

func (s *Store) path(format formats.Format) string { return filepath.Join(s.dir, format.Name+".json") }

// Load reads the state file of a format, whichever release wrote it. A file that does not exist gives
// the zero value. One that is damaged or newer than this program gives the zero value and an error,
// and is first moved aside so that the next Save does not destroy it.
func Load[T any](s *Store, format formats.Format) (T, error) {
	var zero, value T
	if s == nil {
		return zero, nil
	}
	name := s.path(format)
	raw, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, nil
	} else if err != nil {
		return zero, fmt.Errorf("read saved state: %w", err)
	}
	file, err := formats.Decode[envelope](format, raw)
	if err == nil {
		err = json.Unmarshal(file.Data, &value)
	}
	if err != nil {
		aside := name + ".unreadable"
		return zero, errors.Join(fmt.Errorf("cannot use %s, so it is kept as %s: %w", name, aside, err), os.Rename(name, aside))
	}
	return value, nil
}

// Save replaces the state file of a format.
func Save[T any](s *Store, format formats.Format, value T) error {
	if s == nil {
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeJSON(s.path(format), envelope{Version: format.Version(), Data: data})
}

// writeJSON replaces a file with one that only root can read. A reader sees the old file or the new
// one, whole, even when two agents overlap in an upgrade.
func writeJSON[T envelope | records.Record](name string, document T) error {
	data, err := json.Marshal(document)
	if err == nil {
		err = renameio.WriteFile(name, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(name)))
	}
	if err != nil {
		return fmt.Errorf("save %s: %w", name, err)
	}
	return nil
}
