package plugin

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

// nodesResult is the JSON of nodes: the cluster's view, with more on each node.
type nodesResult struct {
	*api.Cluster
	Nodes []nodeResult `json:"nodes"`
}

type nodeResult struct {
	api.ClusterNode
	fleet.State
}

func (p *plugin) newNodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes [NODE...]",
		Short: "Show each node's fullness, conditions and largest owner, the worst first",
		Long: "Show each node's fullest disk, the time to its eviction line, its conditions and its largest owner, the worst\n" +
			"first. Where a node is leaving or down, add what keeps it from being removed, and the lease verdict.",
		ValidArgsFunction: p.completeNames(kindNode),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if err := p.rules.Validate(); err != nil {
				return cli.UsageError(err)
			}
			return p.connect(cmd, args)
		},
		RunE: p.showNodes,
	}
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	cmd.Flags().Bool("blockers", false, "show every node's lease and blockers, as -o wide and a named node do")
	p.addSelectorFlag(cmd)
	cli.AddClusterFlags(cmd.Flags(), &p.rules)
	// These flags are accepted and ignored, so that the arguments of the node's own "plimsoll nodes" work here too.
	for _, name := range []string{"node-name", "host-root", "kubelet-root", "run-dir"} {
		cmd.Flags().String(name, "", "")
		_ = cmd.Flags().MarkHidden(name)
	}
	return cmd
}

func (p *plugin) showNodes(cmd *cobra.Command, args []string) error {
	which := survey[*api.Report]{nodes: metav1.ListOptions{LabelSelector: p.selector}}
	for _, word := range args {
		which.only = append(which.only, nodeName(word))
	}
	// The cluster's view has each node's lease and what blocks its removal. It takes a list of every pod, so it is read
	// only if it will be shown: when the command line asks for it, or a node turns out to be leaving or down. In the
	// first case the read starts at once, while the agents are being asked.
	showsBlockers, _ := cmd.Flags().GetBool("blockers")
	showsBlockers = showsBlockers || p.output != cli.Text || len(args) > 0 || p.hasOwnRules()
	readView := sync.OnceValues(func() (*api.Cluster, error) { return cluster.Read(cmd.Context(), p.client, p.rules) })
	if showsBlockers {
		go func() { _, _ = readView() }()
	}
	nodes, isAnyLeaving, err := p.readNodes(cmd.Context(), which)
	if err != nil {
		return err
	} else if !showsBlockers && !isAnyLeaving {
		return cli.WritePage(cmd, render.Fleet(nodes, nil, false, time.Now(), p.output.Width()))
	}
	view, err := readView()
	if err != nil {
		return err
	}
	states := map[string]fleet.State{}
	for _, node := range nodes {
		states[node.Name] = node.State
	}
	result := nodesResult{view, []nodeResult{}}
	for _, node := range view.Nodes {
		if state, wasAsked := states[node.Name]; wasAsked || len(args) == 0 && p.selector == "" {
			result.Nodes = append(result.Nodes, nodeResult{node, state})
		}
	}
	return cli.WriteResult(cmd, p.output, result, render.Fleet(nodes, view, showsBlockers, time.Now(), p.output.Width()))
}

// hasOwnRules reports whether a flag has changed the rules for blockers or leases. Whoever gives one wants to see
// those.
func (p *plugin) hasOwnRules() bool { return !reflect.DeepEqual(p.rules, cluster.DefaultSettings()) }

// readNodes reads the state of the nodes that a survey selects, the worst first. isAnyLeaving is true if one is to be removed, or is down.
func (p *plugin) readNodes(ctx context.Context, s survey[*api.Report]) (nodes []fleet.Node, isAnyLeaving bool, _ error) {
	s.ask = func(ctx context.Context, agent *api.Client) (*api.Report, error) { return agent.Summary(ctx) }
	s.take = func(r reply[*api.Report]) {
		state := fleet.State{Unanswered: r.unanswered}
		if r.unanswered == "" {
			state = fleet.StateOf(r.node.Name, r.answer)
		}
		state.Conditions = raisedConditions(r.node, state)
		nodes = append(nodes, fleet.Node{Name: r.node.Name, State: state})
		isAnyLeaving = isAnyLeaving || cluster.Leaving(r.node) != "" || state.Has(fleet.NotReady)
	}
	_, err := s.run(ctx, p)
	fleet.WorstFirst(nodes)
	return nodes, isAnyLeaving, err
}

// raisedConditions returns the conditions to show for a node. It starts from those that the agent reported as True, and
// goes through the conditions on the Node object.
func raisedConditions(node *corev1.Node, state fleet.State) []api.Condition {
	raised := state.Conditions
	for _, c := range node.Status.Conditions {
		condition := conditionOf(c)
		i := slices.IndexFunc(raised, func(known api.Condition) bool { return known.Type == condition.Type })
		switch {
		case c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue:
			condition.Type, condition.Status = fleet.NotReady, api.StatusTrue
			raised = append(raised, condition)
		case c.Type == corev1.NodeReady || c.Status != corev1.ConditionTrue || !bearsOnStorage(c):
			// This one is healthy, or has nothing to do with storage.
		case i >= 0:
			// The agent has reported it too. The Node's copy is the one that is shown.
			raised[i] = condition
		case c.Type == corev1.NodeDiskPressure || state.Unanswered != "":
			// Only the Node has it. DiskPressure is the kubelet's. Any other is the agent's own, and its copy on the
			// Node counts only if the agent could not be asked.
			raised = append(raised, condition)
		}
	}
	return raised
}
