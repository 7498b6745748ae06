package causes

import (
	"encoding/json"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// The causes in this file lie with the kubelet, its folders, the driver or the back end. Each has a function that
// Decide (decide.go) calls with the Evidence (evidence.go). The cause is present only if the finding that it returns
// has evidence; otherwise its remedy, command and risk are ignored.

func (e Evidence) waitsForKubelet() bool {
	return e.Phase == api.PhaseUnpublish || e.Phase == api.PhaseUnstage || e.Phase.Arriving()
}

// skipsUnstage reports whether the vol_data.json of the staging folder is missing. The kubelet then takes the volume
// for unstaged, and never calls the driver. Only that one file is looked at in the phase Unstage, so it is Metadata[0].
func (e Evidence) skipsUnstage() bool {
	return len(e.Metadata) > 0 && e.Metadata[0].Skipped
}

const riskOfKubeletRestart = "None to data: containers keep running while the kubelet restarts."

// restart returns the command that restarts the kubelet, if its unit is known.
func (k Kubelet) restart() string {
	if k.Unit == "" {
		return ""
	}
	return text.Shell("systemctl", "restart", k.Unit)
}

func kubeletDown(e Evidence) finding {
	f := finding{remedy: "Restart the kubelet, and read its log for why it stopped.", command: e.Kubelet.restart(), risk: riskOfKubeletRestart}
	switch k := e.Kubelet; {
	case !e.waitsForKubelet():
	case k.Dead:
		f.evidence = []string{"The kubelet has no process, so nothing is mounted or unmounted."}
	case k.Stopped:
		f.evidence = []string{fmt.Sprintf("The kubelet (PID %d) has been stopped by a signal.", k.PID)}
		f.remedy, f.command, f.risk = "Let the kubelet go on.", "kill -CONT "+strconv.Itoa(k.PID), "None to data."
	case k.Frozen:
		f.evidence = []string{fmt.Sprintf("The kubelet (PID %d) is frozen.", k.PID)}
	}
	return f
}

// kubeletForgot finds a volume that is still mounted, and that the kubelet is no longer trying to unmount.
func kubeletForgot(e Evidence) finding {
	f := finding{
		remedy:  "Unmount it by hand: the kubelet never will.",
		command: unmount(e.Mountpoints),
		risk: "None if no other node has the volume. If one has it mounted, both are writing to one filesystem: " +
			"stop that pod first, and check the filesystem afterwards.",
	}
	if kubelet.IsCSI(e.Driver) {
		f.remedy += " That leaves what the driver has set up beneath the mount, such as a mapped RBD image or an open LUKS device. " +
			"To have the driver take down all of it instead, run a pod with the claim on this node, and delete that."
	}
	switch {
	case len(e.Mountpoints) == 0:
	case e.Phase == api.PhaseLeaked:
		f.evidence = []string{fmt.Sprintf("No pod uses the volume, the kubelet does not list it as in use, and it is mounted at %s", e.Mountpoints[0])}
	case e.skipsUnstage():
		f.evidence = []string{fmt.Sprintf("%s is missing, so the kubelet takes the volume for unstaged. It is mounted at %s", e.Metadata[0].Path, e.Mountpoints[0])}
	case e.Phase == api.PhaseUnstage && e.Kubelet.Restarted:
		f.evidence = []string{fmt.Sprintf("The kubelet started after the volume's last pod had left, and it is still staged at %s", e.Mountpoints[0])}
	}
	return f
}

// metadataMissing finds a vol_data.json that is missing or damaged, so that the kubelet keeps failing for want of the
// driver's name. Where it gives up instead, the cause is kubeletForgot.
func metadataMissing(e Evidence) finding {
	if !e.waitsForKubelet() || e.skipsUnstage() {
		return finding{}
	}
	f := finding{
		remedy: "Write the file again, with the driverName and volumeHandle from the PersistentVolume.",
		risk:   "None to data: the file only tells the kubelet which driver to call.",
	}
	content, _ := json.Marshal(kubelet.Metadata{PV: e.PV, Driver: e.Driver, Handle: e.Handle})
	for _, m := range e.Metadata {
		f.evidence = append(f.evidence, fmt.Sprintf("%s %s.", m.Path, m.Problem))
		if e.Driver != "" && e.Handle != "" {
			f.command = andThen(f.command, text.Shell("mkdir", "-p", path.Dir(m.Path)),
				text.Shell("printf", "%s", string(content))+" > "+text.ShellWord(m.Path))
		}
	}
	return f
}

func filesBeneath(e Evidence) finding {
	f := finding{
		remedy: "Move the files aside. They were written to the node's disk while the volume was not mounted.",
		risk:   "The move loses nothing. The files are not in the volume, so copy in what is needed before you delete them.",
	}
	for _, point := range e.NonEmpty {
		f.evidence = append(f.evidence, fmt.Sprintf("Nothing is mounted at %s, and it holds %s", point.Dir, strings.Join(point.Names, ", ")))
		f.command = andThen(f.command, text.Shell("mv", "--no-target-directory", point.Dir, point.MoveTo))
	}
	return f
}

func driverAbsent(e Evidence) finding {
	return finding{
		evidence: onlyIf(e.NoDriver != "" && e.DriverHasWork, e.NoDriver),
		remedy:   fmt.Sprintf("Run the node plugin of %s on this node again. Let it tolerate every taint, so that a drain leaves it.", e.Driver),
		risk:     "None to data.",
	}
}

// driverFailing is inferred: Decide calls it only when no other cause is present.
func driverFailing(e Evidence) finding {
	call := "NodeUnpublishVolume"
	if e.Phase == api.PhaseUnstage {
		call = "NodeUnstageVolume"
	}
	return finding{
		evidence: []string{fmt.Sprintf("This is inferred: nothing holds the volume, and %s of %s does not succeed.", call, e.Driver)},
		remedy:   fmt.Sprintf("Read the log of the node plugin of %s on this node. If it shows nothing to mend, restart that pod.", e.Driver),
		risk:     "None for most drivers. One whose pod serves its mounts, by FUSE, rbd-nbd or a TLS proxy, interrupts all of them when it restarts.",
	}
}

func detachFailing(e Evidence) finding {
	a := e.Attachment
	f := finding{
		remedy: "Mend what the storage back end complains of; the log of the driver's controller has more. Kubernetes keeps trying.",
		risk:   "None. Removing the VolumeAttachment's finalizer instead would let another node attach a disk that is still attached here.",
	}
	switch {
	case a.DetachError != "":
		f.evidence = []string{fmt.Sprintf("The VolumeAttachment %s has the detach error: %s", a.Name, a.DetachError)}
	case !a.Deleted.IsZero() && e.Overdue && !e.Disk.Lingers: // With the filesystem still active, the fault is on the node.
		f.evidence = []string{fmt.Sprintf("The VolumeAttachment %s is being deleted, and the driver has reported neither success nor an error.", a.Name)}
		f.remedy = "Check that the driver's controller and its attacher run, and read their logs."
	}
	return f
}
