package owners

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file is about the files that a mount hides. Whoever had them before the mount was made still has them.

// bootFolders are the mount points beneath which a system can keep what it needs before they are mounted.
var bootFolders = []string{"/boot", "/etc", "/nix", "/sysroot", "/usr"}

// giveHidden gives a claim or a hostPath what lay at its path before something was mounted over it, or over a folder above it.
func (m *mapper) giveHidden(o api.Owner) {
	top, _ := m.Mounts.Containing(o.Path)
	shown := fspath.Place{Device: top.Device, Path: fspath.Through(top, o.Path)}
	for _, place := range fspath.Places(m.Mounts, o.Path) {
		if d := m.disks[place.Device]; d != nil && place != shown && d.titles[place.Path].owner == nil {
			hidden := &owner{Owner: o, namedFrom: minNotable}
			hidden.Path, hidden.Detail = "", "what was in "+text.Clean(o.Path)+" before a mount hid it; a pod that started earlier may still use it"
			if below, found := fspath.Under(m.Mounts, top.Point); found && below.Device == place.Device {
				hidden.ListCommand = findBeneath(below, o.Path, "-ls")
			}
			d.give(place.Path, hidden)
		}
	}
}

// addHidden finds the other folders that a mount hides.
func (m *mapper) addHidden() {
	for _, mount := range m.Mounts.Mounts {
		below, found := fspath.Under(m.Mounts, mount.Point)
		d, p := m.disks[below.Device], fspath.Through(below, mount.Point)
		// A folder is not hidden if the host has it, or something in it, mounted.
		showsIt := func(other stats.Mount) bool { return fspath.Within(p, other.Root) }
		if !found || d == nil || d.titles[p].owner != nil || slices.ContainsFunc(d.Mounts, showsIt) {
			continue
		}
		// What is hidden in a part of a pod goes with the pod.
		if d.isInAPart(p) {
			continue
		}
		o := &owner{namedFrom: minNotable, Owner: api.Owner{
			Kind: api.OwnerFolder, Name: mount.Point, Detail: "files that are hidden beneath this mount point", ListCommand: findBeneath(below, mount.Point, "-ls"),
		}}
		switch around, isOwned := d.titleAround(p); {
		case isOwned && (around.Kind == api.OwnerClaim || around.Kind == api.OwnerHostPath):
			o.Kind, o.Name, o.Pods = around.Kind, around.Name, around.Pods
			o.Detail = "files of it that are hidden beneath the mount point " + text.Clean(mount.Point)
		case fspath.Within(m.Layout.Root, mount.Point):
			o.Detail += "; a pod may have written them in place of its volume"
		case mount.Point == "/var" || slices.ContainsFunc(bootFolders, func(dir string) bool { return fspath.Within(dir, mount.Point) }):
			o.Detail += "; the system may need them while it boots"
		default:
			m.suspect(o, removal{
				folders: []unused.Folder{{Path: mount.Point, Hidden: true}}, kind: api.OwnerOrphans,
				command: findBeneath(below, mount.Point, "-mindepth 1 -delete"),
				risk:    "They were written while nothing was mounted here, and may be the only copy. List them first.",
			})
		}
		d.give(p, o)
	}
}

// findBeneath returns a command that runs find on what a mount has at a host path, whatever is mounted over that. In a mount
// namespace of its own, a bind mount without its submounts shows what lies beneath them.
func findBeneath(mount stats.Mount, hostPath, action string) string {
	rest, _ := stats.Beneath(mount.Point, hostPath)
	return text.Shell("unshare", "--mount", "sh", "-c", `mount --bind "$1" /mnt && find "/mnt$2" -xdev `+action, "sh", mount.Point, rest)
}
