package eviction

import "slices"

// choose picks victims from pods, which are ranked with the least important first. worth is how much space a pod gives.
// It takes pods in their order until together they give need. Then it goes back through those, and spares each one that
// the rest make up for. enough is false if all the pods together would not do.
//
// With pods of 1, 2 and 10 GiB and a need of 11 GiB, all three are taken, which is 2 GiB too much. The third is needed,
// the second is spared, and the first is then needed.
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

// markVictims gives each victim the verdict Chosen, both in the ranking and in the list, which it returns. A pod that ranks before
// the last victim and is not one becomes Spared: its turn came, and it was passed over. With no victims, that holds for every pod.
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

// isRelievedBy reports whether the victims, who may have been chosen for another disk, hold enough on this one to end
// its pressure.
func (a *assessment) isRelievedBy(victims []Standing) bool {
	var size int64
	for _, s := range a.pods {
		if s.Verdict != Unmeasured && slices.ContainsFunc(victims, func(v Standing) bool { return v.UID == s.UID }) {
			size += s.Size
		}
	}
	return size >= a.shortfall()
}
