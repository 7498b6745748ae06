package owners

import (
	"maps"
	"path"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// LocalVolume is a PersistentVolume that is a folder on a node disk. It is saved, so its JSON must stay readable.
type LocalVolume struct {
	// Claim is "namespace/name". Released means that the claim has been deleted.
	Claim    string `json:"claim"`
	Released bool   `json:"released,omitempty"`
	Path     string `json:"path"`
}

// VolumeNamePart begins the name of a provisioned PersistentVolume, "pvc-UID". Provisioners of local volumes put that
// name into the name of the volume's folder.
const VolumeNamePart = "pvc-"

// addClaims gives each claim whose data is a folder on a node disk a line in the ledger, with the pods that use it.
func (m *mapper) addClaims() {
	users := map[string][]string{}
	for _, pod := range m.Cluster.Pods {
		for _, name := range kube.Claims(pod) {
			if claim := pod.Namespace + "/" + name; !kube.Finished(pod) {
				users[claim] = append(users[claim], pod.Namespace+"/"+pod.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Claims)) {
		v := m.Claims[name]
		o := &owner{Owner: api.Owner{Kind: api.OwnerClaim, Name: v.Claim, Path: v.Path, Detail: api.ClaimDetail + text.Clean(name)}}
		if v.Released {
			o.Detail += ", whose claim has been deleted"
		} else {
			o.Pods = slices.Compact(slices.Sorted(slices.Values(users[v.Claim])))
		}
		m.giveFolder(o)
		m.giveHidden(o.Owner)
	}
	// Evidence.Volumes is the cluster-wide list, which is fetched only while some folder is suspected of being an
	// orphan. It serves to keep a claim's files that a mount hides from being taken for one. It names no visible
	// folder: those come from m.Claims.
	for _, name := range slices.Sorted(maps.Keys(m.Evidence.Volumes)) {
		if v := m.Evidence.Volumes[name]; v.Claim != "" {
			m.giveHidden(api.Owner{Kind: api.OwnerClaim, Name: v.Claim, Path: path.Clean(v.Path)})
		}
	}
}
