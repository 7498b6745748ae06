package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// The causes in this file are things that still use the volume: processes, devices and other mounts. Each has a
// function that Decide (decide.go) calls with the Evidence (evidence.go). The cause is present only if the finding that
// it returns has evidence; otherwise its remedy, command and risk are ignored.

const (
	volumeIsKept     = "The volume keeps all that was written to it. "
	riskOfKilling    = volumeIsKept + "Each process loses the work that it has not saved."
	riskOfUnmounting = "None to data: an unmount writes everything out, and fails if the mount is in use."
)

func containerRunning(e Evidence) finding {
	f := finding{
		remedy:  "End the pod's processes, and read the container runtime's log for why it could not.",
		risk:    riskOfKilling,
		holders: e.Containers,
	}
	var toKill []Process
	for _, p := range e.Containers {
		note := ""
		if p.Unkillable {
			note = " It sleeps in the kernel, and no signal ends it before that call returns."
		}
		f.evidence = append(f.evidence, fmt.Sprintf("%s is still there after the pod's grace period.%s", p.describe(), note))
		p.IgnoresTerm = true // The runtime has tried SIGTERM already.
		toKill = append(toKill, p)
	}
	f.command = kill(toKill)
	// A container's parent is the runtime's shim. While that is stopped, it cannot report that the container has ended,
	// so killing the container would not help.
	if len(e.Containers) > 0 && len(e.StoppedParents) > 0 {
		f.remedy, f.command = "Let the stopped process go on, so that the runtime can end the container.", "kill -CONT"
		for _, p := range e.StoppedParents {
			f.evidence = slices.Insert(f.evidence, 0, fmt.Sprintf("The container's parent %s has been stopped by a signal.", p.describe()))
			f.command += " " + strconv.Itoa(p.PID)
		}
	}
	return f
}

func processHolder(e Evidence) finding {
	// A process that only waits on broken storage, often the driver itself, is not to blame, and ends its call once
	// the storage is mended.
	storageIsBroken := e.FUSE.Waiting > 0 || e.Disk.Stalled() || len(e.Server.Signs) > 0 || len(e.ThawWaiters) > 0
	holders := slices.DeleteFunc(slices.Clone(e.Holders), func(p Process) bool { return p.Waiting && storageIsBroken })
	f := finding{evidence: describeUses(holders), remedy: "Make each process let go of the volume, or end it.", risk: riskOfKilling, holders: holders}

	// Two kinds of holder are listed, and left out of the command. One is the kubelet. The other waits for a stalled
	// disk: a signal would not end it now, and would cut its write short once the disk is back.
	spared := func(p Process) bool { return p.PID == e.Kubelet.PID || p.Unkillable && e.Disk.Stalled() }
	toEnd := slices.DeleteFunc(slices.Clone(holders), spared)
	// The host's processes are killed. A pod's would be restarted, so the pod is deleted instead, once none of the
	// host's is left.
	onHost := slices.DeleteFunc(slices.Clone(toEnd), func(p Process) bool { return p.Pod != "" })
	f.command = kill(onHost)
	switch {
	case len(onHost) == 0 && len(toEnd) > 0:
		f.remedy, f.command = "Make each pod let go of the volume, or delete it.", deletePods(toEnd)
		f.risk = volumeIsKept + "Each pod loses its unsaved work and its emptyDirs, and only a controller makes it again."
	case len(onHost) < len(toEnd):
		f.remedy += " This ends those of the host. Then ask again, for the pods."
	}
	return f
}

func deviceHeld(e Evidence) finding {
	f := finding{
		remedy: "Take down what is built on the volume.",
		risk:   "None to data: nothing is taken from a user that still has it open.",
	}
	for _, s := range e.Stacked {
		if s.Kind == Filesystem {
			f.evidence = append(f.evidence, fmt.Sprintf("The volume's device %s is mounted at %s", s.Name, s.Mountpoints[0]))
			f.command = andThen(f.command, unmount(s.Mountpoints))
			continue
		}
		f.evidence = append(f.evidence, fmt.Sprintf("The %s %s sits on %s.", s.Kind, s.Name, s.On))
		undo := map[StackedKind][]string{
			Loop: {"losetup", "--detach"}, Mapper: {"dmsetup", "remove"}, LUKS: {"cryptsetup", "close"},
			RAID: {"mdadm", "--stop"}, Swap: {"swapoff"},
		}[s.Kind]
		if undo != nil {
			f.command = andThen(f.command, unmount(s.Mountpoints), text.Shell(append(undo, s.Name)...))
		}
	}
	return f
}

