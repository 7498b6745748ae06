package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file has the metrics of volumes on the move. A release is a volume's unmounting and detaching, and an arrival
// its attaching, mounting or growing for a pod.

// volumeLabels are filled in by labelsOf. The label "volume" is empty unless there is no PersistentVolume, as for an
// inline volume, whose series could otherwise not be told apart.
var volumeLabels = []string{"persistentvolume", "namespace", "persistentvolumeclaim", "driver", "phase", "cause", "volume"}

var (
	volumePending = describe("volume_release_pending_seconds", "How long a volume has been waiting to leave the node.", volumeLabels...)
	volumeStuck   = describe("volume_stuck", "Whether a volume's release has taken too long.", volumeLabels...)
	volumeCount   = describe("volumes", "The number of volumes on the node in each phase.", "phase")
	releaseTimes  = describe("volume_release_duration_seconds", "How long the releases that never got stuck spent in each phase.", "driver", "phase")
)

func labelsOf(v api.Volume) []string {
	labels := []string{v.PersistentVolume, v.Namespace, v.Claim, v.Driver, string(v.Phase), string(v.Cause), ""}
	if v.PersistentVolume == "" {
		labels[len(labels)-1] = v.Name()
	}
	return labels
}

func writeVolumes(s *scrape, r *api.Report) {
	counts := map[api.Phase]float64{api.PhaseInUse: 0, api.PhaseUnpublish: 0, api.PhaseUnstage: 0, api.PhaseDetach: 0, api.PhaseLeaked: 0}
	for _, v := range r.Volumes {
		counts[v.Phase]++
		if !v.Pending() {
			continue
		}
		labels := labelsOf(v)
		s.gauge(volumePending, r.Time.Sub(v.Since).Seconds(), labels...)
		s.flag(volumeStuck, v.Stuck, labels...)
	}
	for phase, count := range counts {
		s.gauge(volumeCount, count, string(phase))
	}
	writeTimes(s, releaseTimes, r.Releases)
}

func writeTimes(s *scrape, histogram *prometheus.Desc, list []api.ReleaseTimes) {
	for _, times := range list {
		buckets := make(map[float64]uint64, len(times.Buckets))
		for _, bucket := range times.Buckets {
			buckets[bucket.Seconds] = bucket.Count
		}
		if labels, first := s.dedupe(histogram, []string{times.Driver, string(times.Phase)}); first {
			s.out <- prometheus.MustNewConstHistogram(histogram, times.Count, times.SumSeconds, buckets, labels...)
		}
	}
}

var (
	arrivalLabels  = append(slices.Clip(volumeLabels), "pod")
	arrivalPending = describe("volume_arrival_pending_seconds", "How long a pod has been waiting for a volume.", arrivalLabels...)
	arrivalStuck   = describe("volume_arrival_stuck", "Whether a volume's arrival has taken too long.", arrivalLabels...)
	arrivalTimes   = describe("volume_arrival_duration_seconds", "How long the arrivals that never got stuck spent in each phase.", "driver", "phase")
)

func writeArrivals(s *scrape, r *api.Report) {
	for _, v := range r.Arrivals {
		for _, pod := range v.Pods {
			labels := append(labelsOf(v), strings.TrimPrefix(pod, v.Namespace+"/"))
			s.gauge(arrivalPending, r.Time.Sub(v.Since).Seconds(), labels...)
			s.flag(arrivalStuck, v.Stuck, labels...)
		}
	}
	writeTimes(s, arrivalTimes, r.ArrivalTimes)
}
