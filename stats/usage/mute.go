package usage

import (
	"maps"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// A folder with very many events is muted: fanotify is told to ignore it, and every pass reads it
// instead. That spares the writer the cost of the events, and the other trees an overflow of the queue.
const (
	muteEvents = 256  // the events in one pass that get a folder muted
	maxMuted   = 256  // the most folders that are muted at once
	maxCounted = 4096 // the most folders whose events are counted in one pass

	// A folder is unmuted after one pass, to see whether it is still busy. If it is muted again within busyAgainWithin, that lasts
	// twice as long as before, up to maxMutePasses. So a burst costs few reads, and a steady writer few events.
	maxMutePasses, busyAgainWithin = 40, 2 * restFor
)

// busyFolder counts a folder's events in one pass, and then the passes for which it has been muted.
type busyFolder struct {
	handle              dirfd.Handle
	events, passesMuted int
	unmutedAt           time.Time
	// mutePasses is how long it is to stay muted.
	mutePasses int
}

func (p *passEvents) countEvent(key dirfd.Key, handle []byte) {
	if f := p.folders[key]; f != nil {
		f.events++
	} else if len(p.folders) < maxCounted {
		p.folders[key] = &busyFolder{handle: dirfd.Handle(handle), events: 1}
	}
}

// updateMuted mutes and unmutes folders, and has the trees read each one that is or was muted.
func (l *listener) updateMuted(mounts *mountMap, counted map[dirfd.Key]*busyFolder) {
	maps.DeleteFunc(l.unmuted, func(_ dirfd.Key, f *busyFolder) bool { return time.Since(f.unmutedAt) > busyAgainWithin })
	for key, f := range counted {
		if f.events < muteEvents || l.muted[key] != nil || len(l.muted) >= maxMuted || !l.fs.worthMuting(key, f) {
			continue
		}
		f.mutePasses = 1
		if before := l.unmuted[key]; before != nil {
			f.mutePasses = min(2*before.mutePasses, maxMutePasses)
		}
		if err := mounts.withFolder(f.handle, l.group.Mute); err == nil {
			l.muted[key] = f
		}
	}
	for key, f := range l.muted {
		f.passesMuted++
		if f.passesMuted > f.mutePasses || !l.fs.worthMuting(key, f) {
			if err := mounts.withFolder(f.handle, l.group.Unmute); err == nil || dirfd.Absent(err) {
				delete(l.muted, key)
				l.unmuted[key], f.unmutedAt = f, time.Now()
			}
		}
		// The hint comes after the unmuting, so that no change falls between the two.
		l.fs.mu.Lock()
		for _, t := range l.fs.folders[key] {
			t.hints.AddFolder(key)
		}
		l.fs.mu.Unlock()
	}
}

// worthMuting reports whether reading a folder is no more work than its events were.
func (fs *filesystem) worthMuting(key dirfd.Key, f *busyFolder) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if len(fs.folders[key]) == 0 {
		return false
	}
	t := fs.folders[key][0]
	if t.turn != nil || t.ctx.Err() != nil || t.index == nil {
		// The index is in use by a job, or gone, so the folder stays muted or unmuted as it is.
		return f.passesMuted > 0
	}
	return t.index.Entries(key) <= f.events
}
