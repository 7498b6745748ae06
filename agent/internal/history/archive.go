package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file stands between the Recorder and the history's file (file.go). The file may be on the very disk that is full
// or frozen, so save only queues an incident in memory, and Run writes the queue out. Readers see both the saved and
// the queued incidents. A head is an incident without its Details, which is all of a saved one that is kept in memory.

const (
	// maxUnsaved bounds the incidents that wait in memory for a disk that takes no writes.
	maxUnsaved = 64
	retryAfter = 5 * time.Second
	// blockedAfter is how long a write may take before it is reported.
	blockedAfter = 10 * time.Second
	// checkEvery is how often the file is checked to be still in its folder.
	checkEvery = 10 * time.Second
)

// Archive keeps incidents in the state folder. Only Run and Incident touch the disk, and neither holds the lock meanwhile.
type Archive struct {
	dir  string
	wake beat.Alarm
	// loaded is closed once the file has been read.
	loaded chan struct{}
	// reading lets one caller at a time wait on a disk that hangs.
	reading chan struct{}

	mu sync.Mutex
	// opened is the file that saved and unread describe. It is nil until that has been read.
	opened *os.File
	saved  index
	unread string
	// unsaved is the queue, with the latest copy of each incident that waits to be written.
	unsaved map[identity]*api.Incident
	// err is from Run's last round. busySince is when the disk operation that is under way began, or zero if there is
	// none.
	err       error
	busySince time.Time
}

// NewArchive returns the archive in dir. It has nothing until it runs.
func NewArchive(dir string) *Archive {
	return &Archive{
		dir: dir, wake: make(beat.Alarm, 1), loaded: make(chan struct{}), reading: make(chan struct{}, 1),
		unsaved: map[identity]*api.Incident{},
	}
}

// ReadArchive returns what is in dir, for a command that has no agent to ask. It writes nothing, and keeps the file open.
func ReadArchive(dir string) (*Archive, error) {
	opened, err := os.Open(filepath.Join(dir, FileName))
	if err != nil {
		return nil, err
	}
	f, err := load(opened)
	if err != nil {
		return nil, err
	}
	a := NewArchive(dir)
	a.publish(f)
	return a, nil
}

// publish copies a file's index to where readers see it. The file itself is used by one goroutine only.
func (a *Archive) publish(f *file) {
	a.locked(func() { a.opened, a.saved, a.unread = f.File, maps.Clone(f.index), f.describe() })
}

// Run saves incidents until ctx ends, and then tries once more.
func (a *Archive) Run(ctx context.Context) {
	var f *file
	for last := false; !last; {
		last = ctx.Err() != nil
		a.locked(func() { a.busySince = time.Now() })
		var err error
		if f, err = a.ensureOpen(f); f != nil {
			err = cmp.Or(err, f.grow(), a.flush(f))
		}
		a.locked(func() { a.err, a.busySince = err, time.Time{} })
		if err != nil {
			beat.Sleep(ctx, retryAfter)
		} else {
			a.wake.Sleep(ctx, checkEvery)
		}
	}
	if f != nil {
		_ = f.Close() // Everything that was written has been synced.
	}
}

// ensureOpen returns the file to save to, given the one that was used last, if any. With an error it may still return that one.
func (a *Archive) ensureOpen(last *file) (f *file, err error) {
	dir := a.dir
	if last != nil {
		if last.isInPlace() {
			return last, nil
		}
		if dir, err = last.putBack(); err != nil {
			return last, fmt.Errorf("the history's file has been removed, and cannot be made again: %w", err)
		}
		// A file that was only cut short is opened anew too, and so must be unlocked first.
		_ = unix.Flock(int(last.Fd()), unix.LOCK_UN)
	}
	if f, err = openToWrite(dir); err != nil {
		return last, err
	}
	a.publish(f)
	if last == nil {
		close(a.loaded)
	} else {
		_ = last.Close()
	}
	return f, nil
}

