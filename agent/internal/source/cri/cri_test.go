package cri

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/grpc"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

type fakeRuntime struct {
	runtimev1.UnimplementedImageServiceServer
	runtimev1.UnimplementedRuntimeServiceServer
	containers []*runtimev1.Container
	removed    chan string
}

func connect(t *testing.T, socket string) *Client {
	client, err := New(stats.Host{}, socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func (f fakeRuntime) serve(t *testing.T) *Client {
	socket := filepath.Join(t.TempDir(), "cri.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	runtimev1.RegisterImageServiceServer(server, f)
	runtimev1.RegisterRuntimeServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return connect(t, socket)
}

func (fakeRuntime) ListImages(context.Context, *runtimev1.ListImagesRequest) (*runtimev1.ListImagesResponse, error) {
	return &runtimev1.ListImagesResponse{Images: []*runtimev1.Image{
		{Id: "by-id", Size: 1},
		{Id: "by-digest", RepoDigests: []string{"app@sha256:1"}, Size: 2},
		{Id: "pause", Pinned: true, Size: 4},
		{Id: "old", RepoTags: []string{"app:1"}, Size: 8},
		{Id: "older", Size: 16},
	}}, nil
}

// ListContainers ignores any filter.
func (f fakeRuntime) ListContainers(context.Context, *runtimev1.ListContainersRequest) (*runtimev1.ListContainersResponse, error) {
	return &runtimev1.ListContainersResponse{Containers: f.containers}, nil
}

func (f fakeRuntime) RemoveContainer(_ context.Context, r *runtimev1.RemoveContainerRequest) (*runtimev1.RemoveContainerResponse, error) {
	f.removed <- r.GetContainerId()
	return &runtimev1.RemoveContainerResponse{}, nil
}

func (fakeRuntime) ListPodSandbox(context.Context, *runtimev1.ListPodSandboxRequest) (*runtimev1.ListPodSandboxResponse, error) {
	return &runtimev1.ListPodSandboxResponse{}, nil
}

func (fakeRuntime) Version(context.Context, *runtimev1.VersionRequest) (*runtimev1.VersionResponse, error) {
	return &runtimev1.VersionResponse{RuntimeName: "cri-o"}, nil
}

func TestInventoryOfCRIO(t *testing.T) {
	host := stats.Host{Root: testenv.WriteTree(t, map[string]string{
		"store/overlay-images/images.json": `[{"id": "old", "layer": "top"}, {"id": "older", "layer": "loop"}]`,
		"store/overlay-layers/layers.json": `[{"id": "top", "parent": "base"}, {"id": "base"}, {"id": "loop", "parent": "loop"}]`,
	})}
	if _, err := connect(t, filepath.Join(t.TempDir(), "absent")).Inventory(t.Context(), host, "/store/overlay-images"); err == nil {
		t.Error("a runtime that is not there gave no error")
	}
	client := fakeRuntime{containers: []*runtimev1.Container{{Id: "a", ImageId: "by-id"}, {Id: "b", ImageRef: "app@sha256:1"}}}.serve(t)
	inventory, err := client.Inventory(t.Context(), host, "/store/overlay-images")
	testenv.Must(t, err)
	var unused []string
	for _, item := range inventory.Items {
		if item.Kind == ItemImage && !item.Live {
			unused = append(unused, fmt.Sprint(item.Name, item.Paths))
		}
	}
	want := []string{"app:1[/store/overlay-images/old /store/overlay/top /store/overlay/base]", "older[/store/overlay-images/older /store/overlay/loop]"}
	if !slices.Equal(unused, want) {
		t.Errorf("the unused images are %q, want %q", unused, want)
	}
}

// A command that named the older snapshot would remove the newer one, which may be in use.
func TestASnapshotThatWasMadeAgainIsOfferedOnlyOnce(t *testing.T) {
	name := filepath.Join(t.TempDir(), snapshotIndex)
	db, err := bbolt.Open(name, 0o600, nil)
	testenv.Must(t, err)
	defer db.Close()
	testenv.Must(t, db.Update(func(tx *bbolt.Tx) error {
		v1, _ := tx.CreateBucket([]byte("v1"))
		all, _ := v1.CreateBucket([]byte("snapshots"))
		older, _ := all.CreateBucket([]byte("k8s.io/9/layer"))
		newer, _ := all.CreateBucket([]byte("k8s.io/10/layer"))
		return errors.Join(older.Put([]byte("id"), []byte{3}), newer.Put([]byte("id"), []byte{4}))
	}))
	snapshots, err := readSnapshots(name)
	testenv.Must(t, err)
	store := containerdStore{Client: &Client{}, snapshots: snapshots, snapshotter: "overlayfs", referenced: map[snapshotKey]bool{}, inventory: &Inventory{}}
	store.addUnreferenced()

	hasCommand := map[string]bool{}
	for _, item := range store.inventory.Items {
		hasCommand[filepath.Base(item.Paths[0])] = len(item.Remove) > 0
	}
	if want := map[string]bool{"3": false, "4": true}; !maps.Equal(hasCommand, want) {
		t.Errorf("by folder, the snapshots with a command are %v; want %v", hasCommand, want)
	}
}

// FuzzSnapshotIndex damages one byte of a snapshotter's database. Reading it may fail, and must not crash.
func FuzzSnapshotIndex(f *testing.F) {
	name := filepath.Join(f.TempDir(), snapshotIndex)
	db, err := bbolt.Open(name, 0o600, nil)
	testenv.Must(f, err)
	testenv.Must(f, db.Update(func(tx *bbolt.Tx) error {
		v1, _ := tx.CreateBucket([]byte("v1"))
		all, _ := v1.CreateBucket([]byte("snapshots"))
		record, _ := all.CreateBucket([]byte("k8s.io/7/a/b"))
		return errors.Join(record.Put([]byte("id"), binary.AppendUvarint(nil, 300)), record.Put([]byte("parent"), []byte("k8s.io/2/base")))
	}))
	defer db.Close() // It stays open and locked, as containerd keeps it.
	got, err := readSnapshots(name)
	if want := (snapshot{id: 300, parent: snapshotKey{"k8s.io", "base"}}); err != nil || len(got) != 1 || got[snapshotKey{"k8s.io", "a/b"}] != want {
		f.Fatalf("got %v, %v", got, err)
	}
	whole, err := os.ReadFile(name)
	testenv.Must(f, err)
	for at := 4 * os.Getpagesize(); at < 4*os.Getpagesize()+64; at++ {
		f.Add(uint(at), byte(0xff))
	}
	f.Fuzz(func(t *testing.T, at uint, value byte) {
		damaged, name := slices.Clone(whole), filepath.Join(t.TempDir(), snapshotIndex)
		damaged[at%uint(len(whole))] = value
		testenv.Must(t, os.WriteFile(name, damaged, 0o600))
		if snapshots, err := readSnapshots(name); err == nil && snapshots == nil {
			t.Error("it gave neither snapshots nor an error")
		}
	})
}

func TestOnlyAVictimsExitedContainersAreRemoved(t *testing.T) {
	of := func(uid string) map[string]string { return map[string]string{"io.kubernetes.pod.uid": uid} }
	runtime := fakeRuntime{removed: make(chan string, 4), containers: []*runtimev1.Container{
		{Id: "runs", Labels: of("victim"), State: runtimev1.ContainerState_CONTAINER_RUNNING},
		{Id: "unknown", Labels: of("victim"), State: runtimev1.ContainerState_CONTAINER_UNKNOWN},
		{Id: "another's", Labels: of("bystander"), State: runtimev1.ContainerState_CONTAINER_EXITED},
		{Id: "exited", Labels: of("victim"), State: runtimev1.ContainerState_CONTAINER_EXITED},
	}}
	removed, err := runtime.serve(t).RemoveExited(t.Context(), "victim")
	if err != nil || removed != 1 || len(runtime.removed) != 1 || <-runtime.removed != "exited" {
		t.Errorf("removed %d: %v", removed, err)
	}
}

func TestAnImageKeepsTheLayersThatARemoteSnapshotterNamed(t *testing.T) {
	key := func(raw string) snapshotKey { return parseSnapshotKey([]byte(raw)) }
	s := &containerdStore{
		Client: &Client{}, inventory: &Inventory{Layers: "/layers"}, namespace: "k8s.io", snapshotter: "stargz", referenced: map[snapshotKey]bool{},
		snapshots: map[snapshotKey]snapshot{
			key("sha256:base"): {id: 1, parent: key("")}, key("sha256:top"): {id: 2, parent: key("sha256:base")}, key("k8s.io/9/app"): {id: 3, parent: key("sha256:top")}, key("sha256:left"): {id: 4, parent: key("")},
		},
	}
	for name, want := range map[string][]string{"sha256:top": {"/layers/2", "/layers/1"}, "app": {"/layers/3", "/layers/2", "/layers/1"}} {
		if got := s.followSnapshot(nil, name); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	// containerd has no name by which to remove the one that is left.
	if s.addUnreferenced(); len(s.inventory.Items) != 1 || s.inventory.Items[0].Name != "sha256:left" || s.inventory.Items[0].Remove != nil {
		t.Errorf("unreferenced: %+v", s.inventory.Items)
	}
}
