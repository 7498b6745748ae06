package owners

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

const (
	mebibyte   = 1 << 20
	nodeDevice = stats.Device(1)
	layers     = "/var/lib/containerd/layers"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// scene is a node with one disk, and the pods shop/a and shop/b, each of which has an emptyDir.
type scene struct {
	Node
	snapshot account.Snapshot
	trends   Trends
	// usage is set by views.
	usage api.Usage
}

func emptyDirOf(pod string) string {
	return "/var/lib/kubelet/pods/" + pod + "/volumes/kubernetes.io~empty-dir/data"
}

// newScene takes the mebibytes of each area, by path.
func newScene(areas map[string]int64) *scene {
	s := &scene{Node: Node{
		Now: now, InventoryAt: now, Disks: []stats.Device{nodeDevice}, HostWalk: true, Evidence: &Evidence{},
		Mounts:    stats.NewTable([]stats.Mount{{ID: 1, Device: nodeDevice, Root: "/", Point: "/", FSType: "ext4"}}, now),
		Layout:    kubelet.Layout{Root: "/var/lib/kubelet", PodLogs: "/var/log/pods", Images: layers},
		Inventory: &cri.Inventory{Folders: []string{"/var/lib/containerd"}, Layers: layers},
		Cluster:   &kube.View{Synced: true, Pods: map[types.UID]*corev1.Pod{}},
	}}
	areas = maps.Clone(areas)
	for _, name := range []string{"a", "b"} {
		s.Cluster.Pods[types.UID(name)] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Namespace: "shop", Name: name}}
		folders := []podfolders.Folder{{Path: emptyDirOf(name), Kind: api.PartEmptyDir, Name: "data"}}
		s.Pods = append(s.Pods, podfolders.Pod{Identity: podfolders.Identity{UID: name}, Present: true, Folders: folders})
		areas[emptyDirOf(name)] += 0
	}
	for _, dir := range []string{"/", "/var", "/var/lib", "/var/log"} {
		areas[dir] += 0
	}
	s.snapshot = account.Snapshot{Device: nodeDevice, Used: stats.Usage{Time: now}}
	for _, dir := range slices.Sorted(maps.Keys(areas)) {
		area := account.Area{Path: dir, Around: -1, IsRead: true, ListedUntil: now, Usage: stats.Usage{Time: now, Bytes: areas[dir] * mebibyte}}
		for i, before := range s.snapshot.Areas {
			if fspath.Within(before.Path, dir) {
				area.Around = i
			}
		}
		s.snapshot.Areas, s.snapshot.Used.Bytes = append(s.snapshot.Areas, area), s.snapshot.Used.Bytes+area.Bytes
	}
	return s
}

func (s *scene) area(dir string) int {
	return slices.IndexFunc(s.snapshot.Areas, func(a account.Area) bool { return a.Path == dir })
}

// share makes some mebibytes of two areas the same blocks.
func (s *scene) share(mebibytes int64, one, other string) {
	s.snapshot.Overlaps = append(s.snapshot.Overlaps, account.Overlap{Areas: []int{s.area(one), s.area(other)}, Bytes: mebibytes * mebibyte})
	s.snapshot.Used.Bytes -= mebibytes * mebibyte
}

func (s *scene) views() ([]api.Pod, api.Disk) {
	m := NewMap(s.Node)
	s.snapshot.Plan = m.Plans()[nodeDevice]
	split := m.Split([]*account.Snapshot{&s.snapshot})
	filesystems := []api.Filesystem{{DeviceNumber: nodeDevice.String(), Mountpoint: "/", Roles: []api.Role{api.RoleNode}, CapacityBytes: new(int64(10 << 30))}}
	ledgers, _ := split.Ledgers(filesystems, now, &s.trends)
	pods, unlisted := split.Pods(PodInput{Filesystems: filesystems, SearchedAt: now}, &s.trends)
	s.usage = split.Usage(pods, unlisted, &s.trends)
	return pods, ledgers[0]
}

func image(name string, paths ...string) cri.Item {
	return cri.Item{Kind: cri.ItemImage, ID: name, Name: name, Names: []string{name}, Pulled: true, Paths: paths}
}

func imageUnderASnapshot() []cri.Item {
	top := cri.Item{Kind: cri.ItemSnapshot, ID: "top", Name: "top", Namespace: "k8s.io", Paths: []string{layers + "/2", layers + "/1"}, Remove: []string{"ctr"}}
	return []cri.Item{image("app", layers+"/1"), top}
}

