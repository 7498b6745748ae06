package ledger

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

const dbLogs = "log/pods/shop_db-0_" + dbUID + "/main"

// containerdContainer mounts a root beside a runtime spec, as containerd does.
func (n *node) containerdContainer(id, annotations string) string {
	bundle := "run/io.containerd.runtime.v2.task/k8s.io/" + id
	n.write(bundle+"/config.json", fmt.Sprintf(`{"annotations": {"io.kubernetes.cri.sandbox-namespace": "shop",
		"io.kubernetes.cri.sandbox-name": "db-0", %s}, "linux": {"cgroupsPath": "/kubepods/besteffort/pod%s/%s"}}`, annotations, dbUID, id))
	return n.overlay(bundle+"/rootfs", "runtime/snapshots/"+id+"/fs")
}

const mainContainer = `"io.kubernetes.cri.container-name": "main"`

func TestPodIsFoundAndLeavesWithoutTheAPIServer(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	n.fill(n.emptyDir(dbUID, "scratch")+"/file", 3)
	n.expect("/" + dbUID + " 3: EmptyDir/scratch=3")

	log := n.fill(dbLogs+"/0.log", 1)
	n.fill(n.containerdContainer("pause", `"io.kubernetes.cri.container-type": "sandbox"`)+"/file", 1)
	root := n.containerdContainer("first", mainContainer)
	n.fill(root+"/file", 2)
	pod := n.expect("shop/db-0 6: EmptyDir/scratch=3 Layer/main=2 Logs/main=1").Pods[0]
	if oldest := slices.MinFunc(pod.Parts, func(a, b api.Part) int { return a.Time.Compare(b.Time) }); pod.Time.After(oldest.Time) {
		t.Errorf("the pod's time is %v, and its oldest part's %v", pod.Time, oldest.Time)
	}

	asked := time.Now()
	n.ledger.Remeasure(dbUID)
	n.await("a new measurement", func(r api.Report) bool { return r.Pods[0].Time.After(asked) })

	n.must(unix.Unmount(root, unix.MNT_DETACH))
	n.must(os.RemoveAll(n.path("kubelet/pods/" + dbUID)))
	n.must(os.Remove(log))
	n.expect("shop/db-0 2: Layer/main=2(exited) Logs/main=0")
	n.must(os.RemoveAll(n.path("runtime/snapshots/first")))
	n.expect()
}

func TestMemoryBackedEmptyDirIsNotDiskUsage(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	n.mkdir(dbLogs)
	memory := n.emptyDir(dbUID, "memory")
	testenv.Mount(t, "tmpfs", memory, "tmpfs", 0, "size=20m")
	n.fill(memory+"/file", 8)
	n.fill(n.emptyDir(dbUID, "disk")+"/file", 1)
	n.inPod(dbUID, `exec 3<"$1"; rm "$1"; read stop`, n.fill(memory+"/deleted", 8))
	n.expect("shop/db-0 1: EmptyDir/disk=1 Logs/main=0")
	n.await("the memory volume to show beside its limit", func(r api.Report) bool {
		volumes := r.Pods[0].MemoryVolumes
		return len(volumes) == 1 && *volumes[0].UsedBytes == 16*mebibyte && *volumes[0].LimitBytes == 20*mebibyte
	})
}

func TestOldLayerCountsUntilItIsGone(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	n.emptyDir(dbUID, "")
	first := n.containerdContainer("first", mainContainer)
	n.fill(first+"/file", 4)
	n.expect("shop/db-0 4: Layer/main=4")
	n.must(unix.Unmount(first, unix.MNT_DETACH))
	n.must(os.RemoveAll(filepath.Dir(first)))
	n.fill(n.containerdContainer("second", mainContainer)+"/file", 1)
	n.expect("shop/db-0 5: Layer/main=1 Layer/main@first=4(exited)")
	n.must(os.RemoveAll(n.path("runtime/snapshots/first")))
	n.expect("shop/db-0 1: Layer/main=1")
}

