// Package owners says whose each byte on the node's disks is. It does no I/O, and reads no clock.
//
// That takes two steps. NewMap turns what is known of the Node into a title for each folder that matters (map.go, and one file
// for each kind of owner). The titles also tell package account which folders to measure. Map.Split then lays them over the
// accounts' snapshots, which gives each area its owner (split.go).
//
// The report's pods (pods.go), its ledgers (ledger.go) and its summary of the rest (unowned.go) are three views of that one
// result, so they cannot disagree.
//
// An owner gets a command that deletes its folders only with evidence that nothing uses them (advice.go). Two kinds of command
// need no such evidence. One deletes old files that journald has closed for good (journal.go). The other has the runtime remove
// an unused image or an abandoned pull, and the runtime itself keeps the layers that are still needed (store.go).
package owners

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Node is all that a Map is made from. Paths are the host's. No pointer in it is nil.
type Node struct {
	Now     time.Time
	Mounts  *stats.Table
	Layout  kubelet.Layout
	Cluster *kube.View
	// Disks are the node's own filesystems. Any other is measured only as far as pods have folders on it.
	Disks []stats.Device
	// HostWalk is false to read only the runtime's folders on them, and leave the host's other files unaccounted.
	HostWalk bool

	Pods []podfolders.Pod
	// Inventory is what the runtime stores, which was last confirmed at InventoryAt. LayerFolders are the names in its Layers.
	Inventory    *cri.Inventory
	InventoryAt  time.Time
	LayerFolders []string
	// Claims is keyed by the PersistentVolume's name.
	Claims  map[string]LocalVolume
	Journal []JournalFile
	// Resolved has where the links in a path lead, for JournalFolder, the pods' hostPaths and the paths of the volumes.
	Resolved map[string]string

	// Unanswered says which source keeps every suspect from being proved unused, if one does.
	Unanswered string
	// UnreferencedSince is that of the last Map.
	UnreferencedSince map[string]time.Time
	Evidence          *Evidence
	// Program is the path by which root on the node can run this program.
	Program string
}

// Check is a request for evidence on some folders.
type Check struct {
	Folders []unused.Folder
	// NeedsVolumes asks for the cluster's PersistentVolumes too.
	NeedsVolumes bool
}

// Evidence is the outcome of the latest checks. It is immutable.
type Evidence struct {
	Verdicts map[unused.Folder]unused.Verdict
	// Volumes are the PersistentVolumes that may be folders on this node, by name, as of ListedAt. If the last try to list
	// them failed, VolumesErr says why, ListedAt is zero, and Volumes are those from before.
	Volumes    map[string]LocalVolume
	VolumesErr error
	ListedAt   time.Time
}
