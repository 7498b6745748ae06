package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/pace"
)

// This file gathers the evidence that is needed before a folder is offered for deletion. Package owners calls a folder
// that nothing is known to refer to a suspect, and asks for a check of it. The evidence has two parts:
//
//   - A verdict from package unused, on whether any process, mount or device uses the folder.
//   - The cluster's list of PersistentVolumes, since the folder may be a volume that no pod uses just now.

const (
	// A check reads every process, so the rest after it depends on how long it took. While a suspect waits for its
	// first verdict, checks may take newSuspectCPU of a core, and otherwise recheckCPU, each within the bounds beside
	// it. After a check of 100 ms, that is about 5 s or 100 s. An old verdict does no harm, since the printed command
	// checks again before it deletes.
	newSuspectCPU, soonestForNew, latestForNew = 0.02, 2 * time.Second, 20 * time.Second
	recheckCPU, soonestRecheck, latestRecheck  = 0.001, 15 * time.Second, 5 * time.Minute
	// relistAfter is how long a list of the PersistentVolumes serves, while no suspect is new.
	relistAfter = 30 * time.Minute
	listTimeout = 30 * time.Second
)

// investigator gathers the evidence on the ledgers' suspects, on a goroutine of its own. With no suspect it does nothing.
type investigator struct {
	options Options
	checker unused.Checker
	wake    beat.Alarm
	wanted  atomic.Pointer[[]owners.Check]
	latest  atomic.Pointer[owners.Evidence]
	// triedListAt is when the PersistentVolumes were last asked for. Only run's goroutine uses it.
	triedListAt time.Time
}

func newInvestigator(options Options) *investigator {
	i := &investigator{options: options, checker: unused.Checker{Host: options.Host}, wake: make(beat.Alarm, 1)}
	i.wanted.Store(&[]owners.Check{})
	i.latest.Store(&owners.Evidence{})
	return i
}

// want replaces the checks that are wanted.
func (i *investigator) want(checks []owners.Check) {
	same := func(a, b owners.Check) bool {
		return a.NeedsVolumes == b.NeedsVolumes && slices.Equal(a.Folders, b.Folders)
	}
	if before := i.wanted.Swap(&checks); !slices.EqualFunc(*before, checks, same) {
		i.wake.Ring()
	}
}

// listState is the state of the list of PersistentVolumes in some evidence. The list is normally fetched as part of a
// check. But once it shows that a suspect is a volume, no check of that folder is wanted any more, and so nothing would
// ever renew the list. That is why run looks at its state too.
type listState int

const (
	// listAbsent: no list has been asked for, or the last try failed and left no volumes. The next check that needs one asks.
	listAbsent listState = iota
	// listCurrent: the last try worked, at most relistAfter ago.
	listCurrent
	// listExpired: the last try worked, but longer ago. The list is dropped, or a volume that has gone since would protect
	// its folder for ever.
	listExpired
	// listKept: the last try failed. The volumes from before it are the best that is known, and stay until a try works.
	listKept
	// listDueForRetry: as listKept, and that try was at least relistAfter ago.
	listDueForRetry
)

func (i *investigator) stateOfList(e *owners.Evidence) listState {
	worked, hasKeptVolumes := !e.ListedAt.IsZero(), e.VolumesErr != nil && len(e.Volumes) > 0
	switch {
	case worked && time.Since(e.ListedAt) > relistAfter:
		return listExpired
	case worked:
		return listCurrent
	case hasKeptVolumes && time.Since(i.triedListAt) >= relistAfter:
		return listDueForRetry
	case hasKeptVolumes:
		return listKept
	}
	return listAbsent
}

