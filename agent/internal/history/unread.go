package history

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// cutMark fills the first slot that is added to a file which was found too short, so that later readers learn of the cut too.
const cutMark = "This file was cut short here, and has since been filled up again.\n"

// unread is what a file has, or had, besides the incidents that can be read.
type unread struct {
	// damaged has the slots that hold something which is no entry, and cuts those that hold cutMark. Both are left as they are
	// for as long as other slots are free.
	damaged, cuts []int
	// newer counts the slots that a later release wrote. They are never written over.
	newer int
	// isShort is true while the file is as short as it was found.
	isShort bool
}

// isBlank reports whether a slot has never been written. A few stray bits do not count, since any entry has hundreds of bytes.
func isBlank(content []byte) bool {
	const strayBytes = 8
	return len(content)-bytes.Count(content, []byte{0}) <= strayBytes
}

// giveUp returns the slots that only told of a loss, for new incidents. By then the file is full, and is losing its oldest anyway.
func (u *unread) giveUp() (slots []int) {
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
	if u.isShort || len(u.cuts) > 0 {
		parts = append(parts, "the file was found shorter than its full size")
	}
	return strings.Join(parts, "; ")
}
