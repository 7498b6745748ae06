package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// maxNodesAsked bounds the answers about a volume that many nodes share.
const maxNodesAsked = 3

// locate turns a name into a question for each node that knows of it, the most telling first.
// With leaving, it also finds the nodes that a volume has yet to leave.
func (p *plugin) locate(ctx context.Context, word string, leaving bool) ([]question, error) {
	n, err := parseName(word, p.namespace)
	var o object
	if err == nil {
		o, err = p.lookUp(ctx, n)
	}
	switch {
	case p.node != "":
		// The agent also knows paths, handles, and what has been deleted.
		switch {
		case err == nil && o.Kind == kindNode:
			word = ""
		case err == nil && !strings.Contains(word, ":"):
			word = o.agentName()
		case errors.Is(err, errNoObject):
			word = p.deletedName(word, n)
		}
		return []question{{node: nodeName(p.node), name: word, about: o.ObjectReference}}, nil
	case leaving && errors.Is(err, errNoObject):
		return p.locateDeleted(ctx, n, err)
	case err != nil:
		return nil, err
	case o.Kind == kindNode:
		return []question{{node: o.Name}}, nil
	case o.Kind == kindPod:
		return p.locatePod(ctx, o, leaving)
	}
	return p.locateClaim(ctx, o, leaving)
}

// deletedName returns the name by which an agent may know an object that has gone. A bare word stays, since it may be a volume's handle.
func (p *plugin) deletedName(word string, n name) string {
	last := word[strings.LastIndex(word, "/")+1:]
	if n.namespace == "" || n.kinds[0] == kindVolume || last == word && p.overrides.Context.Namespace == "" {
		return last
	}
	return n.namespace + "/" + last
}

// locateDeleted finds the nodes on which a volume is stuck whose objects are gone.
func (p *plugin) locateDeleted(ctx context.Context, n name, notFound error) (questions []question, _ error) {
	for _, known := range []string{n.namespace + "/" + n.name, n.name} {
		for _, node := range p.nodesStuckOn(ctx, known) {
			questions = append(questions, question{node: node, name: known})
		}
		if len(questions) > 0 {
			return questions[:min(len(questions), maxNodesAsked)], nil
		}
	}
	return nil, fmt.Errorf("%w\nAn agent still knows a deleted volume that is stuck; to ask one, add --node", notFound)
}

func (p *plugin) locatePod(ctx context.Context, o object, leaving bool) ([]question, error) {
	pod := o.pod
	if pod.Spec.NodeName == "" {
		why := "the scheduler has not looked at it yet"
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Message != "" {
				why = c.Message
			}
		}
		reasons := []error{fmt.Errorf("the pod %s has no node, so no agent knows it: %s", o.agentName(), why)}
		for _, name := range claimsOf(pod) {
			if claim, err := p.client.PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
				reasons = append(reasons, p.whyUnbound(ctx, claim))
			}
		}
		return nil, errors.Join(reasons...)
	}
	if status := pod.Status; status.Reason == "Evicted" {
		p.notice(fmt.Sprintf("%s has been evicted: %s For what led up to it: kubectl plimsoll history %s", o.agentName(), status.Message, pod.Spec.NodeName))
	}
	questions := []question{{node: pod.Spec.NodeName, name: o.agentName(), about: o.ObjectReference}}
	if !leaving || pod.Status.Phase != corev1.PodPending {
		return questions, nil
	}
	for _, claimName := range claimsOf(pod) {
		claim, err := p.client.PersistentVolumeClaims(pod.Namespace).Get(ctx, claimName, metav1.GetOptions{})
		if err != nil {
			p.notice("Other nodes that may have the claim " + claimName + " are not asked: " + err.Error())
			continue
		}
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
			continue
		}
		for _, node := range p.nodesAttachedTo(ctx, claim.Spec.VolumeName) {
			if node != pod.Spec.NodeName {
				questions = append(questions, question{node: node, name: claim.Spec.VolumeName})
			}
		}
	}
	return p.fewOf(questions), nil
}

