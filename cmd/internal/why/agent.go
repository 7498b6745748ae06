package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file asks a node's agent for what only the node can see, and turns its reply into problems.

// AskAgent asks a node's agent about a pod, as namespace/name, or about a PersistentVolume. Its error says in a few words why it could not.
type AskAgent func(node, name string) (Reply, error)

// Reply is an agent's report, and its verdict on the volume that was asked about. For a pod that is the volume in the
// worst state. Volume is zero if the agent knows of none.
type Reply struct {
	Report *api.Report
	Volume api.Volume
}

// ask asks a node's agent about a name, at most once in an inquiry. If the agent cannot be asked, it notes that as
// unchecked and returns nil.
func (q *Inquiry) ask(node, name string) *Reply {
	key := agentQuestion{node, name}
	if reply, asked := q.replies[key]; asked {
		return reply
	}
	q.replies[key] = nil
	reply, err := q.askAgent(node, name)
	if err != nil {
		q.cannotCheck(fmt.Sprintf("What only node %s can see, such as how full a volume is and what holds it: %v.", node, err))
		return nil
	}
	for _, gap := range reply.Volume.Unchecked {
		q.cannotCheck(gap)
	}
	q.replies[key] = &reply
	return &reply
}

var stepOfPhase = map[api.Phase]Step{
	api.PhaseAttach: Attach, api.PhaseStage: Mount, api.PhasePublish: Mount, api.PhaseResize: Resize, api.PhaseInUse: Run,
	api.PhaseUnpublish: Unmount, api.PhaseUnstage: Unmount, api.PhaseLeaked: Unmount, api.PhaseDetach: Detach,
}

// brokenStorage are the causes that harm a volume while it is in use. Any other would only delay its release.
var brokenStorage = []api.Cause{api.CauseDeviceGone, api.CauseIOStalled, api.CauseServerUnreachable, api.CauseFuseHung, api.CauseFuseDead, api.CauseFrozen}

// agentProblems returns the problems that a node's agent knows of for a pod or a volume. A cause is a problem if the
// volume is arriving or being released, or if it breaks the storage. Any other is only noted.
func (q *Inquiry) agentProblems(node, name string) (problems []Problem) {
	reply := q.ask(node, name)
	if reply == nil {
		return nil
	}
	v := reply.Volume
	for _, f := range append([]api.Finding{v.Finding}, v.Others...) {
		switch {
		case f.Cause == "":
		case f.Cause == api.CauseUnknown && v.Pending():
			q.note(fmt.Sprintf("The agent on %s says of %s: %s", node, v.Name(), strings.Join(append(f.Evidence, f.Remedy), " ")))
		case v.Pending() || slices.Contains(brokenStorage, f.Cause):
			problems = append(problems, fromAgent(node, v, f))
		case f.Cause != api.CauseUnknown:
			q.note(fmt.Sprintf("On %s, something besides its pods uses %s, and would delay its release: %s", node, v.Name(), f.Evidence[0]))
		}
	}
	return problems
}

func fromAgent(node string, v api.Volume, f api.Finding) Problem {
	p := Problem{
		Step: stepOfPhase[v.Phase], Since: v.Since, Realm: Storage, Cause: f.Cause, Risk: f.Risk,
		Evidence: append([]string{fmt.Sprintf("The agent on %s says this of the volume %s.", node, v.Name())}, f.Evidence...),
		Remedy:   []Act{{Do: f.Remedy, Command: f.Command}},
	}
	// Any command but kubectl has to be run on the node.
	if f.Command != "" && !strings.HasPrefix(f.Command, "kubectl ") {
		p.Remedy[0].Node = node
	}
	// The kubelet's error is quoted unless the evidence has it already.
	if !slices.ContainsFunc(f.Evidence, func(sentence string) bool { return strings.Contains(sentence, v.KubeletError) }) {
		p.Quote = quoteFrom("The kubelet's log", v.KubeletError)
	}
	return p
}