// run checks until ctx ends, and calls changed after each check.
func (i *investigator) run(ctx context.Context, latest func() *input, changed func()) {
	var endedAt time.Time
	var cost time.Duration
	for next := (time.Time{}); i.wake.SleepUntil(ctx, next); {
		switch kept := *i.latest.Load(); i.stateOfList(&kept) {
		case listExpired:
			// The verdicts go too. With a verdict and no list, a volume's folder could be offered for deletion. With
			// neither, it waits for a check, which lists the volumes first. Nothing new is known until then, so changed is
			// not called: the gatherer sees this evidence the next time that it runs.
			i.latest.Store(&owners.Evidence{})
		case listDueForRetry:
			i.relist(ctx, &kept, latest().Cluster.Node)
			i.latest.Store(&kept)
			changed()
		}
		checks, last := *i.wanted.Load(), i.latest.Load()
		if len(checks) == 0 {
			next = time.Now().Add(relistAfter)
			continue
		}
		if !time.Now().Before(endedAt.Add(restBetween(checks, last, cost))) {
			started := time.Now()
			i.latest.Store(i.gather(ctx, checks, last, latest().Cluster.Node))
			endedAt, cost = time.Now(), time.Since(started)
			changed()
		}
		// Sleep only briefly, and not for the whole rest: restBetween gets shorter as soon as a folder that was
		// changing has been quiet for long enough.
		next = time.Now().Add(soonestForNew)
	}
}

// restBetween returns how long to wait after a check that took cost.
func restBetween(checks []owners.Check, last *owners.Evidence, cost time.Duration) time.Duration {
	if slices.ContainsFunc(checks, func(c owners.Check) bool { return awaitsVerdict(last, c) }) {
		return min(max(pace.Interval(cost, newSuspectCPU), soonestForNew), latestForNew)
	}
	return min(max(pace.Interval(cost, recheckCPU), soonestRecheck), latestRecheck)
}

// awaitsVerdict reports whether a new check is urgent for one of c's folders. It is if the folder has never been
// checked, or if it had no user but had only just changed, and unused.QuietFor has passed since that change.
func awaitsVerdict(e *owners.Evidence, c owners.Check) bool {
	return slices.ContainsFunc(c.Folders, func(folder unused.Folder) bool {
		v, checked := e.Verdicts[folder]
		if !checked {
			return true
		}
		lackedOnlyQuiet := v.Use == "" && v.IsChanging()
		return lackedOnlyQuiet && time.Since(v.LastChange) >= unused.QuietFor
	})
}

// gather returns new evidence, with verdicts on just these checks' folders. A new suspect may be a volume that was made
// after the last list. So the volumes are listed again if a check that needs them is new, or has no list that worked.
func (i *investigator) gather(ctx context.Context, checks []owners.Check, last *owners.Evidence, node *corev1.Node) *owners.Evidence {
	next, relist := *last, false
	var folders []unused.Folder
	for _, c := range checks {
		folders = append(folders, c.Folders...)
		_, wasChecked := last.Verdicts[c.Folders[0]]
		lacksVolumes := c.NeedsVolumes && (!wasChecked || last.ListedAt.IsZero())
		relist = relist || lacksVolumes
	}
	if relist {
		i.relist(ctx, &next, node)
	}
	next.Verdicts = i.checker.Check(ctx, folders)
	return &next
}

// relist replaces the volumes in some evidence. If that fails, it keeps the old ones, with the error and no ListedAt.
func (i *investigator) relist(ctx context.Context, e *owners.Evidence, node *corev1.Node) {
	i.triedListAt = time.Now()
	volumes, err := i.listVolumes(ctx, node)
	e.VolumesErr, e.ListedAt = err, time.Time{}
	if err == nil {
		e.Volumes, e.ListedAt = volumes, time.Now()
	}
}

// listVolumes returns the PersistentVolumes that name a folder, and whose node affinity does not rule this node out.
func (i *investigator) listVolumes(ctx context.Context, node *corev1.Node) (map[string]owners.LocalVolume, error) {
	if node == nil {
		return nil, kube.ErrNoCluster
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	volumes := map[string]owners.LocalVolume{}
	// It goes by pages, since a large cluster's whole list would not fit into the agent's memory.
	for options := (metav1.ListOptions{Limit: 500}); ; {
		list, err := i.options.Client.PersistentVolumes.List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("the PersistentVolumes cannot be listed: %w", err)
		}
		for _, pv := range list.Items {
			if v := localVolumeOf(&pv); v.Path != "" && mayBeOn(&pv, node) {
				volumes[pv.Name] = v
			}
		}
		options.Continue = list.Continue
		if options.Continue == "" {
			return volumes, nil
		}
	}
}

// mayBeOn reports whether a volume's affinity allows a node, or cannot be understood.
func mayBeOn(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return true
	}
	matches, err := nodeaffinity.NewLazyErrorNodeSelector(pv.Spec.NodeAffinity.Required).Match(node)
	return matches || err != nil
}
