package conditions

import (
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// A disk's ledger splits its used space among owners, such as pods, images and the host's folders. This file takes from
// it what FilesystemNearlyFull (nearlyfull.go) needs. While the ledger is Measuring, its sizes are incomplete.

// garbageBytes returns what the kubelet is known to be able to free on a disk without evicting a pod.
func garbageBytes(ledger api.Disk) (bytes int64) {
	if ledger.Measuring {
		return 0
	}
	for _, owner := range ledger.Owners {
		if owner.Garbage {
			bytes += ptr.Deref(owner.ReclaimableBytes, 0)
		}
	}
	return bytes
}

// leader is the owner with the most of something. Its amount is zero if nobody has any.
type leader struct {
	owner  api.Owner
	amount int64
}

// leaders returns the largest and the fastest-growing owner of a disk, in bytes or else in inodes.
func leaders(ledger api.Disk, inodes bool) (largest, fastest leader) {
	for _, owner := range ledger.Owners {
		used, rate := owner.UsedBytes, owner.BytesPerSecond
		if inodes {
			used, rate = owner.InodesUsed, owner.InodesPerSecond
		}
		if used > largest.amount {
			largest = leader{owner, used}
		}
		if perSecond := int64(ptr.Deref(rate, 0)); perSecond > fastest.amount {
			fastest = leader{owner, perSecond}
		}
	}
	return largest, fastest
}
