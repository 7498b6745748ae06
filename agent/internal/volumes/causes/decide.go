// Package causes decides from a volume's Evidence why it cannot be mounted, unmounted or detached, and what to do about it. It
// does no I/O and reads no clock. Each cause is one function, and docs/runbook.md has an entry for each.
//
// The causes of a failing driver follow the source code of the common CSI drivers. A remedy never moves a driver's own files out of
// its staging folder. The remedy for a kubelet that is down names the systemd unit that it runs in, or else the usual one that is
// enabled, such as kubelet, k3s-agent or rke2-agent.
package causes

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// BlameDriverAfter is how long a release or an arrival must stand still, with no cause in sight, before its driver is
// blamed.
const BlameDriverAfter = 1500 * time.Millisecond

// finding is what a rule returns. Verdict.add escapes its sentences, but the command must be quoted already.
type finding struct {
	evidence              []string
	remedy, command, risk string
	holders               []Process
}

// onlyIf returns sentence as a finding's evidence if the cause is present, and otherwise no evidence.
func onlyIf(present bool, sentence string) []string {
	if !present {
		return nil
	}
	return []string{sentence}
}

// rules has one function for each cause, which is present if the function returns any evidence.
//
// The order is that in which to mend. Nothing moves without a kubelet; a process that waits on broken storage cannot be
// ended; a mount that is in use cannot be unmounted; and a copy of the mount elsewhere blocks only the last steps.
var rules = []struct {
	cause api.Cause
	find  func(Evidence) finding
}{
	{api.CauseKubeletDown, kubeletDown},
	{api.CauseDeviceGone, deviceGone},
	{api.CauseIOStalled, ioStalled},
	{api.CauseServerUnreachable, serverUnreachable},
	{api.CauseFuseHung, fuseHung},
	{api.CauseFuseDead, fuseDead},
	{api.CauseFrozen, frozen},
	{api.CauseContainerRunning, containerRunning},
	{api.CauseProcessHolder, processHolder},
	{api.CauseDeviceHeld, deviceHeld},
	{api.CauseNestedMount, nestedMount},
	{api.CauseMetadataMissing, metadataMissing},
	{api.CauseSubPathMount, subPathMount},
	{api.CauseFilesBeneathMountpoint, filesBeneath},
	{api.CauseKubeletForgot, kubeletForgot},
	{api.CauseDriverAbsent, driverAbsent},
	{api.CauseExtraMount, extraMount},
	{api.CauseNamespaceLeak, namespaceLeak},
	{api.CauseDetachFailing, detachFailing},
}

// Observable returns the causes that evidence on the node can show or rule out.
func Observable() []api.Cause {
	var list []api.Cause
	for _, r := range rules {
		list = append(list, r.cause)
	}
	return list
}

// Verdict is why a volume cannot be released, or does not arrive. It has no findings for one that may just be slow.
type Verdict struct {
	// Findings are in the order in which to mend them.
	Findings     []api.Finding
	Holders      []api.Holder
	RuledOut     []api.Cause
	Unchecked    []string
	KubeletError string
}

// Cause returns the cause to mend first, if there is one.
func (v Verdict) Cause() api.Cause {
	if len(v.Findings) == 0 {
		return ""
	}
	return v.Findings[0].Cause
}

