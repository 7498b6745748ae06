package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/formats"
)

// This file has the format of one slot. The history's file (file.go) is a row of slots, 16 MiB in all, each with one
// incident.

const (
	slotBytes = 128 << 10
	slots     = 128
	// maxUnpacked bounds the memory that reading one slot takes.
	maxUnpacked = 4 << 20
)

// entry is what one slot of the file holds, as JSON in a gzip stream. The stream's checksum tells a whole entry from one that a
// power cut tore. What follows the stream in its slot means nothing.
type entry struct {
	Version int `json:"version"`
	// Revision rises each time that the incident is saved.
	Revision int          `json:"revision"`
	Incident api.Incident `json:"incident"`
}

var errNoEntry = errors.New("the slot is empty or torn")

// pack encodes an incident for one slot, and leaves out as much of its details as it must.
func pack(incident api.Incident, revision int) ([]byte, error) {
	for {
		document, err := json.Marshal(entry{formats.Incident.Version(), revision, incident})
		if err != nil {
			return nil, err
		}
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		_, err = zip.Write(document)
		if err := errors.Join(err, zip.Close()); err != nil {
			return nil, err
		}
		if packed.Len() <= slotBytes && len(document) <= maxUnpacked {
			return packed.Bytes(), nil
		}
		if !shrink(&incident.Details) {
			return nil, fmt.Errorf("the incident %s is larger than a slot", incident.ID)
		}
	}
}

// shrink drops the least useful part of the details, and reports whether there was one. Called again and again, it
// first drops the decisions' full records one by one, then the later half of each list, and last the volume or
// slow disk, the workloads and the disks. It changes no shared slice.
func shrink(d *api.IncidentDetails) bool {
	switch drop := leastUsefulRecord(d.Decisions); {
	case drop >= 0:
		d.Decisions = slices.Clone(d.Decisions)
		d.Decisions[drop].Record = nil
	case len(d.Notes)+len(d.Decisions)+len(d.Lost) > 0:
		d.Omitted += (len(d.Notes)+1)/2 + (len(d.Decisions)+1)/2 + (len(d.Lost)+1)/2
		d.Notes, d.Decisions, d.Lost = d.Notes[:len(d.Notes)/2], d.Decisions[:len(d.Decisions)/2], d.Lost[:len(d.Lost)/2]
	case d.Volume != nil || d.SlowDisk != nil || len(d.Disks)+len(d.Workloads) > 0:
		d.Volume, d.SlowDisk, d.Workloads, d.Disks = nil, nil, nil, d.Disks[:len(d.Disks)/2]
	default:
		return false
	}
	return true
}

// leastUsefulRecord returns the index of the decision whose record would be missed least, or -1 if none has one.
func leastUsefulRecord(decisions []api.IncidentDecision) int {
	drop := -1
	for i, d := range decisions {
		// A later record is missed less than an earlier one, unless only the later one led to an eviction.
		mattersMore := drop >= 0 && d.Evicted && !decisions[drop].Evicted
		if d.Record != nil && !mattersMore {
			drop = i
		}
	}
	return drop
}

// unpack decodes a slot. Its error is errNoEntry or formats.ErrNewer.
func unpack(slot []byte) (entry, error) {
	zip, err := gzip.NewReader(bytes.NewReader(slot))
	if err != nil {
		return entry{}, errNoEntry
	}
	zip.Multistream(false)
	document, err := io.ReadAll(io.LimitReader(zip, maxUnpacked+1))
	if err != nil || len(document) > maxUnpacked {
		return entry{}, errNoEntry
	}
	e, err := formats.Decode[entry](formats.Incident, document)
	if errors.Is(err, formats.ErrNewer) {
		return entry{}, err
	}
	if err != nil || e.Incident.ID == "" {
		return entry{}, errNoEntry
	}
	return e, nil
}
