package du

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

func TestShowsPathsAsContainersSeeThem(t *testing.T) {
	t.Parallel()
	root := testenv.WriteTree(t, map[string]string{
		"run/c1/config.json": `{"mounts": [{"source": "/linked/containers/c1/volumes/f00", "destination": "/var/lib/db"}]}`,
	})
	podDir, imageVolumes := root+"/pods/u1", root+"/containers/c1/volumes"
	scratch, claim := podDir+"/volumes/kubernetes.io~empty-dir/scratch", root+"/pods/u1/volumes/kubernetes.io~csi/pv-1/mount"
	for i, name := range []string{podDir + "/etc-hosts", scratch + "/unseen", scratch + "/sub/seen", imageVolumes + "/f00/table", root + "/upper/tmp/core"} {
		fill(t, name, 100*(i+1))
	}
	fill(t, claim+"/wal", 4)
	fill(t, root+"/local/old", 4)
	node := facts(t)
	node.Kubelet.Root = root
	node.Mounts = stats.NewTable(append(slices.Clone(node.Mounts.Mounts), stats.Mount{ID: -2, Point: root + "/run/c1/rootfs"}), node.Mounts.Time)
	node.Cluster.Pods = map[types.UID]*corev1.Pod{"u1": {ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: corev1.PodSpec{
		Volumes: []corev1.Volume{
			{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
		},
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "scratch", MountPath: "/work", SubPath: "sub"}, {Name: "data", MountPath: "/data"}}}},
	}}}
	w := newWalker(node, api.Report{
		Pods: []api.Pod{{Namespace: "shop", Name: "db", UID: "u1", Parts: []api.Part{
			{Kind: api.PartEmptyDir, Name: "scratch", Path: scratch},
			{Kind: api.PartLayer, Name: "app", Path: root + "/upper"},
			{Kind: api.PartImageVolume, Name: "app", Path: imageVolumes, ContainerID: "c1"},
			{Kind: api.PartOther, Name: "pod", Path: podDir},
			{Kind: api.PartDeletedOpen, Name: "8:1", DeviceNumber: "8:1", UsedBytes: new(int64(7))},
		}}},
		Volumes: []api.Volume{{PersistentVolume: "pv-1", Namespace: "shop", Claim: "db-data", Mountpoints: []string{root + "/staged", claim}}},
		Disks:   []api.Disk{{DeviceNumber: "8:1", Owners: []api.Owner{{Kind: api.OwnerClaim, Name: "shop/idle", Path: root + "/local"}}}},
	})
	for name, want := range map[string][]string{
		"shop/db": {
			"Layer app:/tmp/core", "ImageVolume app:/var/lib/db/table", "EmptyDir scratch:/work/seen", "EmptyDir scratch:", "Other pod:", "Other pod:",
		},
		"shop/db-data": {"Claim shop/db-data:/data/wal"},
		"pv-1":         {"Claim shop/db-data:/data/wal"},
		"shop/idle":    {"Claim shop/idle:"},
	} {
		var got []string
		c := walkName(t, w, name)
		for _, file := range c.Files {
			got = append(got, file.Tree+":"+file.ContainerPath)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if name == "shop/db" && (*c.Trees[4].UsedBytes != 7 || !slices.Equal(c.Claims, []string{"shop/db-data"})) {
			t.Errorf("the deleted files are %+v, and the claims %v", c.Trees[4], c.Claims)
		}
	}
}

func TestSaysWhyItCannotWalk(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir := testenv.WriteTree(t, map[string]string{"file": ""})
	fuse := testenv.NewFUSE(t, "")
	testenv.Must(t, os.Symlink(fuse.Dir, dir+"/link"))
	w := newWalker(facts(t), api.Report{Volumes: []api.Volume{
		{PersistentVolume: "raw", Block: true}, {PersistentVolume: "away"}, {PersistentVolume: "fused", Mountpoints: []string{fuse.Dir}},
	}})
	fuse.Hang()
	for name, want := range map[string]string{
		"": "no pod, claim or volume", "shop/nobody": "no pod, claim or volume", "raw": "raw block volume", "away": "not mounted",
		"fused": "FUSE", dir + "/link/below": "FUSE", dir + "/file": "not a directory", dir + "/none": "no such file", "/\x00": "invalid argument",
	} {
		c, err := w.Walk(t.Context(), name, Anywhere, func(api.Contents) {})
		if err == nil && c.Trees[0].UsedBytes == nil {
			err = errors.New(c.Trees[0].Problem)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", name, err, want)
		}
	}
	if fuse.Held() > 0 {
		t.Error("a request went to FUSE")
	}
}

func TestLetsGoOfAMountThatIsToGo(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	root := t.TempDir()
	dir := root + "/pods/u1/volumes/v"
	for name, begin := range map[string]func(*Walker){
		"a release": func(w *Walker) { w.Update(facts(t), &api.Report{}, []string{dir}) },
		"a pod's deletion": func(w *Walker) {
			node := facts(t)
			node.Kubelet.Root = root
			node.Cluster.Pods = map[types.UID]*corev1.Pod{"u1": {ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}}
			w.Update(node, &api.Report{}, nil)
		},
	} {
		testenv.Mount(t, "tmpfs", dir, "tmpfs", 0, "")
		crowd(t, dir+"/a", 100)
		w, volume := newWalker(facts(t), api.Report{}), &tree{path: dir}
		// Scanning again and again stands in for a tree that takes long.
		err := w.withOpen(t.Context(), volume, func(ctx context.Context, top dirfd.Dir) (err error) {
			if err := unix.Unmount(dir, 0); !errors.Is(err, unix.EBUSY) {
				t.Errorf("an unmount during a walk gave %v", err)
			}
			begin(w)
			for j := newJob(w, dir, target{}); err == nil; {
				testenv.Must(t, top.Resume(0))
				_, err = j.scanTree(ctx, volume, top)
			}
			return err
		})
		if again := walkName(t, w, dir).Trees[0]; !errors.Is(err, errReleasing) || again.Problem != errReleasing.Error() {
			t.Errorf("after %s the walk ended with %v, and the next gave %+v", name, err, again)
		}
		testenv.Must(t, unix.Unmount(dir, 0))
	}
}

func TestOnlyAFewWalksRunAndEachStopsWhenAsked(t *testing.T) {
	t.Parallel()
	dir := testenv.WriteTree(t, map[string]string{"new": "so that the walk waits to see it grow"})
	w := newWalker(facts(t), api.Report{})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	if _, err := w.Walk(ctx, dir, Anywhere, func(api.Contents) { stop() }); !errors.Is(err, context.Canceled) {
		t.Errorf("a stopped walk gave %v", err)
	}
	testenv.Eventually(t, "the walk to end", func() error {
		if len(w.slots)+openIn(dir) > 0 {
			return fmt.Errorf("it has %d slots and %d descriptors", len(w.slots), openIn(dir))
		}
		return nil
	})
	for range maxWalks {
		w.slots <- struct{}{}
	}
	if _, err := w.Walk(t.Context(), dir, Anywhere, nil); err == nil || !strings.Contains(err.Error(), "under way") {
		t.Errorf("one walk too many gave %v", err)
	}
}
