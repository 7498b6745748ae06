package lab

import (
	"io"
	"log"
	"os"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Publish serves Image with one more layer, a tar file on the node, from a registry on the node's loopback. It returns the
// name to pull it by.
func (l *Lab) Publish(repository, layer string) string {
	l.t.Helper()
	image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
		Architecture: runtime.GOARCH, OS: "linux", RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: []string{"PATH=/bin"}},
	})
	l.must(err)
	for _, file := range []string{l.node.dir("image", "layer.tar"), layer} {
		content, err := os.ReadFile(l.Path(file))
		l.must(err)
		image, err = mutate.AppendLayers(image, static.NewLayer(content, types.OCIUncompressedLayer))
		l.must(err)
	}
	url := l.Serve(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	tag, err := name.NewTag(strings.TrimPrefix(url, "http://") + "/" + repository + ":1")
	l.must(err)
	l.must(remote.Write(tag, mutate.ConfigMediaType(image, types.OCIConfigJSON), remote.WithTransport(l.HTTP().Transport)))
	return tag.String()
}
