package index

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

const (
	maxEventless = 128      // the most files in Index.eventless
	minHole      = 64 << 10 // the least difference between a file's length and its blocks that puts it there
	scratchSize  = 16384    // the entries that are gathered before a table is made, so that most tables fit exactly
)

// update is one call of Update.
type update struct {
	*Index
	root    dirfd.Dir
	turn    *pace.Turn
	fields  dirfd.Fields
	scratch []entry
	linked  []uint64 // the inodes with hard links that were looked at
	Result
}

// Result is what an Update has learnt, besides the tree's usage.
type Result struct {
	// Shared has the changed files that also have names outside the tree.
	Shared Shared
	// LinksOut is true if any file that was looked at has such a name.
	LinksOut bool
	// MissedBytes is by how much the audit found folders to be wrong that no hint had pointed to.
	MissedBytes int64
	// SweepTook is the time spent on Hints.ChangedSince, besides reading the folders that had changed.
	SweepTook time.Duration
}

// Update checks the names in hints, and spends up to auditFor on the current audit.
func (x *Index) Update(root dirfd.Dir, turn *pace.Turn, hints Hints, auditFor time.Duration) (Result, error) {
	if handle, err := root.Handle(""); err != nil {
		return Result{}, err
	} else if handle.Key() != x.root {
		return Result{}, ErrReplaced
	}
	u := update{Index: x, root: root, turn: turn, fields: dirfd.AllFields, Result: Result{Shared: Shared{}}}
	u.expand(&hints)
	if err := u.sweep(&hints); err != nil {
		return Result{}, err
	}
	for key, names := range hints.names {
		if err := u.checkNames(key, names); err != nil {
			return Result{}, err
		}
	}
	if err := u.readQueued(); err != nil {
		return Result{}, err
	}
	if err := u.continueAudit(hints, auditFor); err != nil {
		return Result{}, err
	}
	x.dropOrphans()
	// This comes last, so that a change of size that is this tree's to pass on has been noticed as one.
	u.checkShared(hints.shared)
	maps.DeleteFunc(u.Shared, func(inode uint64, _ dirfd.Handle) bool { return !x.linksOut(inode) })
	u.LinksOut = slices.ContainsFunc(u.linked, x.linksOut)
	return u.Result, x.checkSize()
}

func (u *update) continueAudit(hints Hints, auditFor time.Duration) error {
	if !u.searchSince.IsZero() {
		u.fields = dirfd.WithChangeTime
	}
	for start := time.Now(); u.Auditing() && time.Since(start) < auditFor; u.audit = u.audit[1:] {
		key, before := u.audit[0], u.blocks
		if f := u.folders[key]; f != nil {
			f.changing = false
		}
		u.queue(key)
		if err := u.readQueued(); err != nil {
			return err
		}
		// A folder with a known writer has changed again since its hints were taken.
		if _, hinted := hints.names[key]; !hinted {
			u.MissedBytes += max(u.blocks-before, before-u.blocks) * dirfd.BlockSize
		}
	}
	if !u.Auditing() {
		u.audit, u.searchSince = nil, time.Time{}
	}
	return nil
}

// expand turns the other kinds of hint into names and folders.
func (u *update) expand(hints *Hints) {
	for rel := range hints.paths {
		// A path that has gone stale was renamed or deleted, which brings a hint of its own.
		if dir, err := u.root.Sub(path.Dir(rel)); err == nil {
			if handle, err := dir.Handle(""); err == nil {
				hints.AddName(handle.Key(), []byte(path.Base(rel)), false)
			}
			dir.Close()
		}
	}
	if hints.Eventless {
		for file := range u.eventless {
			if u.folders[file.folder] == nil {
				delete(u.eventless, file)
			} else if _, hinted := hints.names[file.folder][file.name]; !hinted {
				hints.AddName(file.folder, []byte(file.name), true)
			}
		}
	}
}

// sweep adds a hint for each folder that has changed since hints.ChangedSince. That is one stat for each folder, and none for its files.
func (u *update) sweep(hints *Hints) error {
	if hints.ChangedSince.IsZero() {
		return nil
	}
	for key, f := range u.folders {
		started, stat := time.Now(), dirfd.Stat{}
		dir, err := u.root.OpenHandle(f.handle)
		if err == nil {
			stat, err = dir.StatFields(dirfd.WithChangeTime)
			dir.Close()
		}
		if err != nil || stat.Changed >= hints.ChangedSince.UnixNano() {
			hints.AddFolder(key)
		}
		u.SweepTook += time.Since(started)
		if err := u.turn.Pause(); err != nil {
			return err
		}
	}
	return nil
}

// visit opens a folder, counts the folder itself and calls read. A folder that is gone is emptied.
func (u *update) visit(f *folder, read func(dirfd.Dir) error) error {
	dir, err := u.root.OpenHandle(f.handle)
	if err == nil {
		defer dir.Close()
		var self dirfd.Stat
		self, err = dir.Stat()
		if err == nil {
			u.blocks += self.Blocks - f.blocks
			f.blocks = self.Blocks
			err = read(dir)
		}
	}
	if dirfd.Absent(err) {
		u.empty(f)
		return nil
	}
	return err
}

