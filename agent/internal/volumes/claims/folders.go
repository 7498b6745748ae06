package claims

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Some claims, such as those of a hostPath or local-path PersistentVolume, are only a folder on one of the node's
// disks. statfs on such a claim tells of the whole disk. So its usage is taken from the disk's ledger, the report's
// split of a disk's space by owner, and its capacity from the API server.

// HostPathClaims returns the claims that the ledger shows in use, and that are not among the report's volumes.
func (w *Watch) HostPathClaims(report *api.Report) (claims []api.Volume) {
	for _, disk := range report.Disks {
		for _, o := range disk.Owners {
			if !isClaimInUse(o) || slices.ContainsFunc(report.Volumes, func(v api.Volume) bool { return nameOf(v).String() == o.Name }) {
				continue
			}
			v := api.Volume{PersistentVolume: strings.TrimPrefix(o.Detail, api.ClaimDetail), Pods: o.Pods, DeviceNumber: disk.DeviceNumber, Phase: api.PhaseInUse}
			v.Namespace, v.Claim, _ = strings.Cut(o.Name, "/")
			v.Folder = w.folderFrom(nameOf(v), o)
			claims = append(claims, v)
		}
	}
	return claims
}

// folderOf returns a claim's line in the ledger of the node disk that it is a folder on, or nil.
func (w *Watch) folderOf(v api.Volume, report *api.Report) *api.ClaimFolder {
	disk, _ := report.DiskOn(v.DeviceNumber)
	for _, o := range disk.Owners {
		if isClaimInUse(o) && o.Name == nameOf(v).String() {
			return w.folderFrom(nameOf(v), o)
		}
	}
	return nil
}

// isClaimInUse reports whether a line of the ledger is a claim that a pod uses, and that has been measured. What a
// later mount has hidden of a claim has a line too, but another Detail.
func isClaimInUse(o api.Owner) bool {
	return o.Kind == api.OwnerClaim && strings.HasPrefix(o.Detail, api.ClaimDetail) && len(o.Pods) > 0 && !o.Time.IsZero()
}

// folderFrom joins a claim's line in the ledger with its capacity.
func (w *Watch) folderFrom(name kube.Claim, o api.Owner) *api.ClaimFolder {
	// Nothing on the node shows that such a claim has been expanded, so its capacity is read again now and then. An
	// expansion is likelier once the claim is over half full, and it is then read more often.
	capacity := w.details.Get(name, rereadCapacityAfter).Value.capacity
	if capacity != nil && o.UsedBytes > *capacity/2 {
		capacity = w.details.Get(name, rereadAfter).Value.capacity
	}
	return &api.ClaimFolder{Time: o.Time, UsedBytes: o.UsedBytes, CapacityBytes: capacity, BytesPerSecond: o.BytesPerSecond}
}
