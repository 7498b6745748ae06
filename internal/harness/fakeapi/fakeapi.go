// Package fakeapi is enough of an API server for the program: one Node that can be patched, some pods and PersistentVolumes, any
// VolumeAttachment that is asked for by name, other lists that are empty, and silent watches.
package fakeapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// Cluster is what a Server has.
type Cluster struct {
	Node    corev1.Node
	Pods    []corev1.Pod
	Volumes []corev1.PersistentVolume
	// Failing is a resource, such as "pods", whose list always fails.
	Failing string
}

// Server listens on the loopback until its test ends.
type Server struct {
	// Kubeconfig is the path of a file that leads to it.
	Kubeconfig string
	cluster    Cluster

	mu   sync.Mutex
	node json.RawMessage
}

// Start starts a Server.
func Start(t testing.TB, cluster Cluster) *Server {
	cluster.Node.ResourceVersion = "1"
	s := &Server{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), cluster: cluster}
	s.node, _ = json.Marshal(cluster.Node)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	testenv.Must(t, os.WriteFile(s.Kubeconfig, fmt.Appendf(nil, `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL), 0o600))
	return s
}

// Node returns the Node as it is now.
func (s *Server) Node(t testing.TB) (node corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	testenv.Must(t, json.Unmarshal(s.node, &node))
	return node
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Has("watch") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	const list = `{"kind": %q, "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": %s}`
	switch resource := path.Base(r.URL.Path); {
	case strings.HasPrefix(r.URL.Path, "/api/v1/nodes/"):
		if r.Method == http.MethodPatch {
			patch, _ := io.ReadAll(r.Body)
			patched, err := strategicpatch.StrategicMergePatch(s.node, patch, corev1.Node{})
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			s.node = patched
		}
		_, _ = w.Write(s.node)
	case r.Method != http.MethodGet:
		http.Error(w, "only the Node can be changed", http.StatusForbidden)
	case resource == s.cluster.Failing:
		http.Error(w, "it is meant to fail", http.StatusInternalServerError)
	case resource == "persistentvolumes":
		volumes, _ := json.Marshal(s.cluster.Volumes)
		fmt.Fprintf(w, list, "PersistentVolumeList", volumes)
	case resource == "nodes":
		fmt.Fprintf(w, list, "NodeList", "["+string(s.node)+"]")
	case resource == "pods":
		pods, _ := json.Marshal(s.cluster.Pods)
		fmt.Fprintf(w, list, "PodList", pods)
	case strings.Contains(r.URL.Path, "/volumeattachments/"):
		fmt.Fprintf(w, `{"metadata": {"name": %q}, "status": {"attached": true}}`, resource)
	case listPath.MatchString(r.URL.Path):
		fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}, "items": []}`)
	default:
		http.NotFound(w, r)
	}
}

var listPath = regexp.MustCompile(`/v1/(namespaces/[^/]+/)?[^/]+$`)
