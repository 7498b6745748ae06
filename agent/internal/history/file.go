package history

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/formats"
)

// FileName is the history's file in the state folder.
const FileName = "history"

// file is the history on disk: a row of slots of one size, each with one incident (slot.go has their format).
//
// All its space is taken in advance, so a full disk does not stop it. An incident is saved many times, each time with a
// higher revision. A new revision goes to a free slot, and only then is the old one's slot free, so a crash at any
// moment leaves one of the two whole.
type file struct {
	*os.File
	index index
	// free has the slots that are empty or out of date.
	free []int
	unread
	// length is how many slots the file has so far. grow brings it up to slots, if the disk has the room.
	length int
}

// index says which incidents a file has, and where.
type index map[identity]stored

// identity tells incidents apart. A clock that was set back can give two the same ID.
type identity struct {
	id    string
	began int64
}

func identityOf(i api.Incident) identity { return identity{i.ID, i.Began.UnixNano()} }

// stored is an incident without its details, and the slot that has them.
type stored struct {
	head           api.Incident
	slot, revision int
}

// openToWrite makes the file if need be, locks it against other agents, and reads it.
func openToWrite(dir string) (*file, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	name := filepath.Join(dir, FileName)
	_, statErr := os.Lstat(name)
	isNew := statErr != nil
	opened, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(opened.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s, as when another agent has it: %w", opened.Name(), err), opened.Close())
	}
	f, err := load(opened)
	if err == nil && isNew {
		f.isTruncated = false // It is empty because it has only just been made, and nothing was lost.
	}
	return f, err
}

// load reads every slot. It closes the file if it fails.
func load(opened *os.File) (*file, error) {
	f := &file{File: opened, index: index{}}
	for buffer := make([]byte, slotBytes); f.length < slots && !f.isTruncated; f.length++ {
		n, err := f.ReadAt(buffer, int64(f.length)*slotBytes)
		f.isTruncated = errors.Is(err, io.EOF)
		if err != nil && !f.isTruncated {
			return nil, errors.Join(err, f.Close())
		}
		// The file ends inside this slot. An entry is at the start of its slot, so it may still be whole. If nothing is
		// there, the slot is left for grow to add.
		if f.isTruncated && isBlank(buffer[:n]) {
			break
		}
		f.classify(f.length, buffer[:n])
	}
	return f, nil
}

// classify files one slot under what it holds: an incident, nothing of use, or something that cannot be read (see
// unread.go).
func (f *file) classify(slot int, content []byte) {
	e, err := unpack(content)
	switch {
	case errors.Is(err, formats.ErrNewer):
		f.newer++
	case bytes.HasPrefix(content, []byte(cutMark)):
		f.cuts = append(f.cuts, slot)
	case err != nil && !isBlank(content):
		f.damaged = append(f.damaged, slot)
	// The slot is blank, or another slot has the same incident in a revision that is at least as new.
	case err != nil || e.Revision <= f.index[identityOf(e.Incident)].revision:
		f.free = append(f.free, slot)
	default:
		f.place(e.Incident, slot, e.Revision)
	}
}

// place notes where an incident now is, and frees the slot that it was in.
func (f *file) place(incident api.Incident, slot, revision int) {
	if old, was := f.index[identityOf(incident)]; was {
		f.free = append(f.free, old.slot)
	}
	incident.Details = api.IncidentDetails{}
	f.index[identityOf(incident)] = stored{incident, slot, revision}
}

// grow takes the rest of the file's space, or as much as the disk has. It writes zeros, because space that is only
// reserved can need more space for its bookkeeping when it is first written.
func (f *file) grow() error {
	if f.length == slots {
		return nil
	}
	var err error
	for ; f.length < slots; f.length++ {
		content := make([]byte, slotBytes)
		// Filling the file up would hide that it was cut, so the first new slot says so.
		if f.isTruncated {
			copy(content, cutMark)
		}
		if _, err = f.WriteAt(content, int64(f.length)*slotBytes); err != nil {
			break
		}
		f.isTruncated = false
		f.classify(f.length, content)
	}
	return errors.Join(err, f.Sync(), syncFolder(filepath.Dir(f.Name())), syncFolder(filepath.Dir(filepath.Dir(f.Name()))))
}

// syncFolder makes the names in a folder outlast a power cut.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// save writes an incident, and returns once it is on the disk.
func (f *file) save(incident api.Incident) error {
	revision := f.index[identityOf(incident)].revision + 1
	packed, err := pack(incident, revision)
	if err != nil {
		return err
	}
	if len(f.free) == 0 {
		f.free = f.releaseSlots()
	}
	// A full disk may have kept the file from growing to its size. No incident is forgotten then: the save fails, and the
	// Archive tries it again.
	if len(f.free) == 0 && f.length == slots {
		f.forgetOne(identityOf(incident))
	}
	if len(f.free) == 0 {
		return fmt.Errorf("%s has no free slot", f.Name())
	}
	if _, err := f.WriteAt(packed, int64(f.free[0])*slotBytes); err != nil {
		return err
	}
	if err := unix.Fdatasync(int(f.Fd())); err != nil {
		return fmt.Errorf("sync %s: %w", f.Name(), err)
	}
	slot := f.free[0]
	f.free = f.free[1:]
	f.place(incident, slot, revision)
	return nil
}

// forgetOne frees the slot of the oldest incident of the commonest kind, so that one fault that keeps coming back cannot
// push out the rest.
func (f *file) forgetOne(keep identity) {
	others := slices.DeleteFunc(slices.Collect(maps.Values(f.index)), func(s stored) bool { return identityOf(s.head) == keep })
	if len(others) == 0 {
		return
	}
	count := map[api.IncidentKind]int{}
	for _, s := range others {
		count[s.head.Kind]++
	}
	oldest := slices.MinFunc(others, func(a, b stored) int {
		return cmp.Or(count[b.head.Kind]-count[a.head.Kind], a.head.LastSeen.Compare(b.head.LastSeen))
	})
	delete(f.index, identityOf(oldest.head))
	f.free = append(f.free, oldest.slot)
}

// readSlot returns the incident that is in one slot of a history's file.
func readSlot(opened *os.File, slot int) (api.Incident, error) {
	data := make([]byte, slotBytes)
	n, err := opened.ReadAt(data, int64(slot)*slotBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return api.Incident{}, err
	}
	e, err := unpack(data[:n])
	return e.Incident, err
}
