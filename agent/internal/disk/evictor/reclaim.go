package evictor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file removes the garbage that garbage.go has counted, one item at a time. It runs only with --reclaim.

const (
	// askAgainAfter is the pause after errNoAnswer.
	askAgainAfter = 2 * time.Second
	// Removals are reported together, once there has been none for summarizeAfter.
	summarizeAfter = 2 * time.Second
	// An image that no registry has could not be pulled again, so it is removed last: it ranks as if its removal had
	// hung this many times. It thus goes even after an item that has hung once, since such a hang may pass.
	irreplaceablePenalty = 2
)

var (
	// errNoAnswer marks a removal that failed because the runtime or the API server did not answer, or because the node
	// has just been paused. The item still counts as garbage, or else a pod would be evicted in its place. The text ends
	// the logged error.
	errNoAnswer = errors.New("it will be tried again")
	// errRemovalHung is an errNoAnswer to the removal itself. The runtime had just answered another call, so this item
	// may be what it hangs on, and the others are tried first.
	errRemovalHung = fmt.Errorf("%w, after the others", errNoAnswer)
)

// kindRank orders the kinds of garbage as the kubelet removes them, the lowest first.
var kindRank = map[api.OwnerKind]int{api.OwnerDeadContainers: 0, api.OwnerImagesUnused: 1}

type removal struct {
	node  source.Facts
	owner api.Owner
	err   error
}

// begin starts to remove an item of a disk's garbage, unless a removal is under way.
func (c *collector) begin(d eviction.Disk, node source.Facts, report *api.Report) {
	disk, _ := report.DiskOn(d.Device)
	var removable []api.Owner
	for _, owner := range disk.Owners {
		garbage, young := c.classify(owner, node)
		// The ledger lists an item for a moment after it has gone. One that is still there much later was pulled again.
		hasJustGone := node.Now.Sub(c.items[owner.ID].removedAt) < skipFor
		canBeRemoved := garbage && !young && owner.ID != "" && !hasJustGone
		if canBeRemoved && sizeOf(owner, d.Resource) > 0 {
			removable = append(removable, owner)
		}
	}
	if c.busy || len(removable) == 0 {
		return
	}
	// The item whose removal has hung least goes first. Then they go in the kubelet's order: containers before images,
	// and the least recently used first. Among equals the largest goes.
	hangs := func(o api.Owner) int {
		if o.MayNotComeBack {
			return c.items[o.ID].hangs + irreplaceablePenalty
		}
		return c.items[o.ID].hangs
	}
	next := slices.MinFunc(removable, func(a, b api.Owner) int {
		x, y := c.items[a.ID], c.items[b.ID]
		return cmp.Or(cmp.Compare(hangs(a), hangs(b)), cmp.Compare(kindRank[a.Kind], kindRank[b.Kind]),
			x.usedAt.Compare(y.usedAt), x.seenAt.Compare(y.seenAt), cmp.Compare(sizeOf(b, d.Resource), sizeOf(a, d.Resource)))
	})
	c.busy = true
	c.todo <- removal{node: node, owner: next}
}

func (c *collector) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-c.todo:
			next.err = c.remove(ctx, next)
			if next.err == nil {
				c.options.Log.Info("Removed garbage", "kind", next.owner.Kind, "name", next.owner.Name, "bytes", next.owner.UsedBytes)
			} else if ctx.Err() == nil {
				c.options.Log.Warn("Garbage was not removed", "kind", next.owner.Kind, "name", next.owner.Name, "error", next.err)
			}
			if errors.Is(next.err, errNoAnswer) {
				beat.Sleep(ctx, askAgainAfter)
			}
			c.done <- next
		}
	}
}

// remove asks the runtime and the API server afresh, and removes the item only if it is garbage still.
func (c *collector) remove(ctx context.Context, r removal) error {
	ctx, cancel := context.WithTimeout(ctx, reclaimTimeout)
	defer cancel()
	runtime := r.node.Kubelet.Runtime
	// The runtime is asked first, so that the pod of any container that it lists is known to the API server by then.
	inventory, err := runtime.Inventory(ctx, c.options.Host, r.node.Kubelet.Images)
	if err != nil {
		return fmt.Errorf("%w; %w", err, errNoAnswer)
	}
	pods, err := readPods(ctx, c.options.Client, r.node.Name)
	if err != nil {
		return fmt.Errorf("read the node's pods: %w; %w", err, errNoAnswer)
	}
	needs := owners.NeedsOf(slices.Collect(maps.Values(pods)), inventory.Items)
	i := slices.IndexFunc(inventory.Items, func(item cri.Item) bool { return item.ID == r.owner.ID && needs.IsGarbage(item) })
	if i < 0 || c.spares(r.owner, pods[types.UID(r.owner.UID)]) {
		return errors.New("it has gone, or is needed by now")
	}
	err = runtime.Remove(ctx, inventory.Items[i])
	if cri.Unanswered(err) {
		return fmt.Errorf("%w; %w", err, errRemovalHung)
	}
	return err
}

// collectRemoval takes in the removal that has ended, if one has.
func (c *collector) collectRemoval(now time.Time, totals *api.EvictionTotals) {
	select {
	case done := <-c.done:
		item := c.items[done.owner.ID]
		switch {
		case done.err == nil:
			item.removedAt = now
			totals.Reclaims++
			totals.ReclaimedBytes += done.owner.UsedBytes
			c.removed, c.removedAt = append(c.removed, done.owner), now
		case errors.Is(done.err, errRemovalHung):
			item.hangs++
		case !errors.Is(done.err, errNoAnswer):
			item.failedAt = now
		}
		c.busy, c.items[done.owner.ID] = false, item
	default:
	}
}

// summarizeRemovals returns one sentence on all that has been removed lately, once the removals have paused, and
// otherwise "". An Event for each item would use up the rate limit on the Node's Events.
func (c *collector) summarizeRemovals(now time.Time) string {
	if len(c.removed) == 0 || now.Sub(c.removedAt) < summarizeAfter {
		return ""
	}
	slices.SortStableFunc(c.removed, func(a, b api.Owner) int { return cmp.Compare(b.UsedBytes, a.UsedBytes) })
	var names []string
	var bytes int64
	for _, o := range c.removed {
		name := "the unused image "
		if o.Kind == api.OwnerDeadContainers {
			name = "the dead container "
		}
		names, bytes = append(names, name+text.Clean(o.Name)+" ("+text.Bytes(o.UsedBytes)+")"), bytes+o.UsedBytes
	}
	c.removed = nil
	return "Removed " + text.Bytes(bytes) + " of garbage: " + text.Some(names, 8) + "."
}
