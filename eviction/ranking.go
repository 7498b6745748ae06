package eviction

import (
	"cmp"
	"slices"
)

// rank sorts the pods in the kubelet's order, on what they hold now.
func (a *assessment) rank() { a.rankOn(func(s Standing) int64 { return s.Size }) }

// rankOn sorts the pods in the kubelet's order: those over their request first, then by priority, then by how far over they are.
func (a *assessment) rankOn(size func(Standing) int64) {
	slices.SortFunc(a.pods, func(x, y Standing) int {
		overX, overY := size(x)-a.requestOf(x), size(y)-a.requestOf(y)
		if (overX > 0) != (overY > 0) {
			return cmp.Compare(overY, overX)
		}
		return cmp.Or(cmp.Compare(x.pod.Priority, y.pod.Priority), cmp.Compare(overY, overX), cmp.Compare(x.UID, y.UID))
	})
}

// requestOf is zero for inodes, which nobody requests.
func (a *assessment) requestOf(s Standing) int64 {
	if a.disk.Resource == Inodes {
		return 0
	}
	return s.pod.Request
}

// gainOf is what a pod will add within the horizon. One that is within its request is taken to stay within it.
func (a *assessment) gainOf(s Standing) int64 {
	// A moment's writing is not drawn out to the horizon, unless it has made a real difference to the disk.
	distance := max(a.shortfall(), -a.shortfall())
	if s.added+s.lasting < min(over(a.facts.Settings.Patience, s.Growth), distance/2) {
		return 0
	}
	horizon := a.facts.Settings.Horizon
	if s.Verdict == Leaving {
		horizon = min(horizon, max(s.stopsIn, 0))
	}
	own := over(horizon, s.Growth-s.lastingGrowth)
	if request := a.requestOf(s); request > 0 && s.Size <= request {
		own = min(own, request-s.Size)
	}
	return own + over(horizon, s.lastingGrowth)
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

// leavingSize is the space that is on its way back.
func (a *assessment) leavingSize() int64 {
	return sum(podsThat(a.pods, func(s Standing) bool { return s.Verdict == Leaving }), sizeOf)
}

// choose takes pods in their order until together they are worth need. Then it spares, most important first, each pod that
// the rest make up for. enough is false if all of them would not do.
func choose(pods []Standing, need int64, worth func(Standing) int64) (chosen []Standing, enough bool) {
	surplus, reached := -need, 0
	for ; reached < len(pods) && surplus < 0; reached++ {
		surplus += worth(pods[reached])
	}
	if surplus < 0 {
		return nil, false
	}
	for _, s := range slices.Backward(pods[:reached]) {
		if worth(s) <= surplus {
			surplus -= worth(s)
		} else {
			chosen = append(chosen, s)
		}
	}
	slices.Reverse(chosen)
	return chosen, true
}

// markVictims sets the verdicts of a choice in the ranking, and returns the victims with theirs. With no victims, every pod's
// turn has come.
func (a *assessment) markVictims(victims []Standing) []Standing {
	reached := len(victims) == 0
	for i, s := range slices.Backward(a.pods) {
		if at := slices.IndexFunc(victims, func(v Standing) bool { return v.UID == s.UID }); at >= 0 {
			a.pods[i].Verdict, victims[at].Verdict, reached = Chosen, Chosen, true
		} else if reached && s.Verdict == NotReached {
			a.pods[i].Verdict = Spared
		}
	}
	return victims
}

// endedBy reports whether some other disk's victims would end this disk's pressure too.
func (a *assessment) endedBy(victims []Standing) bool {
	var size int64
	for _, s := range a.pods {
		if s.Verdict != Unmeasured && slices.ContainsFunc(victims, func(v Standing) bool { return v.UID == s.UID }) {
			size += s.Size
		}
	}
	return size >= a.shortfall()
}
