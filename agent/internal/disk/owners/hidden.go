package owners

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file finds owners for the files that a mount hides. Say a program wrote 5 GiB to /data, and a disk was then
// mounted on /data. Those files still take space on the root disk, but no path leads to them.
//
// Paths named p are from the root of their filesystem, and a title is the record that a path is some owner's (see
// titles.go).

// bootFolders are the mount points beneath which a system can keep what it needs before they are mounted.
var bootFolders = []string{"/boot", "/etc", "/nix", "/sysroot", "/usr"}

// giveHidden gives a claim or a hostPath what lay at its path before something was mounted over it, or over a folder above it.
func (m *mapper) giveHidden(o api.Owner) {
	current, _ := m.Mounts.Containing(o.Path)
	visible := fspath.Place{Device: current.Device, Path: fspath.Through(current, o.Path)}
	for _, place := range fspath.Places(m.Mounts, o.Path) {
		if d := m.disks[place.Device]; d != nil && place != visible && d.titles[place.Path].owner == nil {
			hidden := &owner{Owner: o, namedFrom: minNotable}
			hidden.Path, hidden.Detail = "", "what was in "+text.Clean(o.Path)+" before a mount hid it; a pod that started earlier may still use it"
			if below, found := fspath.Under(m.Mounts, current.Point); found && below.Device == place.Device {
				hidden.ListCommand = findBeneath(below, o.Path, "-ls")
			}
			d.give(place.Path, hidden)
		}
	}
}

// addHidden gives an owner to the folder beneath each mount point that has none yet. It is offered for deletion only if
// it is not part of a volume, not in the kubelet's folder, and not needed for booting.
func (m *mapper) addHidden() {
	for _, mount := range m.Mounts.Mounts {
		below, found := fspath.Under(m.Mounts, mount.Point)
		d, p := m.disks[below.Device], fspath.Through(below, mount.Point)
		// The folder is not hidden if it, or something in it, is the source of a bind mount: the host then still
		// reaches it.
		showsIt := func(other stats.Mount) bool { return fspath.Within(p, other.Root) }
		if !found || d == nil || d.titles[p].owner != nil || slices.ContainsFunc(d.Mounts, showsIt) {
			continue
		}
		// Files that are hidden inside a pod's emptyDir or layer are deleted with the pod, and stay in its usage.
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
			m.markSuspect(o, removal{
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
