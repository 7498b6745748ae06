// Package walk goes through directory trees. A Walker shows each entry to a visitor, in steps between which its caller can do
// other work. Sum uses one to measure a tree as du does, and Cadvisor measures the same with no code of ours.
package walk

import (
	"fmt"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

const (
	// BufferSize suits Step. It holds about 250 names, which take well under a millisecond if their inodes are in memory.
	BufferSize = 8 << 10
	// Deeper than shallowLevels, folders are listed through smallBuffer, which bounds the names kept for each level.
	shallowLevels, smallBuffer = 16, 512
	// keptOpen is how many of the deepest levels keep a descriptor. The rest are reached again through "..".
	keptOpen = 4
	// maxDepth bounds a walk's memory, at about 32 MiB.
	maxDepth = 32768
)

// Entry is a file or a folder that a walk has come to. It is valid only during the visit.
type Entry struct {
	// Folder is the open folder that has the entry.
	Folder dirfd.Dir
	Name   dirfd.Name
	Stat   dirfd.Stat
	// Depth is 0 for an entry of the root.
	Depth int
}

// Visitor is shown each entry. For a folder it says whether the walk is to go into it.
type Visitor func(Entry) (enter bool)

// Walker is one walk. It follows no link, enters no mount, and needs a handful of descriptors whatever the tree's shape.
type Walker struct {
	// TooDeep is true once a folder has been left out for its depth.
	TooDeep bool

	device uint64
	fields dirfd.Fields
	visit  Visitor
	// stack is the way from the root to the folder that is being listed.
	stack []level
}

// level is one folder on the way from the root to the present one. A tree can be deeper than a process has descriptors,
// so only the root and the deepest keptOpen levels stay open. A level that was closed is opened again when the walk
// comes back up to it, and its listing goes on from listedUpTo.
type level struct {
	dir        dirfd.Dir // -1 while closed
	name       string
	inode      uint64   // recognises the folder when it is opened again
	listedUpTo int64    // the position of its last entry that has been visited
	subfolders []string // visited and not yet entered
}

// New starts a walk of root, which is a folder on device. The caller keeps root open, and must call Close.
func New(root dirfd.Dir, device uint64, fields dirfd.Fields, visit Visitor) *Walker {
	return &Walker{device: device, fields: fields, visit: visit, stack: []level{{dir: root}}}
}

// Done reports whether every entry has been visited.
func (w *Walker) Done() bool { return len(w.stack) == 0 }

// Close ends the walk.
func (w *Walker) Close() {
	for i := 1; i < len(w.stack); i++ {
		w.stack[i].close()
	}
	w.stack = nil
}

// Step enters one subfolder, visits one buffer of entries, or leaves a folder that is done. It keeps nothing in buffer.
func (w *Walker) Step(buffer []byte) error {
	depth := len(w.stack) - 1
	current := &w.stack[depth]
	if last := len(current.subfolders) - 1; last >= 0 {
		name := current.subfolders[last]
		current.subfolders = current.subfolders[:last]
		return w.enter(current.dir, name)
	}
	if depth >= shallowLevels {
		buffer = buffer[:smallBuffer]
	}
	batch, err := current.dir.Read(buffer)
	if err != nil && !dirfd.Absent(err) {
		return fmt.Errorf("list a folder: %w", err)
	}
	if len(batch) == 0 {
		return w.leave()
	}
	for name, position := range batch.Names() {
		current.listedUpTo = position
		stat, err := current.dir.EntryFields(name, w.device, w.fields)
		if dirfd.Absent(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("read a file's size: %w", err)
		}
		if w.visit(Entry{current.dir, name, stat, depth}) && stat.IsDir() {
			current.subfolders = append(current.subfolders, name.String())
		}
	}
	return nil
}

// enter goes down into a subfolder, and closes the level that is then too far up to stay open.
func (w *Walker) enter(parent dirfd.Dir, name string) error {
	if len(w.stack) == maxDepth {
		w.TooDeep = true
		return nil
	}
	dir, err := parent.Sub(name)
	if dirfd.Absent(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("open a folder: %w", err)
	}
	w.stack = append(w.stack, level{dir: dir, name: name})
	if i := len(w.stack) - 1 - keptOpen; i > 0 && w.stack[i].dir >= 0 {
		stat, err := w.stack[i].dir.Stat()
		w.stack[i].inode = stat.Inode
		w.stack[i].close()
		return err
	}
	return nil
}

// leave goes up from a folder that is done. If its parent was closed, it is opened again through "..". That leads
// somewhere else if the folder has been moved meanwhile, which reopen notices.
func (w *Walker) leave() error {
	last := len(w.stack) - 1
	child := w.stack[last]
	w.stack = w.stack[:last]
	if last == 0 {
		return nil
	}
	defer child.close()
	parent := &w.stack[last-1]
	if parent.dir >= 0 {
		return nil
	}
	if dir, err := child.dir.Parent(); err == nil && parent.reopen(dir) {
		return dir.Resume(parent.listedUpTo)
	}
	return w.reopenFromRoot()
}

// reopenFromRoot finds the way down from the root again after a folder was moved under the walk. What can
// no longer be reached by its old name is skipped: any walk can miss what moves.
func (w *Walker) reopenFromRoot() error {
	for i := 1; i < len(w.stack); i++ {
		dir, err := w.stack[i-1].dir.Sub(w.stack[i].name)
		if err != nil && !dirfd.Absent(err) {
			return fmt.Errorf("open a folder: %w", err)
		}
		if err != nil || !w.stack[i].reopen(dir) {
			w.stack = w.stack[:i]
			break
		}
		if i > 1 {
			w.stack[i-1].close()
		}
	}
	if current := w.stack[len(w.stack)-1]; len(w.stack) > 1 {
		return current.dir.Resume(current.listedUpTo)
	}
	return nil
}

// reopen takes dir if it is the folder that the level had open, and closes it otherwise.
func (l *level) reopen(dir dirfd.Dir) bool {
	if stat, err := dir.Stat(); err != nil || stat.Inode != l.inode {
		dir.Close()
		return false
	}
	l.dir = dir
	return true
}

func (l *level) close() {
	l.dir.Close()
	l.dir = -1
}
