package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"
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

// PublishStalling is Publish for an image of two layers of random bytes, whose pull stops in the middle of the second.
func (l *Lab) PublishStalling(repository string, firstMebibytes, secondMebibytes int) string {
	l.t.Helper()
	var layers [2][]byte
	for i, mebibytes := range []int{firstMebibytes, secondMebibytes} {
		var err error
		layers[i], err = os.ReadFile(l.Path(l.NewLayer(mebibytes)))
		l.must(err)
	}
	return strings.TrimPrefix(l.Serve(stallingRegistry(l.t.Context(), layers)), "http://") + "/" + repository + ":1"
}

func stallingRegistry(ctx context.Context, layers [2][]byte) http.HandlerFunc {
	digest := func(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }
	const prefix = "application/vnd.oci.image."
	describe := func(kind string, blob []byte) string {
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, prefix+kind, digest(blob), len(blob))
	}
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": [%q, %q]}}`, runtime.GOARCH, digest(layers[0]), digest(layers[1]))
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": %s, "layers": [%s, %s]}`,
		describe("config.v1+json", config), describe("layer.v1.tar", layers[0]), describe("layer.v1.tar", layers[1]))
	blobs := map[string][]byte{"1": manifest}
	for _, blob := range [][]byte{manifest, config, layers[0], layers[1]} {
		blobs[digest(blob)] = blob
	}
	return func(w http.ResponseWriter, r *http.Request) {
		blob := blobs[path.Base(r.URL.Path)]
		w.Header().Set("Content-Type", prefix+"manifest.v1+json")
		w.Header().Set("Content-Length", strconv.Itoa(len(blob)))
		w.Header().Set("Docker-Content-Digest", digest(blob))
		if digest(blob) != digest(layers[1]) {
			_, _ = w.Write(blob)
			return
		}
		_, _ = w.Write(blob[:len(blob)/2])
		select {
		case <-r.Context().Done():
		case <-ctx.Done():
		}
	}
}

// WithPull has the pod's first container run an image that has been published.
func WithPull(name string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = name, corev1.PullIfNotPresent
	}
}
