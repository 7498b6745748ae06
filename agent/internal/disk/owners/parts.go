package owners

import (
	"cmp"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// This file adds the pods' parts to the Map. A part is one item of a pod's usage, such as an emptyDir, or a container's
// layer or logs. Package podfolders has found their folders, and here each gets a title (titles.go) and is marked for
// measuring.

// pod is a pod with its parts.
type pod struct {
	podfolders.Pod
	spec  spec
	parts []*podFolder
}

// podFolder is a folder of a pod, and where it is. With its size, it becomes one of the pod's parts (api.Part) in the report.
type podFolder struct {
	podfolders.Folder
	// number counts through the parts of all pods.
	number       int
	device       stats.Device
	deviceNumber string
	// fsPath is empty for a folder that cannot be measured, since a look at it could hang.
	fsPath string
}

// addParts has the pods' folders measured, with priority.
func (m *mapper) addParts() {
	overlayPoints := overlayPoints(m.Mounts)
	for _, found := range m.Pods {
		p := &pod{Pod: found, spec: m.specs[found.UID]}
		if object := m.Cluster.Pods[types.UID(p.UID)]; object != nil {
			p.Namespace, p.Name = object.Namespace, object.Name
		}
		p.Name = cmp.Or(p.Name, p.UID)
		for _, folder := range found.Folders {
			p.parts = append(p.parts, m.addPart(found.UID, folder, overlayPoints[folder.Overlay]))
		}
		// What is left of a pod that no longer exists is in the ledger alone.
		if !m.result.podOwners[p.UID].isSuspect {
			m.result.pods = append(m.result.pods, p)
		}
	}
	slices.SortStableFunc(m.result.pods, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// addPart marks one folder of a pod with Priority. That is what makes an emptyDir, a layer or a log folder an area of the
// account, with a size and a time of its own. The folder gets a title that names the part, in place of any that it had.
func (m *mapper) addPart(podUID string, folder podfolders.Folder, overlayPoint string) *podFolder {
	mount, found := m.Mounts.Containing(folder.Path)
	added := &podFolder{Folder: folder, number: m.result.parts, device: mount.Device, deviceNumber: mount.Device.String()}
	m.result.parts++
	if !found || m.Mounts.KindOnPath(folder.Path) != stats.Local {
		return added
	}
	d, p := m.addDisk(mount.Device), fspath.Through(mount, folder.Path)
	t, isOwned := d.titleAround(p)
	// The folder may lie in one that has an owner already. If that is a pod, a dead container or a suspect, the folder
	// stays theirs. Otherwise it goes to the pod.
	if !isOwned || !t.isOfAPod() && !t.isSuspect {
		t = title{owner: m.result.podOwners[podUID]}
	}
	added.fsPath, t.part = p, added
	d.titles[p] = t
	d.mark(p, account.Mark{Priority: true})
	if folder.Overlay != 0 {
		d.plan.Overlays[folder.Overlay] = account.Overlay{Upper: p, Point: overlayPoint}
	}
	if folder.Kind == api.PartOther && folder.Name == podfolders.OtherPod {
		// These titles have no part, which cuts the folders out of this one. So files that lie hidden beneath a volume's
		// mount point are not in the pod's usage, and addHidden can give them a line of their own.
		for _, name := range podfolders.MountFolders {
			d.give(path.Join(p, name), t.owner)
		}
	}
	return added
}

// overlayPoints returns, for each overlay, a mount of the whole of it that a lookup reaches with no risk of a hang.
func overlayPoints(table *stats.Table) map[stats.Device]string {
	points := map[stats.Device]string{}
	for _, m := range slices.Backward(table.Mounts) {
		if m.FSType == "overlay" && m.Root == "/" && table.Visible(m) && table.KindOnPath(m.Point) == stats.Local {
			points[m.Device] = m.Point
		}
	}
	return points
}

// PartsOf returns where a pod's folders are.
func (m *Map) PartsOf(uid string) (places []fspath.Place) {
	for _, p := range m.pods {
		for _, folder := range p.parts {
			if p.UID == uid {
				places = append(places, fspath.Place{Device: folder.device, Path: folder.fsPath})
			}
		}
	}
	return places
}
