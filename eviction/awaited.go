package eviction

import "time"

// After an eviction the disk stays full for a while, until the pod has stopped and its files have been deleted. A plan
// that took no notice of that would evict a second pod for the same space. This file decides how long to wait.

// A victim's space counts as back when all but 1/slackDivisor of it is. Its logs outlast it, and the host
// writes meanwhile.
const slackDivisor = 10

// awaited is an eviction whose space has not come back yet.
type awaited struct {
	UID   string        `json:"uid"`
	Name  string        `json:"name"`
	Disk  string        `json:"disk"`
	At    time.Time     `json:"at"`
	Grace time.Duration `json:"grace"`
	// BackAt is what usedByHostAnd falls to once the victim's space is back. Slack is the part of the victim's size
	// that is not waited for. If the host has 20 GiB and the victim 10 GiB, Slack is 1 GiB and BackAt is 21 GiB.
	BackAt int64 `json:"backAt"`
	Slack  int64 `json:"slack,omitempty"`
}

func (r *awaited) plan() Plan {
	return Plan{Decision: WaitForReclaim, Reason: "the space of " + r.Name + " is not back yet"}
}

// usedByHostAnd returns what is used on a disk by the host and by one pod. Unlike the free space, it does
// not move when other pods write.
func usedByHostAnd(f *Facts, d *Disk, uid string) int64 {
	rest := d.Used
	for i := range f.Pods {
		if sample, _ := f.Pods[i].on(d); sample.UID != uid {
			rest -= sample.Size
		}
	}
	return rest
}

// hasEnded reports whether the wait for the victim's space has ended. That its files are gone is not enough: a process
// may hold them open, and a filesystem may free their blocks later.
func (r *awaited) hasEnded(f *Facts, disks []*assessment) bool {
	waited := f.Now.Sub(r.At)
	if waited < 0 || r.hasTimedOut(f) {
		return true
	}
	var victim *Pod
	for i := range f.Pods {
		if f.Pods[i].UID == r.UID {
			victim = &f.Pods[i]
		}
	}
	if f.PodsProblem != "" {
		return false
	}
	// A victim that shows no sign of leaving was perhaps never evicted: the request was lost, or the agent was killed
	// before it could send it. Being Protected is such a sign. The victim was not Protected when it was chosen, and
	// becomes so when the API server has forgotten it while its files are still on the disk.
	if victim != nil && victim.GoneBy.IsZero() && victim.Protected == "" {
		return waited >= 2*f.Settings.Patience
	}
	for _, a := range disks {
		if a.disk.key() != r.Disk {
			continue
		}
		if a.unusable != "" || !a.disk.Time.After(r.At) {
			return false
		}
		if usedByHostAnd(f, a.disk, r.UID) <= r.BackAt {
			return true
		}
		// The host may have grown by what the victim freed, and then BackAt is never reached. So the wait also ends once the victim is gone
		// and the disk is clear of its lines, when no other pod could be evicted for that space.
		return victim == nil && a.pressure == nil && len(a.memory.Crossed) == 0
	}
	return false
}

// noteUnreturnedSpace is called when the wait has ended. If it timed out, whatever has not come back of the victim's
// size is noted as left behind, so that no other pod is evicted to make up for it (see leftovers in memory.go).
func (r *awaited) noteUnreturnedSpace(f *Facts, disks []*assessment) {
	for _, a := range disks {
		if a.disk.key() == r.Disk && r.hasTimedOut(f) {
			a.memory.noteLeftBehind(r.UID, usedByHostAnd(f, a.disk, r.UID)-r.BackAt+r.Slack)
		}
	}
}

func (r *awaited) hasTimedOut(f *Facts) bool {
	return f.Now.Sub(r.At) >= r.Grace+f.Settings.ReclaimTimeout
}
