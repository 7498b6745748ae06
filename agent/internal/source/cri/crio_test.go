package cri

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

// An image that claimed a folder above its own would pass all of that off as garbage.
func FuzzACRIOImageOwnsOnlyFoldersOfItsOwn(f *testing.F) {
	f.Add("a", `[{"id": "a", "layer": "b"}, {"id": "b", "parent": "c"}, {"id": "c", "parent": "b"}]`)
	f.Add("..", `[{"id": "..", "layer": ".", "mapped-layers": ["..", "/", "../../etc"]}]`)
	f.Fuzz(func(t *testing.T, id, list string) {
		store, image := t.TempDir(), &Item{ID: id}
		images := filepath.Join(store, "overlay-images")
		testenv.Must(t, os.Mkdir(images, 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(images, "images.json"), []byte(list), 0o600))
		if addCRIO(stats.Host{}, images, &kubernetesItems{images: []*Item{image}}, &Inventory{}) != nil {
			return
		}
		for _, p := range image.Paths {
			if dir := filepath.Dir(p); dir != images && dir != filepath.Join(store, "overlay") {
				t.Errorf("the image owns %s", p)
			}
		}
	})
}

func TestAnotherStorageDriverIsAGap(t *testing.T) {
	var inventory Inventory
	image := &Item{ID: "a"}
	err := addCRIO(stats.Host{Root: t.TempDir()}, "/store/btrfs-images", &kubernetesItems{images: []*Item{image}}, &inventory)
	if err != nil || inventory.Gap == "" || len(image.Paths) > 0 {
		t.Errorf("got %+v with the image %+v, and %v; want a gap and no paths", inventory, image, err)
	}
}
