package account

import (
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// Each event costs its writer about a microsecond. A folder in which files come and go fast, such as a compiler's temporary
// one, has far more events than files. So it is muted for a while: the kernel drops its events, and every pass lists it instead.

const (
	// A folder is muted if one pass of the account finds eventsPerFile events for each of its files, and minMuteEvents
	// more. With 10 files that takes 96 events. Listing the 10 is then the cheaper way.
	eventsPerFile, minMuteEvents = 8, 16
	// A mute ends after muteFor, since only events can tell whether it is still needed. maxMuted bounds the folders.
	muteFor  = 10 * time.Second
	maxMuted = 4096
	// A folder that has grown to more files than this is unmuted early.
	maxMutedFiles = 512
)

// muteIfChurning mutes a folder that has had too many events in this pass. It does so only in an area with Priority,
// such as a pod's volume, whose owner is known. Elsewhere the events are needed to tell who is writing.
func (a *account) muteIfChurning(f *folder, events int) {
	files := f.size().inodes - 1 // One inode is the folder itself.
	isChurning := int64(events) >= eventsPerFile*files+minMuteEvents && files < maxMutedFiles
	hasPriority := f.area != nil && f.area.hasPriority
	// The count means nothing before the first listing, or if the folder's sum includes its subfolders (fold.go).
	isCountKnown := !f.folded && !f.listedAt.IsZero()
	if !isChurning || !hasPriority || !isCountKnown || len(a.events.muted) >= maxMuted {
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

// unmute turns a folder's events on again. If that fails and the folder is still there, it stays in the list of muted
// folders, so that it is still listed and the next pass tries again.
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