// Decide applies every rule to the evidence. If none finds its cause, Decide infers that the driver fails or says that
// the cause is unknown, and lists what it has ruled out.
func Decide(e Evidence) Verdict {
	v := Verdict{KubeletError: text.Line(e.Kubelet.LastError)}
	var notChecked []api.Cause
	for _, gap := range e.Gaps {
		v.Unchecked, notChecked = append(v.Unchecked, text.Line(gap.Reason)), append(notChecked, gap.Hides...)
	}
	for _, r := range rules {
		v.add(r.cause, r.find(e))
	}
	switch {
	case len(v.Findings) > 0:
		return v
	case e.DriverHasWork && e.JustCleared != "":
		v.add(api.CauseUnknown, finding{
			evidence: []string{fmt.Sprintf("%s no longer holds, and nothing else is in the way.", e.JustCleared)},
			remedy:   "Wait: the kubelet tries again within about two minutes.",
		})
	case e.pointsToDriver() && !slices.Contains(notChecked, api.CauseProcessHolder):
		// The driver is blamed because nothing holds the volume, which cannot be said if the scan may have missed a holder.
		v.add(api.CauseDriverFailing, driverFailing(e))
	case e.Asked && e.Phase == api.PhaseInUse && !e.Disk.Lingers:
		// A volume in which nothing is wrong has no cause.
	case e.Overdue || e.Asked:
		v.add(api.CauseUnknown, unknown(e))
	default:
		return v
	}
	if e.Unmanaged { // The causes that lie with Kubernetes were not looked for.
		notChecked = append(notChecked, api.CauseKubeletDown, api.CauseContainerRunning, api.CauseMetadataMissing, api.CauseSubPathMount,
			api.CauseFilesBeneathMountpoint, api.CauseKubeletForgot, api.CauseDriverAbsent, api.CauseDetachFailing)
	}
	v.RuledOut = slices.DeleteFunc(Observable(), func(c api.Cause) bool { return slices.Contains(notChecked, c) })
	return v
}

// pointsToDriver reports whether a CSI driver has work to do, and has either been slow about it or failed at it.
func (e Evidence) pointsToDriver() bool {
	isSlowOrFailing := e.Idle >= BlameDriverAfter || e.Kubelet.LastError != ""
	return e.DriverHasWork && kubelet.IsCSI(e.Driver) && isSlowOrFailing
}

// These limits keep a report small when thousands of processes use a volume.
const (
	maxEvidence = 10
	maxHolders  = 100
)

// add appends a finding to the verdict, unless it has no evidence.
func (v *Verdict) add(cause api.Cause, f finding) {
	if len(f.evidence) == 0 {
		return
	}
	// A single line too many is kept, since "... and 1 more." would take its place and say less.
	if more := len(f.evidence) - maxEvidence; more > 1 {
		f.evidence = append(f.evidence[:maxEvidence:maxEvidence], fmt.Sprintf("... and %d more.", more))
	}
	found := api.Finding{Cause: cause, Remedy: text.Line(f.remedy), Command: f.command, Risk: f.risk}
	for _, sentence := range f.evidence {
		found.Evidence = append(found.Evidence, text.Line(sentence))
	}
	v.Findings = append(v.Findings, found)
	for _, p := range f.holders {
		if len(v.Holders) < maxHolders && !slices.ContainsFunc(v.Holders, func(h api.Holder) bool { return h.PID == p.PID }) {
			v.Holders = append(v.Holders, p.Holder)
		}
	}
}

// Apply writes the verdict into a volume's entry.
func (v Verdict) Apply(to *api.Volume) {
	if len(v.Findings) > 0 {
		to.Finding, to.Others = v.Findings[0], v.Findings[1:]
	}
	to.Holders, to.RuledOut, to.Unchecked, to.KubeletError = v.Holders, v.RuledOut, v.Unchecked, v.KubeletError
}

// unknown says where to look next when no cause was found.
func unknown(e Evidence) finding {
	switch {
	case e.Disk.Lingers:
		return finding{
			evidence: []string{fmt.Sprintf("The filesystem on %s lives on, and no mount or process that keeps it was found.", e.Disk.Name)},
			remedy: "Look for a user in the kernel, such as an NFS export or a descriptor in flight on a socket. " +
				"A filesystem that was unmounted while frozen also looks like this. If there is none, drain and reboot the node.",
			risk: "Do not attach the volume elsewhere before then: two nodes that write to one filesystem destroy it.",
		}
	case e.Phase == api.PhaseDetach && e.Attachment.Deleted.IsZero():
		return finding{
			evidence: []string{"The node has let go, and no request to detach the volume was seen."},
			remedy:   "Check that kube-controller-manager runs, and read its log.",
		}
	}
	return finding{evidence: []string{"No cause was found."}, remedy: "Read the kubelet's log for this volume."}
}
