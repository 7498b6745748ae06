package usage

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Options configures a Tracker.
type Options struct {
	Host stats.Host
	// Walk turns fanotify off, and measures with cAdvisor's walker wherever that is safe.
	Walk bool
	// Owner names whom a process belongs to, and reports false if the process is gone. It must be
	// quick, and safe to call from several goroutines.
	Owner func(pid int) (string, bool)
	// Changed is told of the names that may have changed in each folder outside the trees. The folder's path
	// starts at the root of its filesystem. It must not block.
	Changed func(device stats.Device, folder string, names []string)
}

// Root is a tree to measure.
type Root struct {
	Path string
	// Overlay is the device of the overlay mount whose upper folder this is, or 0.
	Overlay stats.Device
	// Except, unless it is empty, leaves out the names directly in Path that begin with it. Other trees may lie there.
	Except string
}

// Tracker measures trees. While a filesystem has few changes and all of them add up, it applies them only when CatchUp
// asks, and every five seconds. Its methods do no I/O themselves, and may be called from any goroutine.
type Tracker struct {
	options    Options
	limits     limits
	ctx        context.Context
	indexBytes atomic.Int64 // the memory of all indexes
	changes    atomic.Int64 // rises whenever Snapshot would show something new

	mu              sync.Mutex
	filesystems     map[stats.Device]*filesystem
	refused         map[string]Tree // the roots that are not on a local filesystem
	roots           int
	snapshot        *Snapshot
	snapshotChanges int64 // changes, when snapshot was made
	snapshotAt      time.Time
}

// Start returns a tracker that works in the background until ctx ends.
func Start(ctx context.Context, options Options) *Tracker {
	return start(ctx, options, defaultLimits())
}

func start(ctx context.Context, options Options, limits limits) *Tracker {
	return &Tracker{options: options, limits: limits, ctx: ctx, filesystems: map[stats.Device]*filesystem{}}
}

// Set replaces the trees to measure. The filesystems of the paths in watched get a Filesystem in the
// snapshot even while they have no tree. Call it again whenever the mount table changes.
func (t *Tracker) Set(mounts *stats.Table, roots []Root, watched ...string) {
	inside, overlays := mountsInside(mounts, roots), overlayMounts(mounts)
	wanted := map[stats.Device][]mountedRoot{}
	refused := map[string]Tree{}
	for _, root := range roots {
		mount, found := mounts.Containing(root.Path)
		if !found || mounts.KindOnPath(root.Path) != stats.Local {
			refused[root.Path] = Tree{Device: mount.Device, State: Failed, Detail: "not on a local filesystem"}
			continue
		}
		wanted[mount.Device] = append(wanted[mount.Device], mountedRoot{root, mount, overlays[root.Overlay], inside[root.Path]})
	}
	for _, p := range watched {
		mount, found := mounts.Containing(p)
		if found && p != "" && wanted[mount.Device] == nil && mounts.KindOnPath(p) == stats.Local {
			wanted[mount.Device] = []mountedRoot{} // Not nil, which below means unwanted.
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused, t.roots = refused, len(roots)
	for device, fs := range t.filesystems {
		if wanted[device] == nil {
			fs.stop()
			delete(t.filesystems, device)
		}
	}
	for device, onDevice := range wanted {
		fs, running := t.filesystems[device]
		if !running {
			fs = newFilesystem(t, device)
			t.filesystems[device] = fs
		}
		fs.set(newMountMap(t.options.Host, mounts, device, onDevice), onDevice)
		if !running {
			go fs.run()
		}
	}
	t.changes.Add(1)
}

// mountsInside returns for each root a fingerprint of the mounts inside it, which is 0 for none.
func mountsInside(mounts *stats.Table, roots []Root) map[string]int {
	inside, except := map[string]int{}, make(map[string]string, len(roots))
	for _, root := range roots {
		except[root.Path] = root.Except
	}
	for _, m := range mounts.Mounts {
		for dir := m.Point; dir != "/"; dir = path.Dir(dir) {
			if prefix, isRoot := except[path.Dir(dir)]; isRoot && !walk.Excepted(path.Base(dir), prefix) {
				inside[path.Dir(dir)] += m.ID + 1
			}
		}
	}
	return inside
}

// Refresh has the trees at paths measured again, ahead of other work. It is done when their timestamps
// are later than the call.
func (t *Tracker) Refresh(paths ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, fs := range t.filesystems {
		fs.refresh(paths)
	}
}

// CatchUp has the changes up to now applied, and waits for that until ctx ends. It does not wait for a tree that takes long
// to read, nor for a filesystem that hangs.
func (t *Tracker) CatchUp(ctx context.Context) {
	t.mu.Lock()
	asked, answering := time.Now(), make([]*filesystem, 0, len(t.filesystems))
	for _, fs := range t.filesystems {
		if since := fs.passingSince.Load(); since == nil || asked.Sub(*since) < passEvery {
			answering = append(answering, fs)
		}
		fs.passSoon.Ring()
	}
	t.mu.Unlock()
	for _, fs := range answering {
		fs.passed.Wait(ctx, asked)
	}
}

// Poll has the size of a file outside the trees checked at each pass, for as long as it goes on changing. It is for a file
// whose writer cannot be found. Its path starts at the root of its filesystem.
func (t *Tracker) Poll(device stats.Device, file string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if fs := t.filesystems[device]; fs != nil {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if len(fs.polled) < maxPolled {
			fs.polled[file] = time.Now()
		}
	}
}

// Snapshot returns the latest numbers, and for up to a second the same pointer if nothing has changed.
func (t *Tracker) Snapshot() *Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A tree becomes Slow or Hung with no change to count, so a snapshot is reused for a second at most.
	now, changes := time.Now(), t.changes.Load()
	if t.snapshot != nil && changes == t.snapshotChanges && now.Sub(t.snapshotAt) < time.Second {
		return t.snapshot
	}
	s := &Snapshot{Trees: make(map[string]Tree, t.roots)}
	maps.Copy(s.Trees, t.refused)
	for _, fs := range t.filesystems {
		fs.describe(now, s)
	}
	slices.SortFunc(s.Filesystems, func(a, b Filesystem) int { return cmp.Compare(a.Device, b.Device) })
	t.snapshot, t.snapshotChanges, t.snapshotAt = s, changes, now
	return s
}
