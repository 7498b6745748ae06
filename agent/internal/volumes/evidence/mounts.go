package evidence

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/holders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file reports the mounts that keep a volume busy: those inside it (nested), its other mounts on the host (extra),
// overlays, and its mounts in other namespaces (leaks). The volume's own mounts are those that the kubelet should
// remove. mountview.go does the sorting.

// isCleanedUp reports whether the kubelet has removed the folder that a mount was in. On a busy node the mount table can be a
// second behind the kubelet's folders, and a volume's own last mount would then pass for an extra one.
func (e *examination) isCleanedUp(m holders.Mount) bool {
	dir, root := path.Dir(m.Point), e.node.Kubelet.Root
	dirMount, _ := e.node.Mounts.Containing(dir)
	rootMount, _ := e.node.Mounts.Containing(root)
	// Only the kubelet's own local filesystem is asked: a call into a volume could hang, or make its unmount fail.
	_, beneath := stats.Beneath(root, dir)
	if !beneath || dirMount.ID != rootMount.ID || e.node.Mounts.KindOnPath(dir) != stats.Local {
		return false
	}
	_, err := os.Lstat(e.host.Path(dir))
	return errors.Is(err, os.ErrNotExist)
}

// deepestFirst returns mount points in an order in which they can be unmounted.
func deepestFirst(mounts []holders.Mount) []string {
	var points []string
	for _, m := range slices.Backward(mounts) {
		points = append(points, m.Point)
	}
	slices.SortStableFunc(points, func(a, b string) int { return cmp.Compare(strings.Count(b, "/"), strings.Count(a, "/")) })
	return points
}

// readMounts lists the mounts, other than the volume's own, that keep it busy.
func (e *examination) readMounts() {
	e.found.Nested = deepestFirst(e.mounts.nested)
	for _, m := range e.mounts.nested {
		if m.FSType == "tmpfs" || m.FSType == "ramfs" {
			e.found.InMemory = append(e.found.InMemory, m.Point)
		}
	}
	isSubPath := func(m holders.Mount) bool {
		_, ok := kubelet.ParseSubPath(e.node.Kubelet.Root, m.Point)
		return ok && !e.Unmanaged
	}
	if e.Phase != api.PhaseInUse {
		e.found.SubPaths = deepestFirst(filter(slices.Concat(e.mounts.own, e.mounts.extra), isSubPath))
	}
	for _, m := range slices.Backward(e.mounts.extra) {
		if !isSubPath(m) {
			// For a volume of the kubelet's, the users of an extra mount are among the Holders already (see blocksRelease). For an
			// unmanaged mount they are not, so they are listed here.
			e.found.Extra = append(e.found.Extra, causes.Extra{Point: m.Point, Users: e.users(func(h holders.Hold) bool {
				return e.Unmanaged && keyOf(h.Mount) == keyOf(m)
			})})
		}
	}
	if e.Exclusive {
		e.readOverlays()
		e.readLeaks()
	}
}

// readOverlays finds the overlays that have a layer in the volume. The kernel shows layers only as paths in the options.
func (e *examination) readOverlays() {
	seen := map[stats.Device]bool{}
	for _, m := range e.node.Mounts.Mounts {
		if m.FSType != "overlay" || seen[m.Device] {
			continue
		}
		seen[m.Device] = true
		lower, _ := m.SuperOption("lowerdir")
		upper, _ := m.SuperOption("upperdir")
		if slices.ContainsFunc(append(strings.Split(lower, ":"), upper), e.inVolume) {
			e.found.Extra = append(e.found.Extra, causes.Extra{Point: m.Point, Overlay: true})
		}
	}
}

// inVolume reports whether a host path leads into the volume through a mount that has to be removed.
func (e *examination) inVolume(path string) bool {
	m, ok := e.node.Mounts.Containing(path)
	return ok && strings.HasPrefix(path, "/") &&
		slices.ContainsFunc(slices.Concat(e.mounts.own, e.mounts.extra), func(o holders.Mount) bool { return o.ID == m.ID })
}

// readLeaks finds the namespaces that have the volume where no unmount on the host reaches.
func (e *examination) readLeaks() {
	for _, ns := range e.scan.Namespaces {
		leaked := filter(ns.Mounts, func(m holders.Mount) bool {
			r := e.mounts.relation(m)
			// A copy of an own mount is normally harmless: the kubelet deletes the mount point, and the kernel then
			// removes every copy. For a mount that is not the kubelet's, a person runs only umount, which leaves the
			// copies that it does not propagate to.
			escapesUmount := r == own && e.Unmanaged && !e.unmountReaches(m)
			return r == foreign || escapesUmount
		})
		if len(leaked) == 0 {
			continue
		}
		leak := causes.Leak{Namespace: ns.ID, Entry: ns.Entry, BoundAt: ns.BoundAt, Points: deepestFirst(leaked)}
		for _, pid := range ns.Members {
			leak.Keepers = append(leak.Keepers, e.process(pid, "mount namespace", leaked[0].Point)...)
		}
		for _, pid := range ns.Openers {
			leak.Keepers = append(leak.Keepers, e.process(pid, "open mount namespace", leaked[0].Point)...)
		}
		// The namespace of one of the volume's own pods is no leak (see inOwnPod). Nor is one that nothing keeps alive any more, because
		// its processes have exited since the scan.
		if slices.ContainsFunc(leak.Keepers, e.inOwnPod) || len(leak.Keepers) == 0 && ns.BoundAt == "" {
			continue
		}
		leak.Users = e.users(func(h holders.Hold) bool { return h.Mount.Namespace == ns.ID && e.mounts.relation(h.Mount) == foreign })
		e.found.Leaks = append(e.found.Leaks, leak)
	}
}

// unmountReaches reports whether unmounting the volume on the host also unmounts a copy of it.
func (e *examination) unmountReaches(copied holders.Mount) bool {
	return slices.ContainsFunc(e.mounts.own, func(m holders.Mount) bool { return m.ID == copied.ID || m.Propagates && copied.Propagates })
}

// filter returns the items that keep accepts, in a new slice.
func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}
