package account

import (
	"path"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// A survey reads all the folders of an area, with one job for each (job.go). An area is a subtree of the disk that has
// one size and one timestamp (area.go). A survey gives an area its first size, and later finds the changes that brought
// no event. This file carries one out, step by step. schedule.go decides when, and check.go what its result means for
// the timestamp.

// survey is one reading of all the folders of an area.
type survey struct {
	started time.Time
	// folders has those that it has yet to read.
	folders []*folder
	// changedSince, unless it is zero, makes it a sweep: it lists only the folders in which a name has come or gone since then.
	// That is all that is needed after events were lost, since a file that has changed in place shows in the check against statfs.
	changedSince time.Time
	// remainder is how much of the disk's use the account had not counted at the survey's start (balance.go). While
	// files are written that is known only as a range. This is its high end, and account.unexplained later subtracts it
	// from the low end of the range then, so that only a rise that is certain is reported.
	remainder amount
	cost      time.Duration
	// missedBytes is by how much it has found folders to be wrong. It says whether changes are escaping the events, so
	// cAdvisor's walker, which is used only where there are no events, adds nothing to it.
	missedBytes int64

	// beganAsAudit is true for a routine survey that nothing called for. It is dropped for a new one once something
	// does.
	beganAsAudit bool
	// failed is true if a folder could not be read. cadvisorFailed keeps cAdvisor's walker from being tried again.
	failed, cadvisorFailed bool
}

// surveyResult is what is kept of a survey.
type surveyResult struct {
	started, ended time.Time
	cost           time.Duration
}

// beginSurvey queues the folders that the area is known to have. changes.go sees to those that a listing then finds.
func (a *account) beginSurvey(area *area, changedSince time.Time) {
	s := &survey{started: a.now, changedSince: changedSince, remainder: a.balance.latest.highest()}
	area.survey = s
	var collect func(*folder)
	collect = func(f *folder) {
		s.folders = append(s.folders, f)
		for _, child := range f.children {
			if child.area == area {
				collect(child)
			}
		}
	}
	collect(area.root)
}

// stepSurvey does one step on the last folder of an area's survey.
func (a *account) stepSurvey(area *area) {
	s := area.survey
	last := len(s.folders) - 1
	f := s.folders[last]
	s.folders = s.folders[:last]
	if f.area != area {
		return // It has moved away since the survey began.
	}
	if f.job == nil {
		isListedAlready := !f.listedAt.Before(s.started)
		if isListedAlready || a.isUnchangedSince(f, s.changedSince) {
			a.foldFrom(f)
			return
		}
		if surveyIsDone := a.measureWithCadvisor(area); surveyIsDone {
			return
		}
		a.beginJob(f, nil)
		if f.job == nil {
			return // The folder could not be opened, which beginJob has dealt with.
		}
	}
	// A job that was under way may look only at some names, or have begun before the survey. That one is stepped to its end,
	// and the folder then comes up again.
	servesTheSurvey := f.isBeingListed() && !f.job.started.Before(s.started)
	a.stepJob(f)
	if f.job != nil || !servesTheSurvey {
		s.folders = append(s.folders, f)
	}
}

// isUnchangedSince reports whether no name in a folder has come or gone since a time that is not zero.
func (a *account) isUnchangedSince(f *folder, since time.Time) bool {
	if since.IsZero() || f.folded || f.listedAt.IsZero() {
		return false
	}
	dir, err := a.mounts.openFolder(f)
	if err != nil {
		return false
	}
	defer dir.Close()
	stat, err := dir.StatFields(dirfd.WithChangeTime)
	return err == nil && stat.Changed < since.UnixNano()
}

// maxCadvisorInodes is the largest area for cAdvisor's walker, which cannot pause and keeps each folder's names in memory.
const maxCadvisorInodes = 100_000

// measureWithCadvisor does a whole survey at once for Options.Walk, and reports whether it could.
func (a *account) measureWithCadvisor(area *area) bool {
	root := area.root
	hasAreasInside := root.marks != nil && len(root.marks.children) > 0 || root.marks.splits()
	isWanted := a.options.Walk && area.hasPriority
	isKnownToBeSmall := area.isMeasured() && area.size.inodes <= maxCadvisorInodes
	// The walker gives one sum for the whole tree, which would include any areas inside it.
	if !isWanted || !isKnownToBeSmall || hasAreasInside || area.survey.cadvisorFailed {
		return false
	}
	for _, mount := range a.mounts.list {
		rest, beneath := stats.Beneath(mount.Root, area.path)
		if !beneath {
			continue
		}
		total, err := a.cadvisor.Sum(a.options.Host, mount.Mount, path.Join(mount.Point, rest))
		area.survey.cadvisorFailed = err != nil
		if err != nil {
			break
		}
		// The one sum takes the place of all that was known of the tree.
		before := area.size
		for _, child := range root.children {
			a.detach(child)
		}
		a.endJob(root)
		a.book(root, -1)
		a.release(root, &root.contents)
		root.contents, root.listedAt = contents{sum: amount{total.Bytes, total.Inodes}, folded: true}, time.Now()
		a.book(root, +1)
		a.recordWrite(root, area.size.minus(before), 0)
		area.survey.folders = nil
		return true
	}
	return false
}

// recordSurveyed takes by how much a survey has found a folder to differ from what the account had.
func (a *account) recordSurveyed(f *folder, difference amount) {
	area := f.area
	if area == nil {
		return
	}
	if difference.bytes > 0 || difference.inodes > 0 {
		area.grewAt = a.now
	}
	// In a folder that is known to be changing, the difference may just be a change that is still to be counted.
	if _, isChanging := a.changing[f]; isChanging || area.survey == nil {
		return
	}
	area.survey.missedBytes += abs(difference.bytes)
	// The sum of a folded subtree (fold.go) does not say which file has changed. A listing outside the survey unfolds
	// it, so that the file can be found and polled from now on. A file that changes with no event does so by filling its
	// holes, and only one with minHole of them is polled, so a smaller difference would lead to no file.
	if f.folded && abs(difference.bytes) >= minHole && !a.getsNoEvents(area) {
		a.noteAll(f)
	}
}

func (a *account) finishSurvey(area *area) {
	s := area.survey
	area.survey, area.needsRepublishing = nil, true
	if !s.started.Before(area.refreshAskedAt) {
		area.refreshAskedAt = time.Time{}
	}
	if s.failed {
		area.failedAt, area.lastSurvey.ended, area.lastSurvey.cost = a.now, a.now, s.cost
		return
	}
	area.err, area.noEventLostUntil = nil, later(area.noEventLostUntil, s.started)
	if !s.changedSince.IsZero() {
		return // A sweep leaves folders out, so it is no measurement.
	}
	// If the survey has found a missed change, its writer may go on unseen. The size is then good for the survey's
	// time, but checkedAt is not moved, so the timestamp cannot advance on its strength. A first survey had nothing to
	// compare with.
	if s.missedBytes <= searchTolerance || !area.isMeasured() {
		area.checkedAt = s.started
	}
	area.lastSurvey, area.remainderAtStamp = surveyResult{s.started, time.Now(), s.cost}, s.remainder
}
