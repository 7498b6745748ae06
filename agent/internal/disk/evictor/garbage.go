package evictor

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// Garbage is the unused images and dead containers on a disk. The planner evicts no pod for space that garbage holds,
// so this file counts it. The numbers come from each disk's ledger (api.Disk), which lists the owners of its space.

// skipFor is how long an image or a container is left alone after its removal has been done or refused.
const skipFor = time.Minute

// collector counts the garbage, and with --reclaim removes it (reclaim.go). The agent's loop hands a removal to the
// goroutine of run through todo, and collects it from done.
type collector struct {
	options    Options
	todo, done chan removal

	// Only the loop uses the rest. busy is true while a removal is on its way.
	busy bool
	// items has each image and container of the ledgers, by its ID. listedAt is the time of the first disk's ledger
	// when items was made. While that stays the same, there is nothing new to read.
	items    map[string]storedItem
	listedAt time.Time
	// hasListedImages is true once every disk has had its first reading. An image that turns up later is new.
	hasListedImages bool
	// removed is what has been removed and not yet reported, the last of it at removedAt.
	removed   []api.Owner
	removedAt time.Time
}

// storedItem is what the collector remembers of one image or container.
type storedItem struct {
	// seenAt is when it first turned up, from which an image's age is counted. It is zero for what was there before the
	// agent. The kubelet too takes such an image for old.
	seenAt time.Time
	// usedAt is when it was last seen to be no garbage.
	usedAt time.Time
	// removedAt is when the runtime last removed it, and failedAt when that last failed.
	removedAt, failedAt time.Time
	// hangs counts the removals that got no answer.
	hangs int
}

func newCollector(options Options) *collector {
	return &collector{options: options, todo: make(chan removal, 1), done: make(chan removal, 1)}
}

// update notes when each item was first seen, and takes in a removal that has ended.
func (c *collector) update(disks []api.Disk, now time.Time, totals *api.EvictionTotals) {
	c.collectRemoval(now, totals)
	if len(disks) == 0 || disks[0].Time.Equal(c.listedAt) {
		return
	}
	before := c.items
	c.items, c.listedAt = make(map[string]storedItem, len(before)), disks[0].Time
	var newestSeenAt time.Time
	for _, disk := range disks {
		for _, owner := range disk.Owners {
			item, seen := before[owner.ID]
			if !seen && c.hasListedImages {
				item.seenAt = now
			}
			if !owner.Garbage {
				item.usedAt = now
			}
			c.items[owner.ID] = item
			if owner.Kind == api.OwnerImagesUnused && owner.ID != "" && item.seenAt.After(newestSeenAt) {
				newestSeenAt = item.seenAt
			}
		}
	}
	// When there are very many images, the ledger sums the small ones up as one owner with no ID. Their ages are not
	// known, so to be safe they count as young as the newest unused image.
	c.items[""] = storedItem{seenAt: newestSeenAt}
	c.hasListedImages = c.hasListedImages || !slices.ContainsFunc(disks, func(d api.Disk) bool { return d.Measuring })
}

// classify says whether an owner counts as garbage, which it does not for a while after its removal was refused. young
// is true for an image that is below the kubelet's imageMinimumGCAge, and so may not be removed yet.
func (c *collector) classify(owner api.Owner, node source.Facts) (garbage, young bool) {
	item := c.items[owner.ID]
	garbage = owner.Garbage && node.Now.Sub(item.failedAt) > skipFor
	// Without --reclaim the garbage is the kubelet's to remove, and the kubelet spares nobody's.
	if c.options.Reclaim && c.spares(owner, node.Cluster.Pods[types.UID(owner.UID)]) {
		garbage = false
	}
	return garbage, owner.Kind == api.OwnerImagesUnused && node.Now.Sub(item.seenAt) < node.Kubelet.Eviction.ImageMinimumAge
}

// spares reports whether an owner is a dead container of a pod that no act may touch, because it has opted out or is
// outside --eviction-namespaces. Its log would go with it. pod is nil if it has been deleted.
func (c *collector) spares(owner api.Owner, pod *corev1.Pod) bool {
	namespace, _, _ := strings.Cut(owner.Name, "/")
	return owner.Kind == api.OwnerDeadContainers && (!c.options.covers(namespace) || pod != nil && optedOut(pod))
}

func sizeOf(owner api.Owner, resource eviction.Resource) int64 {
	if resource == eviction.Inodes {
		return owner.InodesUsed
	}
	return owner.UsedBytes
}

// count returns the garbage on a disk, with the time at which the runtime was last known to have it. That is zero until
// it has been counted. If it cannot be counted at all, problem says why, and the plan goes on without it.
func (c *collector) count(d eviction.Disk, node source.Facts, report *api.Report) (_ *eviction.Garbage, problem string) {
	fs, _ := report.FilesystemOn(d.Device)
	if !fs.HasRole(api.RoleImage) && !fs.HasRole(api.RoleContainer) {
		return nil, ""
	}
	disk, found := report.DiskOn(d.Device)
	counted := &eviction.Garbage{Partial: disk.Measuring}
	for _, owner := range disk.Owners {
		// Every image has the time of the runtime's list, and the agent's own is always among them.
		if owner.Kind == api.OwnerImagesInUse || owner.Kind == api.OwnerImagesUnused {
			counted.Time = owner.Time
		}
		if garbage, young := c.classify(owner, node); garbage && young {
			counted.Young += sizeOf(owner, d.Resource)
		} else if garbage {
			counted.Size += sizeOf(owner, d.Resource)
		}
	}
	// Just after the start a disk has no ledger yet. With a runtime to ask, the count is sure to come, and the plan waits for it.
	isOnItsWay := disk.Measuring || !found && node.Kubelet.Runtime != nil
	if !counted.Time.IsZero() || isOnItsWay {
		return counted, ""
	}
	// The ledger is done and has no image in it, so no count will come.
	if len(disk.Gaps) > 0 {
		problem = "the unused images cannot be counted: " + strings.Join(disk.Gaps, "; ")
	}
	counted.Time = node.Now
	return counted, problem
}
