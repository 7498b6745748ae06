package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file handles a silent node: one whose kubelet has stopped reporting, so that its condition Ready is Unknown.

func nodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// silentNode returns the problem of a node that is gone or does not report. Nothing on such a node makes progress.
func (q *Inquiry) silentNode(name string) []Problem {
	node, isAbsent := get(q, q.client.Nodes, name, "node "+name)
	if isAbsent {
		return []Problem{{
			Step: Detach, Realm: Storage, Cause: api.CauseNodeUnreachable, Evidence: []string{"The node " + name + " no longer exists."},
			Remedy: []Act{do("Make sure that its machine is gone too. Kubernetes removes its pods within a minute or two, and detaches their volumes 6 min later.", "")},
			Risk:   riskOfTwoNodes,
		}}
	} else if node == nil {
		return nil
	}
	return q.silence(node)
}

// silentNodeOf is silentNode for a pod's node. The problem gets the step at which the pod is held up. It is not one of
// storage if the pod has no claim.
func (q *Inquiry) silentNodeOf(pod *corev1.Pod, step Step) []Problem {
	problems := q.silentNode(pod.Spec.NodeName)
	for i := range problems {
		problems[i].Step = step
		if len(cluster.Claims(pod)) == 0 {
			problems[i].Realm = NotStorage
		}
	}
	return problems
}

// silence returns the problem of a node if it is silent, and otherwise nothing. The remedy depends on whether the
// machine still runs. The agent can prove that it does, by keeping the heartbeat of its condition KubeletUnresponsive
// fresh.
func (q *Inquiry) silence(node *corev1.Node) []Problem {
	ready, kubelet := nodeCondition(node, corev1.NodeReady), nodeCondition(node, corev1.NodeConditionType(api.KubeletUnresponsive))
	if ready.Status != corev1.ConditionUnknown {
		return nil
	}
	taint := corev1.TaintNodeOutOfService + "=nodeshutdown:NoExecute"
	p := Problem{
		Step: Detach, Since: ready.LastTransitionTime.Time, Realm: Storage, Cause: api.CauseNodeUnreachable,
		Evidence: []string{fmt.Sprintf("The kubelet of %s was given up as silent %s ago, so no pod ends there and no volume leaves.", node.Name, q.ago(ready.LastTransitionTime.Time))},
	}
	switch {
	case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }):
		p.Evidence = append(p.Evidence, "It is tainted as out of service, so Kubernetes removes its pods and detaches their volumes.")
		p.Remedy = []Act{do("Wait a minute, and ask again.", "")}
	case kubelet.Status == corev1.ConditionTrue && q.now.Sub(kubelet.LastHeartbeatTime.Time) < cluster.AgentSilentAfter:
		p.Cause = api.CauseKubeletDown
		p.Evidence = append(p.Evidence, fmt.Sprintf("Only the kubelet is silent: the machine ran %s ago, when its agent said so.", q.ago(kubelet.LastHeartbeatTime.Time)))
		p.Quote = quoteFrom("The agent", kubelet.Message)
		p.Remedy = []Act{{Do: "Restart the kubelet, and read its log for why it stopped.", Node: node.Name}}
		p.Risk = "None to data. Do not taint the node as out of service: its pods still write to their volumes."
	default:
		p.Evidence = append(p.Evidence, "From here it cannot be told whether the machine is off, or only its kubelet or its network is.")
		p.Remedy = []Act{
			do("Make sure that the machine is off, in your cloud's console or at its power switch. If it runs, mend its kubelet or its network, and stop here.", ""),
			do("Only then, tell Kubernetes so. It removes the node's pods and detaches their volumes. Take the taint off before the machine comes back.",
				text.Shell("kubectl", "taint", "node", node.Name, taint)),
		}
		p.Risk = "On a machine that still runs, the taint lets two nodes write to one filesystem, which destroys it."
	}
	return []Problem{p}
}

// OnASilentNode answers for a name that only a node's agent would know, such as a path, if that node does not report.
func (q *Inquiry) OnASilentNode(name, node string) (_ Answer, isSilent bool) {
	object, _ := get(q, q.client.Nodes, node, "node "+node)
	if object == nil {
		return Answer{}, false
	}
	problems := q.silence(object)
	return q.answer("agent of "+node, finding{summary: "cannot be asked about " + name, problems: problems}), len(problems) > 0
}
