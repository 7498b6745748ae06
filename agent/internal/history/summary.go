package history

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// rank orders an incident's disks by how full they got, but puts every disk that ran short above every other. Peak is between -1
// (not known) and 1, so adding 3 is enough for that.
func rank(disk api.DiskHistory) float64 {
	if disk.Short {
		return 3 + max(disk.Peak())
	}
	return max(disk.Peak())
}

// pressureSummary says how full the first disk got, and through whom.
func pressureSummary(disks []api.DiskHistory) string {
	if len(disks) == 0 || len(disks[0].Samples) == 0 {
		return "a disk ran short"
	}
	disk := disks[0]
	bytes, inodes := disk.Peak()
	summary := fmt.Sprintf("%s reached %s full", disk.Mountpoint, text.Percent(bytes))
	if inodes > bytes {
		summary = fmt.Sprintf("%s used %s of its inodes", disk.Mountpoint, text.Percent(inodes))
	}
	if len(disk.Owners) == 0 {
		return summary
	}
	who := disk.Blamed()
	// A hostPath becomes a plain folder once its pod has gone, so it may be listed as both.
	if i := slices.IndexFunc(disk.Owners, func(g api.Grown) bool { return g.Kind == api.OwnerHostPath && g.Name == who.Name && g.Detail != "" }); i >= 0 {
		who.Name += ", a hostPath of " + disk.Owners[i].Detail + ","
	}
	switch {
	case disk.GrowthShares()(who) == 0:
		return summary + "; " + who.Name + " held " + text.Bytes(ptr.Deref(who.UsedBytes, 0))
	case inodes > bytes && who.GrewInodes > 0:
		return summary + "; " + who.Name + " added " + text.Count(who.GrewInodes) + " files"
	default:
		return summary + "; " + who.Name + " grew by " + text.Bytes(who.GrewBytes)
	}
}
