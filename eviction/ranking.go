package eviction

import (
	"cmp"
	"slices"
)

// This file ranks the pods on a disk, with the first to be evicted first. The ranking is either on what each pod holds
// now, or on that plus its gain: what it will add within Settings.Horizon if it goes on growing.

// rank sorts the pods in the kubelet's order, on what they hold now.
func (a *assessment) rank() { a.rankOn(sizeOf) }

// rankOn sorts the pods in the kubelet's order: those over their request first, then by priority, then by how far over they are.
func (a *assessment) rankOn(size func(Standing) int64) {
	slices.SortFunc(a.pods, func(x, y Standing) int {
		excessX, excessY := size(x)-a.requestOf(x), size(y)-a.requestOf(y)
		// If only one is over its request, it has the greater excess, and goes first whatever its priority.
		if (excessX > 0) != (excessY > 0) {
			return cmp.Compare(excessY, excessX)
		}
		return cmp.Or(cmp.Compare(x.pod.Priority, y.pod.Priority), cmp.Compare(excessY, excessX), cmp.Compare(x.UID, y.UID))
	})
}

// requestOf is zero for inodes, which nobody requests.
func (a *assessment) requestOf(s Standing) int64 {
	if a.disk.Resource == Inodes {
		return 0
	}
	return s.pod.Request
}

// gainOf is what a pod will add within the horizon: about 1.8 GiB for 1 MiB a second and 30 minutes. One that is within
// its request is taken to stay within it, apart from what it writes to hostPaths and local volumes, which no request
// covers.
func (a *assessment) gainOf(s Standing) int64 {
	// One second at 100 MiB a second would project to 176 GiB, so a brief write must not count. The pod must have
	// written as much as it would in Patience (5 s) at its present rate, or else half of the disk's distance from its
	// eviction line. lasting is what it wrote to hostPaths and local volumes.
	written, distance := s.added+s.lasting, max(a.shortfall(), -a.shortfall())
	if written < min(addedIn(a.facts.Settings.Patience, s.Growth), distance/2) {
		return 0
	}
	horizon := a.facts.Settings.Horizon
	if s.Verdict == Leaving {
		horizon = min(horizon, max(s.stopsIn, 0))
	}
	own := addedIn(horizon, s.Growth-s.lastingGrowth)
	if request := a.requestOf(s); request > 0 && s.Size <= request {
		own = min(own, request-s.Size)
	}
	return own + addedIn(horizon, s.lastingGrowth)
}

func sizeOf(s Standing) int64 { return s.Size }

func sum(pods []Standing, worth func(Standing) int64) (total int64) {
	for _, s := range pods {
		total += worth(s)
	}
	return total
}

// podsThat returns the pods that pass a test, in their order.
func podsThat(pods []Standing, test func(Standing) bool) []Standing {
	return slices.DeleteFunc(slices.Clone(pods), func(s Standing) bool { return !test(s) })
}

// aboutToGoSize is the space that will be back within seconds.
func (a *assessment) aboutToGoSize() int64 { return sum(podsThat(a.pods, a.isAboutToGo), sizeOf) }

// leavingSize is the space that is on its way back.
func (a *assessment) leavingSize() int64 {
	return sum(podsThat(a.pods, func(s Standing) bool { return s.Verdict == Leaving }), sizeOf)
}
