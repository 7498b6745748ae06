package owners

import (
	"net/url"
	"slices"
	"time"

	"github.com/distribution/reference"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// describePull fills in the owner for an image pull that has not finished. The runtime knows only its repository, such
// as docker.io/library/nginx. So the pods that wait for it are taken to be those that name an image of that repository
// which is not stored yet. If they all name the same image, the owner gets that full name.
func (m *mapper) describePull(o *owner, pull cri.Item) {
	o.Kind, o.Detail = api.OwnerPulls, "a pull that began at "+pull.Created.UTC().Format(time.DateTime)+" UTC, and "
	if pull.Live {
		o.Detail += "has not ended"
	} else {
		o.Detail += "was cut off when the runtime stopped"
	}
	var wanted []string
	for _, pod := range m.Cluster.Pods {
		for _, name := range imagesOf(pod) {
			image, err := reference.ParseDockerRef(name)
			if err != nil || kube.Finished(pod) {
				continue
			}
			if repositoryOf(image) == pull.Name && !m.isStored(image) {
				wanted, o.Pods = append(wanted, image.String()), append(o.Pods, pod.Namespace+"/"+pod.Name)
			}
		}
	}
	o.Pods = slices.Compact(slices.Sorted(slices.Values(o.Pods)))
	wanted = slices.Compact(slices.Sorted(slices.Values(wanted)))
	if len(wanted) == 1 {
		o.Name = wanted[0]
	}
}

// repositoryOf spells a repository as containerd's labels do, with no port.
func repositoryOf(image reference.Named) string {
	return (&url.URL{Host: reference.Domain(image)}).Hostname() + "/" + reference.Path(image)
}

func (m *mapper) isStored(image reference.Named) bool {
	return slices.ContainsFunc(m.Inventory.Items, func(item cri.Item) bool { return slices.Contains(item.Names, image.String()) })
}
