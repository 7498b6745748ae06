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

	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// locate turns a name into a question for the node that has its files.
func (p *plugin) locate(ctx context.Context, word string) (question, error) {
	n, o, err := p.resolve(ctx, word)
	switch {
	case p.node != "":
		return question{node: nodeName(p.node), name: p.nameOnChosenNode(word, n, o, err), about: o.ObjectReference}, nil
	case err != nil:
		return question{}, err
	case o.Kind == kindNode:
		return question{node: o.Name}, nil
	case o.Kind != kindPod:
		return p.locateClaim(ctx, o)
	case o.pod.Spec.NodeName == "":
		return question{}, o.noNodeError()
	case o.pod.Status.Reason == "Evicted":
		p.notice(fmt.Sprintf("%s has been evicted: %s For what led up to it: kubectl plimsoll why %s", o.agentName(), o.pod.Status.Message, o.agentName()))
	}
	return question{node: o.pod.Spec.NodeName, name: o.agentName(), about: o.ObjectReference}, nil
}

// nameOnChosenNode returns the name to ask the agent about when --node has chosen the node. n, o and err are what
// resolve made of word. A failure to resolve is no error here, since the agent also knows paths, volume handles and
// deleted objects.
func (p *plugin) nameOnChosenNode(word string, n name, o object, err error) string {
	isInlineVolume := strings.Contains(word, ":") // For POD:VOLUME, o is only the pod.
	switch {
	case err == nil && o.Kind == kindNode:
		return ""
	case err == nil && !isInlineVolume:
		return o.agentName()
	case errors.Is(err, errNoObject):
		return p.deletedName(word, n)
	}
	return word
}

// deletedName returns the name by which an agent may know an object that has gone: "pvc/data" with -n shop becomes "shop/data".
// A word with no slash and no -n gets no namespace, since it may be a volume's handle.
func (p *plugin) deletedName(word string, n name) string {
	last := word[strings.LastIndex(word, "/")+1:]
	isBareWord := last == word && p.overrides.Context.Namespace == ""
	if n.namespace == "" || n.kinds[0] == kindVolume || isBareWord {
		return last
	}
	return n.namespace + "/" + last
}

// locateClaim finds the node of a claim, or of a volume's claim, through the pods that name it. It prefers a pod that
// runs to one that is starting or terminating.
func (p *plugin) locateClaim(ctx context.Context, o object) (question, error) {
	if o.claim.Name == "" {
		return question{}, o.noNodeError()
	}
	pods, err := p.client.Pods(o.claim.Namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return question{}, fmt.Errorf("find the pods of %s: %w", o.agentName(), err)
	}
	node := ""
	for _, pod := range pods.Items {
		switch {
		case !slices.Contains(cluster.Claims(&pod), o.claim.Name):
		case pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil:
			node = pod.Spec.NodeName
		case pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil:
			node = cmp.Or(node, pod.Spec.NodeName)
		}
	}
	if node == "" {
		return question{}, o.noNodeError()
	}
	// The agent is asked by the PersistentVolume's name where there is one. The claim's namespace/name could also be that of a pod.
	return question{node: node, name: cmp.Or(o.claim.Spec.VolumeName, o.agentName()), about: o.ObjectReference}, nil
}

func (o object) noNodeError() error {
	return fmt.Errorf("%s is on no node; for the reason, run: %s", o.agentName(), text.Shell("kubectl", "plimsoll", "why", strings.ToLower(o.Kind)+"/"+o.agentName()))
}
