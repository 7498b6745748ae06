//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// TestWhoseBytes has the owners that are easily taken for something else. Its parts share a node, and run in turn.
func TestWhoseBytes(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	t.Run("a claim that is a folder", func(t *testing.T) { testAClaimThatIsAFolder(t, l.For(t)) })
	t.Run("deleted files", func(t *testing.T) { testDeletedFiles(t, l.For(t)) })
	t.Run("names that are not UTF-8", func(t *testing.T) { testNamesThatAreNotUTF8(t, l.For(t)) })
	t.Run("a pull", func(t *testing.T) { testAPull(t, l.For(t)) })
	t.Run("the runtime's state", func(t *testing.T) { testTheRuntimesState(t, l.For(t)) })
}

func testAClaimThatIsAFolder(t *testing.T, l *lab.Lab) {
	fill(l, "/var/log/volumes/small/file", 53)
	l.BindFolder("small", corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/var/log/volumes/small"}})
	l.StartPod("user", "", lab.WithClaim("small"))
	l.Eventually("the claim's own size", func() error {
		metrics := l.Scrape()
		used, _ := metrics.Sum("plimsoll_volume_used_bytes", "persistentvolumeclaim", "small")
		if int(used)>>20 != 53 {
			return fmt.Errorf("it has %v bytes", used)
		}
		return metrics.Want(1<<30, "plimsoll_volume_size_bytes", "persistentvolumeclaim", "small")
	})
	if answer := l.Plugin("claims", "-n", l.Namespace); !strings.Contains(answer.Stdout, text.Bytes(1<<30)) {
		t.Errorf("claims gave %s", answer)
	}
}

func contentsOf(t *testing.T, l *lab.Lab, name string) (contents api.Contents) {
	answer := l.Plimsoll("du", "-o", "json", name)
	if err := json.Unmarshal([]byte(answer.Stdout), &contents); err != nil {
		t.Fatalf("%v: %s", err, answer)
	}
	return contents
}

func testDeletedFiles(t *testing.T, l *lab.Lab) {
	volume := l.Driver().NewVolume("held", lab.VolumeOptions{Size: 128 << 20})
	hold := func(descriptor int, file string) string {
		return fmt.Sprintf("exec %d>%s; dd if=/dev/zero bs=1M count=30 >&%[1]d; rm %[2]s; ", descriptor, file)
	}
	pod := l.StartPod("holder", hold(3, "/held/old.log")+hold(4, "/data/older.log")+"sleep 999999", volume.Use, lab.WithEmptyDir("data"))
	for name, file := range map[string]string{"held": "/old.log", "holder": "/older.log"} {
		l.Eventually("du of "+name+" to list "+file, func() error {
			deleted := contentsOf(t, l, l.Namespace+"/"+name).Deleted
			if len(deleted) != 1 || deleted[0].UsedBytes>>20 != 30 || !strings.HasSuffix(deleted[0].HostPath, file) || deleted[0].Pod != l.Namespace+"/"+pod.Name {
				return fmt.Errorf("it lists %+v", deleted)
			}
			return nil
		})
	}
	if answer := l.Plimsoll("du", l.Namespace+"/held"); !strings.Contains(answer.Stdout, "df has 30") || !strings.Contains(answer.Stdout, "restarted") {
		t.Errorf("du gave %s", answer)
	}
}

func testNamesThatAreNotUTF8(t *testing.T, l *lab.Lab) {
	fill(l, "/var/log/caf\xe9/file", 11)
	fill(l, "/var/log/caf\xe8/file", 17)
	want := []expected{{kind: api.OwnerFolder, name: `/var/log/caf\xe9`, mebibytes: 11, stays: true}, {kind: api.OwnerFolder, name: `/var/log/caf\xe8`, mebibytes: 17, stays: true}}
	l.WaitReport("both folders", ledgerHas(want...))
	// The screens double a backslash, and a shell may halve it again.
	for name, mebibytes := range map[string]int64{`/var/log/caf\xe9`: 11, `/var/log/caf\\xe8`: 17} {
		if got := contentsOf(t, l, name); got.WalkedBytes>>20 != mebibytes {
			t.Errorf("du of %s found %+v", name, got)
		}
	}
}

func testAPull(t *testing.T, l *lab.Lab) {
	image := l.PublishStalling("shop/big", 20, 60)
	pod := l.Create(l.NewPod("waiter", "", lab.WithPull(image)))
	// The first layer is there packed and unpacked, beside half of the second.
	pull := expected{kind: api.OwnerPulls, name: image, mebibytes: 70, stays: true}
	if got, _ := pull.in(l.WaitReport("the pull", ledgerHas(pull))); !slices.Equal(got.Pods, []string{l.Namespace + "/" + pod.Name}) || got.Command != "" {
		t.Errorf("the pull is %+v", got)
	}

	// The pod's image is changed, so that the kubelet does not try again.
	l.Kubectl("set", "image", "-n", l.Namespace, "pod/"+pod.Name, lab.ContainerName+"="+lab.Image)
	l.Service("containerd").Kill()
	l.Service("containerd").Start()
	pull.name, pull.stays = "127.0.0.1/shop/big", false
	broken, _ := pull.in(l.WaitReport("the broken pull", ledgerHas(pull)))
	before := usedOnNodeDisk(t, l)
	l.Sh(broken.Command)
	if freed := before - usedOnNodeDisk(t, l); !strings.Contains(broken.Detail, "cut off") || freed < *broken.ReclaimableBytes-2<<20 {
		t.Errorf("%d bytes were freed of %+v", freed, broken)
	}
}

func testTheRuntimesState(t *testing.T, l *lab.Lab) {
	// The lab keeps etcd's files there too, so some room must be left.
	l.Sh(`used=$(df -m --output=used /run | tail -n 1); mount -o remount,size=$((used + 400))M /run
		fallocate -l $(($(df -m --output=avail /run | tail -n 1) - 15))M /run/log.json`)
	defer l.Sh("rm /run/log.json")
	if c := l.WaitCondition(api.FilesystemNearlyFull, api.StatusTrue); !strings.HasPrefix(c.Message, "the runtime's state (/run)") {
		t.Errorf("the condition is %+v", c)
	}
	if r := l.Report(); len(r.Disks) != 1 || len(r.Eviction.Victims) > 0 {
		t.Errorf("there are %d ledgers, and the decision %+v", len(r.Disks), r.Eviction)
	}
}
