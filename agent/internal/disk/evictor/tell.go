package evictor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file announces what was really done to a pod: on the Node, and to the pod's owners.

// announceEviction announces an Evict once the API server has answered it. A failure is told once in each episode.
func (j *journal) announceEviction(record records.Record, victim *corev1.Pod) {
	if !record.Evicted {
		failure := news{pods: string(victim.UID), hasFailed: true}
		if !j.episode.announced[failure] {
			j.episode.announced[failure] = true
			j.announce(record, kube.Event{Warning: true, Reason: "EvictionFailed"})
		}
		return
	}
	j.announce(record, kube.Event{Warning: true, Reason: "EvictedForDisk"})
	j.tellOwners(victim, kube.Event{Warning: true, Reason: "EvictedForDisk", Message: "Pod " + victim.Name + " was evicted" + because(record, victim) + "."})
}

// announceCaps takes the caps that hold now, which are the pods whose writes are refused. It announces those that are
// new or have been lifted since the last tick, and returns how many are new.
func (j *journal) announceCaps(capped []eviction.CappedPod, record records.Record, pods map[string]knownPod) (added int64) {
	if len(capped)+len(j.capped) == 0 {
		return 0
	}
	before := j.capped
	j.capped = map[eviction.CappedPod]*corev1.Pod{}
	for _, c := range capped {
		pod, wasCapped := before[c]
		if !wasCapped {
			if pod = pods[c.UID].object; pod == nil {
				continue // The pod has gone, and its cap is about to be lifted.
			}
			j.announceCap(record, pod)
			added++
		}
		j.capped[c] = pod
	}
	for c, pod := range before {
		if _, isCapped := j.capped[c]; isCapped {
			continue
		}
		// The records of one tick are saved under one name, so the last must list every cap that was lifted.
		record.Lifted = append(slices.Clip(record.Lifted), c.Name)
		j.announce(record, kube.Event{Reason: "WritesUncapped", Message: text.Line("the writes of " + c.Name + " to " + c.Mountpoint + " are allowed again")})
		j.tellOwners(pod, kube.Event{Reason: "WritesUncapped", Message: "The writes of pod " + pod.Name + " are allowed again."})
	}
	return added
}

func (j *journal) announceCap(record records.Record, pod *corev1.Pod) {
	event := kube.Event{Warning: true, Reason: "WritesCapped"}
	// A cap that comes with an eviction is in that eviction's record.
	if record.Plan.Decision != eviction.Evict {
		j.announce(record, event)
	}
	event.Message = "The writes of pod " + pod.Name + " now fail with ENOSPC" + because(record, pod) +
		". Delete what it has written, or the pod itself: writes are allowed again once the disk is above its line."
	j.tellOwners(pod, event)
}

// tellOwners posts an Event on a pod and on its workload.
func (j *journal) tellOwners(pod *corev1.Pod, event kube.Event) {
	for _, addressed := range kube.ForOwners(pod, event) {
		j.options.Emit(addressed)
	}
}

// because gives a pod's owners the reason for what was done to it. It names no path and no other pod.
func because(record records.Record, pod *corev1.Pod) string {
	resource := eviction.Bytes
	if p := record.Plan.Pressure; p != nil {
		resource = p.Disk.Resource
	}
	words := ", because a disk of node " + record.Node + " was running out of " + string(resource)
	for _, s := range record.Plan.Ranking {
		if s.UID == string(kube.DiskUID(pod)) {
			return fmt.Sprintf("%s; the pod held %s there and added %s/s", words, records.Size(resource, s.Size), records.Size(resource, int64(s.Growth)))
		}
	}
	return words
}
