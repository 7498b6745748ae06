// Package walk measures a whole directory tree, as du does, with its own walker or with cAdvisor's.
package walk

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/pace"
)

const (
	// Deeper than shallowLevels, folders are listed through smallBuffer, which bounds the names kept for each level.
	shallowLevels = 16
	smallBuffer   = 512
	// keptOpen is how many of the deepest levels keep a descriptor. The rest are reached again through "..".
	keptOpen = 4
)

// Total is what a tree takes on its filesystem.
type Total struct {
	Bytes, Inodes int64
	// Inexact says which limit the tree has passed. It is empty when the numbers are exact.
	Inexact string
}

// Excepted reports whether a name directly in a tree's root is left out of the tree.
func Excepted(name, except string) bool { return except != "" && strings.HasPrefix(name, except) }

// level is one folder on the path from the root to where the walk is.
type level struct {
	dir     dirfd.Dir // -1 while closed
	name    string
	inode   uint64   // recognises the folder when it is opened again
	resume  int64    // how far it has been listed
	subdirs []string // listed and not yet entered
}

type walker struct {
	root    dirfd.Dir
	except  string
	turn    *pace.Turn
	device  uint64
	stack   []level
	linked  map[uint64]struct{} // the inodes with hard links that have been counted
	deepest int                 // how many levels memory has been charged for
	memory  allowance
	visit   Visitor // nil if only the total is wanted
	total   Total
}

// Sum measures the tree at root as du -x does, with a handful of descriptors whatever its shape.
// It leaves out the names directly in root that begin with except, unless that is empty.
func Sum(root dirfd.Dir, except string, turn *pace.Turn) (Total, error) {
	return sum(root, except, turn, allowance{own: ownMemory, most: mostMemory}, nil)
}

// Visitor is told of one entry of a tree, with its change time. The name is valid only during the call.
type Visitor func(name dirfd.Name, stat dirfd.Stat)

// Each is Sum that also visits every entry, and the root itself as ".".
func Each(root dirfd.Dir, turn *pace.Turn, visit Visitor) (Total, error) {
	return sum(root, "", turn, allowance{own: ownMemory, most: mostMemory}, visit)
}

func (w *walker) fields() dirfd.Fields {
	if w.visit != nil {
		return dirfd.WithChangeTime
	}
	return dirfd.AllFields
}

func sum(root dirfd.Dir, except string, turn *pace.Turn, memory allowance, visit Visitor) (Total, error) {
	w := walker{root: root, except: except, turn: turn, linked: map[uint64]struct{}{}, memory: memory, visit: visit}
	self, err := root.StatFields(w.fields())
	if err != nil {
		return Total{}, err
	}
	w.device = self.Device
	defer func() {
		w.memory.release()
		for i := range w.stack {
			w.stack[i].close()
		}
	}()
	w.count(dirfd.NewName("."), self)
	err = w.enter(root, ".")
	for err == nil && len(w.stack) > 0 {
		err = cmp.Or(w.step(), turn.Pause())
	}
	return w.total, err
}

// step enters one subfolder, counts one batch of entries, or leaves a folder that is done.
func (w *walker) step() error {
	top := &w.stack[len(w.stack)-1]
	if n := len(top.subdirs); n > 0 {
		name := top.subdirs[n-1]
		top.subdirs = top.subdirs[:n-1]
		return w.enter(top.dir, name)
	}
	buf := w.turn.Buffer
	if len(w.stack) > shallowLevels {
		buf = buf[:smallBuffer]
	}
	batch, err := top.dir.Read(buf)
	if err != nil && !dirfd.Absent(err) {
		return fmt.Errorf("list a folder: %w", err)
	}
	if len(batch) == 0 {
		return w.leave()
	}
	for name, position := range batch.Names() {
		top.resume = position
		if len(w.stack) == 1 && Excepted(name.String(), w.except) {
			continue
		}
		stat, err := top.dir.EntryFields(name, w.device, w.fields())
		switch {
		case err == nil:
			w.count(name, stat)
			if stat.IsDir() {
				top.subdirs = append(top.subdirs, name.String())
			}
		case !dirfd.Absent(err):
			return fmt.Errorf("read a file's size: %w", err)
		}
	}
	return nil
}

