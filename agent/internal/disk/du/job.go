package du

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// job is one walk, of all the trees that a name stands for.
type job struct {
	target
	walker  *Walker
	name    string
	scope   Scope
	started time.Time
	// mountPoints has, for each folder, the names in it that are mount points. A scan skips those without a stat, since
	// even that can make an unmount fail.
	mountPoints map[string][]string

	// The goroutines of a scan share these.
	bytes, inodes atomic.Int64
	leaders       leaders
	gaps          gaps
}

func newJob(w *Walker, name string, found target) *job {
	j := &job{target: found, walker: w, name: name, started: time.Now(), mountPoints: map[string][]string{}}
	table := w.node.Load().Mounts
	for _, m := range table.Mounts {
		if folder := path.Dir(m.Point); table.Visible(m) {
			j.mountPoints[folder] = append(j.mountPoints[folder], path.Base(m.Point))
		}
	}
	return j
}

func (j *job) progress() api.Contents {
	return api.Contents{Name: j.name, Time: j.started, Walking: true, WalkedBytes: j.bytes.Load(), WalkedInodes: j.inodes.Load()}
}

// run scans each tree (scan.go), which also fills j.leaders with the largest and the latest entries. It then measures
// which of those grow (growth.go), and puts the answer together.
func (j *job) run(ctx context.Context) api.Contents {
	for _, t := range j.trees {
		if t.followLinks {
			t.path = j.resolve(t.path)
		}
		if t.err = j.scope.refusal(j.walker.node.Load(), t.path); t.err != nil {
			continue
		}
		t.err = j.walker.withOpen(ctx, t, func(ctx context.Context, root dirfd.Dir) (err error) {
			t.total, err = j.scanTree(ctx, t, root)
			if space := (unix.Statfs_t{}); unix.Fstatfs(int(root), &space) == nil {
				t.usedByDf = new(int64(space.Blocks-space.Bfree) * space.Frsize)
			}
			return err
		})
	}
	growth := j.watch(ctx)

	contents := j.progress()
	contents.Walking, contents.Claims = false, j.claims
	for _, t := range j.trees {
		t.findImageVolumes(j.walker.host, j.walker.node.Load().Mounts)
		contents.Trees = append(contents.Trees, j.describeTree(t, growth))
	}
	contents.Trees = append(contents.Trees, j.folderless...)
	contents.Files = describeEntries(growth, j.leaders.recentFiles.entries, j.leaders.largestFiles.entries)
	contents.Folders = describeEntries(growth, j.leaders.recentFolders.entries, j.leaders.largestFolders.entries, j.leaders.fullestFolders.entries)
	contents.Deleted = j.deletedFiles()
	contents.Gaps = j.gaps.list()
	return contents
}

// resolve follows the links in a path that a person typed. The path may have been copied from a screen, which prints
// odd characters as escapes, such as \xff. So it is tried as typed first, and with its escapes undone if there is no such file.
// A path that is not on a local filesystem is returned without that look, which could hang.
func (j *job) resolve(typed string) string {
	host, mounts := j.walker.host, j.walker.node.Load().Mounts
	for {
		resolved, unescaped := fspath.Resolve(host, mounts, typed), text.Unclean(typed)
		if unescaped == typed || mounts.KindOnPath(resolved) != stats.Local {
			return resolved
		}
		if _, err := os.Lstat(host.Path(resolved)); err == nil {
			return resolved
		}
		typed = unescaped
	}
}

func (j *job) describeTree(t *tree, growth growth) api.Tree {
	described := api.Tree{Name: text.Clean(t.name), HostPath: text.Clean(t.path), ContainerPath: text.Clean(t.containerPath(t.path))}
	if t.err != nil {
		described.Problem = text.Line(t.err.Error())
		return described
	}
	described.UsedBytes, described.InodesUsed = &t.total.bytes, &t.total.inodes
	// Only a tree that is a whole filesystem can be compared with what df says.
	if mount, _ := j.walker.node.Load().Mounts.Containing(t.path); mount.Point == t.path && mount.Root == "/" {
		described.FilesystemUsedBytes = t.usedByDf
	}
	described.BytesPerSecond, _ = growth.of(entry{tree: t, path: t.path, isFolder: true, tally: t.total})
	return described
}

// describeEntries lists all the large entries and those of the recent ones that grow, each once and the largest first.
func describeEntries(growth growth, recent []entry, large ...[]entry) []api.Entry {
	var described []api.Entry
	seen := map[string]bool{}
	for _, e := range slices.Concat(append(large, slices.DeleteFunc(slices.Clone(recent), growth.isFlat))...) {
		if seen[e.path] {
			continue
		}
		seen[e.path] = true
		bytesPerSecond, inodesPerSecond := growth.of(e)
		described = append(described, api.Entry{
			Tree: text.Clean(e.tree.name), HostPath: text.Clean(e.path), ContainerPath: text.Clean(e.tree.containerPath(e.path)),
			UsedBytes: e.bytes, InodesUsed: e.inodes, Changed: time.Unix(0, e.changed),
			BytesPerSecond: bytesPerSecond, InodesPerSecond: inodesPerSecond,
		})
	}
	slices.SortFunc(described, func(a, b api.Entry) int {
		return cmp.Or(cmp.Compare(b.UsedBytes, a.UsedBytes), cmp.Compare(a.HostPath, b.HostPath))
	})
	return described
}

// gaps collects what a walk could not do. It keeps one example for each reason, so that it stays small.
type gaps struct {
	mutex    sync.Mutex
	examples map[string]string
}

func (g *gaps) add(reason, example string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.examples == nil {
		g.examples = map[string]string{}
	}
	g.examples[reason] = cmp.Or(g.examples[reason], example)
}

func (g *gaps) list() (sentences []string) {
	for _, reason := range slices.Sorted(maps.Keys(g.examples)) {
		sentences = append(sentences, fmt.Sprintf("%s, as in %s", text.Line(reason), text.Clean(g.examples[reason])))
	}
	return sentences
}
