package eviction

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// A cap makes a pod's writes to one disk fail with ENOSPC, and leaves the pod running. writers.go decides when to make
// one. This file remembers the caps from one plan to the next, and decides when they lift.

// capSettles is how long after a cap a pod's size may still rise, since its samples lag.
const capSettles = 1500 * time.Millisecond

// CappedPod is a pod whose writes to one disk are to be refused.
type CappedPod struct {
	UID string
	// Name is "namespace/name".
	Name               string
	Device, Mountpoint string
}

// podCap is the cap on one pod.
type podCap struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
	// Size is the least that the pod has had since the cap settled.
	Size int64 `json:"size"`
	// Free is the free space above which the cap may lift. It is what was free when the cap was made, plus what the pod
	// then wrote in stopTime (3 s). With less, the pod would have to be capped again at once.
	Free int64 `json:"free"`
}

func capPlan(s Standing, why string) Plan {
	return Plan{Decision: Cap, Reason: "the writes of " + s.Name + " are refused: " + why, Cap: &s}
}

// canCap reports whether a cap is left to try on a pod, and would refuse something that it is writing now.
func (a *assessment) canCap(s Standing) bool {
	_, capped := a.memory.Caps[s.UID]
	return s.cappable && s.writing && s.Growth > 0 && !capped
}

// keepCaps decides which caps stay. A cap lifts if its pod is gone or may no longer be capped. It also lifts once the
// disk is above all its eviction lines, provided that the disk has gained room (see podCap.Free) or the pod has shrunk.
// For the pods that stay capped, it corrects the Growth in a.pods.
func (a *assessment) keepCaps() {
	before := a.memory.Caps
	a.memory.Caps = nil
	for i, s := range a.pods {
		c, capped := before[s.UID]
		if !capped || !s.cappable {
			continue
		}
		hasEased := a.disk.Free > c.Free || s.Size < c.Size
		if len(a.memory.Crossed) == 0 && hasEased {
			continue
		}
		if s.Time.Sub(c.Since) < capSettles || s.Size < c.Size {
			c.Size = s.Size
		}
		if a.memory.Caps == nil {
			a.memory.Caps = map[string]podCap{}
		}
		a.memory.Caps[s.UID] = c
		// The pod's measured growth may still be that from before the cap, so only what it writes to hostPaths and local volumes is
		// counted. Once it has added a second's worth in spite of the cap, as through a memory map or its log, all its growth counts again.
		if capIsWorking := s.Size-c.Size < addedIn(time.Second, s.Growth); capIsWorking {
			a.pods[i].Growth = s.lastingGrowth
		}
	}
}

// isCappedInstead reports whether a pod is capped, and something keeps it from being evicted. Such a pod keeps its
// space, and makeRoom evicts no other pod to make up for that.
func (a *assessment) isCappedInstead(s Standing) bool {
	_, capped := a.memory.Caps[s.UID]
	if !capped || s.Verdict != NotReached {
		return false
	}
	return s.pod.Blocked != "" || s.pod.BackOff != "" || s.pod.BudgetUnknown
}

// capsHold is the plan while caps are in force, and nothing else is needed.
func (a *assessment) capsHold() Plan {
	var names []string
	for _, c := range a.memory.Caps {
		names = append(names, c.Name)
	}
	slices.Sort(names)
	return Plan{Decision: Cap, Reason: "the writes of " + strings.Join(names, ", ") + " are refused until " + a.disk.Mountpoint + " has room"}
}

// Capped returns the pods whose writes are to be refused, in order.
func (m Memory) Capped() []CappedPod {
	var pods []CappedPod
	for key, disk := range m.state.Disks {
		device, mountpoint := splitKey(key)
		for uid, c := range disk.Caps {
			pods = append(pods, CappedPod{uid, c.Name, device, mountpoint})
		}
	}
	slices.SortFunc(pods, func(a, b CappedPod) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Mountpoint, b.Mountpoint))
	})
	return slices.Compact(pods)
}

// WithCap returns the memory after the pod in plan.Cap has been capped. f is the facts that the plan was made from. A
// plan with no Cap changes nothing.
func (m Memory) WithCap(f Facts, plan Plan) Memory {
	if plan.Cap == nil {
		return m
	}
	key := plan.Pressure.Disk.key()
	disk := m.state.Disks[key]
	liftsAbove := plan.Pressure.Disk.Free + addedIn(stopTime, plan.Cap.Growth)
	// A Memory is never modified in place, so both maps are copied. A cap that the pod has already is kept.
	caps := map[string]podCap{plan.Cap.UID: {Name: plan.Cap.Name, Since: f.Now, Size: plan.Cap.Size, Free: liftsAbove}}
	maps.Copy(caps, disk.Caps)
	disks := map[string]diskMemory{}
	maps.Copy(disks, m.state.Disks)
	disk.Caps = caps
	disks[key], m.state.Disks = disk, disks
	return m
}
