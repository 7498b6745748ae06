package account

import (
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// The account is a tree of folders, and the Plan's marks cut that tree into areas, such as one for each emptyDir. An
// area has one size, one timestamp and its own queue of work. This file keeps each folder in the right area as the plan
// changes and folders move, and keeps the areas' sizes in step.
//
// Changes reach an area as notes on its folders (changes.go). A job works off one folder's notes (job.go), and a survey
// reads all of an area's folders anew (survey.go).

// maxSplit bounds the subfolders of one folder that become areas because it is marked Split. Further ones count with it.
const maxSplit = 8192

// area is a folder with all below it that is in no other area.
type area struct {
	root *folder
	path string
	// position is its index in account.areas, once those are sorted.
	position int
	// isRead and hasPriority come from the plan: see Mark. Inside an area that is read, every area is.
	isRead, hasPriority bool

	// size is as du would give it. It can be halfway through a change, so it is published only between rounds.
	size amount
	// growth is what each writer has added, and fastestFolder the folder in which most was added.
	growth        map[writer]amount
	fastestFolder *folder
	// reserve is what XFS sets aside for the area's unwritten data (reserve.go).
	reserve reserve
	// These count what the area holds in memory, for the bounds in limits.go. limited says which bound it has reached.
	folders, sharedNames, indexedFiles int
	limited                            string

	// Changes are worked on in rounds. round has the folders that the present one has yet to do. A folder that changes
	// meanwhile goes into waiting, so even an area that never rests finishes its rounds.
	round, waiting []*folder
	// waitingSince is the time up to which the waiting folders are known not to have changed.
	waitingSince time.Time
	// roundStarted and roundCost are the start of the present round and its CPU time so far. budget limits all rounds.
	roundStarted time.Time
	roundCost    time.Duration
	budget       pace.Budget
	// awaitsPublishing holds the next round back until this pass has published the area. A size is published only
	// between rounds, so without it an area that always has changes waiting would never be. It is set after a long
	// round.
	awaitsPublishing bool

	// survey is nil unless one is under way. lastSurvey is the last whole one that has ended.
	survey     *survey
	lastSurvey surveyResult
	// refreshAskedAt is zero unless somebody waits for a survey that starts after it.
	refreshAskedAt time.Time
	// grewAt is when the area was last seen to grow. A growing area is surveyed more often.
	grewAt time.Time
	// err is why a folder could not be read. It stays until a survey has read them all. failedAt is the end of the last
	// survey that failed.
	err      error
	failedAt time.Time
	// toRetry has the folders that could not be read, in an area that is not isRead. Such an area has no surveys to try
	// them again, so retryFailedFolders does. failedAt is then when the first of them failed.
	toRetry map[*folder]struct{}

	// evidence decides the timestamp (check.go).
	evidence
	// published is what was last published. needsRepublishing is true if the area has changed since then.
	published         publishedArea
	needsRepublishing bool
}

func (area *area) isMeasured() bool { return !area.lastSurvey.started.IsZero() }

// place puts a folder, and all below it, into the areas in which they belong now. moved says that their paths have changed.
func (a *account) place(f *folder, moved bool) {
	marksBefore, areaBefore := f.marks, f.area
	f.marks = a.marksOf(f)
	if to := a.updateOwnArea(f, moved); to != f.area {
		a.moveToArea(f, to)
	}
	// A folder whose new mark asks for more or less detail has to be listed again: for its small files one by one, or
	// for subfolders that were folded into its sum (fold.go).
	everyFileChanged := f.marks.mark().EveryFile != marksBefore.mark().EveryFile && !f.listedAt.IsZero()
	mustUnfold := f.marks.splits() && f.folded
	if everyFileChanged || mustUnfold {
		a.noteAll(f)
	}
	if f.marks.splits() != marksBefore.splits() && f.area != nil {
		f.area.needsRepublishing = true
	}
	mayAffectChildren := moved || f.area != areaBefore || f.marks != nil || marksBefore != nil
	if mayAffectChildren {
		for _, child := range f.children {
			a.place(child, moved)
		}
	}
}

func (a *account) marksOf(f *folder) *markTree {
	if f.parent != nil {
		return f.parent.marks.child(f.name)
	}
	if a.tops[f.name] == f {
		return a.marks.at(f.name)
	}
	return nil
}

// updateOwnArea starts, keeps or ends the area that begins at a folder. It returns the area that the folder belongs in:
//
//   - None, if the folder is detached. Its own area is set aside.
//   - The one around it, if no area is to begin here. Its own area, if it had one, ends.
//   - Its own, otherwise. That is the one that it has, or the one that was set aside, with its timestamps. It is a new
//     one if there is neither, or if the plan has changed whether it is read or has Priority.
func (a *account) updateOwnArea(f *folder, moved bool) *area {
	var around *area
	if f.parent != nil {
		around = f.parent.area
	}
	// An area is active while it is in a.areas.
	wasActive := f.ownArea != nil && f.area == f.ownArea
	if isDetached := around == nil && a.tops[f.name] != f; isDetached {
		// It keeps its own area, with the area's timestamps, in case it has only been renamed.
		if wasActive {
			a.removeArea(f.ownArea)
		}
		return nil
	}
	mark := f.marks.mark()
	isInReadArea := around != nil && around.isRead
	isRead := mark.Read || mark.Priority || isInReadArea
	startsArea := around == nil || a.startsArea(f)
	fitsPlan := func(own *area) bool { return startsArea && own.isRead == isRead && own.hasPriority == mark.Priority }
	if own := f.ownArea; own != nil && !fitsPlan(own) {
		if wasActive {
			a.removeArea(own)
		}
		f.ownArea, wasActive = nil, false
	}
	if !startsArea {
		return around
	}
	if f.ownArea == nil {
		f.ownArea = &area{root: f, isRead: isRead, hasPriority: mark.Priority, budget: pace.Budget{CPU: followCPU}}
	}
	if !wasActive {
		f.ownArea.position, a.areas = len(a.areas), append(a.areas, f.ownArea)
	}
	if !wasActive || moved {
		f.ownArea.path, f.ownArea.needsRepublishing, a.areasMoved = f.path(), true, true
	}
	return f.ownArea
}

// startsArea reports whether an area is to begin at a folder: because it is marked, because its parent is marked Split,
// or because its name contains the plan's NamePart.
func (a *account) startsArea(f *folder) bool {
	switch {
	case f.marks != nil && f.marks.isMarked:
		return true
	case f.parent.marks.splits():
		return f.ownArea != nil || len(f.parent.children) <= maxSplit
	}
	// Names make no areas inside one with Priority. Otherwise a pod could take a folder out of its own usage by what it
	// calls it. The bound on the areas leaves room for a full Split folder and as many again.
	part := a.planInUse.NamePart
	return part != "" && !f.parent.area.hasPriority && strings.Contains(f.name, part) && len(a.areas) < 2*maxSplit
}

// removeArea takes an area out of a.areas.
func (a *account) removeArea(gone *area) {
	last := len(a.areas) - 1
	a.areas[gone.position], a.areas[last].position = a.areas[last], gone.position
	a.areas, a.areasMoved = slices.Delete(a.areas, last, last+1), true
	// If the area's files have only moved, XFS still holds its reserve for them, but their new area is not known. So
	// the reserve goes to the first area, which is normally the top of a mount.
	if len(a.areas) > 0 {
		a.areas[0].reserve.takeOver(&gone.reserve)
	}
}

// moveToArea makes one folder count in another area, or in none.
func (a *account) moveToArea(f *folder, to *area) {
	from := f.area
	a.book(f, -1)
	if from != nil {
		from.folders, from.indexedFiles = from.folders-1, from.indexedFiles-len(f.index)
		f.mayBeWrong = from.isInDoubt(a.now) || a.hasLostEvents(from)
	}
	f.area = to
	a.book(f, +1)
	for _, id := range f.sharedIDs {
		a.moveName(id, from, to)
	}
	if f.job != nil {
		for _, id := range f.job.found.sharedIDs {
			a.moveName(id, from, to)
		}
	}
	if to == nil {
		return
	}
	to.folders, to.indexedFiles = to.folders+1, to.indexedFiles+len(f.index)
	// When an area's top folder is renamed, it leaves the area and comes back to it. The area still knows that its size
	// may be wrong, and its own survey will settle that.
	isBackInOwnArea := to == f.ownArea
	// A first survey learns of a folder when it lists the parent. If the parent has moved in already listed, that will
	// not happen.
	wouldBeMissed := to.survey != nil && f.parent != nil && !f.parent.isBeingListed()
	switch {
	case f.listedAt.IsZero() && (to.isMeasured() || wouldBeMissed):
		a.queueFirstListing(f)
	case f.mayBeWrong && to.isMeasured() && !isBackInOwnArea:
		// Its old area may have missed a change in it. It is listed again, or the new area would show a wrong size as fresh.
		a.noteAll(f)
	}
	f.mayBeWrong = false
	if !f.isIdle() {
		a.addToRound(f)
	}
	// The round above only finishes the job that is under way. Notes that have come since that began need the next
	// round.
	if f.job != nil && f.changes != nil {
		a.addToWaiting(f)
	}
}

// book adds a folder's contents to its area, or with a sign of -1 takes them out. A job takes them out, changes them and
// adds them again, and that is how a write reaches the area's size. For shared files, changeShared does the same.
func (a *account) book(f *folder, sign int64) {
	area := f.area
	if area == nil {
		return
	}
	size := f.size().times(sign)
	area.size, a.total, area.needsRepublishing = area.size.plus(size), a.total.plus(size), true
	// Growth by writer is kept to find out who fills the rest of the disk. An area with Priority has a known owner.
	if area.hasPriority {
		return
	}
	f.eachGrowth(func(by writer, grown amount) {
		if area.growth == nil {
			area.growth = map[writer]amount{}
		}
		area.growth[by] = area.growth[by].plus(grown.times(sign))
		if area.growth[by] == (amount{}) {
			delete(area.growth, by)
		}
	})
	if sign > 0 && len(area.growth) > 0 {
		if fastest := area.fastestFolder; fastest == nil || fastest.area != area || f.growth().bytes > fastest.growth().bytes {
			area.fastestFolder = f
		}
	}
}
