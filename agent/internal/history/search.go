package history

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file answers the questions that are put to all nodes at once, so each answer is kept small.

// An answer has at most maxFound incidents, each with at most maxLostFound lost pods.
const maxFound, maxLostFound = 32, 20

// eachSince visits each incident that lasted past a time, the newest first. It returns why some may be missing, or lack their details.
func (r *Recorder) eachSince(ctx context.Context, from time.Time, visit func(api.Incident)) (gap string) {
	r.mu.Lock()
	open := r.snapshots()
	r.mu.Unlock()
	for _, head := range slices.Backward(r.archive.listWith(open)) {
		if head.LastSeen.Before(from) {
			continue
		}
		whole, err := r.withDetails(ctx, head, open)
		if err != nil {
			whole, gap = head, err.Error()
		}
		visit(whole)
	}
	return cmp.Or(r.Unread(), gap)
}

// Search returns the latest incidents that s picks, the oldest first.
func (r *Recorder) Search(ctx context.Context, s api.Search, now time.Time) api.History {
	found := api.History{Problem: r.Problem()}
	found.Unread = r.eachSince(ctx, now.Add(-s.Since), func(i api.Incident) {
		picks := func(pod string) bool {
			namespace, name, _ := strings.Cut(pod, "/")
			fitsNamespace := s.Namespace == "" || s.Namespace == namespace
			fitsName := s.Pod == "" || s.Pod == name
			fitsWorkload := s.Workload == "" || s.Workload.Is(i.Details.Workloads[pod])
			return fitsNamespace && fitsName && fitsWorkload
		}
		// The subject of a claim's fault is "namespace/name".
		subjectFits := s.Namespace == "" || strings.HasPrefix(i.Subject, s.Namespace+"/")
		picksWholeIncident := s.Pod == "" && s.Workload == "" && subjectFits
		switch {
		case !picksWholeIncident && !slices.ContainsFunc(podsIn(i), picks):
			// The search is about something else.
		case len(found.Incidents) == maxFound:
			found.Omitted++
		default:
			lost := slices.DeleteFunc(slices.Clone(i.Details.Lost), func(l api.LostPod) bool { return !picks(l.Pod) })
			i.Details = api.IncidentDetails{Lost: lost[:min(len(lost), maxLostFound)], Omitted: max(len(lost)-maxLostFound, 0)}
			found.Incidents = append(found.Incidents, i)
		}
	})
	slices.Reverse(found.Incidents)
	return found
}

// podsIn returns the pods that an incident touched: those that were lost, that used its volume or its slow disk, or that grew most on a disk that ran short.
func podsIn(i api.Incident) (pods []string) {
	for _, lost := range i.Details.Lost {
		pods = append(pods, lost.Pod)
	}
	if v := i.Details.Volume; v != nil {
		pods = append(pods, v.Pods...)
	}
	if d := i.Details.SlowDisk; d != nil && d.Verdict != nil {
		pods = append(append(pods, d.Verdict.Victims...), d.Verdict.Culprit.Name)
	}
	for _, disk := range i.Details.Disks {
		if disk.Short && len(disk.Owners) > 0 {
			if who := disk.Blamed(); who.Kind == api.OwnerPods {
				pods = append(pods, who.Name)
			}
		}
	}
	return pods
}
