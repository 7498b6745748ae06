package ledger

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
func (x indexer) giveHidden(o api.Owner) {
	top, _ := x.Mounts.Containing(o.Path)
	shown := fspath.Place{Device: top.Device, Path: fspath.Through(top, o.Path)}
	for _, place := range fspath.Places(x.Mounts, o.Path) {
		if ix := x.indexes[place.Device]; ix != nil && place != shown && ix.ownerships[place.Path].owner == nil {
			hidden := &owner{Owner: o, namedFrom: minNotable}
			hidden.Path, hidden.Detail = "", "what was in "+text.Clean(o.Path)+" before a mount hid it; a pod that started earlier may still use it"
			if below, found := fspath.Under(x.Mounts, top.Point); found && below.Device == place.Device {
				hidden.ListCommand = findBeneath(below, o.Path, "-ls")
			}
			ix.give(place.Path, hidden)
		}
	}
}

// addHidden finds the other folders that a mount hides.
func (x indexer) addHidden() {
	for _, m := range x.Mounts.Mounts {
		below, found := fspath.Under(x.Mounts, m.Point)
		ix, p := x.indexes[below.Device], fspath.Through(below, m.Point)
		// A folder is not hidden if the host has it, or something in it, mounted.
		showsIt := func(other stats.Mount) bool { return fspath.Within(p, other.Root) }
		if !found || ix == nil || ix.ownerships[p].owner != nil || slices.ContainsFunc(ix.Mounts, showsIt) {
			continue
		}
		o := &owner{namedFrom: minNotable, Owner: api.Owner{
			Kind: api.OwnerFolder, Name: m.Point, Detail: "files that are hidden beneath this mount point", ListCommand: findBeneath(below, m.Point, "-ls"),
		}}
		switch around, isOwned := ix.ownershipAround(p); {
		case isOwned && (around.Kind == api.OwnerClaim || around.Kind == api.OwnerHostPath):
			o.Kind, o.Name, o.Pods = around.Kind, around.Name, around.Pods
			o.Detail = "files of it that are hidden beneath the mount point " + text.Clean(m.Point)
		case fspath.Within(x.Kubelet.Root, m.Point):
			o.Detail += "; a pod may have written them in place of its volume"
		case m.Point == "/var" || slices.ContainsFunc(bootFolders, func(dir string) bool { return fspath.Within(dir, m.Point) }):
			o.Detail += "; the system may need them while it boots"
		default:
			x.suspect(o, removal{
				folders: []unused.Folder{{Path: m.Point, Hidden: true}}, kind: api.OwnerOrphans,
				command: findBeneath(below, m.Point, "-mindepth 1 -delete"),
				risk:    "They were written while nothing was mounted here, and may be the only copy. List them first.",
			})
		}
		ix.give(p, o)
	}
}

// findBeneath returns a command that runs find on what a mount has at a host path, whatever is mounted over that. In a mount
// namespace of its own, a bind mount without its submounts shows what lies beneath them.
func findBeneath(mount stats.Mount, hostPath, action string) string {
	rest, _ := stats.Beneath(mount.Point, hostPath)
	return text.Shell("unshare", "--mount", "sh", "-c", `mount --bind "$1" /mnt && find "/mnt$2" -xdev `+action, "sh", mount.Point, rest)
}