func TestWhoseBytes(t *testing.T) {
	for name, c := range map[string]struct {
		areas  map[string]int64
		change func(*scene)
		// want has each owner that has any bytes as "kind name mebibytes/those that it frees", the largest first.
		want string
	}{
		"an image, and the snapshot of its container that was just removed": {
			map[string]int64{layers + "/1": 150, layers + "/2": 20},
			func(s *scene) { s.Inventory.Items = imageUnderASnapshot() },
			"ImagesUnused app 150/0, Folder containerd snapshot top 20/20",
		},
		"an image, and a snapshot that has stayed": {
			map[string]int64{layers + "/1": 150, layers + "/2": 20},
			func(s *scene) {
				s.Inventory.Items, s.UnreferencedSince = imageUnderASnapshot(), map[string]time.Time{layers + "/2": now.Add(-time.Minute)}
			},
			"Folder top 170/20",
		},
		"a pod, and a folder of the host's": {
			map[string]int64{emptyDirOf("a"): 30, "/var/log/dumps": 20}, func(*scene) {},
			"Pods shop/a 30/30, Folder /var/log/dumps 20/20",
		},
		"a small folder counts with the one around it, which is not said to free the large one": {
			map[string]int64{"/var/log/dumps": 20, "/var/log/a": 3, "/var/log/b": 3}, func(*scene) {},
			"Folder /var/log/dumps 20/20, Folder the rest of /var/log 6/0",
		},
		"a file of two pods counts once, and neither frees it": {
			map[string]int64{emptyDirOf("a"): 30, emptyDirOf("b"): 25}, func(s *scene) { s.share(20, emptyDirOf("a"), emptyDirOf("b")) },
			"Pods shop/a 30/10, Pods shop/b 5/5",
		},
		"a file of a pod and the host is the host's": {
			map[string]int64{emptyDirOf("a"): 30, "/var/log/dumps": 20}, func(s *scene) { s.share(20, emptyDirOf("a"), "/var/log/dumps") },
			"Folder /var/log/dumps 20/0, Pods shop/a 10/10",
		},
		"a shared layer goes to the image that a pod names": {
			map[string]int64{layers + "/1": 40, layers + "/2": 7}, func(s *scene) {
				s.Inventory.Items = []cri.Item{image("old", layers+"/1", layers+"/2"), image("used", layers+"/1")}
				s.Cluster.Pods["a"].Spec.Containers = []corev1.Container{{Image: "used"}}
			},
			"ImagesInUse used 40/0, ImagesUnused old 7/7",
		},
		"a pull has the name of the image that a pod waits for": {
			map[string]int64{layers + "/1": 40, "/var/lib/containerd/ingest/x": 9}, func(s *scene) {
				s.Inventory.Items = []cri.Item{{Kind: cri.ItemPull, Name: "docker.io/library/big", Live: true, Paths: []string{layers + "/1", "/var/lib/containerd/ingest/x"}}}
				s.Cluster.Pods["a"].Spec.Containers = []corev1.Container{{Image: "big:2"}}
			},
			"Pulls docker.io/library/big:2 49/49",
		},
		"a claim inside a hostPath": {
			map[string]int64{"/var/lib/volumes": 2, "/var/lib/volumes/one": 50}, func(s *scene) {
				s.Claims = map[string]LocalVolume{"pv": {Claim: "shop/data", Path: "/var/lib/volumes/one"}}
				s.Cluster.Pods["b"].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/volumes"}}}}
			},
			"Claim shop/data 50/50, HostPath /var/lib/volumes 2/2",
		},
		"deleted files are their holders'": {
			map[string]int64{}, func(s *scene) {
				s.snapshot.Used.Bytes += 17 * mebibyte
				s.snapshot.Deleted = []account.DeletedFile{
					{Usage: stats.Usage{Time: now, Bytes: 9 * mebibyte}, Path: "/var/log/old", PIDs: []int{7}, Owner: "b"},
					{Usage: stats.Usage{Time: now, Bytes: 8 * mebibyte}, Path: "/var/log/older", PIDs: []int{8}},
				}
			},
			"Pods shop/b 9/9, DeletedOpen /var/log/older 8/8",
		},
		"one process's deleted files are one owner": {
			map[string]int64{}, func(s *scene) {
				s.snapshot.Used.Bytes += 600 * mebibyte
				file := account.DeletedFile{Usage: stats.Usage{Time: now, Bytes: 2 * mebibyte}, Path: "/var/log/old", Program: "shipper", PIDs: []int{8}}
				s.snapshot.Deleted = slices.Repeat([]account.DeletedFile{file}, 300)
			},
			"DeletedOpen files of shipper (PID 8) 600/600",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(c.areas)
			c.change(s)
			pods, ledger := s.views()
			var lines []string
			for _, o := range ledger.Owners {
				if o.Kind == api.OwnerUnaccounted && o.UsedBytes != 0 {
					t.Fatalf("%d bytes are unaccounted", o.UsedBytes)
				} else if o.UsedBytes != 0 {
					lines = append(lines, fmt.Sprintf("%s %s %d/%d", o.Kind, o.Name, o.UsedBytes/mebibyte, *o.ReclaimableBytes/mebibyte))
				}
				if i := slices.IndexFunc(pods, func(p api.Pod) bool { return p.UID == o.UID }); i >= 0 && *pods[i].UsedBytes != *o.ReclaimableBytes {
					t.Errorf("%s uses %d bytes, and the ledger says that it frees %d", o.Name, *pods[i].UsedBytes, *o.ReclaimableBytes)
				}
			}
			if got := strings.Join(lines, ", "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAnOwnerIsNoNewerThanTheKnowledgeThatItHasNoNewNeighbour(t *testing.T) {
	s, earlier := newScene(map[string]int64{"/var/log/dumps": 20, "/var/lib/db": 30, "/var/lib/huge": 40}), now.Add(-time.Minute)
	s.snapshot.Areas[s.area("/var/log")].ListedUntil = earlier
	s.snapshot.Areas[s.area("/var/lib/huge")].Time = time.Time{}
	_, ledger := s.views()
	for name, want := range map[string]time.Time{"/var/log/dumps": earlier, "/var/lib/db": now, "/var/lib/huge": {}} {
		i := slices.IndexFunc(ledger.Owners, func(o api.Owner) bool { return o.Name == name })
		if i < 0 || !ledger.Owners[i].Time.Equal(want) {
			t.Errorf("%s should have the time %v in %+v", name, want, ledger.Owners)
		}
	}
}

func TestAPartThatCannotBeLookedForIsUnknown(t *testing.T) {
	for name, change := range map[string]func(*account.Snapshot){
		"its folder": func(s *account.Snapshot) {
			s.Areas = slices.DeleteFunc(s.Areas, func(a account.Area) bool { return a.Path >= emptyDirOf("a") })
			s.Unreached = map[string]string{emptyDirOf("a"): "refused"}
		},
		"the disk": func(s *account.Snapshot) { s.Areas, s.Problem = nil, "refused" },
	} {
		s := newScene(map[string]int64{})
		change(&s.snapshot)
		if pods, _ := s.views(); pods[0].UsedBytes != nil || len(pods[0].Parts) != 1 || pods[0].Parts[0].Detail != "refused" {
			t.Errorf("when %s cannot be opened, the pod is %+v", name, pods[0])
		}
	}
}

func TestAnUnknownWritersGrowthIsAPodsOnlySinceItCame(t *testing.T) {
	s := newScene(map[string]int64{"/var/lib/data": 50})
	s.Cluster.Pods["a"].Spec = corev1.PodSpec{
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "host"}}}},
		Volumes:    []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/data"}}}},
	}
	area := &s.snapshot.Areas[s.area("/var/lib/data")]
	for _, step := range []struct{ grown, want int64 }{{40, 0}, {47, 7}, {10, 0}, {12, 2}} {
		area.GrowthIn, area.Growth = area.Path, []account.Growth{{Bytes: step.grown, Anonymous: true}}
		pods, _ := s.views()
		var got int64
		for _, part := range pods[0].Parts {
			if part.Kind == api.PartHostPath {
				got += *part.UsedBytes
			}
		}
		if got != step.want {
			t.Errorf("at %d bytes of growth the pod has added %d, want %d", step.grown, got, step.want)
		}
	}
}

