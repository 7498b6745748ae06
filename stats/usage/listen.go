package usage

import (
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats/usage/internal/notify"
)

// The kernel's queue takes 16,384 events, which a few busy cores fill in a twentieth of a second.
const (
	drainQuiet = beat.Period           // how often the queue is emptied while it is quiet
	drainBusy  = 10 * time.Millisecond // and while it is busy
	busyEvents = 64                    // the events in each drainBusy that make it busy
	manyEvents = 512                   // the events that end a rest between passes
	maxReads   = 128                   // ends a drain that cannot catch up; that many reads exceed a full queue

	busyAfterOverflow = 10 * time.Minute // how long the queue counts as busy after it has overflowed
)

// These limits are for each pass. What they leave out shows as a difference from statfs.
const maxOpeners, maxOutsideEvents = 32, 32768

// listener reads a filesystem's fanotify events, and turns them into hints for its trees.
type listener struct {
	fs      *filesystem
	group   *notify.Group
	running sync.WaitGroup
	// Only passes use these. unmuted has the folders that were muted until lately.
	muted, unmuted map[dirfd.Key]*busyFolder

	// mu guards the fields below. It is locked before the filesystem's.
	mu           sync.Mutex
	closes       *notify.Closes // nil until an overlay needs it
	pending      passEvents
	newWriters   []int // the PIDs in pending.writers whose owners have yet to be looked up
	overflowedAt time.Time
	emptyAt      time.Time // no event from before then is lost or still in the queue
}

// passEvents is what the events between two passes tell, besides the hints that go straight to the trees.
type passEvents struct {
	openers               []int                              // the PIDs that created a file and may still have it open
	folders               map[dirfd.Key]*busyFolder          // the folders in trees that had events
	outside               map[dirfd.Handle]map[string]change // the names that changed outside the trees, by folder
	events, outsideEvents int
	lost                  bool            // some events outside the trees are missing
	writers               map[int]*writer // who made the changes outside, by PID
}

func newPassEvents() passEvents {
	return passEvents{folders: map[dirfd.Key]*busyFolder{}, outside: map[dirfd.Handle]map[string]change{}, writers: map[int]*writer{}}
}

// listen starts the filesystem's listener.
func (fs *filesystem) listen(group *notify.Group) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.listener = &listener{
		fs: fs, group: group, pending: newPassEvents(), emptyAt: time.Now(),
		muted: map[dirfd.Key]*busyFolder{}, unmuted: map[dirfd.Key]*busyFolder{},
	}
	fs.listener.running.Go(fs.listener.run)
}

func (l *listener) run() {
	var busyUntil time.Time
	for pause := drainQuiet; beat.Sleep(l.fs.ctx, beat.Next(pause)); {
		l.mu.Lock()
		events, overflowedAt := l.drain(), l.overflowedAt
		waiting := l.pending.events
		l.mu.Unlock()
		if waiting >= manyEvents && !l.fs.passed.Reached(time.Now().Add(-passEvery)) {
			l.fs.passSoon.Ring()
		}
		now := time.Now()
		if now.Before(busyUntil) && events >= busyEvents || events >= busyEvents*int(drainQuiet/drainBusy) {
			busyUntil = now.Add(passEvery)
		}
		pause = drainQuiet
		if now.Before(busyUntil) || now.Sub(overflowedAt) < busyAfterOverflow {
			pause = drainBusy
		}
	}
}

// take gives the trees every hint up to now, and returns the rest of what the events told. l may be nil.
func (l *listener) take(mounts *mountMap) passEvents {
	if l == nil {
		return passEvents{}
	}
	l.mu.Lock()
	l.drain()
	taken := l.pending
	l.pending = newPassEvents()
	l.mu.Unlock()
	l.updateMuted(mounts, taken.folders)
	return taken
}

// drain empties the kernel's queue, and returns how many events it had. The caller locks l.mu.
func (l *listener) drain() (events int) {
	// Closes come first, so that no file's creation is taken after its close, which would leave it open for good.
	events = l.drainCloses()
	for range maxReads {
		started := time.Now()
		batch, more, lost := l.group.Read()
		events += len(batch)
		l.fs.mu.Lock()
		for _, event := range batch {
			l.route(event)
		}
		if lost {
			l.overflowedAt = time.Now()
			l.fs.summary.Overflows++
			l.pending.lost = true
			for _, t := range l.fs.all {
				t.overflowed(l.emptyAt, l.overflowedAt)
			}
		}
		l.fs.mu.Unlock()
		// Owners are looked up now and not at the next pass, by when a short-lived writer has exited.
		for _, pid := range l.newWriters {
			w := l.pending.writers[pid]
			w.owner, w.known = l.fs.tracker.options.Owner(pid)
		}
		l.newWriters = l.newWriters[:0]
		if !more {
			l.emptyAt = started
			break
		}
	}
	return events
}

// route gives an event to the trees that its folder is in, or else notes it as a change outside them.
func (l *listener) route(e notify.Event) {
	p := &l.pending
	p.events++
	if e.Unclosed && e.PID != 0 && len(p.openers) < maxOpeners && !slices.Contains(p.openers, e.PID) {
		p.openers = append(p.openers, e.PID)
	}
	key := dirfd.KeyOf(e.Folder)
	if trees := l.fs.folders[key]; len(trees) > 0 {
		for _, t := range trees {
			t.hints.AddName(key, e.Name, e.Unclosed)
		}
		p.countEvent(key, e.Folder)
		return
	}
	if p.outsideEvents >= maxOutsideEvents {
		p.lost = true
		return
	}
	p.outsideEvents++
	if p.writers[e.PID] == nil {
		p.writers[e.PID], l.newWriters = &writer{}, append(l.newWriters, e.PID)
	}
	folder, name := dirfd.Handle(e.Folder), string(e.Name)
	if p.outside[folder] == nil {
		p.outside[folder] = map[string]change{}
	}
	p.outside[folder][name] = change{p.writers[e.PID], e.Arrived, e.Created}.after(p.outside[folder][name])
}
