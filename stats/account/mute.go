package account

import (
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// Each event costs its writer about a microsecond. A folder in which files come and go fast, such as a compiler's temporary
// one, has far more events than files. So it is muted for a while: the kernel drops its events, and every pass lists it instead.

const (
	// A folder is muted if it has had eventsPerFile events for each of its files in one pass, and minMuteEvents more.
	eventsPerFile, minMuteEvents = 8, 16
	muteFor                      = 10 * time.Second
	maxMuted                     = 4096
	// A folder that has grown to more files than this is unmuted early.
	maxMutedFiles = 512
)

// muteIfChurning is only for areas with Priority. In the others, the events say who is writing.
func (a *account) muteIfChurning(f *folder, events int) {
	files := f.size().inodes - 1
	isChurning := int64(events) >= eventsPerFile*files+minMuteEvents && files < maxMutedFiles
	if !isChurning || f.area == nil || !f.area.hasPriority || f.folded || f.listedAt.IsZero() || len(a.events.muted) >= maxMuted {
		return
	}
	if a.withFolder(f, a.events.listener.group.Mute) == nil {
		a.events.muted[f] = a.now.Add(muteFor)
	}
}

// noteMuted has each muted folder listed. One that is unmuted is listed too, afterwards, so that no change falls between the two.
func (a *account) noteMuted() {
	for f, until := range a.events.muted {
		if a.now.After(until) || f.sum.inodes > maxMutedFiles {
			a.unmute(f)
		}
		a.noteAll(f)
	}
}

func (a *account) unmute(f *folder) {
	if _, isMuted := a.events.muted[f]; !isMuted {
		return
	}
	err := a.withFolder(f, a.events.listener.group.Unmute)
	if isForgotten := f.area == nil; err == nil || dirfd.Absent(err) || isForgotten {
		delete(a.events.muted, f)
	}
}

func (a *account) withFolder(f *folder, do func(dirfd.Dir) error) error {
	dir, err := a.mounts.openFolder(f)
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(dir)
}
