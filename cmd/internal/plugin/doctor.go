package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const observerSelector = "app.kubernetes.io/name=plimsoll,app.kubernetes.io/component=observer"

func (p *plugin) newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and say whether enforcing would be safe",
		Long: "Check each node's agent, the observer and your own rights, and print the mend for each problem. It exits with 1 if there is one.\n" +
			"For the agents that only observe, set what they would have evicted beside what the kubelet did, and give the values that enforce.",
		Args:    cobra.NoArgs,
		PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			health := p.checkHealth(cmd.Context())
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			err := cli.WriteResult(cmd, p.output, health, render.Health(health, p.since, p.output == cli.Wide, time.Now(), p.output.Width()))
			if err == nil && len(health.Problems) > 0 {
				return cli.ExitError{Code: cli.ExitFailure}
			}
			return err
		},
	}
	p.addSelectorFlag(cmd)
	p.addSinceFlag(cmd)
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	return cmd
}

func (p *plugin) checkHealth(ctx context.Context) fleet.Health {
	health := fleet.Health{Version: fleet.Version, Agents: []fleet.Alike{}, Problems: []fleet.Problem{}}
	namespace := cmp.Or(p.agentNamespace, usualNamespace)
	coverage, err := survey[api.Checkup]{
		nodes: metav1.ListOptions{LabelSelector: p.selector},
		ask:   func(ctx context.Context, agent *api.Client) (api.Checkup, error) { return agent.Checkup(ctx, p.since) },
		take: func(r reply[api.Checkup]) {
			agent := fleet.Agent{Node: r.node.Name}
			if r.agent.Pod != nil {
				agent.Namespace, agent.Pod, namespace = r.agent.Namespace, r.agent.Name, r.agent.Namespace
			}
			if r.unanswered == "" {
				health.Add(agent, r.answer)
			} else if r.agent.Pod != nil || canRunAnAgent(r.node) {
				health.AddSilent(agent, r.unanswered)
			}
		},
	}.run(ctx, p)
	health.Coverage = coverage
	if err != nil {
		health.AddProblem("", fleet.Problem{What: "No node could be asked", Detail: err.Error(), Mend: "Check your kubeconfig and your rights."})
	} else if coverage.NodeCount == 0 {
		health.AddProblem("", fleet.Problem{What: "No node was found", Mend: "Check the selector after -l, and your kubeconfig's context."})
	}
	p.checkObserver(ctx, namespace, &health)
	p.checkRights(ctx, namespace, &health)
	health.Finish()
	return health
}

// canRunAnAgent is false for the nodes that the chart leaves out.
func canRunAnAgent(node *corev1.Node) bool {
	return node.Labels[corev1.LabelOSStable] != "windows" && node.Labels["eks.amazonaws.com/compute-type"] != "fargate" && node.Labels["type"] != "virtual-kubelet"
}

func (p *plugin) checkObserver(ctx context.Context, namespace string, health *fleet.Health) {
	list, err := p.client.Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: observerSelector})
	switch {
	case err != nil:
		health.Observer = "not checked: " + err.Error()
	case len(list.Items) == 0:
		health.Observer = "not installed, so no alert tells of a pod that waits for a dead node's volume"
	case list.Items[0].Status.ReadyReplicas > 0:
		health.Observer = "ready"
	default:
		health.Observer = "not ready"
		problem := fleet.Problem{
			What: "The observer is not ready, so nothing sees the volumes of dead nodes", Mend: "See what keeps its pod from running.",
			Command: text.Shell("kubectl", "plimsoll", "why", "deploy/"+list.Items[0].Name, "-n", namespace),
		}
		if replicas := list.Items[0].Spec.Replicas; replicas != nil && *replicas == 0 {
			problem.Mend, problem.Command = "It has been scaled to nothing. Scale it up.", text.Shell("kubectl", "scale", "deploy/"+list.Items[0].Name, "-n", namespace, "--replicas=1")
		}
		health.AddProblem("", problem)
	}
}

// neededRights has one right for each thing that the plugin reads. The roles plimsoll-reader give them all.
func neededRights(agentNamespace string) (rights []authorizationv1.ResourceAttributes) {
	rights = append(rights, authorizationv1.ResourceAttributes{Namespace: agentNamespace, Verb: "create", Resource: "pods", Subresource: "portforward"})
	for group, resources := range map[string][]string{
		"":     {"nodes", "pods", "persistentvolumes", "persistentvolumeclaims", "events"},
		"apps": {"deployments", "replicasets", "statefulsets", "daemonsets"}, "batch": {"jobs", "cronjobs"},
		"policy": {"poddisruptionbudgets"}, "storage.k8s.io": {"volumeattachments"}, "coordination.k8s.io": {"leases"},
	} {
		for _, resource := range resources {
			rights = append(rights, authorizationv1.ResourceAttributes{Verb: "list", Group: group, Resource: resource})
		}
	}
	return rights
}

func (p *plugin) checkRights(ctx context.Context, namespace string, health *fleet.Health) {
	rights := neededRights(namespace)
	lacking, failures := make([]string, len(rights)), make([]error, len(rights))
	var asking sync.WaitGroup
	for i, right := range rights {
		asking.Go(func() {
			var allowed bool
			allowed, failures[i] = p.client.May(ctx, right)
			if !allowed {
				lacking[i] = strings.TrimSuffix(right.Verb+" "+right.Resource+"/"+right.Subresource, "/")
			}
		})
	}
	asking.Wait()
	lacking = slices.Sorted(slices.Values(slices.DeleteFunc(lacking, func(right string) bool { return right == "" })))
	switch err := cmp.Or(failures...); {
	case err != nil:
		health.Rights = "not checked: " + err.Error()
	case len(lacking) == 0:
		health.Rights = "enough"
	default:
		health.Rights = "too few"
		health.AddProblem("", fleet.Problem{
			What: "You lack rights that the plugin needs", Detail: "You may not " + strings.Join(lacking, ", ") + ".",
			Mend: "Have an administrator bind both roles plimsoll-reader to you, or to your group with --group.",
			Command: "kubectl create clusterrolebinding plimsoll-reader-YOU --clusterrole plimsoll-reader --user YOU && " +
				text.Shell("kubectl", "create", "rolebinding", "plimsoll-reader-YOU", "-n", namespace, "--role", "plimsoll-reader", "--user", "YOU"),
		})
	}
}
