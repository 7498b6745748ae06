package evictor

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// The report tells of the last maxLosses pods that were evicted within lossesFor.
const maxLosses, lossesFor = 10, 15 * time.Minute

// losses lists the pods that were lately evicted for want of disk, by this agent or by the kubelet, and why. Whoever
// answers an alert minutes later finds the disk clear again, and learns from this list what happened.
type losses struct {
	// list is never modified in place.
	list []api.LostPod
	// largest has each pod, by UID, as it was at its largest in the present pressure. An eviction by the kubelet shows
	// only once the pod's files have gone, so its size must be remembered from before.
	largest map[string]podAtLargest
	// chosen has the pods that a plan wanted gone, the least important first, from the latest plan that wanted any.
	chosen []eviction.Standing
}

// podAtLargest is a pod's numbers at their largest, with the pressure at that time. seen is the last time that a plan
// ranked the pod.
type podAtLargest struct {
	eviction.Standing
	pressure *eviction.Pressure
	seen     time.Time
}

// update remembers the sizes of the pods in a plan, forgets what is too old, and returns the list.
func (l *losses) update(plan eviction.Plan, now time.Time) []api.LostPod {
	maps.DeleteFunc(l.largest, func(_ string, s podAtLargest) bool { return now.Sub(s.seen) > episodeTail })
	if len(l.largest) == 0 {
		l.chosen = nil
	}
	if l.largest == nil {
		l.largest = map[string]podAtLargest{}
	}
	for _, s := range plan.Ranking {
		largest := l.largest[s.UID]
		// A size in bytes cannot be compared with one in inodes.
		isComparable := largest.pressure != nil && largest.pressure.Disk.Resource == plan.Pressure.Disk.Resource
		if !isComparable || s.Size > largest.Size {
			largest = podAtLargest{Standing: s, pressure: plan.Pressure}
		}
		largest.seen = now
		l.largest[s.UID] = largest
	}
	if chosen := records.Chosen(plan); len(chosen) > 0 {
		l.chosen = chosen
	}
	for len(l.list) > 0 && now.Sub(l.list[0].Time) > lossesFor {
		l.list = l.list[1:]
	}
	return l.list
}

// add lists an evicted pod. by is "plimsoll" or "kubelet".
func (l *losses) add(pod *corev1.Pod, by string, at time.Time) {
	uid := string(kube.DiskUID(pod))
	lost := api.LostPod{Time: at, Pod: pod.Namespace + "/" + pod.Name, By: by, Why: "The node was running out of disk."}
	if s := l.largest[uid]; s.pressure != nil && s.Verdict != eviction.Unmeasured {
		lost.Why = records.Sentence(s.pressure, s.Standing)
	}
	wasChosen := slices.ContainsFunc(l.chosen, func(s eviction.Standing) bool { return s.UID == uid })
	if by != "plimsoll" && len(l.chosen) > 0 && !wasChosen {
		lost.Why += " Plimsoll's choice was " + l.chosen[0].Name + "."
	}
	l.list = append(slices.Clone(l.list[max(len(l.list)-maxLosses+1, 0):]), lost)
}
