package account

import (
	"errors"
	"os"
	"sync"
	"time"
	"unique"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats/account/internal/notify"
)

// The kernel's queue takes 16,384 events, which a few busy cores fill in a twentieth of a second.
const (
	// After it has emptied the queue, the listener lets events gather for quietPause, or for busyPause while they come fast.
	quietPause, busyPause = beat.Period, 10 * time.Millisecond
	// Events come fast at busyEventsPerSecond, if there are more than fewEvents. Fewer say nothing of their rate.
	busyEventsPerSecond, fewEvents = 5000, 16
	// After an overflow it keeps to busyPause for this long.
	busyAfterOverflow = 10 * time.Minute
	// maxReads ends a drain that cannot catch up. That many reads exceed a full queue.
	maxReads = 512
)

const (
	// manyEvents in the inbox bring a pass, though nobody has asked for one.
	manyEvents = 2048
	// Past maxNames an inbox keeps only which folders have changed. Past maxFolders, events count as lost.
	maxNames, maxFolders = 65536, 65536
	// The owners of up to maxWriters processes are remembered, for rememberWritersFor.
	maxWriters, rememberWritersFor = 4096, 10 * time.Second
)

// inbox is the events since the last pass, which is one update of the account (pass.go). They are merged by folder and
// name, so a file that is written a thousand times takes one entry.
type inbox struct {
	folders map[dirfd.Handle]*folderEvents
	// closes are the files that were closed through overlays (see overlays.go).
	closes []notify.Closed
	// names counts the distinct names in all folders, and events all that were read.
	names, events int
	// lost is true if events of the filesystem were lost, and lostCloses if those of overlays were.
	lost, lostCloses bool
	// since is when the inbox was last emptied.
	since time.Time
}

// folderEvents is the events of one folder.
type folderEvents struct {
	changes
	events int
}

// listener empties the kernel's queues into an inbox, on a goroutine of its own. It reads no folder, so a slow disk cannot
// make a queue overflow. It starts no pass unless the inbox grows large: Accounts.CatchUp does, which the agent
// calls before each report (catchUp in agent/schedule.go). That pass takes the inbox in noteEvents.
type listener struct {
	group  *notify.Group
	closes *notify.Closes
	owner  func(pid int) (string, bool)
	// askForPass must not block.
	askForPass func()
	// Closing stop makes stopped readable, which ends a wait for events.
	stopped, stop *os.File
	running       sync.WaitGroup

	mu           sync.Mutex
	inbox        inbox
	overflowedAt time.Time
	// writers caches the owner of each PID. PIDs are reused, so it is emptied when it is old or full, last at
	// writersSince.
	writers      map[int]writer
	writersSince time.Time
}

// listen starts a listener on the filesystem that dir is on.
func listen(dir dirfd.Dir, owner func(pid int) (string, bool), askForPass func()) (_ *listener, err error) {
	l := &listener{owner: owner, askForPass: askForPass, inbox: newInbox(), writers: map[int]writer{}}
	if l.group, err = notify.Open(dir); err != nil {
		return nil, err
	}
	if l.closes, err = notify.OpenCloses(); err != nil {
		l.group.Close()
		return nil, err
	}
	if l.stopped, l.stop, err = os.Pipe(); err != nil {
		l.group.Close()
		l.closes.Close()
		return nil, err
	}
	l.running.Go(l.run)
	return l, nil
}

func newInbox() inbox { return inbox{folders: map[dirfd.Handle]*folderEvents{}, since: time.Now()} }

// close does nothing to a nil listener.
func (l *listener) close() {
	if l == nil {
		return
	}
	_ = l.stop.Close()
	l.running.Wait()
	_ = l.stopped.Close()
	l.group.Close()
	l.closes.Close()
}

// run sleeps until the first event comes. It then lets more gather between drains, for as long as they keep coming.
func (l *listener) run() {
	awaited := []unix.PollFd{
		{Fd: int32(l.stopped.Fd()), Events: unix.POLLIN},
		{Fd: int32(l.group.Descriptor()), Events: unix.POLLIN},
		{Fd: int32(l.closes.Descriptor()), Events: unix.POLLIN},
	}
	var busyUntil time.Time
	for drainedAt := time.Now(); ; {
		if _, err := unix.Poll(awaited, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if awaited[0].Revents != 0 {
			return
		}
		l.mu.Lock()
		events := l.drain()
		isFull := l.inbox.events >= manyEvents && time.Since(l.inbox.since) >= beat.Period
		overflowedAt := l.overflowedAt
		l.mu.Unlock()
		if isFull {
			l.askForPass()
		}
		now := time.Now()
		comeFast := events > fewEvents && float64(events) >= busyEventsPerSecond*now.Sub(drainedAt).Seconds()
		if comeFast {
			busyUntil = now.Add(2 * quietPause)
		}
		pause := quietPause
		drainedAt = now
		if now.Before(busyUntil) || now.Sub(overflowedAt) < busyAfterOverflow {
			pause = busyPause
		}
		time.Sleep(beat.Next(pause))
	}
}

// take returns every event up to now.
func (l *listener) take() inbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drain()
	taken := l.inbox
	l.inbox = newInbox()
	return taken
}

// drain empties the kernel's queues, and returns how many events they had. The caller locks l.mu.
func (l *listener) drain() (events int) {
	in := &l.inbox
	for reads, more := 0, true; more && reads < maxReads; reads++ {
		var batch []notify.Event
		var lost bool
		batch, more, lost = l.group.Read()
		if lost {
			in.lost, l.overflowedAt = true, time.Now()
		}
		for _, event := range batch {
			l.addToInbox(event)
		}
		events += len(batch)
	}
	for reads, more := 0, true; more && reads < maxReads; reads++ {
		var batch []notify.Closed
		var lost bool
		batch, more, lost = l.closes.Read()
		if lost || len(in.closes) >= maxNames {
			in.lostCloses = true
		} else {
			in.closes = append(in.closes, batch...)
		}
		events += len(batch)
	}
	in.events += events
	return events
}

// addToInbox puts one event into the inbox.
func (l *listener) addToInbox(e notify.Event) {
	in := &l.inbox
	heard := in.folders[dirfd.Handle(e.Folder)]
	if heard == nil {
		if len(in.folders) >= maxFolders {
			in.lost = true
			return
		}
		heard = &folderEvents{}
		in.folders[dirfd.Handle(e.Folder)] = heard
	}
	c := change{fromEvent: true, unclosed: e.Unclosed, closed: e.Written && !e.Unclosed, movedIn: e.MovedIn}
	// Programs often write a file under one name, and then give it its own.
	if e.Written || e.MovedIn {
		c.by = l.writerOf(e.PID)
	}
	before := len(heard.names)
	roomInThisFolder := before + maxNames - in.names
	heard.add(string(e.Name), c, roomInThisFolder)
	heard.events, in.names = heard.events+1, in.names+len(heard.names)-before
}

// writerOf looks a process up at once, since a short-lived writer has exited by the next pass.
func (l *listener) writerOf(pid int) writer {
	w, known := l.writers[pid]
	if known && time.Since(l.writersSince) < rememberWritersFor {
		return w
	}
	if known || len(l.writers) >= maxWriters {
		l.writers, l.writersSince = map[int]writer{}, time.Now()
	}
	w = writer{}
	if owner, alive := l.owner(pid); alive {
		w = unique.Make(owner)
	}
	l.writers[pid] = w
	return w
}