// checkNames updates the entries of some names in a folder, or of all of them if names is nil.
func (u *update) checkNames(key dirfd.Key, names map[string]bool) error {
	f := u.folders[key]
	if f == nil {
		return nil
	}
	f.changing = true
	// With many more hints than entries, most are for files that are gone, and listing the folder is cheaper.
	if names == nil || len(names) > 2*u.Entries(key)+16 {
		// Any of its files may have been closed meanwhile. The listing finds again those that are eventless by their holes.
		maps.DeleteFunc(u.eventless, func(file folderEntry, _ struct{}) bool { return file.folder == key })
		u.queue(key)
		return nil
	}
	return u.visit(f, func(dir dirfd.Dir) error {
		if f.packedFiles > 0 {
			if err := u.read(dir, key, f); err != nil {
				return err
			}
		}
		for text, unclosed := range names {
			name := dirfd.NewName(text)
			if !unclosed {
				delete(u.eventless, folderEntry{key, text})
			}
			e, err := u.addEntry(dir, key, name, unclosed)
			switch {
			case err != nil:
				return err
			case e.key == 0:
				delete(u.eventless, folderEntry{key, text})
				u.release(f.entries.remove(hashName(name.Bytes())))
			default:
				u.release(f.entries.put(e))
			}
			if err := u.turn.Pause(); err != nil {
				return err
			}
		}
		return nil
	})
}

// addEntry counts the file or folder at a name, and returns its entry: the zero entry if there is none.
func (u *update) addEntry(dir dirfd.Dir, key dirfd.Key, name dirfd.Name, unclosed bool) (entry, error) {
	if key == u.Index.root && walk.Excepted(name.String(), u.except) {
		return entry{}, nil
	}
	stat, err := dir.EntryFields(name, u.device, u.fields)
	var handle dirfd.Handle
	if err == nil && stat.IsDir() {
		handle, err = dir.Handle(name.String())
	}
	switch {
	case dirfd.Absent(err):
		return entry{}, nil
	case err != nil:
		return entry{}, fmt.Errorf("read a file's size: %w", err)
	}
	u.entries++
	if stat.IsDir() {
		return entry{hashName(name.Bytes()) | uint64(subdir), uint64(u.addFolderName(handle))}, nil
	}
	if stat.IsRegular() {
		u.noteEventless(key, name, stat, unclosed)
	}
	changed := u.addFile(stat)
	if stat.Links > 1 {
		u.linked = append(u.linked, stat.Inode)
		if changed && len(u.Shared) < MaxShared {
			// A name that has just gone has no handle, and brings another hint.
			if handle, err := dir.Handle(name.String()); err == nil {
				u.Shared[stat.Inode] = handle
			}
		}
	}
	return entry{hashName(name.Bytes()) | uint64(leaf), stat.Inode}, nil
}

// noteEventless remembers a file whose blocks can change with no event. One that a search has found takes another's place if need be.
func (u *update) noteEventless(key dirfd.Key, name dirfd.Name, stat dirfd.Stat, unclosed bool) {
	bytes := stat.Blocks * dirfd.BlockSize
	found := stat.Changed != 0 && stat.Changed >= u.searchSince.UnixNano() && bytes >= minHole
	if found && len(u.eventless) >= maxEventless {
		for other := range u.eventless {
			delete(u.eventless, other)
			break
		}
	}
	if len(u.eventless) < maxEventless && (found || unclosed && stat.Links == 1 || max(stat.Size-bytes, bytes-stat.Size) >= minHole) {
		u.eventless[folderEntry{key, name.String()}] = struct{}{}
	}
}

func (u *update) readQueued() error {
	for len(u.unread) > 0 {
		key := u.unread[len(u.unread)-1]
		u.unread = u.unread[:len(u.unread)-1]
		f := u.folders[key]
		f.queued = false
		if err := u.visit(f, func(dir dirfd.Dir) error { return u.read(dir, key, f) }); err != nil {
			return err
		}
	}
	u.unread = nil
	return nil
}

// read lists a folder and replaces its record.
func (u *update) read(dir dirfd.Dir, key dirfd.Key, f *folder) error {
	// The old entries go first, or the largest folder would count twice against the limit. What is
	// known of linked files has to stay, to tell whether they have changed.
	var kept []entry
	for e := range f.entries.all() {
		if e.kind() == leaf && u.isLinked(e.value) {
			kept = append(kept, e)
		} else {
			u.release(e)
		}
	}
	u.releasePacked(f)
	clear(f.entries.slots)
	f.entries.used = 0
	u.scratch = u.scratch[:0]
	err := u.list(dir, key, f)
	if !f.changing && f.entries.used == 0 && len(u.scratch) <= maxPacked {
		u.scratch = u.pack(f, u.scratch)
	}
	if need := f.entries.used + len(u.scratch); slotsFor(need) > len(f.entries.slots) || need <= len(f.entries.slots)/4 {
		f.entries.resize(need)
	}
	u.flush(f)
	for _, e := range kept {
		u.release(e)
	}
	return err
}

// list counts each entry of a folder, and leaves the last of them in u.scratch.
func (u *update) list(dir dirfd.Dir, key dirfd.Key, f *folder) error {
	for {
		batch, err := dir.Read(u.turn.Buffer)
		if err != nil || len(batch) == 0 {
			return err
		}
		for name := range batch.Names() {
			if e, err := u.addEntry(dir, key, name, false); err != nil {
				return err
			} else if e.key != 0 {
				u.scratch = append(u.scratch, e)
			}
		}
		if len(u.scratch) >= scratchSize {
			u.flush(f)
		}
		if err := u.checkSize(); err != nil {
			return err
		}
		if err := u.turn.Pause(); err != nil {
			return err
		}
	}
}

// flush moves the entries in u.scratch into the folder.
func (u *update) flush(f *folder) {
	for _, e := range u.scratch {
		u.release(f.entries.put(e))
	}
	u.scratch = u.scratch[:0]
}