// describeMounts puts each distinct mount point into format, and says how many mounts it has if there are several.
func describeMounts(points []string, format string) (lines []string) {
	for i, point := range points {
		if slices.Contains(points[:i], point) {
			continue
		}
		line := fmt.Sprintf(format, point)
		if count := len(slices.DeleteFunc(slices.Clone(points), func(p string) bool { return p != point })); count > 1 {
			line += fmt.Sprintf(" (%d mounts, one on top of the other)", count)
		}
		lines = append(lines, line)
	}
	return lines
}

func nestedMount(e Evidence) finding {
	f := finding{
		evidence: describeMounts(e.Nested, "Something is mounted in the volume, at %s"),
		remedy:   "Unmount what is inside the volume.",
		command:  unmount(e.Nested),
		risk:     riskOfUnmounting,
	}
	if len(e.InMemory) == 0 {
		return f
	}
	// The files of a tmpfs go with its last mount, so each gets another first.
	f.command = ""
	f.risk = "None to data. The files of a tmpfs stay in memory, in a folder /run/rescued.*, until you unmount that too."
	for _, point := range e.Nested {
		if slices.Contains(e.InMemory, point) {
			f.command = andThen(f.command, text.Shell("mount", "--no-canonicalize", "--bind", "--make-private", point)+` "$(mktemp -d /run/rescued.XXXXXX)"`)
		}
		f.command = andThen(f.command, unmount([]string{point}))
	}
	return f
}

func subPathMount(e Evidence) finding {
	return finding{
		evidence: describeMounts(e.SubPaths, "A subPath is still mounted at %s"),
		remedy:   "Unmount the subPath.",
		command:  unmount(e.SubPaths),
		risk:     riskOfUnmounting,
	}
}

func extraMount(e Evidence) finding {
	f := finding{remedy: "Unmount the other mount, once nothing uses it.", risk: riskOfUnmounting}
	var points []string
	for _, extra := range e.Extra {
		format := "The same filesystem is also mounted at %s"
		if extra.Overlay {
			format = "A layer in the volume belongs to the overlay at %s"
		}
		f.evidence = append(append(f.evidence, fmt.Sprintf(format, extra.Point)), describeUses(extra.Users)...)
		points, f.holders = append(points, extra.Point), append(f.holders, extra.Users...)
	}
	f.command = unmount(points)
	return f
}

func namespaceLeak(e Evidence) finding {
	f := finding{remedy: "Unmount the copy inside its namespace, or end what keeps the namespace alive.", risk: riskOfUnmounting}
	var users []Process
	for _, leak := range e.Leaks {
		for _, point := range leak.Points {
			f.evidence = append(f.evidence, fmt.Sprintf("Mount namespace %d has the volume at %s", leak.Namespace, point))
		}
		if leak.BoundAt != "" {
			f.evidence = append(f.evidence, fmt.Sprintf("That namespace is kept alive by its bind mount at %s", leak.BoundAt))
		}
		for _, p := range leak.Keepers {
			f.evidence = append(f.evidence, fmt.Sprintf("That namespace is kept alive by %s.", p.describe()))
		}
		f.evidence = append(f.evidence, describeUses(leak.Users)...)
		users, f.holders = append(users, leak.Users...), slices.Concat(f.holders, leak.Users, leak.Keepers)
		// The host's umount enters the namespace itself, so the namespace need not have a umount program.
		f.command = andThen(f.command, unmount(leak.Points, "--namespace", leak.Entry))
	}
	if len(users) > 0 {
		f.remedy, f.command, f.risk = "End the processes that use the copy, then ask again.", kill(users), riskOfKilling
	}
	return f
}

// describe names a process and the pod or systemd unit that it belongs to.
func (p Process) describe() string {
	owner := ""
	if pod := cmp.Or(p.Pod, p.PodUID); pod != "" {
		owner = ", pod " + pod
	} else if p.Unit != "" {
		owner = ", unit " + p.Unit
	}
	return fmt.Sprintf("%s (PID %d%s)", p.Command, p.PID, owner)
}

func describeUses(processes []Process) (lines []string) {
	for _, p := range processes {
		lines = append(lines, fmt.Sprintf("%s: %s %s", p.describe(), p.How, p.Path))
	}
	return lines
}
