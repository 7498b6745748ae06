package podfolders

import (
	"encoding/json"
	"path"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

const dbUID = "11111111-0000-0000-0000-000000000000"

func FuzzCRIOLayersStayInTheStore(f *testing.F) {
	for _, layer := range []string{"l", "../../etc", "..", "a/b", ""} {
		f.Add(layer)
	}
	f.Fuzz(func(t *testing.T, layer string) {
		quoted, _ := json.Marshal(layer)
		list := `[{"names": ["k8s_a_b_c_d_0"], "layer": "good"}, {"names": ["k8s_a_b_c_d_1"], "layer": ` + string(quoted) + `}]`
		layers, err := readCRIOList(testenv.WriteTree(t, map[string]string{"list": list})+"/list", "/store")
		if err != nil || len(layers) == 0 || layers[0].upper != "/store/overlay/good/diff" {
			t.Fatalf("got %+v, %v", layers, err)
		}
		if last := layers[len(layers)-1].upper; path.Join(last, "../..") != "/store/overlay" {
			t.Errorf("a layer is at %q", last)
		}
	})
}

func FuzzBundleNamesItsContainer(f *testing.F) {
	f.Add("main")
	f.Add("\"}\n")
	f.Fuzz(func(t *testing.T, name string) {
		quoted, _ := json.Marshal(name)
		_ = json.Unmarshal(quoted, &name) // JSON replaces bytes that are not UTF-8.
		spec := `{"annotations": {"io.kubernetes.cri.container-name": ` + string(quoted) + `}, "linux": {"cgroupsPath": "/kubepods/pod` + dbUID + `/a"}}`
		f := Finder{host: stats.Host{Root: testenv.WriteTree(t, map[string]string{"id/config.json": spec})}, cgroups: &kubelet.Cgroups{}}
		if l, err := f.readBundle("/id"); err != nil || l.container != name || l.pod.UID != dbUID || l.id != "id" {
			t.Errorf("got %+v, %v", l, err)
		}
	})
}
