package ledger

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file puts together the owners.Node from which the gatherer (gather.go) makes a Map. Package owners does no I/O,
// so whatever it needs from the disk is read here.

// describeNode returns the input of a new Map. It takes the sources in g.mapped, and reads the rest from the disk:
// where links lead, the runtime's layer folders and the journal's files.
func (g *gatherer) describeNode(last *gathered) owners.Node {
	from, host := g.mapped, g.options.Host
	in := from.input
	node := owners.Node{
		Now: from.at, Mounts: in.Mounts, Layout: in.Kubelet.Layout, Cluster: in.Cluster, HostWalk: g.options.HostWalk,
		Pods: in.withInlineVolumes(g.pods), Inventory: cmp.Or(from.runtime.inventory, &cri.Inventory{}), InventoryAt: from.runtime.confirmedAt,
		Claims: g.claims.known, Evidence: from.evidence, Program: programPath(host), Resolved: map[string]string{},
	}
	// A machine with neither pods nor a runtime has nobody to tell apart from the host.
	if len(g.pods) > 0 || in.Kubelet.Runtime != nil {
		node.Disks = in.nodeDisks()
	}
	if last != nil {
		node.UnreferencedSince = last.owners.UnreferencedSince
	}
	if !from.answered {
		node.Unanswered = "it may be in use: the API server and the runtime must both answer first"
	}
	for _, written := range linkedPaths(node) {
		node.Resolved[written] = fspath.Resolve(host, in.Mounts, written)
	}
	isLocal := func(dir string) bool { return dir != "" && in.Mounts.KindOnPath(dir) == stats.Local }
	if dir := node.Inventory.Layers; isLocal(dir) {
		entries, _ := os.ReadDir(host.Path(dir)) // What cannot be listed is not called an orphan.
		for _, entry := range entries {
			node.LayerFolders = append(node.LayerFolders, entry.Name())
		}
	}
	if dir := node.Resolved[owners.JournalFolder]; isLocal(dir) {
		node.Journal = readJournal(host.Path(dir))
	}
	return node
}

// linkedPaths returns the paths that people have written, and that may lead through links.
func linkedPaths(node owners.Node) []string {
	paths := []string{owners.JournalFolder}
	for _, pod := range node.Cluster.Pods {
		for _, v := range pod.Spec.Volumes {
			if v.HostPath != nil {
				paths = append(paths, v.HostPath.Path, filepath.Clean(v.HostPath.Path))
			}
		}
	}
	for _, v := range node.Evidence.Volumes {
		paths = append(paths, v.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// programPath returns how root on the node can run this program. The node has no plimsoll of its own, but its root can run the
// one in the agent's container. With the agent gone, that fails.
func programPath(host stats.Host) string {
	program, _ := os.Executable()
	if host.Path("/") != "/" {
		return linux.Kernel{}.Process(os.Getpid(), "root") + program
	}
	return program
}

// readJournal lists the journal's archived files, which lie in one subfolder for each machine ID and namespace. A file
// that cannot be read is left out.
func readJournal(dir string) (files []owners.JournalFile) {
	names, _ := fs.Glob(os.DirFS(dir), "*/"+owners.ArchivedJournal)
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			files = append(files, owners.JournalFile{LastWrite: info.ModTime(), Bytes: info.Sys().(*syscall.Stat_t).Blocks * dirfd.BlockSize})
		}
	}
	return files
}
