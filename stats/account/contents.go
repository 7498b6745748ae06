package account

import (
	"hash/maphash"
	"slices"
	"unique"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
)

// A disk has too many files to remember each, so a folder counts a file in one of three ways (files.go chooses):
//
//   - Most are only added to the folder's sum.
//   - A large file is named: it is remembered by its name, with its own size, growth and writer.
//   - A file with hard links or cloned blocks is shared: it has one record for the whole disk, and the folder keeps its
//     ID (shared.go).

// contents is what a folder holds, apart from the subfolders that are known one by one.
type contents struct {
	// sum is the folder itself and all its files that are neither named nor shared. newInSum is how much of that was born
	// after the account began.
	sum, newInSum amount
	// summedIDs spans the IDs of the files that are not shared. When a file gets a second name, this tells which
	// folders may have counted its first (links.go).
	summedIDs idRange
	// writer is who has written the small files.
	writer writer
	// named has the large files. In a folder that is marked EveryFile it has them all.
	named map[string]namedFile
	// sharedIDs has an ID for each name of a shared file. Those count in their areas, and in no folder.
	sharedIDs []fileID
	// index is there only while the folder is changing. It has the files that are not named, by the hashes of their names.
	// With it, a change of one name costs one stat, however large the folder is.
	index map[uint64]file
	// ownBytes is what the folder itself takes.
	ownBytes int64
	// folded is true if sum includes subfolders.
	folded bool
}

// fileID is an inode's number. Each subvolume of a btrfs numbers its own, so there the subvolume is mixed in.
type fileID uint64

type file struct {
	id    fileID
	bytes int64
	// isNew is true if it was born after the account began.
	isNew, isShared bool
}

// namedFile is a file whose own growth is followed.
type namedFile struct {
	file
	// firstBytes is how much of it was there before it was seen to grow.
	firstBytes int64
	writer     writer
}

// writer is the owner of a process that has written something. The zero value means that the writer is not known, as when the
// process had exited before it could be looked up.
type writer = unique.Handle[string]

// nobodyInParticular is the writer of files that several owners have had a hand in. Options.Owner says the same of the host.
var nobodyInParticular = unique.Make("")

// jointWriter returns the writer of what two writers have written together.
func jointWriter(one, other writer) writer {
	var unknown writer
	switch {
	case one == unknown:
		return other
	case other == unknown || other == one:
		return one
	}
	return nobodyInParticular
}

// idRange is the IDs from first up to, but not including, end. Its zero value is empty.
type idRange struct{ first, end fileID }

// with returns the least range that covers both.
func (r idRange) with(other idRange) idRange {
	if r.end == 0 || other.end == 0 {
		return idRange{r.first + other.first, r.end + other.end} // One is all zeros, so this is the other.
	}
	return idRange{min(r.first, other.first), max(r.end, other.end)}
}

var nameSeed = maphash.MakeSeed()

func hashName(name dirfd.Name) uint64 { return maphash.Bytes(nameSeed, name.Bytes()) }

// add counts a file in the sum, unless it is shared.
func (c *contents) add(f file) {
	if f.isShared {
		c.sharedIDs = append(c.sharedIDs, f.id)
		return
	}
	c.addToSum(f, 1)
	c.summedIDs = c.summedIDs.with(idRange{f.id, f.id + 1})
}

func (c *contents) addToSum(f file, times int64) {
	size := amount{f.bytes, 1}.times(times)
	c.sum = c.sum.plus(size)
	if f.isNew {
		c.newInSum = c.newInSum.plus(size)
	}
}

// take removes the file that has a name, and returns it. It needs the index.
func (c *contents) take(name dirfd.Name) (taken namedFile, found bool) {
	if taken, found = c.named[string(name.Bytes())]; found {
		delete(c.named, string(name.Bytes()))
	} else if taken.file, found = c.index[hashName(name)]; found {
		delete(c.index, hashName(name))
		if !taken.isNew {
			taken.firstBytes = taken.bytes
		}
		if !taken.isShared {
			c.addToSum(taken.file, -1)
		}
	}
	if found && taken.isShared {
		i, last := slices.Index(c.sharedIDs, taken.id), len(c.sharedIDs)-1
		c.sharedIDs[i], c.sharedIDs = c.sharedIDs[last], c.sharedIDs[:last]
	}
	return taken, found
}

// size returns all that the folder holds but its shared files.
func (c *contents) size() amount {
	size := c.sum
	for _, f := range c.named {
		if !f.isShared {
			size = size.plus(amount{f.bytes, 1})
		}
	}
	return size
}

// eachGrowth yields what has been added to the folder since the account began, and by whom.
func (c *contents) eachGrowth(yield func(writer, amount)) {
	if c.newInSum != (amount{}) {
		yield(c.writer, c.newInSum)
	}
	for _, f := range c.named {
		if grown := f.growth(); grown != (amount{}) {
			yield(f.writer, grown)
		}
	}
}

func (c *contents) growth() (total amount) {
	c.eachGrowth(func(_ writer, grown amount) { total = total.plus(grown) })
	return total
}

func (f namedFile) growth() (grown amount) {
	if f.isShared {
		return amount{}
	}
	if f.isNew {
		grown.inodes = 1
	}
	grown.bytes = f.bytes - f.firstBytes
	return grown
}

// release gives up the names of shared files in c, and the index if c is the folder's own contents and not a job's. The
// caller has already taken c out of its area's size.
func (a *account) release(f *folder, c *contents) {
	for _, id := range c.sharedIDs {
		a.dropName(id, f.area)
	}
	c.sharedIDs = nil
	if c == &f.contents {
		a.dropIndex(f)
	}
}

func (a *account) dropIndex(f *folder) {
	a.countIndexed(f, -len(f.index))
	f.index = nil
}

func (a *account) countIndexed(f *folder, files int) {
	a.indexedFiles += files
	if f.area != nil {
		f.area.indexedFiles += files
	}
}
