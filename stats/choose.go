package stats

import (
	"cmp"
	"slices"
)

// A node mounts one filesystem many times, once for each bind mount of each pod. This file groups the mounts by
// filesystem. For each filesystem it picks the mount that names it in reports, and the mount to probe, which means to
// call statfs on.

// Focus tells a Sampler which mounts need special care.
type Focus struct {
	// Fast lists folders whose filesystems are sampled at every tick and never excluded.
	Fast []string
	// Avoid lists mount points that are about to be unmounted. Neither they nor the mounts within
	// them are touched, since a call in flight makes an unmount fail.
	Avoid []string
}

// filesystemKey identifies a filesystem. All the mounts that have one key share one sample.
type filesystemKey struct {
	device Device
	// root is set only where statfs gives each folder its own numbers. It is the mount's Root under project quotas, and
	// its Source for NFS.
	root string
}

func keyOf(m Mount) filesystemKey {
	// The folders of one export share a device, and only the source tells them apart. Each may have a
	// quota of its own, or have been deleted on the server.
	if m.FSType == "nfs" || m.FSType == "nfs4" {
		return filesystemKey{m.Device, m.Source}
	}
	for _, option := range []string{"prjquota", "pquota", "prjjquota"} {
		if _, set := m.SuperOption(option); set {
			return filesystemKey{m.Device, m.Root}
		}
	}
	return filesystemKey{device: m.Device}
}

// choice is how one filesystem is to be sampled.
type choice struct {
	key filesystemKey
	// shown is the mount that names the filesystem in reports, and probed the one that statfs is called on.
	shown, probed Mount
	// kind is the riskiest kind of filesystem on the path to the probed mount.
	kind Kind
	// noProbe says why none of the filesystem's mounts may be probed. It is empty if one may.
	noProbe string
	// fast lists the folders of Focus.Fast that are on the filesystem.
	fast []string
}

// The values of choice.noProbe.
const (
	beingUnmounted = "it is being unmounted"
	mountedOver    = "another mount hides it"
	mayExpire      = "a probe would keep its automount from expiring"
)

// choose lists the table's filesystems, each once, in the order of their mount points. It leaves out the mounts that
// exclude picks, unless a folder of focus.Fast is on them.
func choose(table *Table, focus Focus, exclude func(Mount) bool) []choice {
	fast, neverExcluded := map[filesystemKey][]string{}, map[int]bool{}
	for _, folder := range focus.Fast {
		if m, ok := table.Containing(folder); ok {
			fast[keyOf(m)] = append(fast[keyOf(m)], folder)
			neverExcluded[m.ID] = true
		}
	}
	// This is a set. Its values are unused ints only because nearest (table.go) takes such a map.
	avoid := make(map[string]int, len(focus.Avoid))
	for _, point := range focus.Avoid {
		avoid[point] = 0
	}
	mounts, expiring := map[filesystemKey][]Mount{}, map[int]bool{}
	for _, m := range table.Mounts {
		expiring[m.ID] = isExpiringAutomount(m)
		// An autofs is only a trigger. What it mounts is a line of its own in the table, with the autofs as its parent.
		if m.FSType == "autofs" {
			continue
		}
		isExcluded := !neverExcluded[m.ID] && exclude != nil && exclude(m)
		if !isExcluded {
			mounts[keyOf(m)] = append(mounts[keyOf(m)], m)
		}
	}
	choices := make([]choice, 0, len(mounts))
	for key, list := range mounts {
		c := chooseMount(table, list, avoid)
		c.key, c.fast = key, fast[key]
		if c.noProbe == "" && len(c.fast) == 0 && expiring[c.probed.Parent] {
			c.noProbe = mayExpire
		}
		choices = append(choices, c)
	}
	slices.SortFunc(choices, func(a, b choice) int {
		return cmp.Or(cmp.Compare(a.shown.Point, b.shown.Point), cmp.Compare(a.shown.ID, b.shown.ID))
	})
	return choices
}

// isExpiringAutomount reports whether m is an automount that ends when idle, and for which any lookup counts as use.
func isExpiringAutomount(m Mount) bool {
	if m.FSType != "autofs" {
		return false
	}
	timeout, _ := m.SuperOption("timeout")
	_, strict := m.SuperOption("strictexpire")
	return timeout != "" && timeout != "0" && !strict
}

// chooseMount picks two of one filesystem's mounts. It shows the one that df would: the shortest path to the most of
// the filesystem. It probes the one whose path is least likely to hang.
func chooseMount(table *Table, mounts []Mount, avoid map[string]int) choice {
	slices.SortFunc(mounts, func(a, b Mount) int {
		return cmp.Or(cmp.Compare(len(a.Root), len(b.Root)), cmp.Compare(len(a.Point), len(b.Point)), cmp.Compare(a.Point, b.Point))
	})
	visible := slices.DeleteFunc(slices.Clone(mounts), func(m Mount) bool { return !table.Visible(m) })
	c := choice{shown: mounts[0], probed: mounts[0], kind: mounts[0].Kind()}
	if len(visible) == 0 {
		c.noProbe = mountedOver
		return c
	}
	c.shown = visible[0]
	canProbe := false
	for _, m := range visible {
		if _, avoided := nearest(avoid, m.Point); avoided {
			continue
		}
		if kind := table.KindOnPath(m.Point); !canProbe || kind < c.kind {
			c.probed, c.kind, canProbe = m, kind, true
		}
	}
	if !canProbe {
		c.noProbe = beingUnmounted
	}
	return c
}
