package evidence

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats"
)

// examinerOf returns an Examiner of a machine that has no processes, and only the given files.
func examinerOf(t *testing.T, files map[string]string) *Examiner {
	tree := map[string]string{"proc/swaps": ""}
	maps.Copy(tree, files)
	root := testenv.WriteTree(t, tree)
	return NewExaminer(stats.Host{Root: root}, linux.Kernel{Root: root})
}

// These cases need a kernel with NFS, device-mapper or disks that can be pulled. They run on written
// trees of /proc and /sys instead.
func TestCausesOnWrittenTrees(t *testing.T) {
	const (
		point     = "/k/pods/a/volumes/kubernetes.io~x/pv"
		disk      = "4000:0 / " + point + " rw - ext4 /dev/sdz rw"
		nfs       = "0:4000 /export " + point + " rw - nfs4 10.0.0.9:/export rw,hard,addr=10.0.0.9"
		smb       = "0:4000 /share " + point + " rw - cifs //10.0.0.9/share rw,addr=10.0.0.9"
		forced    = "for force in -f -f -f -f -f -fl; do sleep 0.2; umount --no-canonicalize --internal-only $force '" + point + "' && break; done"
		tcpHeader = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode\n"
	)
	tcp := func(state string) string {
		return tcpHeader + "0: 0100000A:02FF 0900000A:0801 " + state + " 00000000:00000000 01:00000100 00000003 0 0 0 2 0 100 0 0 1 7\n"
	}
	for name, c := range map[string]struct {
		mounts  string
		files   map[string]string
		sampled api.FilesystemState
		fault   api.FaultKind
		staged  bool
		cause   api.Cause
		command string
	}{
		"a server that takes no connection": {
			mounts: nfs, files: map[string]string{"proc/1/net/tcp": tcp("02")},
			cause: api.CauseServerUnreachable, command: forced,
		},
		"a server that acknowledges nothing": {
			mounts: nfs, files: map[string]string{"proc/1/net/tcp": strings.Replace(tcp("01"), "00000000:", "000000A0:", 1)},
			cause: api.CauseServerUnreachable, command: forced,
		},
		"a probe that does not return": {
			mounts: nfs, files: map[string]string{"proc/1/net/tcp": tcp("01")}, sampled: api.StateHung,
			cause: api.CauseServerUnreachable, command: forced,
		},
		"a healthy server, and others on its superblock": {
			mounts: nfs + "\n0:4000 /export /k/pods/b/volumes/kubernetes.io~x/other rw - nfs4 10.0.0.9:/export rw\n0:4000 /export /mnt rw - nfs4 10.0.0.9:/export rw",
			files:  map[string]string{"proc/1/net/tcp": tcp("01")}, cause: api.CauseUnknown,
		},
		"an SMB server that is gone": {
			mounts: smb, files: map[string]string{"proc/1/net/tcp": tcp("02")},
			cause: api.CauseServerUnreachable, command: forced,
		},
		"a Ceph cluster that is gone": {
			mounts: "0:4000 / " + point + " rw - ceph 10.0.0.9:6789:/volume rw,name=csi", sampled: api.StateHung,
			cause: api.CauseServerUnreachable, command: forced,
		},
		"others on an SMB superblock, while it is unstaged": {
			mounts: smb + "\n0:4000 /share /k/plugins/other/globalmount rw - cifs //10.0.0.9/share rw", staged: true,
			files: map[string]string{"proc/1/net/tcp": tcp("01")}, cause: api.CauseUnknown,
		},
		"another volume in another folder of its disk": {
			mounts: "4000:0 /a " + point + " rw - ext4 /dev/sdz rw\n4000:0 /b /k/pods/b/volumes/kubernetes.io~x/other rw - ext4 /dev/sdz rw",
			files:  map[string]string{"sys/class/block/sdz/dev": "4000:0"}, cause: api.CauseUnknown,
		},
		"a disk that was pulled": {
			mounts: disk, files: map[string]string{"sys/class/block/sda/dev": "8:0"},
			cause: api.CauseDeviceGone, command: "umount --no-canonicalize '" + point + "'",
		},
		"a disk that is offline": {
			mounts: disk, files: map[string]string{"sys/class/block/sdz/dev": "4000:0", "sys/class/block/sdz/device/state": "transport-offline"},
			cause: api.CauseDeviceGone, command: "umount --no-canonicalize '" + point + "'",
		},
		"a partition that completes nothing": {
			mounts: "4000:1 / " + point + " rw - ext4 /dev/sdz1 rw", cause: api.CauseIOStalled,
			files: map[string]string{"sys/class/block/sdz1/dev": "4000:1", "sys/class/block/sdz1/stat": "1 2 3 4 5 6 7 8 9 10 11\n"},
		},
		"a FUSE mount whose probe found no daemon": {
			mounts: "0:4000 / " + point + " rw - virtiofs share rw", fault: api.FaultDisconnected,
			cause: api.CauseFuseDead, command: "umount --no-canonicalize --lazy '" + point + "'",
		},
		"a filesystem whose probe found it shut down": {
			mounts: disk, files: map[string]string{"sys/class/block/sdz/dev": "4000:0"}, fault: api.FaultShutDown,
			cause: api.CauseDeviceGone, command: "umount --no-canonicalize '" + point + "'",
		},
		"LVM on LUKS on a raw volume": {
			mounts: "0:4001 /sdz " + point + " rw - devtmpfs udev rw\n253:1 / /srv rw - xfs /dev/mapper/vg-lv rw",
			files: map[string]string{
				"sys/class/block/sdz/dev": "4000:0", "sys/class/block/sdz/sdz1/holders/dm-0": "",
				"sys/class/block/dm-0/dm/name": "secret", "sys/class/block/dm-0/dm/uuid": "CRYPT-LUKS2-1", "sys/class/block/dm-0/holders/dm-1": "",
				"sys/class/block/dm-1/dm/name": "vg-lv", "sys/class/block/dm-1/dev": "253:1",
			},
			cause: api.CauseDeviceHeld, command: "umount --no-canonicalize /srv && dmsetup remove vg-lv && cryptsetup close secret",
		},
		"swap and a thin pool on a raw volume": {
			mounts: "0:4001 /sdz " + point + " rw - devtmpfs udev rw",
			files: map[string]string{
				"sys/class/block/sdz/dev": "4000:0", "sys/class/block/sdz/holders/dm-0": "", "sys/class/block/sdz/holders/dm-1": "",
				"sys/class/block/dm-0/dm/name": "meta", "sys/class/block/dm-0/holders/dm-2": "",
				"sys/class/block/dm-1/dm/name": "data", "sys/class/block/dm-1/holders/dm-2": "",
				"sys/class/block/dm-2/dm/name": "pool", "proc/swaps": "Filename Type\n/dev/dm-2 partition 100 0 -2\n",
			},
			cause: api.CauseDeviceHeld, command: "swapoff /dev/dm-2 && dmsetup remove pool && dmsetup remove meta && dmsetup remove data",
		},
		"a raw volume that the host has mounted": {
			mounts: "0:4001 /sdz " + point + " rw - devtmpfs udev rw\n4000:0 / /srv rw - ext4 /dev/sdz rw",
			files:  map[string]string{"sys/class/block/sdz/dev": "4000:0"},
			cause:  api.CauseDeviceHeld, command: "umount --no-canonicalize /srv",
		},
		"a swap file": {
			mounts: disk, files: map[string]string{"sys/class/block/sdz/dev": "4000:0", "proc/swaps": "Filename Type\n" + point + "/swap    file 100 0 -2\n"},
			cause: api.CauseDeviceHeld, command: "swapoff '" + point + "/swap'",
		},
	} {
		t.Run(name, func(t *testing.T) {
			mountinfo := []byte("1 0 4001:0 / / rw - ext4 /dev/sda rw\n")
			for i, line := range strings.Split(c.mounts, "\n") {
				mountinfo = fmt.Appendf(mountinfo, "%d 1 %s\n", 1<<30+i, line)
			}
			table := stats.NewTable(stats.ParseMounts(mountinfo), time.Time{})
			own, x := table.Mounts[1], examinerOf(t, c.files)
			node := source.Facts{Mounts: table, Cluster: &kube.View{}, Filesystems: []api.Filesystem{{DeviceNumber: own.Device.String(), State: c.sampled, FaultKind: c.fault}}}
			node.Kubelet.Root = "/k"
			target := Target{Storage: x.Identify(own, own.FSType == "devtmpfs"), Phase: api.PhaseUnpublish, Overdue: true}
			target.Exclusive = target.Storage.Whole()
			target.Volume.Publications = []kubelet.Publication{{Place: kubelet.Place{Path: point, Mounts: []stats.Mount{own}}}}
			if c.staged {
				target.Phase, target.Volume = api.PhaseUnstage, kubelet.Volume{Staging: target.Volume.Publications[0].Place}
			}

			found := causes.Decide(x.Examine(t.Context(), node, []Target{target})[0]).Findings
			if len(found) != 1 || found[0].Cause != c.cause || found[0].Command != c.command {
				t.Errorf("found %+v; want only %s, with %q", found, c.cause, c.command)
			}
		})
	}
}