// locked runs change under the lock.
func (a *Archive) locked(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// flush saves what waits, the oldest first.
func (a *Archive) flush(f *file) (first error) {
	var waiting []*api.Incident
	a.locked(func() {
		waiting = slices.SortedFunc(maps.Values(a.unsaved), func(x, y *api.Incident) int { return byAge(*x, *y) })
	})
	for _, incident := range waiting {
		err := f.save(*incident)
		first = cmp.Or(first, err)
		a.publish(f)
		a.locked(func() {
			a.busySince = time.Now()
			// A newer copy may have been queued during the write, and must then stay in the queue.
			if err == nil && a.unsaved[identityOf(*incident)] == incident {
				delete(a.unsaved, identityOf(*incident))
			}
		})
	}
	return first
}

// save queues an incident, which the caller must not change afterwards. It never blocks.
func (a *Archive) save(incident api.Incident) {
	// An incident that has not ended is saved as interrupted. While the agent runs, readers get the Recorder's own
	// copy. So this one is seen only if the agent stopped before the end, and then the mark is true.
	incident.Interrupted = incident.Ended.IsZero()
	a.mu.Lock()
	defer a.mu.Unlock()
	// When too many wait, the first ones stay: they say how it began.
	if key := identityOf(incident); len(a.unsaved) < maxUnsaved || a.unsaved[key] != nil {
		a.unsaved[key] = &incident
	}
	a.wake.Ring()
}

// Problem says why incidents are not being saved, or is empty.
func (a *Archive) Problem() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !a.busySince.IsZero() && time.Since(a.busySince) > blockedAfter:
		return "the disk of " + a.dir + " does not answer, so new incidents are only in memory"
	case a.err != nil:
		return text.Line(a.err.Error()) + ", so new incidents may be only in memory"
	}
	return ""
}

// Unread says what of the file could not be read, or is empty.
func (a *Archive) Unread() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.opened == nil {
		return "the file has not been read"
	}
	return a.unread
}

// List returns the incidents without their details, the oldest first.
func (a *Archive) List() []api.Incident { return a.listWith(nil) }

// listWith is List, with later copies of some incidents in the place of its own.
func (a *Archive) listWith(later []api.Incident) []api.Incident {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := map[identity]api.Incident{}
	for key, s := range a.saved {
		all[key] = s.head
	}
	for key, incident := range a.unsaved {
		all[key] = *incident
	}
	for _, incident := range later {
		all[identityOf(incident)] = incident
	}
	list := make([]api.Incident, 0, len(all))
	for _, incident := range all {
		incident.Details = api.IncidentDetails{}
		list = append(list, incident)
	}
	slices.SortFunc(list, byAge)
	return list
}

func byAge(a, b api.Incident) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) }

// Incident returns the incident that has an ID, or for api.LastIncident the newest.
func (a *Archive) Incident(ctx context.Context, id string) (api.Incident, error) {
	head, err := a.find(a.List(), id)
	if err != nil {
		return head, err
	}
	return a.readWhole(ctx, identityOf(head))
}

// find returns the newest incident in list that id picks. id may be an ID, api.LastIncident, or the name of a kind.
func (a *Archive) find(list []api.Incident, id string) (api.Incident, error) {
	for _, head := range slices.Backward(list) {
		if head.ID == id || id == api.LastIncident || strings.EqualFold(id, string(head.Kind)) {
			return head, nil
		}
	}
	asked := text.Truncate(id, 64)
	switch unread := a.Unread(); {
	case unread != "":
		return api.Incident{}, fmt.Errorf("no incident %q is in what could be read of the node's history: %s", asked, unread)
	case len(list) == 0:
		return api.Incident{}, errors.New("the node's history has no incident")
	}
	return api.Incident{}, fmt.Errorf("the node's history has no incident %q; the latest is %s", asked, list[len(list)-1].ID)
}

// readWhole returns an incident with its details, from the queue or else from the file.
func (a *Archive) readWhole(ctx context.Context, key identity) (api.Incident, error) {
	var waiting *api.Incident
	var where stored
	var opened *os.File
	a.locked(func() { waiting, where, opened = a.unsaved[key], a.saved[key], a.opened })
	if waiting != nil {
		return *waiting, nil
	}
	select {
	case a.reading <- struct{}{}:
		defer func() { <-a.reading }()
	case <-ctx.Done():
		return api.Incident{}, ctx.Err()
	}
	incident, err := readSlot(opened, where.slot)
	if errors.Is(err, errNoEntry) || err == nil && identityOf(incident) != key {
		return api.Incident{}, fmt.Errorf("the incident %s is damaged, or has just been written over", key.id)
	}
	return incident, err
}
