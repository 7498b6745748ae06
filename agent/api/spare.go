package api

import "slices"

// Spare adds up, by kind of owner, the space on the node's disks that nothing uses and that could be freed. That is
// each Owner (ledger.go) that is garbage, or that has a Command to remove it. gap says why there may be more, or is
// empty.
func (r *Report) Spare() (kinds []Spare, gap string) {
	if len(r.Disks) == 0 {
		gap = "the agent has no ledger yet"
	}
	for _, disk := range r.Disks {
		if disk.Measuring {
			gap = "the agent is still measuring"
		} else if len(disk.Gaps) > 0 {
			gap = disk.Gaps[0]
		}
		for _, o := range disk.Owners {
			// Many small images or containers are listed as one owner, which is garbage but has no command.
			isRemovable := o.Command != "" || o.Garbage
			if !isRemovable || o.ReclaimableBytes == nil {
				continue
			}
			i := slices.IndexFunc(kinds, func(s Spare) bool { return s.Kind == o.Kind })
			if i < 0 {
				i, kinds = len(kinds), append(kinds, Spare{Kind: o.Kind})
			}
			if mayBeOnlyCopy := o.Kind == OwnerOrphans || o.MayNotComeBack; mayBeOnlyCopy {
				kinds[i].DoubtfulBytes += *o.ReclaimableBytes
			} else {
				kinds[i].SafeBytes += *o.ReclaimableBytes
			}
		}
	}
	return kinds, gap
}
