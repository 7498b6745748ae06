package cri

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/plimsoll-io/plimsoll/stats"
)

// CRI-O has no call that says where an image or a container is on disk, so this file reads its store:
//
//	overlay-images/images.json          the images; each also has a folder overlay-images/ID
//	overlay-containers/containers.json  the containers; each also has a folder overlay-containers/ID
//	overlay-layers/layers.json          the layers; each one's files are in overlay/ID
//
// A list may have a second file, volatile-KIND.json, for records that need not survive a crash.

// crioRecord is an image, a container or a layer in one of the lists of CRI-O's store.
type crioRecord struct {
	ID string
	// Layer is an image's or a container's top layer, and Parent the one beneath a layer.
	Layer, Parent string
	// MappedLayers are an image's further top layers, one for each user namespace.
	MappedLayers []string `json:"mapped-layers"`
	// Image is the ID of the image that a container was made from.
	Image string
}

// addCRIO adds the paths of the images and containers. images is the folder that CRI-O names as its image filesystem,
// which is DRIVER-images in its store. Other programs can share that store, so what CRI-O does not list is left as it is.
func addCRIO(host stats.Host, images string, listed *kubernetesItems, inventory *Inventory) error {
	store := path.Dir(images)
	if path.Base(images) != "overlay-images" {
		inventory.Gap = "CRI-O's storage driver is not overlay, so its images and containers are not told apart"
		return nil
	}
	inventory.Folders = []string{store}
	// The three kinds share one map, since their IDs are random and do not collide.
	records := map[string]crioRecord{}
	for _, kind := range []string{"images", "containers", "layers"} {
		for _, prefix := range []string{"", "volatile-"} {
			name := path.Join(store, "overlay-"+kind, prefix+kind+".json")
			inventory.Indexes = append(inventory.Indexes, name)
			var list []crioRecord
			data, err := os.ReadFile(host.Path(name))
			if err == nil {
				err = json.Unmarshal(data, &list)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("read CRI-O's list of %s: %w", kind, err)
			}
			for _, record := range list {
				records[record.ID] = record
			}
		}
	}
	for _, image := range listed.images {
		image.Paths = crioPaths(store, records, "images", image.ID)
	}
	for id, container := range listed.containers {
		container.Paths = crioPaths(store, records, "containers", id)
	}
	// The store also has containers that the CRI does not list, such as other programs'. Their images are in use too, though by no pod.
	for _, record := range records {
		listed.markImageUsed(nil, record.Image)
	}
	return nil
}

// crioPaths returns the folder of an image or a container, and those of its layers from the top down. kind is
// "images" or "containers".
func crioPaths(store string, records map[string]crioRecord, kind, id string) (paths []string) {
	// add reports false, which ends a chain of layers, for one that is listed already and for an ID that is not a
	// plain name. The bottom layer's Parent is such an ID, since it is empty.
	add := func(folder, id string) bool {
		p := path.Join(store, folder, id)
		isPlainName := path.Base(p) == id && path.Dir(p) == path.Join(store, folder)
		if !isPlainName || slices.Contains(paths, p) {
			return false
		}
		paths = append(paths, p)
		return true
	}
	add("overlay-"+kind, id)
	for _, layer := range append([]string{records[id].Layer}, records[id].MappedLayers...) {
		for add("overlay", layer) {
			layer = records[layer].Parent
		}
	}
	return paths
}
