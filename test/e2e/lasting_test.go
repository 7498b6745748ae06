//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

func TestAFullClaimAndItsHistoryOutliveTheAgentAndItsFolder(t *testing.T) {
	l := lab.Separate(t, lab.Options{NoAgent: true})
	var uses []lab.PodOption
	for _, claim := range []string{"bytes", "inodes", "cache"} {
		uses = append(uses, l.Driver().NewVolume(claim, lab.VolumeOptions{Size: 8 << 20}).Use)
	}
	l.Kubectl("annotate", "pvc", "cache", "plimsoll.io/full-by-design=true")
	l.InPod(l.StartPod("db", "", uses...), `exec 2>/dev/null; cat /dev/zero >/bytes/f || cat /dev/zero >/cache/f || cd /inodes; seq 9000 | xargs touch || true`)
	bothWarn := func(r api.Report) error {
		var full []string
		for _, v := range r.Volumes {
			if slices.ContainsFunc(v.Warnings, func(w api.Warning) bool { return w.Reason == api.WarningFull }) {
				full = append(full, v.Claim)
			}
		}
		if slices.Sort(full); !slices.Equal(full, []string{"bytes", "inodes"}) {
			return fmt.Errorf("%q do", full)
		}
		return nil
	}
	l.Deploy()
	l.WaitReport("the claims that filled before the agent came to warn", bothWarn)
	l.RestartAgent()
	l.WaitReport("them to warn after a restart", bothWarn)
	l.WaitWarning("PersistentVolumeClaim", "inodes", "inodes free")
	desk{l}.hears(t, "history "+l.NodeName, "/bytes")

	// On a real node the folder is a plain one. The lab's is a mount, which must go before it can be removed.
	disk := l.Report().Disks[0].Mountpoint
	l.Sh(`umount /var/lib/plimsoll; rm -r "$1/var/lib/plimsoll"`, disk)
	l.Eventually("the history to be back", func() error {
		r := l.Plimsoll("history", "--run-dir=/absent", "--state-dir="+disk+"/var/lib/plimsoll")
		if !strings.Contains(r.Stdout, "/bytes") || strings.Contains(r.Stdout, "Not all") {
			return errors.New(r.String())
		}
		return nil
	})

	l.Sh(`printf damage | dd of="$1/var/lib/plimsoll/history" bs=1 seek=40 conv=notrunc; mount --bind "$1/var/lib/plimsoll" /var/lib/plimsoll`, disk)
	l.RestartAgent()
	desk{l}.hears(t, "history "+l.NodeName, "Not all of the history could be read", "/bytes")
}

func TestGarbageIsRoomOnlyWhereTheKubeletCleansUpInTime(t *testing.T) {
	for config, want := range map[string]api.ConditionStatus{"": api.StatusFalse, "imageGCHighThresholdPercent: 100": api.StatusTrue} {
		t.Run(string(want), func(t *testing.T) {
			l := lab.Separate(t, lab.Options{Disk: "1G", Kubelet: config, NoAgent: true})
			l.NewImage("lab.local/cached:1", lab.ImageOptions{Layers: []string{l.NewLayer(50)}})
			l.LoadAgentImage()
			// With the agent's history, this leaves the disk 3% above the line. The image is another 10%.
			l.Sh(`set -- $(stat -f -c '%a %b %S' /var/log); fallocate -l $((($1 - $2 * 20 / 100) * $3)) /var/log/filler`)
			l.Deploy()
			l.WaitReport("the image to be listed", ledgerHas(expected{kind: api.OwnerImagesUnused, name: "lab.local/cached:1", mebibytes: 100}))
			l.WaitCondition(api.FilesystemNearlyFull, want)
			for end := time.Now().Add(20 * time.Second); time.Now().Before(end); time.Sleep(time.Second) {
				if c := l.Condition(api.FilesystemNearlyFull); string(c.Status) != string(want) {
					t.Fatalf("it has become %+v", c)
				}
			}
		})
	}
}
