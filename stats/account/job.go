package account

import (
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/walk"
)

// A job reads one folder from the disk, and updates what the account holds for it. It works in small steps, so that a
// huge folder delays no other. There are two kinds:
//
//   - A listing reads every entry (visit), and then replaces the folder's contents (finishListing).
//   - If the folder has an index, which keeps the size of each of its files, only the names that have changed are read
//     (lookAtNames).
//
// A job is started for the notes of changes on a folder (work.go), or by a survey, which reads a whole area
// (survey.go). An area is a subtree of the disk that has one size and one timestamp (area.go).

// namesPerStep bounds one step of a job that looks at names, as walk.BufferSize does for a listing.
const namesPerStep = 256

// job brings one folder up to date, in steps. If the folder has an index, it looks at the names that have changed. Otherwise
// it lists the folder, and replaces the folder's contents at the end.
type job struct {
	// changes is nil for a survey's job.
	changes *changes
	started time.Time
	dir     dirfd.Dir
	self    dirfd.Stat
	// walker is nil unless the folder is being listed. found is what it has come to so far.
	walker *walk.Walker
	found  contents
	// err is the first error of the walker's visitor.
	err error
}

// beginJob opens a folder for its changes, or with nil changes for a survey. The folder has no job afterwards if that fails.
func (a *account) beginJob(f *folder, changes *changes) {
	j := &job{changes: changes, started: time.Now()}
	var err error
	if j.dir, err = a.mounts.openFolder(f); err != nil {
		a.failJob(f, err)
		return
	}
	f.job = j
	if j.self, err = j.dir.Stat(); err != nil {
		a.failJob(f, err)
		return
	}
	if namesAreEnough := changes != nil && !changes.all && f.index != nil; namesAreEnough {
		return
	}
	j.found = contents{writer: f.writer, ownBytes: j.self.Bytes()}
	j.found.addToSum(file{bytes: j.self.Bytes(), isNew: a.isNew(j.self)}, 1)
	// A new folder is mostly complete when it is first listed, as when an archive is unpacked. So it gets no index yet.
	if _, isChanging := a.changing[f]; isChanging && !f.listedAt.IsZero() {
		j.found.index = map[uint64]file{}
	}
	for _, child := range f.children {
		child.missingFromListing = true
	}
	j.walker = walk.New(j.dir, j.self.Device, dirfd.AllFields, func(e walk.Entry) bool { return a.visit(f, j, e) })
}

// stepJob does a little of a folder's job. The folder has no job afterwards if that was all.
func (a *account) stepJob(f *folder) {
	j := f.job
	if j.walker == nil {
		a.lookAtNames(f, j)
		return
	}
	err := j.walker.Step(a.buffer)
	switch {
	case f.job != j: // Something that it came to has shown that the folder itself is gone.
	case err != nil:
		a.failJob(f, err)
	case j.err != nil:
		a.failJob(f, j.err)
	case j.walker.Done():
		a.finishListing(f, j)
	}
}

func (a *account) endJob(f *folder) {
	if j := f.job; j != nil {
		if j.walker != nil {
			j.walker.Close()
		}
		j.dir.Close()
		a.release(f, &j.found)
		f.job = nil
	}
}

// failJob ends a job after an error. A folder that is gone is detached. Any other error is shown on its area, whose
// timestamp stops until a survey has read it all.
func (a *account) failJob(f *folder, err error) {
	a.endJob(f)
	switch area := f.area; {
	case dirfd.Absent(err) && f.parent != nil:
		a.detach(f)
	case area != nil:
		area.err, area.checkedAt = fmt.Errorf("read a folder: %w", err), time.Time{}
		a.dropIndex(f)
		if area.survey != nil {
			area.survey.failed = true
		}
		if !area.isRead {
			if area.toRetry == nil {
				area.toRetry, area.failedAt = map[*folder]struct{}{}, a.now
			}
			area.toRetry[f] = struct{}{}
		}
	}
}

// retryFailedFolders is for the areas that the plan does not ask to read, which have no surveys to clear an error.
// After retryAfter it clears the error, and has the failed folders listed again. If the cause is still there, the error
// returns.
func (a *account) retryFailedFolders() {
	for _, area := range a.areas {
		if area.toRetry == nil || a.now.Sub(area.failedAt) < retryAfter {
			continue
		}
		for f := range area.toRetry {
			if f.area != nil {
				a.noteAll(f)
			}
		}
		area.err, area.toRetry = nil, nil
	}
}

// visit counts one entry of a listing, and reports whether to add what is in it to the folder's own sum.
func (a *account) visit(f *folder, j *job, e walk.Entry) (enter bool) {
	if !e.Stat.IsDir() {
		before, _ := f.namedAt(e)
		if j.found.index != nil && !isInFoldedSubtree(e) {
			// A listing can come to a name twice if it is renamed meanwhile.
			a.removeFile(f, &j.found, e.Name)
		}
		a.addFile(f, &j.found, e, before, j.changeOf(e))
		if j.found.index != nil && !a.hasRoomForIndex(f, len(j.found.index)-len(f.index)) {
			j.found.index = nil
		}
		return false
	}
	// A subfolder normally gets a record and a job of its own. It goes into this folder's sum instead, which is called
	// folding, if it is inside a folded subtree, if a survey finds it folded already, or if there is no room for a
	// record.
	staysFolded := j.changes == nil && f.folded && f.children[string(e.Name.Bytes())] == nil
	if !isInFoldedSubtree(e) && !staysFolded {
		if a.isLeftUnread(f, e) {
			return false
		}
		child, err := a.subfolder(f, e.Folder, e.Name.String(), e.Stat)
		if err != nil && !dirfd.Absent(err) {
			j.err = err
		}
		if child != nil || err != nil || f.area == nil {
			return false
		}
		f.area.limited = "it has too many folders to follow, so it is walked"
	}
	j.found.add(file{id: a.idOf(e.Stat), bytes: e.Stat.Bytes(), isNew: a.isNew(e.Stat)})
	j.found.folded, j.found.index = true, nil
	return true
}

