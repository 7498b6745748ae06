package stats

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// ownMountinfo is this process's mount table in /proc. The host's mounts show in it beneath Host.Root.
const ownMountinfo = "self/mountinfo"

// Table is the host's mount table at one instant. It is immutable, so a reader can tell a change
// by comparing pointers. Its methods do no I/O.
type Table struct {
	// Time is when the read started.
	Time   time.Time
	Mounts []Mount

	// visible maps a mount point to the index of the mount that a lookup of it reaches.
	visible map[string]int
}

// ReadTable reads the host's mount table once.
func ReadTable(host Host) (*Table, error) {
	started := time.Now()
	root, err := filepath.EvalSymlinks(host.Path("/"))
	if err != nil {
		return nil, fmt.Errorf("find the host's root: %w", err)
	}
	mountinfo, err := os.ReadFile(linux.Kernel{}.Proc(ownMountinfo))
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	var mounts []Mount
	for _, m := range ParseMounts(mountinfo) {
		if point, ok := Beneath(root, m.Point); ok {
			m.Point = point
			mounts = append(mounts, m)
		}
	}
	return NewTable(mounts, started), nil
}

// NewTable indexes mounts. A table that changes while it is read can list an ID twice; the later
// line wins.
func NewTable(mounts []Mount, at time.Time) *Table {
	t := &Table{Time: at, visible: make(map[string]int, len(mounts))}
	byID := make(map[int]int, len(mounts))
	for _, m := range mounts {
		if i, seen := byID[m.ID]; seen {
			t.Mounts[i] = m
			continue
		}
		byID[m.ID] = len(t.Mounts)
		t.Mounts = append(t.Mounts, m)
	}
	t.indexVisible(byID)
	return t
}

// indexVisible fills in t.visible. It descends the mount tree as a path lookup would. A mount can be hidden in two
// ways:
//
//   - Another is mounted on the same point. That one is its child in the tree, so it comes later and takes the entry.
//   - A sibling is mounted on a folder above it, as when /a is mounted after /a/b. It is then left out with all below
//     it.
func (t *Table) indexVisible(byID map[int]int) {
	const outside = -1 // the parent of the topmost mounts, which the table does not list
	// children maps the index of a mount to its children's indexes, by their mount points.
	children := map[int]map[string]int{}
	for i, m := range t.Mounts {
		parent, known := byID[m.Parent]
		if !known || parent == i {
			parent = outside
		}
		if children[parent] == nil {
			children[parent] = map[string]int{}
		}
		children[parent][m.Point] = i
	}
	for queue := []int{outside}; len(queue) > 0; queue = queue[1:] {
		siblings := children[queue[0]]
		for point, i := range siblings {
			if _, covered := nearest(siblings, path.Dir(point)); covered && point != "/" {
				continue
			}
			t.visible[point] = i
			queue = append(queue, i)
		}
	}
}

// nearest returns the entry of p, or else of the closest folder above p that has one.
func nearest(points map[string]int, p string) (int, bool) {
	// This is asked for each folder of each pod, and path.Dir would clean the path again at every level.
	for ; ; p = p[:max(strings.LastIndexByte(p, '/'), 1)] {
		if i, ok := points[p]; ok || len(p) <= 1 {
			return i, ok
		}
	}
}

// Containing returns the mount that a path is on. The path must be absolute and free of symbolic links.
func (t *Table) Containing(hostPath string) (Mount, bool) {
	i, ok := nearest(t.visible, path.Clean(hostPath))
	if !ok {
		return Mount{}, false
	}
	return t.Mounts[i], true
}

// Visible reports whether a lookup of m's mount point reaches m, and not something mounted over it.
func (t *Table) Visible(m Mount) bool {
	i, ok := t.visible[m.Point]
	return ok && t.Mounts[i].ID == m.ID
}

// KindOnPath returns the riskiest kind of filesystem that a lookup of hostPath passes through or
// ends in. Only a path whose kind is Local may be touched from the agent's own process. An automount that has not been
// triggered counts as Network, since a lookup would mount it and wait for that.
func (t *Table) KindOnPath(hostPath string) Kind {
	if m, _ := t.Containing(hostPath); m.FSType == "autofs" {
		return max(Network, t.kindOfMountsOnPath(hostPath))
	}
	return t.kindOfMountsOnPath(hostPath)
}

func (t *Table) kindOfMountsOnPath(hostPath string) Kind {
	m, ok := t.Containing(hostPath)
	if !ok || m.Point == "/" {
		return m.Kind()
	}
	return max(m.Kind(), t.kindOfMountsOnPath(path.Dir(m.Point)))
}
