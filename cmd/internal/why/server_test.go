package why_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/why"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// objects stands in for an API server. It has each object in YAML, under resource/name, and the log of every pod under "log".
// It selects nothing, so each list has all the objects of its resource. The resource under "forbidden" may not be listed.
// The node's last incident is under "history".
type objects map[string]string

var resourceAndName = regexp.MustCompile(`/v1/(?:namespaces/[^/]+/)?(.*)`)

func (c objects) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	asked := resourceAndName.FindStringSubmatch(r.URL.Path)[1]
	if path.Base(asked) == "log" {
		_, _ = w.Write([]byte(c["log"]))
		return
	}
	if asked == c["forbidden"] {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	var found []string
	for key, fields := range c {
		if key == asked || path.Dir(key) == asked {
			found = append(found, objectJSON(path.Base(key), fields))
		}
	}
	w.Header().Set("Content-Type", "application/json")
	switch {
	case !strings.Contains(asked, "/"):
		_, _ = fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(found, ","))
	case len(found) == 0:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = w.Write([]byte(found[0]))
	}
}

// objectJSON gives an object its name, the namespace shop, and a great age.
func objectJSON(name, fields string) string {
	object, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {name: %s, namespace: shop, creationTimestamp: '2020-01-01T00:00:00Z'}, %s}", name, fields))
	if err != nil {
		panic(err)
	}
	return string(object)
}

// ask answers for one of the pods, deployments, jobs, claims or nodes, with no agent. It returns the answer as JSON too.
func (c objects) ask(t *testing.T, key string) (a why.Answer, whole string) {
	t.Helper()
	return c.askWith(t, key, func(string, string) (why.Reply, error) { return why.Reply{}, errors.New("it has no agent") })
}

func (c objects) askWith(t *testing.T, key string, agent why.AskAgent) (a why.Answer, whole string) {
	t.Helper()
	server := httptest.NewServer(c)
	defer server.Close()
	client, err := apiclient.New(rest.Config{Host: server.URL})
	testenv.Must(t, err)
	q := why.New(t.Context(), client, agent)
	q.History = func(*corev1.Pod) (incident api.Incident, err error) {
		err = yaml.Unmarshal([]byte(c["history"]), &incident)
		return incident, err
	}
	switch resource, name := path.Split(key); resource {
	case "pods/":
		pod, err := client.Pods("shop").Get(t.Context(), name, metav1.GetOptions{})
		testenv.Must(t, err)
		a = q.Pod(pod)
	case "deployments/", "jobs/":
		workload, err := why.GetWorkload(t.Context(), client, map[string]string{"deployments/": "Deployment", "jobs/": "Job"}[resource], "shop", name)
		testenv.Must(t, err)
		a = q.Workload(workload)
	case "nodes/":
		node, err := client.Nodes.Get(t.Context(), name, metav1.GetOptions{})
		testenv.Must(t, err)
		a = q.Node(node)
	default:
		claim, err := client.PersistentVolumeClaims("shop").Get(t.Context(), name, metav1.GetOptions{})
		testenv.Must(t, err)
		a = q.Claim(claim)
	}
	encoded, err := json.Marshal(a)
	testenv.Must(t, err)
	return a, string(encoded)
}
