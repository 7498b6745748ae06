package evidence

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// ArrivalTarget is a volume that a pod waits for.
type ArrivalTarget struct {
	Phase api.Phase
	// Name is the one under which the kubelet files the volume: its PersistentVolume's, or else its name in the pod.
	// It is empty if the target is no single volume, but the rest of the pod's mounts (see arrival_other.go in package volumes).
	Name, Driver, Handle, PodUID string
	// IsInline is true if the volume has no claim. Other pods' volumes can then have the same Name.
	IsInline bool
	// DevicePath is where the VolumeAttachment says that the disk is, if it does.
	DevicePath string
	// Published is the volume's mount in the pod's folder. It is zero until there is one.
	Published stats.Mount
	// Group is the pod's fsGroup, or nil. The kubelet cannot have applied it before PodStarted.
	Group      *int64
	PodStarted time.Time
}

// ExamineArrivals looks on the node for why each target has not arrived. It scans no process's files.
func (x *Examiner) ExamineArrivals(ctx context.Context, node source.Facts, targets []ArrivalTarget) []causes.ArrivalOnNode {
	described, _, _ := x.describeKubelet(ctx, node.Kubelet)
	log := sync.OnceValue(func() kubeletLog { return x.readKubeletLog(ctx, node) })
	tools := sync.OnceValue(x.diskTools)
	found := make([]causes.ArrivalOnNode, len(targets))
	for i, t := range targets {
		f := &found[i]
		f.Kubelet = described
		// A volume that is mounted in the pod's folder already, and is not being resized, can only be waiting for its fsGroup.
		if t.Published.ID != 0 && t.Phase != api.PhaseResize {
			// A change that has failed halfway leaves the same files as one that is under way, and waiting does not mend it.
			if f.Ownership = x.ownership(node, t); f.Ownership != nil && strings.Contains(log().lastMountError(t), "applyFSGroup failed") {
				f.Ownership = nil
			}
			continue
		}
		if kubelet.IsCSI(t.Driver) {
			f.NoDriver, f.Gaps = x.missingDriver(ctx, node.Kubelet.Root, t.Driver)
		}
		if t.Phase == api.PhaseAttach {
			continue
		}
		f.Kubelet.LastError = log().lastMountError(t)
		if log().err != nil {
			f.Gaps = append(f.Gaps, causes.Gap{Reason: fmt.Sprintf("The kubelet's log was not read: %v.", log().err)})
		}
		if t.Handle != "" {
			f.Disk, f.NoDevicePath = x.findDisk(t)
			f.Tools = describeTools(tools(), f.Disk)
		}
	}
	return found
}

// findDisk returns the disk whose serial number or other label (unclaimed.go) is the volume's handle, or else the one
// at the path that its VolumeAttachment gives. noDevicePath is true if that gives a path, and no disk is there.
func (x *Examiner) findDisk(t ArrivalTarget) (disk string, noDevicePath bool) {
	disks, _ := os.ReadDir(x.kernel.Sys("block"))
	for _, entry := range disks {
		if slices.ContainsFunc(x.labels(entry.Name()), func(label string) bool { return IsLabelOf(label, t.Handle) }) {
			return entry.Name(), false
		}
	}
	if !strings.HasPrefix(t.DevicePath, "/dev/") {
		return "", false
	}
	device, _ := x.host.Resolve(t.DevicePath)
	if x.disks.Attribute(path.Base(device), "dev") == "" {
		return "", true
	}
	return path.Base(device), false
}

// DiskBytes returns the size of a block device, or 0 if that is not known.
func (x *Examiner) DiskBytes(disk string) int64 {
	const sectorBytes = 512
	sectors, _ := strconv.ParseInt(x.disks.Attribute(disk, "size"), 10, 64)
	return sectors * sectorBytes
}

// diskTool is a running program that makes, checks or grows a filesystem.
type diskTool struct {
	description string
	// disks are the kernel's names of the devices among its arguments.
	disks []string
}

var diskToolName = regexp.MustCompile(`^(mkfs|mke2fs|fsck|e2fsck|xfs_repair|resize2fs|xfs_growfs)\b`)

func (x *Examiner) diskTools() (tools []diskTool) {
	proc, err := procfs.NewFS(x.kernel.Proc(""))
	if err != nil {
		return nil
	}
	all, _ := proc.AllProcs()
	for _, p := range all {
		if name, _ := p.Comm(); !diskToolName.MatchString(name) {
			continue
		}
		process, runs := x.scanner.Describe(p.PID)
		arguments, _ := p.CmdLine()
		tool := diskTool{description: fmt.Sprintf("%s (PID %d) has been running for %s", process.Command, p.PID, text.Duration(time.Since(process.Started)))}
		for _, argument := range arguments {
			if strings.HasPrefix(argument, "/dev/") {
				device, _ := x.host.Resolve(argument)
				tool.disks = append(tool.disks, path.Base(device))
			}
		}
		if runs && len(tool.disks) > 0 {
			tools = append(tools, tool)
		}
	}
	return tools
}

// describeTools says which of the tools work on a disk. If the disk is not known, any may.
func describeTools(tools []diskTool, disk string) (sentences []string) {
	for _, tool := range tools {
		if slices.Contains(tool.disks, disk) {
			sentences = append(sentences, fmt.Sprintf("%s on its disk %s.", tool.description, disk))
		} else if disk == "" {
			sentences = append(sentences, fmt.Sprintf("%s on %s, which may be its disk.", tool.description, tool.disks[0]))
		}
	}
	return sentences
}
