package ledger

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// The advice on the journal keeps all of the last keepAlways, which has the log of the incident at hand. It keeps the last
	// keepIfRoom too, as far as that fits into keptJournalBytes.
	keepAlways, keepIfRoom = time.Hour, 24 * time.Hour
	keptJournalBytes       = 512 << 20
	// archivedJournal matches the files that journald has closed for good.
	archivedJournal = "*@*.journal*"
)

// journalFile is an archived file of the journal.
type journalFile struct {
	lastWrite time.Time
	bytes     int64
}

func (x indexer) addJournal() {
	dir := fspath.Resolve(x.host, x.Mounts, "/var/log/journal")
	if ix, _ := x.locate(dir); ix == nil {
		return
	}
	until, bytes := expendable(readJournal(x.host.Path(dir)), time.Now())
	o := &owner{freesBytes: &bytes, namedFrom: minNotable, Owner: api.Owner{
		Kind: api.OwnerJournal, Name: dir, Path: dir, Detail: "all of it is recent; SystemMaxUse in journald.conf bounds it",
	}}
	// journalctl --vacuum goes by a file's first entry, and so can delete one whose last is a minute old. This goes by the last.
	if bytes > 0 {
		o.Detail = "SystemMaxUse in journald.conf bounds it"
		o.Command = text.Shell("find", dir, "-xdev", "-type", "f", "-name", archivedJournal, "-not", "-newermt", until.UTC().Format(time.RFC3339), "-delete")
		o.Risk = "The node's log from before that time is lost. All that is newer stays."
	}
	x.giveFolder(o)
}

// readJournal lists the archived files in the folder of each machine and namespace. One that cannot be read is left out, and stays.
func readJournal(dir string) (files []journalFile) {
	names, _ := fs.Glob(os.DirFS(dir), "*/"+archivedJournal)
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			files = append(files, journalFile{info.ModTime(), info.Sys().(*syscall.Stat_t).Blocks * dirfd.BlockSize})
		}
	}
	return files
}

// expendable returns the time up to which the journal's files may go, and their size.
func expendable(files []journalFile, now time.Time) (until time.Time, bytes int64) {
	slices.SortFunc(files, func(a, b journalFile) int { return b.lastWrite.Compare(a.lastWrite) })
	var kept int64
	for _, f := range files {
		age := now.Sub(f.lastWrite)
		if until.IsZero() && (age < keepAlways || age < keepIfRoom && kept+f.bytes <= keptJournalBytes) {
			kept += f.bytes
			continue
		}
		if until.IsZero() {
			until = f.lastWrite.Truncate(time.Second).Add(time.Second)
		}
		bytes += f.bytes
	}
	return until, bytes
}
