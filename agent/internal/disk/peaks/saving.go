package peaks

import (
	"context"
	"log/slog"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/formats"
)

// The peaks are saved within saveAfterRise of a rise, and otherwise every saveAtLeastEvery and when the agent stops.
// That bounds what an agent that is killed can lose.
const saveAfterRise, saveAtLeastEvery = time.Minute, 15 * time.Minute

// Run takes in what the last agent saved, and then saves until ctx ends.
func (k *Keeper) Run(ctx context.Context, folder *store.Store, log *slog.Logger) {
	saved, err := store.Load[[]workload](folder, formats.Peaks)
	if err != nil {
		log.Warn("Starting without the workloads' peaks", "error", err)
	}
	k.restore(saved)
	savedAt, hasFailed := time.Now(), false
	for isStopping := false; !isStopping; {
		isStopping = !beat.Sleep(ctx, saveAfterRise)
		list, isDue := k.takeForSaving(isStopping || time.Since(savedAt) >= saveAtLeastEvery)
		if !isDue {
			continue
		}
		err := store.Save(folder, formats.Peaks, list)
		if err != nil && !hasFailed {
			log.Warn("The workloads' peaks will not outlive this agent", "error", err)
		}
		savedAt, hasFailed = time.Now(), err != nil
	}
}

// restore takes in the saved workloads. Update may have run already, and what it noted of them is overwritten. That
// does no harm, since the next report has the same pods.
func (k *Keeper) restore(saved []workload) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range saved[:min(len(saved), maxWorkloads)] {
		k.workloads[key{w.ThisWeek.Namespace, w.ThisWeek.Workload}] = &w
	}
}

func (k *Keeper) takeForSaving(evenIfNoneHasRisen bool) (list []workload, isDue bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.hasRisen && !evenIfNoneHasRisen {
		return nil, false
	}
	k.hasRisen = false
	k.forgetOld(time.Now())
	for _, w := range k.workloads {
		list = append(list, w.clone())
	}
	return list, len(list) > 0
}
