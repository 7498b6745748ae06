package podfolders

import (
	"os"
	"path"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/stats"
)

// This file finds the containers' writable layers on a node that runs CRI-O, by reading the files of its store.

// crio reads CRI-O's list of containers, which has the exited ones too.
type crio struct {
	// hostMounts is the mount table of the host's own namespace.
	hostMounts string
	lists      map[string]crioList
}

// crioList is one of CRI-O's files as last read. It is read again when its time or size changes.
type crioList struct {
	written time.Time
	size    int64
	layers  []layer
}

// privateMounts returns the host's own table on a node that runs CRI-O. CRI-O makes its store a private
// mount, so the overlays that it mounts there never reach the agent's container.
func (c *crio) privateMounts(in Input) []stats.Mount {
	if !isCRIOImages(in.Layout.Containers) {
		return nil
	}
	table, _ := os.ReadFile(c.hostMounts)
	return stats.ParseMounts(table)
}

// isCRIOImages reports whether dir is one such as CRI-O gives for its images: overlay-images in its store.
func isCRIOImages(dir string) bool { return strings.HasPrefix(path.Base(dir), "overlay") }

// layers returns the writable layers of all of CRI-O's containers. It looks in each store that the runtime names, or
// that a mounted layer is in. A store, such as /var/lib/containers/storage, has each layer at overlay/ID/diff, and its
// lists of containers in overlay-containers.
func (c *crio) layers(host stats.Host, in Input, overlays map[string]stats.Device) []layer {
	stores := map[string]bool{}
	if dir := in.Layout.Containers; isCRIOImages(dir) {
		stores[path.Dir(dir)] = true
	} else if dir != "" {
		stores[dir] = true
	}
	for upper := range overlays {
		if path.Base(upper) == "diff" {
			stores[path.Join(upper, "../../..")] = true
		}
	}
	var all []layer
	lists := map[string]crioList{}
	for store := range stores {
		for _, file := range []string{"containers.json", "volatile-containers.json"} {
			name := path.Join(store, "overlay-containers", file)
			if in.Mounts.KindOnPath(name) != stats.Local {
				continue
			}
			info, err := os.Stat(host.Path(name))
			if err != nil {
				continue
			}
			list := c.lists[name]
			if !list.written.Equal(info.ModTime()) || list.size != info.Size() {
				// While the list cannot be read, the last good one stands.
				if layers, err := readCRIOList(host.Path(name), store); err == nil {
					list = crioList{info.ModTime(), info.Size(), layers}
				}
			}
			lists[name], all = list, append(all, list.layers...)
		}
	}
	c.lists = lists
	return all
}

func readCRIOList(name, store string) ([]layer, error) {
	var containers []struct {
		ID, Layer string
		Names     []string
		Created   time.Time
	}
	if _, err := readJSON(name, &containers); err != nil {
		return nil, err
	}
	var layers []layer
	for _, c := range containers {
		for _, name := range c.Names {
			// k8s_<container>_<pod>_<namespace>_<uid>_<attempt>. POD is a sandbox's container.
			fields := strings.Split(name, "_")
			if len(fields) == 6 && fields[0] == "k8s" && fields[1] != "POD" && c.Layer != "" && !strings.ContainsAny(c.Layer, "/.") {
				layers = append(layers, layer{
					pod: Identity{fields[4], fields[3], fields[2]}, container: fields[1], id: c.ID,
					upper: path.Join(store, "overlay", c.Layer, "diff"), created: c.Created,
				})
			}
		}
	}
	return layers, nil
}
