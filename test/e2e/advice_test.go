//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func withHostPath(volume, dir string) lab.PodOption {
	return lab.WithVolume(volume, corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectoryOrCreate)}})
}

// test/advice has this as a property of generated nodes. Here the pods are real, and the agent is in its container.
func TestLiveDataThatAMountHidesKeepsItsOwnerAndGetsNoCommand(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	l.Run("mkdir", "-p", "/var/log/disks/claimed", "/var/log/looped")
	l.BindFolder("claimed", corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/var/log/disks/claimed"}})
	db := l.StartPod("db", "", withHostPath("covered", "/var/log/covered"), withHostPath("beneath", "/var/log/parent/beneath"), lab.Volume{Claim: "claimed"}.Use)
	l.InPod(db, `for dir in covered beneath claimed; do head -c 12582912 /dev/zero >/$dir/table; done`)
	l.Sh(`for dir in covered parent disks; do mount -t tmpfs disk /var/log/$dir; done`)
	l.Sh(`cd /var/log/looped; fallocate -l 14M its-own.img; mkfs.ext4 -q -E nodiscard its-own.img; cd /; mount -o loop /var/log/looped/its-own.img /var/log/looped`)
	l.Sh(`mkdir /run/snapshot; ctr snapshots prepare labelled; eval "$(ctr snapshots mounts /run/snapshot labelled)"; head -c 16M /dev/zero >/run/snapshot/file`)
	// By the time that this is offered, the rest has been judged.
	fill(l, "/var/log/dead/file", 10)
	l.Run("mount", "-t", "tmpfs", "disk", "/var/log/dead")

	dead := expected{kind: api.OwnerOrphans, name: "/var/log/dead", mebibytes: 10}
	live := []expected{
		{kind: api.OwnerHostPath, name: "/var/log/covered", mebibytes: 12, stays: true},
		{kind: api.OwnerHostPath, name: "/var/log/parent/beneath", mebibytes: 12, stays: true},
		{kind: api.OwnerClaim, name: l.Namespace + "/claimed", mebibytes: 12, stays: true},
		{kind: api.OwnerFolder, name: "/var/log/looped", mebibytes: 14, stays: true},
		{kind: api.OwnerFolder, name: "labelled", mebibytes: 16, stays: true},
	}
	report := l.WaitReport("each owner to be named", ledgerHas(append(live, dead)...))
	t.Log(l.Plugin("du", "node/"+l.NodeName))
	for _, e := range live {
		if o, _ := e.in(report); o.Command != "" || e.kind == api.OwnerFolder && !strings.Contains(o.Detail, "it is in use") {
			t.Errorf("%s: %q; %s", o.Name, o.Command, o.Detail)
		}
	}
	for _, o := range report.Disks[0].Owners {
		l.Run("bash", "-c", o.ListCommand)
		if o.Kind == api.OwnerOrphans {
			checkRemoval(t, l, o, nil)
		}
	}
	l.InPod(db, `test -s /covered/table -a -s /beneath/table -a -s /claimed/table`)
	l.Sh(`test -s /run/snapshot/file; ! grep -q deleted /sys/block/$(findmnt -no SOURCE /var/log/looped | cut -d/ -f3)/loop/backing_file`)
}

// pullImage has the kubelet pull an image of some size from a registry on the node's loopback, and leaves it unused.
func pullImage(t *testing.T, l *lab.Lab, mebibytes int) (reference string) {
	reference = strings.TrimPrefix(l.Serve(registry.New(registry.Logger(log.New(io.Discard, "", 0)))), "http://") + "/pulled:1"
	l.NewImage("lab.local/source:1", lab.ImageOptions{Layers: []string{l.NewLayer(mebibytes)}, Namespace: "source"})
	file := l.TempDir() + "/image.tar"
	l.Sh(`ctr --namespace source images export "$1" lab.local/source:1; ctr --namespace source images rm --sync $(ctr --namespace source images ls -q)`, file)
	image, err := tarball.ImageFromPath(l.Path(file), nil)
	testenv.Must(t, err)
	tag, err := name.NewTag(reference)
	testenv.Must(t, err)
	testenv.Must(t, remote.Write(tag, image, remote.WithTransport(l.HTTP().Transport)))
	pod := l.StartPod("puller", "", lab.WithImage(reference), func(pod *corev1.Pod) { pod.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways })
	l.Delete(pod)
	l.WaitGone(pod)
	return reference
}

func TestReclaimSparesWhatOptedOutAndTakesALoadedImageLast(t *testing.T) {
	l := lab.Separate(t, lab.Options{NoAgent: true, Kubelet: "evictionHard: {nodefs.available: 3%}\nimageMinimumGCAge: 1s\nimageGCHighThresholdPercent: 100"})
	elsewhere := l.InNewNamespace(t)
	pulled, loaded := pullImage(t, l, 20), "lab.local/loaded:1"
	l.NewImage(loaded, lab.ImageOptions{Layers: []string{l.NewLayer(80)}})
	failedJob := func(l *lab.Lab, name string, annotations map[string]string) {
		pod := l.NewPod(name, "")
		pod.Annotations, pod.Spec.RestartPolicy = annotations, corev1.RestartPolicyNever
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "head -c 8388608 /dev/zero >/tmp/core; echo the reason; exit 1"}
		l.Create(pod)
	}
	failedJob(l, "plain", nil)
	failedJob(l, "annotated", map[string]string{"plimsoll.io/do-not-evict": "true"})
	failedJob(elsewhere, "outside", nil)
	l.Deploy("--eviction=enforce", "--reclaim", "--eviction-hard=nodefs.available<30%", "--eviction-namespaces="+l.Namespace)
	dead := func(l *lab.Lab, pod string) expected {
		return expected{kind: api.OwnerDeadContainers, name: l.Namespace + "/" + pod, mebibytes: 8, stays: true}
	}
	images := []expected{
		{kind: api.OwnerImagesUnused, name: pulled, mebibytes: 41}, {kind: api.OwnerImagesUnused, name: loaded, mebibytes: 160},
	}
	report := l.WaitReport("the garbage to be listed", ledgerHas(append(images, dead(l, "plain"), dead(l, "annotated"), dead(elsewhere, "outside"))...))
	for _, image := range images {
		if o, _ := image.in(report); o.MayNotComeBack != (image.name == loaded) || strings.Contains(o.Detail, "may not come back") != o.MayNotComeBack {
			t.Errorf("the ledger says of an image: %+v", o)
		}
	}

	// Only with the loaded image gone is the disk clear of the line.
	l.Sh(`set -- $(stat -f -c '%a %b %S' /var/log); fallocate -l $((($1 - $2 * 30 / 100) * $3 + 100 * 1048576)) /var/log/filler`)
	l.Eventually("the loaded image to go", func() error {
		if strings.Contains(l.Run("ctr", "images", "ls", "-q"), loaded) {
			return errors.New("it is there")
		}
		return nil
	})
	l.Eventually("the log to have the removals in order", func() error {
		agentLog := l.AgentLog()
		last := strings.Index(agentLog, "name="+loaded)
		if before := agentLog[:max(last, 0)]; !strings.Contains(before, "name="+pulled) || !strings.Contains(before, "/plain/main") {
			return fmt.Errorf("it is:\n%s", agentLog)
		}
		return nil
	})
	for spared, pod := range map[*lab.Lab]string{l: "annotated", elsewhere: "outside"} {
		if logs := spared.Kubectl("logs", pod); logs != "the reason" {
			t.Errorf("the log of %s is %q", pod, logs)
		}
	}
}