func TestSwapsThatCannotBeReadAreNotRuledOut(t *testing.T) {
	for swaps, want := range map[string]bool{"Filename Type\n": true, "Filename Type\nnonsense\n": false} {
		node := source.Facts{Mounts: stats.NewTable(nil, time.Time{}), Cluster: &kube.View{}}
		target := Target{Unmanaged: true, Phase: api.PhaseUnpublish, Overdue: true}
		verdict := causes.Decide(examinerOf(t, map[string]string{"proc/swaps": swaps}).Examine(t.Context(), node, []Target{target})[0])
		if slices.Contains(verdict.RuledOut, api.CauseDeviceHeld) != want {
			t.Errorf("with the swaps %q, the verdict is %+v", swaps, verdict)
		}
	}
}

func TestLastError(t *testing.T) {
	const (
		failed    = `E0101 10:00:00.1 7 nestedpendingoperations.go:348] Operation for "{volumeName:kubernetes.io/csi/d^h1 podName: nodeName:}" failed. Error: UnmountDevice failed for volume "pv" (UniqueName: "kubernetes.io/csi/d^h1") on node "n" : busy`
		started   = `I0101 10:00:01.1 7 reconciler_common.go:1] "operationExecutor.UnmountDevice started for volume \"pv\" (UniqueName: \"kubernetes.io/csi/d^h1\")"`
		succeeded = `I0101 10:00:02.1 7 operation_generator.go:1] UnmountDevice succeeded for volume "pv" (UniqueName: "kubernetes.io/csi/d^h1") on node "n"`
	)
	want := `UnmountDevice failed for volume "pv" (UniqueName: "kubernetes.io/csi/d^h1") on node "n" : busy`
	for name, c := range map[string]struct {
		lines []string
		want  string
	}{
		"while it is tried again": {[]string{failed, started}, want},
		"with a program's output": {[]string{failed, "Output: as unit a", "umount: no such export", "", started}, want + "; Output: as unit a; umount: no such export"},
		"once it has worked":      {[]string{failed, succeeded}, ""},
		"of a longer handle":      {[]string{strings.ReplaceAll(failed, "h1", "h12")}, ""},
		"of a mount":              {[]string{strings.ReplaceAll(failed, "UnmountDevice", "MountVolume.MountDevice")}, ""},
	} {
		if got := (kubeletLog{lines: entriesOf(strings.Join(c.lines, "\n"))}).lastError(kubelet.Volume{PV: "pv", Driver: "d", Handle: "h1"}, nil); got != c.want {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}

func TestLastErrorOfAnInTreeDisk(t *testing.T) {
	const (
		dir    = "/k/pods/a/volumes/kubernetes.io~iscsi/pv"
		failed = `E0101 10:00:00.1 7 nestedpendingoperations.go:348] Error: UnmountVolume.TearDown failed for volume "data" : unmount failed: exit status 32
Unmounting arguments: ` + dir + "\nOutput: umount: " + dir + ": target is busy.\n"
		succeeded = `I0101 10:00:02.1 7 operation_generator.go:1] UnmountVolume.TearDown succeeded for volume "x" pod "a" (UID: "a"). InnerVolumeSpecName "pv".`
	)
	v := kubelet.Volume{PV: "pv", Driver: "kubernetes.io/iscsi", Publications: []kubelet.Publication{{Place: kubelet.Place{Path: dir}, PodUID: "a"}}}
	node := source.Facts{Mounts: stats.NewTable(nil, time.Time{})}
	for log, want := range map[string]bool{failed: true, failed + succeeded: false, strings.ReplaceAll(failed, "/pv", "/pv2"): false} {
		got := examinerOf(t, map[string]string{"var/log/kubelet.log": log}).readKubeletLog(t.Context(), node).lastError(v, nil)
		if strings.HasSuffix(got, "target is busy.") != want {
			t.Errorf("the log %q gives %q", log, got)
		}
	}
}

func TestAKeptErrorDoesNotKeepItsLog(t *testing.T) {
	const reads = 50
	log := strings.Repeat(strings.Repeat("x", 999)+"\n", 1000) + `Error: MountVolume.MountDevice failed for volume "pv" (UniqueName: "d^h")`
	x, node := examinerOf(t, map[string]string{"var/log/kubelet.log": log}), source.Facts{Mounts: stats.NewTable(nil, time.Time{})}
	before := testenv.LiveHeap()
	var kept []string
	for range reads {
		kept = append(kept, x.readKubeletLog(t.Context(), node).lastFailure([]string{"d^h"}, arrivalStep, nil))
	}
	if grown := testenv.LiveHeap() - before; grown > reads*len(log)/10 || kept[0] == "" {
		t.Errorf("%d errors like %q take %d bytes", reads, kept[0], grown)
	}
	runtime.KeepAlive(kept)
}

func TestXFSIsDownFromAShutdownUntilTheNextMount(t *testing.T) {
	var log []string
	for _, step := range []struct {
		message string
		want    bool
	}{
		{"Mounting V5 Filesystem", false},
		{"Filesystem has been shut down due to log error (0x2).", true},
		{"Unmounting Filesystem", true},
		{"Mounting V5 Filesystem", false},
		{"Metadata I/O Error (0x1) detected. Shutting down filesystem.", true},
	} {
		log = append(log, step.message)
		if xfsDown(log) != step.want {
			t.Errorf("after %q it is not %v", log, step.want)
		}
	}
}
