package history

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// This file keeps track of what could not be read of the history's file, which is a row of slots with one incident each
// (file.go). Readers are told of it, so that they do not take a missing incident for a quiet night.

// cutMark fills the first slot that is added to a file which was found too short, so that later readers learn of the cut too.
const cutMark = "This file was cut short here, and has since been filled up again.\n"

// unread is what a file has, or had, besides the incidents that can be read.
type unread struct {
	// damaged has the slots that hold something which is no entry, and cuts those that hold cutMark. Both are left as they are
	// for as long as other slots are free.
	damaged, cuts []int
	// newer counts the slots that a later release wrote. They are never written over.
	newer int
	// isTruncated is true if the file was found shorter than its full size, until a slot with cutMark has been added.
	isTruncated bool
}

// isBlank reports whether a slot has never been written. A few stray bits do not count, since any entry has hundreds of bytes.
func isBlank(content []byte) bool {
	const strayBytes = 8
	return len(content)-bytes.Count(content, []byte{0}) <= strayBytes
}

// releaseSlots returns the damaged slots and those with cutMark for reuse, and forgets them. It is called only when no
// other slot is free. The warning to readers ends with that, but a full file is losing its oldest incidents anyway.
func (u *unread) releaseSlots() (slots []int) {
	slots, u.damaged, u.cuts = slices.Concat(u.damaged, u.cuts), nil, nil
	return slots
}

// describe says what could not be read. It is empty if all could.
func (u unread) describe() string {
	var parts []string
	if len(u.damaged) > 0 {
		parts = append(parts, fmt.Sprintf("%d of the file's %d slots cannot be read, after damage or a power cut", len(u.damaged), slots))
	}
	if u.newer > 0 {
		parts = append(parts, fmt.Sprintf("a later release wrote %d of the file's %d slots, and they are kept for it", u.newer, slots))
	}
	if u.isTruncated || len(u.cuts) > 0 {
		parts = append(parts, "the file was found shorter than its full size")
	}
	return strings.Join(parts, "; ")
}
