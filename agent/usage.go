package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
)

// maxUsageAge is the age past which a pod's size is left out of a sum over many nodes, where its own age would not show.
const maxUsageAge = time.Minute

var errStarting = errors.New("it is starting")

// keepPeaks keeps saving the pods' peak usage until ctx ends. It uses --state-dir, which outlives a reboot, and failing
// that the run folder.
func (a *agent) keepPeaks(ctx context.Context, runFolder *store.Store) {
	folder := runFolder
	if a.config.StateDir != "" {
		// The history uses the same folder, and reports the error if it cannot be made.
		stateFolder, _ := store.Open(a.config.StateDir)
		folder = cmp.Or(stateFolder, runFolder)
	}
	a.peaks.Run(ctx, folder, a.config.Log)
}

// usage returns the disk usage of this node's pods that match a query. The kubectl plugin asks every node, and adds up
// the answers.
func (a *agent) usage(report *api.Report, q api.UsageQuery) (usage api.NodeUsage, _ error) {
	view := a.cluster.View()
	selector, err := labels.Parse(q.Selector)
	switch {
	case err != nil:
		return usage, err
	case report == nil:
		return usage, errStarting
	case !view.Synced:
		return usage, fmt.Errorf("it has not listed its pods: %s", cmp.Or(view.Problem, errStarting.Error()))
	}
	var peaks map[string]int64
	if q.Workload != "" {
		usage.Peaks, peaks = a.peaks.Of(q.Namespace, q.Workload, report.Time)
	}
	for _, pod := range report.Pods {
		var podLabels labels.Set
		if object := view.Pods[types.UID(pod.UID)]; object != nil {
			podLabels = object.Labels
		}
		inOtherNamespace := q.Namespace != "" && pod.Namespace != q.Namespace
		ofOtherWorkload := q.Workload != "" && !q.Workload.Is(pod.Workload)
		if inOtherNamespace || ofOtherWorkload || !selector.Matches(podLabels) {
			continue
		}
		brief := inBrief(pod, report.Time)
		if peak, known := peaks[pod.UID]; known {
			brief.PeakBytes = &peak
		}
		brief.Label = podLabels[q.Label]
		usage.Pods = append(usage.Pods, brief)
	}
	usage.Spare, usage.SpareGap = report.Spare()
	return usage, nil
}

// inBrief returns a pod's totals without its parts. Its sizes are left out if they are older than maxUsageAge.
func inBrief(pod api.Pod, now time.Time) api.PodUsage {
	name := cmp.Or(pod.Name, pod.UID)
	brief := api.PodUsage{
		Namespace: pod.Namespace, Name: name, Workload: cmp.Or(pod.Workload, api.NewWorkload("Pod", name)),
		RequestBytes: pod.RequestBytes, LimitBytes: pod.LimitBytes,
	}
	if now.Sub(pod.Time) <= maxUsageAge {
		brief.UsedBytes, brief.InodesUsed, brief.BytesPerSecond = pod.UsedBytes, pod.InodesUsed, pod.BytesPerSecond
	}
	return brief
}
