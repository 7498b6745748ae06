package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/internal/records"
)

// A record is one eviction decision with the facts behind it, which "plimsoll explain" replays. Each is a file in the
// run folder, such as decisions/20260314T031502.000Z-Evict.json.

// The most records that are kept. The run folder is usually in /run, which is memory.
const (
	maxRecords     = 100
	maxRecordBytes = records.MaxBytes
)

// RecordPath returns the file in which SaveRecord keeps a record. The files' names sort by time.
func (s *Store) RecordPath(r records.Record) string {
	return filepath.Join(s.dir, "decisions", r.Time.UTC().Format("20060102T150405.000Z")+"-"+string(r.Plan.Decision)+".json")
}

// SaveRecord writes a record, in the place of its earlier copy if there is one, and deletes the oldest
// records when there are too many.
func (s *Store) SaveRecord(r records.Record) error {
	dir, name := filepath.Split(s.RecordPath(r))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := writeJSON(dir+name, r); err != nil {
		return err
	}
	return pruneRecords(dir, name)
}

// pruneRecords keeps the newest records that fit within maxRecords and maxRecordBytes, and deletes the rest. dir ends
// in a slash. keep is the record that has just been saved. It always stays, even if it sorts as the oldest because the
// clock has been set back.
func pruneRecords(dir, keep string) error {
	kept, err := os.Stat(dir + keep)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	count, size := 1, kept.Size()
	for _, entry := range slices.Backward(entries) {
		info, err := entry.Info()
		if err != nil || entry.Name() == keep || !strings.Contains(entry.Name(), ".json") {
			continue
		}
		count, size = count+1, size+info.Size()
		if count <= maxRecords && size <= maxRecordBytes {
			continue
		}
		if err := os.Remove(dir + entry.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// ReadRecord returns the text of a record in a run folder. Of name only the last part counts, so no other file can be had this way.
func ReadRecord(runDir, name string) (json.RawMessage, error) {
	name = filepath.Base(name)
	document, err := os.ReadFile(filepath.Join(runDir, "decisions", name))
	if err != nil {
		return nil, fmt.Errorf("there is no incident or record named %q; history lists the incidents, and status the latest records", name)
	}
	_, err = records.Read(bytes.NewReader(document))
	return document, err
}

// Records returns the records that can be read, the oldest first.
func (s *Store) Records() iter.Seq[records.Record] {
	return func(yield func(records.Record) bool) {
		if s == nil {
			return
		}
		dir := filepath.Join(s.dir, "decisions")
		entries, _ := os.ReadDir(dir) // There is no folder before the first decision.
		for _, entry := range entries {
			file, err := os.Open(filepath.Join(dir, entry.Name()))
			if err != nil {
				continue
			}
			record, err := records.Read(file)
			_ = file.Close()
			if err == nil && !yield(record) {
				return
			}
		}
	}
}
