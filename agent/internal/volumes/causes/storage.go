package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/internal/linux/fusectl"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// The causes in this file are faults of the storage itself. Each has a function that Decide (decide.go) calls with the
// Evidence (evidence.go). The cause is present only if the finding that it returns has evidence; otherwise its remedy,
// command and risk are ignored.

// unlessPodsUseIt is for a finding whose command unmounts the volume. If pods still use the volume, it drops the
// command and gives this other remedy. After an unmount, a running pod would keep its own copy of the mount, and its
// next container would write to the node's disk.
func (f finding) unlessPodsUseIt(e Evidence, remedy string) finding {
	if e.Phase == api.PhaseInUse && !e.Unmanaged {
		f.remedy, f.command = remedy, ""
	}
	return f
}

const deletePodsFirst = "Delete the pods that use the volume, and ask again if they do not go."

func deviceGone(e Evidence) finding {
	f := finding{
		evidence: onlyIf(e.Disk.Gone != "", e.Disk.Gone),
		remedy:   "Unmount what is left, and check the filesystem before it is used again.",
		command:  unmount(e.Mountpoints),
		risk:     "Writes that had not reached the disk are lost already. The unmount loses nothing more.",
	}
	// If processes hold the volume, the unmount would fail, so the command is that which ends them. A lazy unmount
	// would succeed, but would let them write if the disk came back after another node had taken it.
	if held := processHolder(e); held.command != "" {
		f.remedy = "End the processes that hold the volume, then ask again. Check the filesystem before it is used again."
		f.command, f.risk = held.command, "Writes that had not reached the disk are lost already. "+strings.TrimPrefix(held.risk, volumeIsKept)
	}
	return f.unlessPodsUseIt(e, deletePodsFirst+" Check the filesystem before it is used again.")
}

func ioStalled(e Evidence) finding {
	f := finding{
		remedy: "Restore the path to the disk, and the release goes on by itself. The kernel's log and the storage service say what broke.",
		risk:   "Waiting loses nothing. A forced detach or a reboot loses the writes that are still in memory.",
	}
	for _, d := range e.Disk.Stuck {
		// Stop says how a device has been stopped, as by a suspend. It is empty for one that runs, and completes
		// nothing.
		if d.Stop == "" {
			f.evidence = append(f.evidence, fmt.Sprintf("Requests in flight on %s: %d. None completed in %s.", d, d.InFlight, StallAfter))
		} else {
			f.evidence = append(f.evidence, fmt.Sprintf("The device %s, so all I/O on it waits.", d.Trouble()))
		}
		if d.Stop == block.Suspended {
			f.remedy = "Resume the device, unless the LVM, cryptsetup or snapshot command that suspended it is still running."
			f.command = andThen(f.command, text.Shell("dmsetup", "resume", d.MapperName))
			f.risk = "The writes that wait go through. A snapshot that is still being taken will not be consistent, " +
				"and a table that was loaded for the device takes effect."
		}
	}
	return f
}

func serverUnreachable(e Evidence) finding {
	if len(e.Server.Stranded) > 0 {
		f := finding{
			remedy: fmt.Sprintf("Bring %s back, or restart the kubelet. Nothing else ends a call on a mount that was unmounted lazily.", e.Server.Source),
			risk:   riskOfKubeletRestart, command: e.Kubelet.restart(),
		}
		for _, p := range e.Server.Stranded {
			f.evidence = append(f.evidence, fmt.Sprintf("The volume is unmounted, and %s still waits for its server in a call on %s", p.describe(), p.Path))
		}
		return f
	}
	return finding{
		evidence: e.Server.Signs,
		remedy: fmt.Sprintf("Bring %s back, and the release goes on by itself. If it is gone for good, force the unmount, which may take several tries. "+
			"NFS 4.1 and later then try for minutes to end their session, and the command or the pod may wait for that.", e.Server.Source),
		command: forceUnmount(e.Mountpoints),
		risk:    "Forcing loses the writes that have not reached the server, and fails the calls of other pods on the same share.",
	}.unlessPodsUseIt(e, fmt.Sprintf("Bring %s back. If it is gone for good, delete the pods that use the volume, and ask again.", e.Server.Source))
}