func (p *plugin) locateClaim(ctx context.Context, o object, leaving bool) ([]question, error) {
	claim := o.claim
	var waiting, running []string
	if claim.Name != "" {
		pods, err := p.client.Pods(claim.Namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return nil, fmt.Errorf("find the pods of %s: %w", o.agentName(), err)
		}
		for _, pod := range pods.Items {
			switch {
			case pod.Spec.NodeName == "" || !slices.Contains(claimsOf(&pod), claim.Name):
			case pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil:
				running = append(running, pod.Spec.NodeName)
			case pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil:
				waiting = append(waiting, pod.Spec.NodeName)
			}
		}
	}
	nodes := slices.Concat(running, waiting)
	if pv := claim.Spec.VolumeName; leaving && pv != "" {
		nodes = slices.Concat(waiting, p.nodesStuckOn(ctx, pv), running, p.nodesAttachedTo(ctx, pv))
	}
	var questions []question
	for _, node := range nodes {
		if !slices.ContainsFunc(questions, func(q question) bool { return q.node == node }) {
			// A pod may have the claim's name, and none can have the volume's.
			questions = append(questions, question{node: node, name: cmp.Or(claim.Spec.VolumeName, o.agentName()), about: o.ObjectReference})
		}
	}
	if len(questions) == 0 {
		return nil, errors.Join(fmt.Errorf("no node has %s: no pod on a node uses it, and it is attached to none", o.agentName()), p.whyUnbound(ctx, claim))
	} else if !leaving {
		return questions[:1], nil
	}
	return p.fewOf(questions), nil
}

// whyUnbound returns nil unless a claim waits for a volume. It quotes the claim's latest warning, if that may be read.
func (p *plugin) whyUnbound(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase != corev1.ClaimPending {
		return nil
	}
	sentence := fmt.Sprintf("The claim %s/%s is not bound to a volume", claim.Namespace, claim.Name)
	if events, _ := p.eventsOf(ctx, corev1.ObjectReference{Kind: kindClaim, Namespace: claim.Namespace, Name: claim.Name}); len(events) > 0 {
		sentence += ": " + text.Line(slices.MaxFunc(events, func(a, b fleet.Event) int { return a.Time.Compare(b.Time) }).Message)
	}
	return errors.New(sentence)
}

func (p *plugin) fewOf(questions []question) []question {
	if more := len(questions) - maxNodesAsked; more > 0 {
		p.notice(fmt.Sprintf("%d more nodes have it, such as %s; ask one with --node.", more, questions[maxNodesAsked].node))
		return questions[:maxNodesAsked]
	}
	return questions
}

func claimsOf(pod *corev1.Pod) (claims []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claims = append(claims, v.PersistentVolumeClaim.ClaimName)
		} else if v.Ephemeral != nil {
			claims = append(claims, ephemeral.VolumeClaimName(pod, &v))
		}
	}
	return claims
}

func (p *plugin) nodesAttachedTo(ctx context.Context, pv string) (nodes []string) {
	list, err := p.client.VolumeAttachments.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		p.notice("Other nodes that the volume may be attached to are not asked: " + err.Error())
		return nil
	}
	for _, a := range list.Items {
		if name := a.Spec.Source.PersistentVolumeName; name != nil && *name == pv {
			nodes = append(nodes, a.Spec.NodeName)
		}
	}
	return nodes
}

// nodesStuckOn returns the nodes whose conditions name a volume, or a claim as namespace/name, as stuck.
func (p *plugin) nodesStuckOn(ctx context.Context, name string) (nodes []string) {
	list, err := p.client.Nodes.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		p.notice("Other nodes on which the volume may be stuck are not asked: " + err.Error())
		return nil
	}
	namesIt := func(c corev1.NodeCondition) bool {
		message := "; " + c.Message
		return api.ConditionType(c.Type) == api.VolumeUnmountStuck && c.Status == corev1.ConditionTrue &&
			(strings.Contains(message, "; "+name+" ") || strings.Contains(message, "; "+name+":") || strings.Contains(message, " ("+name+") "))
	}
	for _, node := range list.Items {
		if slices.ContainsFunc(node.Status.Conditions, namesIt) {
			nodes = append(nodes, node.Name)
		}
	}
	return nodes
}