func (f *folder) namedAt(e walk.Entry) (namedFile, bool) {
	if isInFoldedSubtree(e) {
		return namedFile{}, false
	}
	before, found := f.named[string(e.Name.Bytes())]
	return before, found
}

// changeOf returns the note on an entry. One with no note of its own is put down to whoever has written in the folder.
func (j *job) changeOf(e walk.Entry) change {
	if j.changes == nil || isInFoldedSubtree(e) {
		return change{}
	}
	c, noted := j.changes.names[string(e.Name.Bytes())]
	if !noted {
		c.by = j.changes.by
	}
	return c
}

// isLeftUnread reports whether a subfolder is one that the plan does not ask to read, and in which nothing has been seen to change.
func (a *account) isLeftUnread(parent *folder, e walk.Entry) bool {
	name := string(e.Name.Bytes())
	isOfInterest := parent.children[name] != nil || parent.marks.child(name) != nil || parent.folded || a.isNew(e.Stat)
	return parent.area != nil && !parent.area.isRead && !isOfInterest
}

func (a *account) hasRoomForIndex(f *folder, files int) bool {
	return f.area != nil && hasRoom(f.area.indexedFiles+files, a.indexedFiles+files, a.limits.indexedFiles)
}

// finishListing replaces a folder's contents with what its job has found.
func (a *account) finishListing(f *folder, j *job) {
	before, found := f.size(), j.found
	if j.walker.TooDeep && f.area != nil {
		f.area.limited = "its deepest folders are left out"
	}
	if j.changes != nil {
		found.writer = jointWriter(found.writer, j.changes.by)
	}
	a.book(f, -1)
	a.release(f, &f.contents)
	f.contents, j.found = found, contents{}
	a.book(f, +1)
	a.countIndexed(f, len(f.index))
	a.endJob(f)

	switch {
	// This is the first reading of an old folder. Only its new files are growth, and the rest was there all along.
	case f.undiscovered && f.area != nil:
		a.discovered = a.discovered.plus(f.size().minus(f.growth()))
		a.recordWrite(f, f.growth(), 0)
	case j.changes != nil:
		a.recordWrite(f, f.size().minus(before), len(j.changes.names))
	default:
		a.recordSurveyed(f, f.size().minus(before))
	}
	f.listedAt, f.undiscovered = j.started, false
	for _, child := range f.children {
		if child.missingFromListing {
			a.detach(child)
		} else if child.listedAt.IsZero() {
			a.queueFirstListing(child)
		}
	}
	a.foldFrom(f)
}

// lookAtNames is one step of a job that needs no listing.
func (a *account) lookAtNames(f *folder, j *job) {
	before, indexed, looked := f.size(), len(f.index), 0
	// Subfolders are dealt with last, once this folder is back in its area's size, since they can move whole subtrees.
	var subfolders []walk.Entry
	var err error
	a.book(f, -1)
	for text, c := range j.changes.names {
		looked++
		if looked > namesPerStep {
			break
		}
		delete(j.changes.names, text)
		e := walk.Entry{Folder: j.dir, Name: dirfd.NewName(text)}
		if e.Stat, err = j.dir.Entry(e.Name, j.self.Device); dirfd.Absent(err) {
			err = nil
		} else if err != nil {
			break
		}
		if e.Stat.IsDir() || f.children[text] != nil {
			subfolders = append(subfolders, e)
		}
		a.replaceFile(f, e, c)
	}
	// The folder itself takes more blocks as names are added.
	f.sum.bytes, f.ownBytes = f.sum.bytes+j.self.Bytes()-f.ownBytes, j.self.Bytes()
	f.writer = jointWriter(f.writer, j.changes.by)
	a.book(f, +1)
	a.countIndexed(f, len(f.index)-indexed)
	a.recordWrite(f, f.size().minus(before), looked)

	for _, e := range subfolders {
		if err == nil && f.job == j {
			err = a.lookAtSubfolder(f, e)
		}
	}
	switch {
	case f.job != j: // A subfolder's move has shown that the folder itself is gone.
	case err != nil:
		a.failJob(f, err)
	case len(j.changes.names) == 0:
		a.endJob(f)
		if !a.hasRoomForIndex(f, 0) {
			a.dropIndex(f)
		}
	}
}

// lookAtSubfolder is for a name that leads to a folder now, or did before. e has the zero Stat if the name is gone.
func (a *account) lookAtSubfolder(f *folder, e walk.Entry) error {
	name := e.Name.String()
	if !e.Stat.IsDir() {
		if child := f.children[name]; child != nil {
			a.detach(child)
		}
		return nil
	}
	if a.isLeftUnread(f, e) {
		return nil
	}
	switch child, err := a.subfolder(f, e.Folder, name, e.Stat); {
	case dirfd.Absent(err): // It has just gone, which brings another event.
	case err != nil:
		return err
	case child == nil: // There is no room for its record, so a listing must fold it into f.
		a.noteAll(f)
	case child.listedAt.IsZero():
		a.queueFirstListing(child)
	}
	return nil
}
