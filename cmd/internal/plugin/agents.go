package plugin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

const (
	agentSelector  = "app.kubernetes.io/name=plimsoll,app.kubernetes.io/component=agent"
	agentContainer = "agent"
	usualNamespace = "plimsoll"
)

// agentPod is the pod of one node's agent.
type agentPod struct{ *corev1.Pod }

// findAgents returns the agents by node: that of one node, or all if node is empty. Without --agent-namespace it looks
// in the usual namespace first, and then in all.
func (p *plugin) findAgents(ctx context.Context, node string) (map[string]agentPod, error) {
	options := metav1.ListOptions{LabelSelector: agentSelector, ResourceVersion: "0"}
	if node != "" {
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	}
	list, err := p.client.Pods(cmp.Or(p.agentNamespace, usualNamespace)).List(ctx, options)
	foundNone := apierrors.IsForbidden(err) || err == nil && len(list.Items) == 0
	if p.agentNamespace == "" && foundNone {
		// If this fails too, the first answer stands: most readers may not list every namespace.
		if everywhere, failure := p.client.Pods("").List(ctx, options); failure == nil {
			return byNode(everywhere.Items)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("find the agents: %w", err)
	}
	return byNode(list.Items)
}

// byNode picks one agent for each node. During an upgrade a node may have two. It then prefers one that runs, and among
// those one that is not terminating.
//
// Any tenant can put the agent's labels on a pod. So a pod counts only if it also has the agent's container and
// hostPID, which a tenant is not usually allowed.
func byNode(pods []corev1.Pod) (map[string]agentPod, error) {
	agents, namespaces := map[string]agentPod{}, map[string]bool{}
	for i := range pods {
		pod := agentPod{&pods[i]}
		if pod.container() == nil || !pod.Spec.HostPID {
			continue
		}
		namespaces[pod.Namespace] = true
		other, found := agents[pod.Spec.NodeName]
		succeedsOther := found && other.DeletionTimestamp != nil && pod.whyNotRunning() == ""
		if !found || other.whyNotRunning() != "" || succeedsOther {
			agents[pod.Spec.NodeName] = pod
		}
	}
	if len(namespaces) > 1 {
		return nil, fmt.Errorf("there are agents in the namespaces %s: choose one with --agent-namespace", strings.Join(slices.Sorted(maps.Keys(namespaces)), ", "))
	}
	return agents, nil
}

func (a agentPod) container() *corev1.Container {
	if i := slices.IndexFunc(a.Spec.Containers, func(c corev1.Container) bool { return c.Name == agentContainer }); i >= 0 {
		return &a.Spec.Containers[i]
	}
	return nil
}

// whyNotRunning says why the agent cannot answer, if its pod shows that. It takes the zero agentPod for a node that has none.
func (a agentPod) whyNotRunning() string {
	switch {
	case a.Pod == nil:
		return "the node has no agent"
	case a.Status.Phase != corev1.PodRunning:
		return "the agent's pod is " + string(a.Status.Phase)
	}
	for _, c := range a.Status.ContainerStatuses {
		if c.Name == agentContainer && c.State.Waiting != nil {
			return "the agent's container is in " + c.State.Waiting.Reason
		}
	}
	return ""
}

// whyCannotAnswer says why the plugin cannot ask the agent, or returns "" if its pod shows no reason. The agent must run,
// and must have --serve-readers, which opens the port that the plugin forwards to.
func (a agentPod) whyCannotAnswer() string {
	why := a.whyNotRunning()
	servesReaders := func(arg string) bool { return arg == "--serve-readers" || arg == "--serve-readers=true" }
	if why == "" && !slices.ContainsFunc(a.container().Args, servesReaders) {
		why = "the agent (" + a.container().Image + ") is too old for this plugin, or lacks --serve-readers: upgrade it with the chart or the manifests"
	}
	return why
}
