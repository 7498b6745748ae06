package metrics

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

var (
	evictionDecision = describe("eviction_decision", "1 for the decision of the latest eviction plan.", "mode", "decision")
	cannotHelp       = describe("eviction_cannot_help_timestamp_seconds", "When the agent last announced that it cannot end the pressure: Futile if no eviction would, Blocked if none is allowed.", "decision")
	paused           = describe("paused", "1 while the node has the annotation plimsoll.io/paused.")
	podLost          = describe("pod_lost_timestamp_seconds", "When a pod was evicted for want of disk, for the last 10 within 15 min. It was by plimsoll or kubelet, and why is a sentence.", "namespace", "pod", "by", "why")
	evictionVictims  = describe("eviction_victims", "How many pods the latest plan would evict.")
	evictions        = describe("evictions_total", "Pods that this agent has evicted.")
	evictionFailures = describe("eviction_failures_total", "Evictions that the API server refused or did not answer.")
	evictionCapped   = describe("eviction_capped", "1 for each pod whose writes to a node disk are being refused.", "namespace", "pod")
	evictionCaps     = describe("eviction_caps_total", "Times that this agent began to refuse a pod's writes.")
	reclaims         = describe("reclaims_total", "Unused images and dead containers that this agent has removed.")
	reclaimedBytes   = describe("reclaimed_bytes_total", "The size of the unused images and dead containers that this agent has removed.")
	kubeletEvictions = describe("kubelet_evictions_total", "Pods that the kubelet evicted for want of disk, by whether a plan had chosen them.", "planned")
	samplesRejected  = describe("stale_samples_rejected_total", "Samples that an eviction plan refused as missing, old or out of order.", "source")
)

func writeEviction(s *scrape, r *api.Report) {
	e := r.Eviction
	if e.Mode == "" {
		return
	}
	s.gauge(evictionDecision, 1, string(e.Mode), e.Decision)
	s.flag(paused, e.Paused)
	// A pod of the same name can be lost twice for the same reason. A scrape keeps only the first series with those
	// labels, so the latest goes first.
	for _, lost := range slices.Backward(e.Lost) {
		namespace, pod, _ := strings.Cut(lost.Pod, "/")
		s.stamp(podLost, lost.Time, namespace, pod, lost.By, lost.Why)
	}
	s.gauge(evictionVictims, float64(len(e.Victims)))
	if e.CannotHelp != nil {
		s.stamp(cannotHelp, e.CannotHelp.Time, e.CannotHelp.Decision)
	}
	s.counter(evictions, float64(e.Totals.Evictions))
	s.counter(evictionFailures, float64(e.Totals.Failures))
	for _, capped := range e.Capped {
		namespace, pod, _ := strings.Cut(capped, "/")
		s.gauge(evictionCapped, 1, namespace, pod)
	}
	s.counter(evictionCaps, float64(e.Totals.Caps))
	s.counter(reclaims, float64(e.Totals.Reclaims))
	s.counter(reclaimedBytes, float64(e.Totals.ReclaimedBytes))
	s.counter(kubeletEvictions, float64(e.Totals.KubeletPlanned), "true")
	s.counter(kubeletEvictions, float64(e.Totals.KubeletUnplanned), "false")
	s.counter(samplesRejected, float64(e.Totals.RejectedFilesystemSamples), "filesystem")
	s.counter(samplesRejected, float64(e.Totals.RejectedPodSamples), "pod")
}
