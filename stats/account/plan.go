package account

import (
	"strings"

	"github.com/plimsoll-io/plimsoll/stats"
)

// Plan says what to measure on one filesystem. It must not be modified once it has been handed over.
type Plan struct {
	// Mounts are the fewest of the host's mounts that show all that is to be seen of the filesystem.
	Mounts []stats.Mount
	// Marks has the folders that are to be areas, by path. They need not exist.
	Marks map[string]Mark
	// NamePart, unless it is empty, makes an area of any folder whose name contains it.
	NamePart string
	// Overlays has the mounted overlays that write to this filesystem, by their devices.
	Overlays map[stats.Device]Overlay
}

// Mark says how to treat a folder. With the zero Mark it is only counted apart from the folder around it.
type Mark struct {
	// Read has the folder measured, with all the areas in it. Of the rest of the disk, only what changes is looked at.
	Read bool
	// Priority is Read for an area whose numbers decide things. It is measured first and without a pause, and it is searched
	// first when the disk does not add up.
	Priority bool
	// Split makes an area of each subfolder, and lists each large file.
	Split bool
	// EveryFile is Split that lists the small files too.
	EveryFile bool
}

// Overlay is an overlay mount that has its upper folder on the filesystem.
type Overlay struct {
	Upper string
	// Point is where the host has it mounted. It is empty if this process cannot see that mount.
	Point string
}

// markTree holds a plan's marks by the names on their paths. So a folder finds its mark from its parent's, with no path.
type markTree struct {
	Mark
	// isMarked is false for a folder that only lies on the way to a marked one.
	isMarked bool
	children map[string]*markTree
}

func newMarkTree(marks map[string]Mark) *markTree {
	root := &markTree{}
	for p, mark := range marks {
		at := root
		for name := range names(p) {
			if at.children == nil {
				at.children = map[string]*markTree{}
			}
			if at.children[name] == nil {
				at.children[name] = &markTree{}
			}
			at = at.children[name]
		}
		at.Mark, at.isMarked = mark, true
	}
	return root
}

// The methods below take nil for a folder with no mark in it or below it.

func (m *markTree) child(name string) *markTree {
	if m == nil {
		return nil
	}
	return m.children[name]
}

func (m *markTree) at(p string) *markTree {
	for name := range names(p) {
		m = m.child(name)
	}
	return m
}

func (m *markTree) mark() Mark {
	if m == nil {
		return Mark{}
	}
	return m.Mark
}

func (m *markTree) splits() bool { return m.mark().Split || m.mark().EveryFile }

// names yields the elements of a path.
func names(p string) func(yield func(string) bool) {
	return strings.FieldsFuncSeq(p, func(r rune) bool { return r == '/' })
}