// slowDisks returns a problem for each saturated disk that a pod is the worse for.
func (q *Inquiry) slowDisks(pod *corev1.Pod) (problems []Problem) {
	reply := q.ask(pod.Spec.NodeName, nameForAgent(pod))
	if reply == nil {
		return nil
	}
	for _, disk := range reply.Report.SlowDisks {
		if v := disk.Verdict; v.Slows(nameForAgent(pod)) {
			problems = append(problems, Problem{
				Step: Run, Since: v.Since, Realm: Storage, Cause: v.Cause, Risk: v.Risk, Remedy: []Act{do(v.Remedy, v.Command)},
				Evidence: append([]string{"It waits for a slow disk of " + pod.Spec.NodeName + "."}, v.Evidence...),
			})
		}
	}
	return problems
}

// mountedClaimProblems returns a problem for each of the agent's warnings on a claim that a pod has mounted. If there
// is none, it notes how much room the claim has. agentName is the pod's name or the volume's, whichever the caller has
// already asked the agent about, so that the same reply serves.
func (q *Inquiry) mountedClaimProblems(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, agentName string) (problems []Problem) {
	reply := q.ask(pod.Spec.NodeName, agentName)
	if reply == nil {
		if e := q.eventsOf("PersistentVolumeClaim", claim.ObjectMeta).latest(isPlimsolls); e.Message != "" {
			q.cannotCheck(fmt.Sprintf("Whether this, of %s ago, still holds: %s", q.ago(timeOf(e)), e.Message))
		}
		return nil
	}
	volumes := reply.Report.AllVolumes()
	i := slices.IndexFunc(volumes, func(v api.Volume) bool { return v.Namespace == claim.Namespace && v.Claim == claim.Name })
	var v api.Volume
	if i >= 0 {
		v = volumes[i]
	}
	fs, _ := reply.Report.FilesystemOf(v)
	switch {
	case i < 0 || fs.AvailableBytes == nil || fs.CapacityBytes == nil:
		q.cannotCheck(fmt.Sprintf("Whether the %s answers, and how full it is: the agent does not probe it.", claimName(claim)))
	case len(v.Warnings) > 0:
		// The warnings become problems below.
	case fs.IsNodeDisk() && v.Folder != nil:
		q.note(fmt.Sprintf("The %s is a folder of %s on a disk of the node, which has %s. Its size of %s is no limit.",
			claimName(claim), text.Bytes(v.Folder.UsedBytes), room(fs), claim.Status.Capacity.Storage()))
	case fs.IsNodeDisk():
		q.note(fmt.Sprintf("The %s is on a disk of the node, which has %s.", claimName(claim), room(fs)))
	default:
		q.note(fmt.Sprintf("The %s has %s.", claimName(claim), room(fs)))
	}
	isFull := slices.ContainsFunc(v.Warnings, func(w api.Warning) bool { return w.Reason == api.WarningFull })
	for _, warning := range v.Warnings {
		// The agent keeps a warning for a minute after its cause has gone. So a claim that has just filled up has both
		// warnings, and that of filling is out of date.
		if isFull && warning.Reason == api.WarningFilling {
			continue
		}
		p := Problem{Step: Run, Realm: Storage, Evidence: []string{"The " + claimName(claim) + " " + warning.Message}}
		switch warning.Reason {
		case api.WarningFull, api.WarningFilling:
			p.Step = Fill
			p.Remedy, p.Risk = q.moreRoom(claim, fs)
		case api.WarningReadOnly, api.WarningStale:
			p.Remedy = []Act{do("Have the volume mounted anew.", kubectl("delete", "pod", pod.Namespace, pod.Name))}
			p.Risk = cmp.Or(riskOfDeleting(pod), "None to the volume's data.")
		default:
		}
		problems = append(problems, p)
	}
	return problems
}

// riskOfDeleting says what is lost with a pod, beyond its unsaved work.
func riskOfDeleting(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return "Nothing makes this pod again, so keep its manifest."
	}
	return ""
}
