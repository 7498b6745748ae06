package du

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file measures what is growing, once the walk has ended. It takes the files and folders that the walk found to
// have changed lately (the leaders, see ranking.go), measures them twice, watchFor apart, and takes the difference as
// their rate.

const (
	// What had not changed for restAfter when the walk started is at rest, and is not watched.
	restAfter = 10 * time.Second
	// watchFor is the time between the two looks that give a rate.
	watchFor = time.Second
)

// growth is the result of those two measurements. Walking everything a second time would give the same rates, and
// double the wait for a large tree.
type growth struct {
	// activeSince is the time, in Unix nanoseconds, before which a change does not count as recent.
	activeSince int64
	// rates has what was watched, by path. A folder's rate is that of its own files and of its new subfolders.
	rates map[string]rate
}

type rate struct {
	tree          *tree
	isFolder      bool
	bytes, inodes float64
}

// sample is one look at a file or a folder.
type sample struct {
	tally
	at time.Time
}

// watch measures the growth of the leaders that have changed lately. It takes no time if none has.
func (j *job) watch(ctx context.Context) growth {
	g := growth{activeSince: j.started.Add(-restAfter).UnixNano(), rates: map[string]rate{}}
	var watched []entry
	for _, recent := range []*ranking{&j.leaders.recentFolders, &j.leaders.recentFiles, &j.leaders.largestFiles} {
		active := slices.DeleteFunc(slices.Clone(recent.entries), func(e entry) bool {
			// A folder's changed is the latest change anywhere beneath it. Its score in recentFolders is when it last gained or lost
			// an entry itself. Both must be recent, so a folder is not watched merely because something deep inside it has changed.
			isAtRest := e.changed < g.activeSince || e.isFolder && e.score < g.activeSince
			return e.tree.err != nil || isAtRest
		})
		// If even the last entry of a full ranking of recent changes is active, more that are active may have fallen
		// off its end.
		if len(active) == rankingSize && recent != &j.leaders.largestFiles {
			j.gaps.add("more has changed lately than can be watched, so some growth may be missed", active[0].tree.path)
		}
		watched = append(watched, active...)
	}
	if len(watched) == 0 {
		return g
	}
	started := time.Now()
	before := j.look(ctx, watched, started)
	beat.Sleep(ctx, time.Until(started.Add(watchFor)))
	after := j.look(ctx, watched, started)
	for _, e := range watched {
		if first, second := before[e.path], after[e.path]; !first.at.IsZero() && !second.at.IsZero() {
			seconds := second.at.Sub(first.at).Seconds()
			g.rates[e.path] = rate{e.tree, e.isFolder, float64(second.written-first.written) / seconds, float64(second.inodes-first.inodes) / seconds}
		}
	}
	return g
}

// look samples entries, by path. It leaves out those that it cannot reach, whose growth is then unknown.
func (j *job) look(ctx context.Context, entries []entry, started time.Time) map[string]sample {
	samples := map[string]sample{}
	for _, e := range entries {
		_ = j.walker.withOpen(ctx, e.tree, func(ctx context.Context, root dirfd.Dir) error {
			at := time.Now()
			size, err := j.measure(ctx, root, e, started)
			if err == nil {
				samples[e.path] = sample{size, at}
			}
			return err
		})
	}
	return samples
}

// measure returns the size of a file or a folder. For a folder it counts the files directly in it, and the subfolders
// made since started. Older subfolders are left out: any that is changing is watched by itself.
func (j *job) measure(ctx context.Context, root dirfd.Dir, e entry, started time.Time) (tally, error) {
	folder, _ := stats.Beneath(e.tree.path, e.path)
	if !e.isFolder {
		folder = path.Dir(folder)
	}
	dir, err := root.Sub(folder)
	if err != nil {
		return tally{}, err
	}
	defer dir.Close()
	if e.isFolder {
		s := scan{ctx: ctx, job: j, tree: e.tree, bornAfter: started.UnixNano()}
		return s.run(dir, e.path)
	}
	self, err := dir.Stat()
	if err != nil {
		return tally{}, err
	}
	stat, err := dir.Entry(dirfd.NewName(path.Base(e.path)), self.Device)
	return tallyOf(stat), err
}

// of returns how fast an entry grows. That is unknown if it has changed lately and nothing of it was watched.
func (g growth) of(e entry) (bytesPerSecond, inodesPerSecond *float64) {
	var sum rate
	known := e.changed < g.activeSince
	for watched, r := range g.rates {
		// The rate of a watched folder includes that of its files.
		_, inFolderRate := g.rates[path.Dir(watched)]
		isCountedWithFolder := e.isFolder && !r.isFolder && inFolderRate
		if r.tree == e.tree && fspath.Within(e.path, watched) && !isCountedWithFolder {
			sum.bytes, sum.inodes, known = sum.bytes+r.bytes, sum.inodes+r.inodes, true
		}
	}
	if !known {
		return nil, nil
	}
	return &sum.bytes, &sum.inodes
}

// isFlat reports whether a file, or a folder's own files, were not seen to grow. A tree's root counts as flat, since
// the tree itself shows its growth.
func (g growth) isFlat(e entry) bool {
	r := g.rates[e.path]
	return r.bytes <= 0 && r.inodes <= 0 || e.path == e.tree.path
}
