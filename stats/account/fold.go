package account

import "time"

// Most folders are small and never change, such as those of images. Remembering each would take 300 bytes, so a small subtree
// that is at rest is folded into the sum of its top folder. When something in it changes, that folder is listed again, which
// brings its subfolders back.

const (
	// maxFoldedInodes bounds what has to be read again for one change in a folded subtree.
	maxFoldedInodes = 512
	// After its last change a folder keeps its index of files, and is not folded, for keepPerFile for each of its
	// files, within these bounds: 100 s with 10,000 files. The larger it is, the more it costs to list it again.
	keepPerFile, keepAtLeast, keepAtMost = 10 * time.Millisecond, 12 * time.Second, 5 * time.Minute
)

// forgetIdle frees the memory of what has stopped changing.
func (a *account) forgetIdle() {
	a.forgetDetached(keepDetachedFor)
	for f, changedAt := range a.changing {
		keepFor := min(max(time.Duration(len(f.index))*keepPerFile, keepAtLeast), keepAtMost)
		if a.now.Sub(changedAt) >= keepFor && f.isIdle() {
			delete(a.changing, f)
			a.dropIndex(f)
			a.foldFrom(f)
		}
	}
}

// foldFrom folds a folder's subfolders into it, and then those of the folders above it, as far as that is allowed.
func (a *account) foldFrom(f *folder) {
	for ; f != nil && a.canFold(f); f = f.parent {
		if len(f.children) > 0 {
			a.fold(f)
		}
	}
}

// canFold reports whether all of a folder's subfolders can go into its sum. Folding works from the bottom up, so they
// must have no subfolders of their own left.
func (a *account) canFold(f *folder) bool {
	if !a.isAtRest(f) || f.marks.splits() || len(f.children) > maxFoldedInodes {
		return false
	}
	inodes := f.sum.inodes + int64(len(f.sharedIDs))
	for _, child := range f.children {
		inodes += child.sum.inodes + int64(len(child.sharedIDs))
		// A sum cannot keep a mark of the plan, an area's own size, or a large file's name.
		isNeededApart := child.marks != nil || child.ownArea != nil || len(child.named) > 0
		// A survey (a reading of the whole area) may have listed the parent already. If the child were folded into it
		// now, the survey would never read the child.
		awaitsSurvey := f.area.survey != nil && child.listedAt.Before(f.area.survey.started)
		if isNeededApart || awaitsSurvey || len(child.children) > 0 || inodes > maxFoldedInodes || !a.isAtRest(child) {
			return false
		}
	}
	return true
}

// isAtRest reports whether a folder has been listed, has no work waiting, and has not changed lately.
func (a *account) isAtRest(f *folder) bool {
	if f.area == nil || f.listedAt.IsZero() || !f.isIdle() {
		return false
	}
	_, isChanging := a.changing[f]
	return !isChanging
}

// fold adds a folder's subfolders to its sum, and forgets them. The size of their area stays the same.
func (a *account) fold(f *folder) {
	a.book(f, -1)
	for _, child := range f.children {
		f.sum, f.newInSum = f.sum.plus(child.sum), f.newInSum.plus(child.newInSum)
		f.summedIDs, f.writer = f.summedIDs.with(child.summedIDs), jointWriter(f.writer, child.writer)
		f.sharedIDs, child.sharedIDs = append(f.sharedIDs, child.sharedIDs...), nil
		f.listedAt = earlier(f.listedAt, child.listedAt)
		a.moveToArea(child, nil)
		a.forget(child)
	}
	f.children, f.folded = nil, true
	a.book(f, +1)
}
