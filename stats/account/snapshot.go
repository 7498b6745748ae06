package account

import (
	"time"

	"github.com/plimsoll-io/plimsoll/stats"
)

// Snapshot is the account of one disk at the end of one pass. It must not be modified.
type Snapshot struct {
	Device stats.Device
	// Plan is the one that the areas were cut by.
	Plan *Plan
	// Used is what statfs shows in use. Its Inodes is zero where the filesystem keeps no count.
	Used stats.Usage
	// Areas has each area after the one around it. A marked folder that does not exist has none.
	Areas []Area
	// Unreached says why, for each folder with Priority that has no area although it may exist.
	Unreached map[string]string
	// Overlaps is the space that counts in several areas, or several times in one.
	Overlaps []Overlap
	// Deleted is the files that are deleted and still open, each once.
	Deleted []DeletedFile
	// Crowded lists the owners with so many open files that some were not looked at.
	Crowded []string
	// OverheadBytes is what the filesystem counts as used for itself, where that is known.
	OverheadBytes int64
	// Unexplained is recent growth that has not been traced, and so may yet turn out to be in any area with Priority.
	Unexplained stats.Usage
	// Measuring is true until every area has been read once.
	Measuring bool
	// Polled says why some areas are read again and again. It is empty if fanotify covers them all.
	Polled string
	// Problem says what could not be read. If the disk itself could not be opened, there are no areas.
	Problem string
	// Overflows counts the times that fanotify events were lost.
	Overflows int64
}

// Area is a folder with all in it that is in no other area, or else a file in a folder that is marked Split.
type Area struct {
	Path   string
	IsFile bool
	// Around is the index in Snapshot.Areas of the area that it lies in, or -1.
	Around int
	// Usage counts each inode once, as du does. Until the area has been read to its end, the Time is zero and the numbers are
	// what has been found so far.
	stats.Usage
	// IsRead is false for an area that the plan does not ask to read. Its Usage means nothing.
	IsRead bool
	// ListedUntil is the time up to which every change of the names in it has been worked on. So if the area is read, a folder that
	// appeared in it before then, and that is to be an area, is in the snapshot. It is zero while no such time is known.
	ListedUntil time.Time
	// ReservedBytes is what XFS sets aside, beyond Bytes, until the area's latest writes reach the disk.
	ReservedBytes int64
	State         State
	// Detail explains State. It contains no file name from inside the area.
	Detail string
	// Growth is what each writer has added since the account began. An area with Priority has none.
	Growth []Growth
	// GrowthIn is the folder in which nearly all of that lies, or else Path.
	GrowthIn string
}

// State says why an area's numbers lag or are missing.
type State string

// The states of an area.
const (
	// Current means that the numbers keep up with the changes.
	Current State = ""
	// Measuring means that the area has not been read to its end yet.
	Measuring State = "Measuring"
	// Slow means that the area takes long to measure, or waits for its share of the CPU.
	Slow State = "Slow"
	// Hung means that a system call on its disk has not returned.
	Hung State = "Hung"
	// Limited means that the area has too many folders or links to remember.
	Limited State = "Limited"
	// Failed means that the area cannot be read.
	Failed State = "Error"
)

// Growth is what one writer has added to an area.
type Growth struct {
	Bytes, Inodes int64
	// Owner comes from Options.Owner.
	Owner string
	// Anonymous is true if the writer exited before its owner could be looked up.
	Anonymous bool
}

// Overlap is space that is on the disk once, and in the areas' sizes more often. It comes from hard links and from cloned files.
type Overlap struct {
	// Areas has indexes in Snapshot.Areas, each as many times as its size includes the space.
	Areas         []int
	Bytes, Inodes int64
	// Elsewhere is true for a clone whose original has not been found. The original is in some folder's sum, so the space is to be
	// taken from every one of Areas.
	Elsewhere bool
}

// DeletedFile is a file that has no name any more, and that some process keeps open.
type DeletedFile struct {
	// Usage has more than one inode for the sum of an owner's files that were too many to follow.
	stats.Usage
	// Path is where it was, if that is known.
	Path string
	// PIDs are the processes that have it open. Owner and Program are those of the first, which is a writer if there is one.
	PIDs           []int
	Owner, Program string
}
