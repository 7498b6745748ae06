package why

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file finds why a volume that no pod needs any more is still mounted on a node, or attached to it.

// released looks at a volume that no pod has any more, and that therefore should not be on any node.
func (q *Inquiry) released(pv string) (f finding) {
	attachments := q.attachmentsOf(pv)
	for _, a := range firstFew(q, attachments, "nodes that have it attached") {
		problems := q.detaching(a)
		f.problems, f.isWaiting = append(f.problems, problems...), true
		if len(problems) == 0 {
			q.note("It has yet to be detached from " + a.Spec.NodeName + ".")
		}
	}
	if len(attachments) == 0 {
		f.problems = q.stuckElsewhere(pv)
	}
	return f
}

// stuckElsewhere looks for nodes on which a volume is stuck although no VolumeAttachment leads there. Some drivers need
// no attachment, and a mount can also outlive its attachment. The only sign is then the condition VolumeUnmountStuck,
// which the node's agent raises.
func (q *Inquiry) stuckElsewhere(pv string) (problems []Problem) {
	named, cutShort := q.NodesStuckOn(pv)
	for _, node := range firstFew(q, slices.Concat(named, cutShort), "nodes on which it may be stuck") {
		found := q.agentProblems(node, pv)
		if len(found) == 0 && slices.Contains(named, node) {
			found = []Problem{{
				Step: Unmount, Realm: Storage, Evidence: []string{"The condition VolumeUnmountStuck of " + node + " names the " + volumeName(pv) + "."},
				Remedy: []Act{{Do: "Ask on the node.", Command: text.Shell("plimsoll", "why", pv), Node: node}},
			}}
		}
		problems = append(problems, found...)
	}
	return problems
}

// detaching returns what keeps a VolumeAttachment from going. It tries in turn a node that does not report, what the
// node's agent knows, an error from the driver, and a driver that says nothing.
func (q *Inquiry) detaching(a *storagev1.VolumeAttachment) []Problem {
	node := a.Spec.NodeName
	subject := fmt.Sprintf("The %s is still attached to %s.", volumeName(pvOf(a)), node)
	p := Problem{Step: Detach, Realm: Storage, Cause: api.CauseDetachFailing, Evidence: []string{subject}, Risk: riskOfTwoNodes}
	if a.DeletionTimestamp != nil {
		p.Since = a.DeletionTimestamp.Time
	} else if silent := q.silentNode(node); len(silent) > 0 {
		return because(subject, silent)
	}
	switch found := q.agentProblems(node, pvOf(a)); {
	case len(found) > 0:
		return because(subject, found)
	case a.Status.DetachError != nil:
		p.Quote = quoteFrom("The driver "+a.Spec.Attacher, a.Status.DetachError.Message)
		p.Remedy = []Act{do("Mend what these words name. The log of the driver's controller has more, and Kubernetes keeps trying.", "")}
	case a.DeletionTimestamp != nil && q.isOverdue(p.Since):
		p.Evidence = append(p.Evidence, "Its detach has been asked for, and the driver has reported neither success nor an error.")
		p.Remedy = []Act{do("Check that the controller of "+a.Spec.Attacher+" runs, and read its log.", "")}
	default:
		return nil
	}
	return []Problem{p}
}

// andMore ends a condition's message that has no room for every name.
var andMore = regexp.MustCompile(`; and \d+ more`)

// NodesStuckOn returns the nodes whose conditions name a volume, or a claim as namespace/name, as stuck. The conditions of those in
// cutShort name only some of their stuck volumes, so it may be among the rest.
func (q *Inquiry) NodesStuckOn(name string) (named, cutShort []string) {
	list, err := q.client.Nodes.List(q.ctx, fromCache)
	if !q.wasRead("The nodes' conditions", err) {
		return nil, nil
	}
	for _, node := range list.Items {
		c := nodeCondition(&node, corev1.NodeConditionType(api.VolumeUnmountStuck))
		// The message is a list with "; " between its items, such as "pv-1 (shop/data) is stuck in Unstage: Unknown".
		switch message := "; " + c.Message; {
		case c.Status != corev1.ConditionTrue:
		case strings.Contains(message, "; "+name+" "), strings.Contains(message, "; "+name+":"), strings.Contains(message, " ("+name+") "):
			named = append(named, node.Name)
		case andMore.MatchString(message):
			cutShort = append(cutShort, node.Name)
		}
	}
	return named, cutShort
}