func (w *walker) count(name dirfd.Name, stat dirfd.Stat) {
	if w.visit != nil {
		w.visit(name, stat)
	}
	if stat.Links > 1 && !stat.IsDir() {
		if _, seen := w.linked[stat.Inode]; seen {
			return
		}
		if w.memory.take(linkCost) {
			w.linked[stat.Inode] = struct{}{}
		} else {
			w.total.Inexact = "too many files have hard links, so some count twice"
		}
	}
	w.total.Bytes += stat.Blocks * dirfd.BlockSize
	w.total.Inodes++
}

func (w *walker) enter(parent dirfd.Dir, name string) error {
	if len(w.stack) == w.deepest {
		if !w.memory.take(levelCost) {
			w.total.Inexact = fmt.Sprintf("folders more than %d deep are left out", w.deepest)
			return nil
		}
		w.deepest++
	}
	dir, err := parent.Sub(name)
	if dirfd.Absent(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("open a folder: %w", err)
	}
	w.stack = append(w.stack, level{dir: dir, name: name})
	if i := len(w.stack) - 1 - keptOpen; i >= 0 && w.stack[i].dir >= 0 {
		stat, err := w.stack[i].dir.Stat()
		w.stack[i].inode = stat.Inode
		w.stack[i].close()
		return err
	}
	return nil
}

func (w *walker) leave() error {
	last := len(w.stack) - 1
	child := w.stack[last]
	defer child.close()
	w.stack = w.stack[:last]
	if last == 0 || w.stack[last-1].dir >= 0 {
		return nil
	}
	top := &w.stack[last-1]
	if dir, err := child.dir.Parent(); err == nil && top.reopen(dir) {
		return dir.Resume(top.resume)
	}
	return w.reopenFromRoot()
}

// reopenFromRoot finds the way down from the root again after a folder was moved under the walk. What can
// no longer be reached by its old name is skipped: any walk can miss what moves.
func (w *walker) reopenFromRoot() error {
	from := w.root
	for i := range w.stack {
		dir, err := from.Sub(w.stack[i].name)
		if err != nil && !dirfd.Absent(err) {
			return fmt.Errorf("open a folder: %w", err)
		}
		if err != nil || !w.stack[i].reopen(dir) {
			w.stack = w.stack[:i]
			break
		}
		from = dir
		if i > 0 {
			w.stack[i-1].close()
		}
	}
	if len(w.stack) == 0 {
		return errors.New("the tree was replaced while it was walked")
	}
	return from.Resume(w.stack[len(w.stack)-1].resume)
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

// What a walk must remember, in bytes: the names that wait at each level, and each file with hard links.
const (
	levelCost = 1024
	linkCost  = 32
)

// Every walk may take ownMemory. It borrows the rest, up to mostMemory, from what all walks share, since
// any number of them can be under way.
const (
	ownMemory    = 256 << 10
	mostMemory   = 32 << 20
	sharedMemory = 64 << 20
)

// borrowed is how much of sharedMemory is in use.
var borrowed atomic.Int64

// allowance counts one walk's memory. Past own bytes it borrows, and at most bytes it stops.
type allowance struct{ own, most, used int64 }

// take reports whether the walk may use that many more bytes, and if so counts them.
func (a *allowance) take(bytes int64) bool {
	if a.used+bytes > a.most {
		return false
	}
	loan := min(max(a.used+bytes-a.own, 0), bytes)
	if loan > 0 && borrowed.Add(loan) > sharedMemory {
		borrowed.Add(-loan)
		return false
	}
	a.used += bytes
	return true
}

func (a *allowance) release() { borrowed.Add(-max(a.used-a.own, 0)) }