func TestALineHasNoTimeWhileASmallFolderInItIsPartlyRead(t *testing.T) {
	s := newScene(map[string]int64{"/var/log": 20, "/var/log/new": 1})
	s.snapshot.Areas[s.area("/var/log/new")].Time = time.Time{}
	_, ledger := s.views()
	if got := ledger.Owners[0]; got.Name != "/var/log" || got.UsedBytes != 21*mebibyte || !got.Time.IsZero() {
		t.Errorf("%s has %d bytes at %v, want /var/log with 21 MiB and no time", got.Name, got.UsedBytes, got.Time)
	}
}

func TestAHostPathInsideAPartIsNotCutOutOfIt(t *testing.T) {
	for kind, dir := range map[api.PartKind]string{api.PartEmptyDir: emptyDirOf("a"), api.PartInlineVolume: "/var/lib/csi/scratch"} {
		s := newScene(map[string]int64{})
		s.Pods[0].Folders = []podfolders.Folder{{Path: dir, Kind: kind, Name: "data"}}
		s.Cluster.Pods["b"].Spec = corev1.PodSpec{
			Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "host"}}}},
			Volumes:    []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir + "/inner"}}}},
		}
		if _, isAnArea := NewMap(s.Node).Plans()[nodeDevice].Marks[dir+"/inner"]; isAnArea {
			t.Errorf("the hostPath is an area of its own, so its bytes are missing from the %s", kind)
		}
	}
}
