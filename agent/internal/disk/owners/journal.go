package owners

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file gives the systemd journal its line in the ledger, with a command that deletes its older files.

const (
	// The advice on the journal keeps all of the last keepAlways, which has the log of the incident at hand. It keeps the last
	// keepIfRoom too, as far as that fits into keptJournalBytes.
	keepAlways, keepIfRoom = time.Hour, 24 * time.Hour
	keptJournalBytes       = 512 << 20
	// JournalFolder is where journald keeps a log that outlasts a restart.
	JournalFolder = "/var/log/journal"
	// ArchivedJournal matches the files that journald has closed for good.
	ArchivedJournal = "*@*.journal*"
)

// JournalFile is an archived file of the journal.
type JournalFile struct {
	LastWrite time.Time
	Bytes     int64
}

func (m *mapper) addJournal() {
	dir := m.resolve(JournalFolder)
	if d, _ := m.locate(dir); d == nil {
		return
	}
	until, bytes := expendable(slices.Clone(m.Journal), m.Now)
	o := &owner{freesBytes: &bytes, namedFrom: minNotable, Owner: api.Owner{
		Kind: api.OwnerJournal, Name: dir, Path: dir, Detail: "all of it is recent; SystemMaxUse in journald.conf bounds it",
	}}
	// The command is find, and not journalctl --vacuum-time. That goes by a file's first entry, and so can delete a
	// file whose last entry is a minute old.
	if bytes > 0 {
		o.Detail = "SystemMaxUse in journald.conf bounds it"
		o.Command = text.Shell("find", dir, "-xdev", "-type", "f", "-name", ArchivedJournal, "-not", "-newermt", until.UTC().Format(time.RFC3339), "-delete")
		o.Risk = "The node's log from before that time is lost. All that is newer stays."
	}
	m.giveFolder(o)
}

// expendable returns the time up to which the journal's files may be deleted, and their size. It goes from the newest
// file back. The first that is not worth keeping sets the time, rounded up to a second, and all older files go with it.
func expendable(files []JournalFile, now time.Time) (until time.Time, bytes int64) {
	slices.SortFunc(files, func(a, b JournalFile) int { return b.LastWrite.Compare(a.LastWrite) })
	var kept int64
	for _, f := range files {
		age := now.Sub(f.LastWrite)
		isWorthKeeping := age < keepAlways || age < keepIfRoom && kept+f.Bytes <= keptJournalBytes
		if until.IsZero() && isWorthKeeping {
			kept += f.Bytes
			continue
		}
		if until.IsZero() {
			until = f.LastWrite.Truncate(time.Second).Add(time.Second)
		}
		bytes += f.Bytes
	}
	return until, bytes
}