func fuseHung(e Evidence) finding {
	if e.FUSE.Waiting == 0 {
		return finding{}
	}
	f := finding{
		evidence: []string{fmt.Sprintf("Requests waiting on FUSE connection %d: %d. They did not become fewer in %s.",
			e.FUSE.Connection, e.FUSE.Waiting, StallAfter)},
		remedy:  "If the daemon or its back end cannot be revived, abort the connection and unmount.",
		risk:    "Writes that the daemon has not stored are lost, and every other mount of this connection dies too.",
		holders: e.FUSE.Daemon,
	}
	for _, p := range e.FUSE.Daemon {
		f.evidence = append(f.evidence, fmt.Sprintf("Its daemon is %s.", p.describe()))
	}
	// The command aborts the connection through the fusectl filesystem, and then unmounts. It may be run much later, so
	// it first makes two checks. The mount must still be of this connection, since the kernel reuses the numbers. And
	// requests must still be waiting, since the daemon may have woken.
	if !e.FUSE.ControlMounted {
		f.command = text.Shell("mount", "-t", "fusectl", "fusectl", fusectl.Dir)
	}
	if len(e.Mountpoints) > 0 {
		deviceThere := text.Shell("findmnt", "--nocanonicalize", "--noheadings", "--output", "MAJ:MIN", "--mountpoint", e.Mountpoints[0])
		f.command = andThen(f.command, fmt.Sprintf("%s | grep -qw 0:%d", deviceThere, e.FUSE.Connection))
	}
	connection := fmt.Sprintf("%s/%d", fusectl.Dir, e.FUSE.Connection)
	f.command = andThen(f.command, "grep -qvx 0 "+connection+"/waiting", "echo 1 > "+connection+"/abort", unmount(e.Mountpoints, "--lazy"))
	return f.unlessPodsUseIt(e, "Revive the daemon or its back end. If you cannot, delete the pods that use the volume, and ask again.")
}

func fuseDead(e Evidence) finding {
	return finding{
		evidence: onlyIf(e.FUSE.Dead != "" && e.FUSE.Waiting == 0, e.FUSE.Dead),
		remedy:   "Unmount it: a new daemon cannot take over a dead connection.",
		command:  unmount(e.Mountpoints, "--lazy"),
		risk:     "What the daemon had not stored is lost already. The unmount loses nothing more.",
	}.unlessPodsUseIt(e, deletePodsFirst+" A new daemon cannot take over a dead connection.")
}

func frozen(e Evidence) finding {
	// Suspending a device freezes its filesystem, and only resuming it may thaw that.
	if slices.ContainsFunc(e.Disk.Stuck, func(d block.Device) bool { return d.Stop == block.Suspended }) {
		return finding{}
	}
	marked := fmt.Sprintf("The superblock on %s is marked clean while it is writable, which only a freeze does.", e.Disk.Name)
	f := finding{
		evidence: onlyIf(e.Disk.Frozen, marked),
		remedy:   "Thaw the filesystem.",
		risk:     "The volume loses nothing. A snapshot that is still being taken of it will not be consistent.",
		holders:  e.ThawWaiters,
	}
	for _, p := range e.ThawWaiters {
		f.evidence = append(f.evidence, fmt.Sprintf("%s waits for a thaw to write %s", p.describe(), p.Path))
	}
	switch {
	case len(e.Mountpoints) > 0:
		f.command = text.Shell("fsfreeze", "--unfreeze", e.Mountpoints[len(e.Mountpoints)-1])
	case e.Disk.Name != "":
		f.remedy = "Mount the filesystem again for a moment, since only a mounted one can be thawed."
		f.command = andThen(`dir=$(mktemp -d)`, text.Shell("mount", "/dev/"+e.Disk.Name)+` "$dir"`, `fsfreeze --unfreeze "$dir"`, `umount "$dir"`)
	}
	return f
}
