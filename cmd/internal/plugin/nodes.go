package plugin

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

// This file has the commands that look at all nodes.

// readNodesShowingProgress is readNodes for a command that prints once.
func (p *plugin) readNodesShowingProgress(ctx context.Context) ([]fleet.Node, error) {
	progress := cli.NewProgressLine(p.notices)
	defer progress.Erase()
	return p.readNodes(ctx, func(done, all int) { progress.Show(fmt.Sprintf("Asked %d of %d nodes", done, all)) })
}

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
		Use:   "nodes",
		Short: "Show each node's fullness, conditions, largest owner and blockers, the worst first",
		Long: "Show each node's fullest disk, the time to its eviction line, its conditions and its largest owner, the worst\n" +
			"first. Add the lease verdict, what keeps each node from being removed, and the volumes that wait to leave.",
		Args: cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if err := p.rules.Validate(); err != nil {
				return cli.UsageError(err)
			}
			return p.connect(cmd, args)
		},
		RunE: p.showNodes,
	}
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	cli.AddClusterFlags(cmd.Flags(), &p.rules)
	// plimsoll nodes takes these, and has no use for them either.
	for _, name := range []string{"node-name", "host-root", "kubelet-root", "run-dir"} {
		cmd.Flags().String(name, "", "")
		_ = cmd.Flags().MarkHidden(name)
	}
	return cmd
}

func (p *plugin) showNodes(cmd *cobra.Command, _ []string) error {
	var view *api.Cluster
	var nodes []fleet.Node
	reading, ctx := errgroup.WithContext(cmd.Context())
	reading.Go(func() (err error) {
		view, err = cluster.Read(ctx, p.client, p.rules)
		return err
	})
	reading.Go(func() (err error) {
		nodes, err = p.readNodesShowingProgress(ctx)
		return err
	})
	if err := reading.Wait(); err != nil {
		return err
	}
	states := map[string]fleet.State{}
	for _, node := range nodes {
		states[node.Name] = node.State
	}
	result := nodesResult{view, []nodeResult{}}
	for _, node := range view.Nodes {
		result.Nodes = append(result.Nodes, nodeResult{node, states[node.Name]})
	}
	return cli.WriteResult(cmd, p.output, result, render.Fleet(nodes, view, time.Now(), render.TerminalWidth()))
}

// A live view of all nodes rests between two readings: for minRest, or for restPerNode each, so that it stays a small load.
const minRest, restPerNode = 2 * time.Second, 20 * time.Millisecond

func (p *plugin) topOfAll(cmd *cobra.Command) error {
	nodes, err := p.readNodesShowingProgress(cmd.Context())
	if err != nil {
		return err
	}
	if !cli.IsTerminal(os.Stdout) {
		return cli.WritePage(cmd, render.Fleet(nodes, nil, time.Now(), render.TerminalWidth()))
	}
	return render.LiveFleet(cmd.Context(), nodes, max(minRest, restPerNode*time.Duration(len(nodes))), func() ([]fleet.Node, error) {
		return p.readNodes(cmd.Context(), func(int, int) {})
	})
}

// claimsResult is the JSON of claims.
type claimsResult struct {
	Version int           `json:"version"`
	Claims  []fleet.Claim `json:"claims"`
	// Unanswered has the reason for each node whose claims have no numbers.
	Unanswered map[string]string `json:"unanswered,omitempty"`
}

func (p *plugin) newClaimsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "claims",
		Short:   "List claims: those that are stuck, have a warning or are soon full, and then the fullest",
		Example: "  kubectl plimsoll claims -A",
		Args:    cobra.NoArgs,
		PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nodes, err := p.readNodesShowingProgress(cmd.Context())
			if err != nil {
				return err
			}
			result := claimsResult{fleet.Version, fleet.Claims(nodes, p.listClaims(cmd.Context()), p.namespace), map[string]string{}}
			for _, node := range nodes {
				if node.Unanswered != "" {
					result.Unanswered[node.Name] = node.Unanswered
				}
			}
			return cli.WriteResult(cmd, p.output, result, render.Claims(result.Claims, nodes, p.namespace, time.Now(), render.TerminalWidth()))
		},
	}
	p.addAllNamespacesFlag(cmd)
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	return cmd
}

// listClaims returns the claims as the API server has them.
func (p *plugin) listClaims(ctx context.Context) (claims []fleet.Claim) {
	list, err := p.client.PersistentVolumeClaims(p.namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		p.notice("Claims that no agent has measured are left out: " + err.Error())
		return nil
	}
	for _, object := range list.Items {
		claim := fleet.Claim{Namespace: object.Namespace, Name: object.Name, Unbound: object.Status.Phase != corev1.ClaimBound}
		if size, known := object.Status.Capacity[corev1.ResourceStorage]; known {
			claim.CapacityBytes = new(size.Value())
		}
		claims = append(claims, claim)
	}
	return claims
}
