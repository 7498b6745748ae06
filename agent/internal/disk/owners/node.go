// Package owners says whose each byte on the node's disks is. It does no I/O, and reads no clock.
//
// That takes two steps. NewMap turns what is known of the Node into a title for each folder that matters (map.go, titles.go,
// and one file for each kind of owner). A title is the record that a path is some owner's. The titles also tell package
// account which folders to measure. It cuts each disk into areas, which are subtrees with one size each. Map.Split then
// lays the titles over its snapshots, which gives each area its owner (split.go).
//
// The report's pods (pods.go), its ledgers (ledger.go) and its summary of the rest (unowned.go) are three views of that one
// result, so they cannot disagree.
//
// An owner gets a command that deletes its folders only with evidence that nothing uses them (advice.go). Two kinds of command
// need no such evidence. One deletes old files that journald has closed for good (journal.go). The other has the runtime remove
// an unused image or an abandoned pull, and the runtime itself keeps the layers that are still needed (store.go).
//
// # A pod's parts
//
//   - An emptyDir leaves out whatever is mounted inside it. One in memory is shown against its limit, outside the pod's
//     sum.
//   - A writable layer counts until the runtime deletes it, even after its container has exited.
//   - An inline CSI volume counts if it is a folder on a node disk that its driver names after the volume.
//   - A deleted file that is still open counts once, for a writer before a reader.
//   - The rest of the pod's folder, and what XFS reserves until the pod's writes reach the disk, always count in the
//     sum. They are listed only from 256 KiB, or the former from 100 inodes. For small files XFS's reserve is several
//     times their size.
//   - What a part shares by hard links or reflinks leaves the sum a few seconds after it is shared, but stays in the
//     pod's inodes and rates.
//   - Growth in a hostPath since the agent started is shown for the pod of the process that wrote, outside its sum. If
//     that process has exited before it could be looked up, it is shown for the only pod that mounts the path for
//     writing, if there was just one.
//
// # The other owners
//
//   - An image is its packed and its unpacked form, in any of containerd's namespaces. A shared layer counts once, and
//     no one image frees it.
//   - A pull gets a command only if a restart of containerd cut it off and no pod waits for it. A dead container gets
//     none while the kubelet still needs it.
//   - A hostPath as wide as /var/log stays a Folder. A Folder with other owners inside is named "the rest of PATH", and
//     frees nothing.
//   - What a later mount hides of a claim or a hostPath stays that owner's.
//
// A pod's folder, a snapshot or a layer becomes an orphan only if the API server and the runtime both answer, and
// neither has known it for 10 s. No hostPath or PersistentVolume may be in it or around it, and package unused must
// find no user. Nothing is offered that is hidden beneath a pod's volume or beneath a folder that booting needs, such
// as /var, or that has under 1 MiB and 10,000 inodes.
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

	// Unanswered is empty while the API server and the runtime both answer. Otherwise it is the sentence that tells the
	// user why nothing is offered for deletion.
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
