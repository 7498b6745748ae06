package unused

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file looks for a use of a folder by mounts, in any mount namespace.
//
// Paths differ between namespaces, so it compares places (fspath.Place): a device, and a path from the root of its
// filesystem. A mount has two. Its Device and Root are what it shows, and its Site is the folder that it covers.
// t.Holds(p) is true if p is the target folder or lies in it. A target is Hidden if it is the folder beneath a mount
// point.

// mountUse looks in every namespace for a mount of the folder, a mount in it, or an overlay that is built on it.
func (s *survey) mountUse(t target) (_ Verdict, used bool) {
	for _, ns := range s.scan.Namespaces {
		for _, m := range ns.Mounts {
			// A hidden folder always has a mount right on top of it: the one that hides it. That mount and its copies are no use of it.
			coversIt := t.folder.Hidden && m.Site == t.Place
			switch {
			case t.Holds(fspath.Place{Device: m.Device, Path: m.Root}):
				return s.usedIn(ns, "has it mounted at "+m.Point), true
			case t.Holds(m.Site) && !coversIt:
				return s.usedIn(ns, "has something mounted in it, at "+m.Point), true
			case t.folder.Hidden && reaches(ns, m, t) && !s.isHostsWholeDisk(m, t):
				return s.usedIn(ns, "still sees it, through its mount at "+m.Point), true
			}
		}
	}
	for _, l := range s.layers {
		if l.overlaps(t) {
			return s.usedIn(l.namespace, "has a layer of its overlay at "+l.point+" in it"), true
		}
	}
	return Verdict{}, false
}

// usedIn returns the verdict that a namespace uses the folder. Any but the host's goes by the name of its process
// with the lowest PID, or by its number if it has no process.
func (s *survey) usedIn(ns *holders.Namespace, how string) Verdict {
	switch {
	case slices.Contains(ns.Members, 1):
		return Verdict{Use: text.Line("the host " + how)}
	case len(ns.Members) > 0:
		return s.usedBy(slices.Min(ns.Members), how)
	}
	return Verdict{Use: text.Line(fmt.Sprintf("mount namespace %d %s", ns.ID, how))}
}

// reaches reports whether a mount of a folder around the target shows it, with no other mount in the way.
func reaches(ns *holders.Namespace, m holders.Mount, t target) bool {
	rest, around := stats.Beneath(m.Root, t.Path)
	if m.Device != t.Device || !around {
		return false
	}
	top, _ := ns.Table().Containing(path.Join(m.Point, rest))
	return top.ID == m.ID
}

// isHostsWholeDisk reports whether a mount is, or is a copy of, one by which the host shows the target's whole disk at
// a second path. Say the root disk is also mounted at /mnt/root. The hidden /data can then be reached as
// /mnt/root/data, on the host and in each namespace that has copied its mounts. That only makes it as reachable as any
// ordinary folder, and is no sign of use.
func (s *survey) isHostsWholeDisk(m holders.Mount, t target) bool {
	host := &holders.Namespace{Mounts: holders.Locate(s.mounts.Mounts, 0)}
	isWholeDisk, isSiteKnown := m.Root == "/", m.Site != fspath.Place{}
	return isWholeDisk && isSiteKnown && slices.ContainsFunc(host.Mounts, func(own holders.Mount) bool {
		return own.Root == "/" && own.Site == m.Site && reaches(host, own, t)
	})
}

// layer is one of the folders that an overlay is built on.
type layer struct {
	namespace *holders.Namespace
	point     string
	// dir is as it was given to mount. places are where that leads or has led, if it is absolute.
	dir    string
	places []fspath.Place
}

var layerOptions = []string{"lowerdir", "lowerdir+", "datadir+", "upperdir", "workdir"}

// findLayers lists each folder once, however many overlays and namespaces share it.
func (s *survey) findLayers() (layers []layer) {
	seen := map[string]bool{"": true}
	for _, ns := range s.scan.Namespaces {
		for _, m := range ns.Mounts {
			for _, dir := range layersOf(m.Mount) {
				if seen[dir] {
					continue
				}
				seen[dir] = true
				l := layer{namespace: ns, point: m.Point, dir: dir}
				if path.IsAbs(dir) {
					l.places = fspath.Places(s.mounts, fspath.Resolve(s.Host, s.mounts, dir))
				}
				layers = append(layers, l)
			}
		}
	}
	return layers
}

func layersOf(m stats.Mount) (dirs []string) {
	if m.FSType != "overlay" {
		return nil
	}
	for _, name := range layerOptions {
		for _, value := range m.SuperOptionValues(name) {
			// lowerdir is a list with colons between, but in the other options a colon is part of the path. So both
			// readings are added. The wrong one names no folder, and does no harm.
			dirs = append(append(dirs, value), strings.Split(value, ":")...)
		}
	}
	return dirs
}

func (l layer) overlaps(t target) bool {
	// For an image of many layers containerd gives relative paths such as 12/fs, and the kernel does not record what
	// they are relative to. To be safe, such a path counts as a use of any folder that is named 12 or fs.
	if !path.IsAbs(l.dir) {
		return slices.Contains(strings.Split(l.dir, "/"), path.Base(t.Path))
	}
	return slices.ContainsFunc(l.places, func(p fspath.Place) bool { return t.Holds(p) || p.Holds(t.Place) })
}