func TestCRIOLayers(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	entry := func(id, container string, attempt int) string {
		return fmt.Sprintf(`{"id": %q, "names": ["k8s_%s_db-0_shop_%s_%d", %[1]q], "layer": "layer-%[1]s", "created": "2025-01-01T00:00:0%[4]dZ"}`,
			id, container, dbUID, attempt)
	}
	n.facts.Kubelet.Containers = n.mkdir("storage/overlay-containers")
	n.write("storage/overlay-containers/containers.json", `[{"id": "podman", "names": ["toolbox"], "layer": "layer-podman"}]`)
	n.write("storage/overlay-containers/volatile-containers.json", "["+entry("pause", "POD", 0)+","+entry("old", "main", 0)+","+entry("new", "main", 1)+"]")
	for _, id := range []string{"podman", "pause", "old"} {
		n.fill("storage/overlay/layer-"+id+"/diff/file", 2)
	}
	n.fill(n.overlay("storage/overlay/layer-new/merged", "storage/overlay/layer-new/diff")+"/file", 1)
	n.expect("shop/db-0 3: Layer/main=1 Layer/main@old=2(exited)")

	n.write("kernel/proc/1/mountinfo", fmt.Sprintf("9 1 0:999 / /merged rw - overlay overlay rw,upperdir=%s\n", n.path("storage/overlay/layer-old/diff")))
	n.emptyDir(dbUID, "")
	n.expect("shop/db-0 3: Layer/main=1 Layer/main@old=2")
}

func TestEachPartCountsAgainstItsOwnDisk(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	testenv.NewDisk(t, testenv.DiskOptions{Dir: n.path("log"), FSType: "xfs"})
	testenv.NewDisk(t, testenv.DiskOptions{Dir: n.path("runtime")})
	n.fill(n.emptyDir(dbUID, "scratch")+"/file", 30)
	n.fill(n.containerdContainer("first", mainContainer)+"/file", 20)
	n.fill(dbLogs+"/0.log", 10)
	report := n.expect("shop/db-0 60: EmptyDir/scratch=30 Layer/main=20 Logs/main=10")
	for _, part := range report.Pods[0].Parts {
		var stat unix.Stat_t
		var space unix.Statfs_t
		n.must(unix.Stat(part.Path, &stat))
		if want := stats.Device(stat.Dev).String(); part.DeviceNumber != want {
			t.Errorf("%s is said to be on %s, and is on %s", part.Kind, part.DeviceNumber, want)
		}
		n.await("the rest of its disk to be unowned", func(r api.Report) bool {
			n.must(unix.Statfs(part.Path, &space))
			return len(r.Usage.Filesystems) == 3 && slices.ContainsFunc(r.Usage.Filesystems, func(u api.FilesystemUsage) bool {
				rest := int64(space.Blocks-space.Bfree)*space.Frsize - *part.UsedBytes
				return u.DeviceNumber == part.DeviceNumber && u.UnownedBytes != nil && math.Abs(float64(*u.UnownedBytes-rest)) < mebibyte
			})
		})
	}
}

func TestDeletedFilesCountForTheirHolder(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	n.mkdir("log/pods/logging_shipper_" + otherUID)
	n.emptyDir(otherUID, "")
	scratch, root := n.emptyDir(dbUID, "scratch"), n.containerdContainer("first", mainContainer)
	rotated := n.fill(dbLogs+"/0.log.1", 5)
	n.expect("logging/shipper 0:", "shop/db-0 5: EmptyDir/scratch=0 Layer/main=0 Logs/main=5")

	n.inPod(otherUID, `exec 3<"$1"; rm "$1"; read stop`, rotated)
	// This one is held by both pods, and counts for the one that writes.
	shared := n.fill(scratch+"/shared", 0)
	n.inPod(otherUID, `exec 3<"$1"; touch "$1.held"; read stop`, shared)
	stop := n.inPod(dbUID, `until [ -e "$1/shared.held" ]; do sleep 0.1; done
		exec 3>"$1/shared" 4>&3 5>"$2/file"; rm "$1/shared" "$2/file"
		head -c 2M /dev/zero >&3; head -c 1M /dev/zero >&5; read stop`, scratch, root)
	n.expect("logging/shipper 5: DeletedOpen/disk=5", "shop/db-0 3: EmptyDir/scratch=0 Layer/main=0 Logs/main=0 DeletedOpen/disk=3")
	stop()
	n.expect("logging/shipper 7: DeletedOpen/disk=7", "shop/db-0 0: EmptyDir/scratch=0 Layer/main=0 Logs/main=0")
}

func growing(r api.Report, dir string, mebibytes int64) bool {
	return len(r.Usage.Filesystems) > 0 && slices.ContainsFunc(r.Usage.Filesystems[0].Growing, func(g api.Growth) bool {
		return g.Path == dir && g.Bytes/mebibyte == mebibytes
	})
}

