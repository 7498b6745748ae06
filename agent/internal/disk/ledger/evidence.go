package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/pace"
)

const (
	// A check reads every process, so it is paced by its own cost: to newSuspectCPU of a core while a suspect waits for a first
	// verdict, and to recheckCPU otherwise, each within its bounds. A printed command checks again, so an old verdict does no harm.
	newSuspectCPU, soonestForNew, latestForNew = 0.02, 2 * time.Second, 20 * time.Second
	recheckCPU, soonestRecheck, latestRecheck  = 0.001, 15 * time.Second, 5 * time.Minute
	// relistAfter is how long a list of the PersistentVolumes serves, while no suspect is new.
	relistAfter = 30 * time.Minute
	listTimeout = 30 * time.Second
)

// check is a request for evidence on some folders.
type check struct {
	folders []unused.Folder
	// needsVolumes asks for the cluster's PersistentVolumes too.
	needsVolumes bool
}

// evidence is the outcome of the latest check. It is immutable.
type evidence struct {
	verdicts map[unused.Folder]unused.Verdict
	// volumes are the PersistentVolumes that may be folders on this node, by name, as of listedAt.
	volumes    map[string]localVolume
	volumesErr error
	listedAt   time.Time
}

// investigator gathers the evidence on the ledgers' suspects, on a goroutine of its own. With no suspect it does nothing.
type investigator struct {
	options Options
	checker unused.Checker
	wake    beat.Alarm
	wanted  atomic.Pointer[[]check]
	latest  atomic.Pointer[evidence]
}

func newInvestigator(options Options) *investigator {
	i := &investigator{options: options, checker: unused.Checker{Host: options.Host}, wake: make(beat.Alarm, 1)}
	i.wanted.Store(&[]check{})
	i.latest.Store(&evidence{})
	return i
}

// want replaces the checks that are wanted.
func (i *investigator) want(checks []check) {
	if i.wanted.Store(&checks); len(checks) > 0 {
		i.wake.Ring()
	}
}

// run checks until ctx ends, and calls changed after each check.
func (i *investigator) run(ctx context.Context, latest func() *input, changed func()) {
	var endedAt time.Time
	var cost time.Duration
	for pause := latestRecheck; i.wake.Sleep(ctx, pause); {
		// An old list may have a volume that has gone since, and would for ever keep its folder from being a suspect.
		if listedAt := i.latest.Load().listedAt; !listedAt.IsZero() && time.Since(listedAt) > relistAfter {
			i.latest.Store(&evidence{})
		}
		checks, last := *i.wanted.Load(), i.latest.Load()
		rest := min(max(pace.Interval(cost, recheckCPU), soonestRecheck), latestRecheck)
		if slices.ContainsFunc(checks, last.awaitsVerdict) {
			rest = min(max(pace.Interval(cost, newSuspectCPU), soonestForNew), latestForNew)
		}
		if pause = time.Until(endedAt.Add(rest)); len(checks) == 0 {
			pause = relistAfter
		}
		if pause > 0 {
			continue
		}
		started := time.Now()
		i.latest.Store(i.gather(ctx, checks, last, latest().Cluster.Node))
		endedAt, cost, pause = time.Now(), time.Since(started), soonestForNew
		changed()
	}
}

// awaitsVerdict reports whether a folder has not been checked, or lacked only a time of quiet that has passed by now.
func (e *evidence) awaitsVerdict(c check) bool {
	return slices.ContainsFunc(c.folders, func(folder unused.Folder) bool {
		v, checked := e.verdicts[folder]
		return !checked || v.Use == "" && v.IsChanging() && time.Since(v.LastChange) >= unused.QuietFor
	})
}

func (i *investigator) gather(ctx context.Context, checks []check, last *evidence, node *corev1.Node) *evidence {
	next, relist := *last, false
	var folders []unused.Folder
	for _, c := range checks {
		folders = append(folders, c.folders...)
		_, wasChecked := last.verdicts[c.folders[0]]
		relist = relist || c.needsVolumes && (!wasChecked || last.listedAt.IsZero())
	}
	if relist {
		volumes, err := i.listVolumes(ctx, node)
		if next.volumesErr, next.listedAt = err, (time.Time{}); err == nil {
			next.volumes, next.listedAt = volumes, time.Now()
		}
	}
	next.verdicts = i.checker.Check(ctx, folders)
	return &next
}

// listVolumes returns the PersistentVolumes that name a folder, and whose node affinity does not rule this node out.
func (i *investigator) listVolumes(ctx context.Context, node *corev1.Node) (map[string]localVolume, error) {
	if node == nil {
		return nil, kube.ErrNoCluster
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	volumes := map[string]localVolume{}
	// It goes by pages, since a large cluster's whole list would not fit into the agent's memory.
	for options := (metav1.ListOptions{Limit: 500}); ; {
		list, err := i.options.Client.PersistentVolumes.List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("the PersistentVolumes cannot be listed: %w", err)
		}
		for _, pv := range list.Items {
			if v := localVolumeOf(&pv); v.Path != "" && volumehelpers.CheckNodeAffinity(&pv, node.Labels) == nil {
				volumes[pv.Name] = v
			}
		}
		if options.Continue = list.Continue; options.Continue == "" {
			return volumes, nil
		}
	}
}