func TestHostPathShowsForItsWriterAndIsInNoSum(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	shared := n.mkdir("srv/data")
	n.fill(shared+"/there before", 9)
	n.emptyDir(dbUID, "")
	n.declare(dbUID, corev1.PodSpec{
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "data"}}}},
		Volumes:    []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: shared}}}},
	})
	n.await("the disk to be followed", func(r api.Report) bool {
		return len(r.Usage.Filesystems) > 0 && r.Usage.Filesystems[0].UnownedBytes != nil
	})
	n.inPod(dbUID, `exec 3>"$1/pod's"; printf '%4194304s' x >&3; read stop`, shared)
	n.fill(shared+"/host's", 2)
	n.await("both writers' growth to be unowned", func(r api.Report) bool { return growing(r, shared, 6) })
	n.expect("shop/db-0 0: HostPath/data=4")
}

func TestHostsGrowthIsUnownedAndPlaced(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	n.mkdir(dbLogs)
	n.emptyDir(dbUID, "scratch")
	before := *n.await("the disk to be followed", func(r api.Report) bool {
		return len(r.Usage.Filesystems) > 0 && r.Usage.Filesystems[0].UnownedBytes != nil
	}).Usage.Filesystems[0].UnownedBytes
	n.fill("var/crash/core", 40)
	n.await("the growth to show", func(r api.Report) bool {
		u := r.Usage.Filesystems[0]
		return growing(r, n.path("var/crash"), 40) && (*u.UnownedBytes-before)/mebibyte == 40 && u.UnexplainedBytes == 0
	})
	n.expect("shop/db-0 0: EmptyDir/scratch=0 Logs/main=0")
}

func TestLimitsAndRatesReachTheReport(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	limited := func(name, size string) corev1.Container {
		return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse(size)}}}
	}
	n.declare(dbUID, corev1.PodSpec{
		Containers: []corev1.Container{limited("main", "1Gi"), limited("sidecar", "2Gi")},
		Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("400Mi"))},
		}}},
	})
	n.containerdContainer("first", mainContainer)
	scratch, files := n.emptyDir(dbUID, "scratch"), 0
	pod := n.await("a rate", func(r api.Report) bool {
		files++
		n.write(fmt.Sprint(scratch, "/", files), "x")
		return len(r.Pods) == 1 && len(r.Pods[0].Parts) == 2 && r.Pods[0].InodesPerSecond != nil && *r.Pods[0].InodesPerSecond > 0
	}).Pods[0]
	if got := [3]int64{*pod.LimitBytes, *pod.Parts[0].LimitBytes, *pod.Parts[1].LimitBytes}; got != [3]int64{3 << 30, 400 << 20, 1 << 30} {
		t.Errorf("the limits of the pod, the emptyDir and the container are %v", got)
	}
	if *pod.BytesPerSecond <= 0 || *pod.InodesPerSecond <= 0 {
		t.Errorf("the pod grows by %v bytes and %v inodes a second", *pod.BytesPerSecond, *pod.InodesPerSecond)
	}
	n.await("the growth to stop", func(r api.Report) bool { return *r.Pods[0].BytesPerSecond == 0 })
}

func TestAPodWithTooManyEmptyDirsHasThemSummed(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	for i := range podfolders.MaxEmptyDirs + 1 {
		n.emptyDir(dbUID, fmt.Sprint("d", i))
	}
	n.fill(n.emptyDir(dbUID, "d0")+"/f", 2)
	n.fill(n.emptyDir(dbUID, "d99")+"/f", 3)
	n.fill(n.emptyDir(otherUID, "own")+"/f", 1)
	r := n.expect("/"+dbUID+" 5: EmptyDir/*=5", "/"+otherUID+" 1: EmptyDir/own=1")
	if crowded, other := r.Pods[0].Parts[0], r.Pods[1].Parts[0]; crowded.State != api.PartLimited || other.State == api.PartLimited {
		t.Errorf("the parts are %+v and %+v", crowded, other)
	}
}

func TestAPodOwnsTheRestOfItsFolder(t *testing.T) {
	n := newNode(t)
	if n == nil {
		return
	}
	n.mkdir(dbLogs)
	n.fill(n.emptyDir(dbUID, "scratch")+"/file", 1)
	n.expect("shop/db-0 1: EmptyDir/scratch=1 Logs/main=0")
	n.fill("kubelet/pods/"+dbUID+"/containers/main/termination-log", 3)
	n.fill("kubelet/pods/"+dbUID+"/volumes/kubernetes.io~configmap/settings/file", 1)
	n.expect("shop/db-0 5: EmptyDir/scratch=1 Logs/main=0 Other/configMaps=1 Other/pod=3")
}
