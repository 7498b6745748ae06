package plugin

import (
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

func (p *plugin) newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [NODE]",
		Short: "Show a node's report live, or with no node the disks of all",
		Long:  "Show a node's report live, or with no node the disks of all nodes, the worst first, of which Enter opens one.\nIn a pipe it prints one screen and exits.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return nodeAnd(0)(cmd, args)
		},
		ValidArgsFunction: p.completeNames(kindNode),
		PreRunE:           p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			args = joinKind(args)
			if len(args) == 0 {
				return p.topOfAll(cmd)
			}
			return p.askAndPrint(cmd, question{node: nodeName(args[0])}, func(agent *api.Client) error { return p.topOf(cmd, agent) })
		},
	}
	p.addSelectorFlag(cmd)
	cli.AddSortFlag(cmd.Flags(), &p.order)
	return cmd
}

func (p *plugin) topOf(cmd *cobra.Command, agent *api.Client) error {
	report, err := reportOf(cmd.Context(), agent)
	if err != nil {
		return err
	} else if !cli.IsTerminal(os.Stdout) {
		return cli.WritePage(cmd, render.Top(report, p.order, agent.Now()))
	}
	return render.LiveTop(cmd.Context(), p.order, topSourceOf(cmd.Context(), agent))
}

// A live view of all nodes pauses between two readings, so that it stays a small load on the API server. The pause is
// restPerNode for each node and at least minRest: 2 s for up to 100 nodes, and 20 s for 1,000.
const minRest, restPerNode = 2 * time.Second, 20 * time.Millisecond

func (p *plugin) topOfAll(cmd *cobra.Command) error {
	ctx, which := cmd.Context(), survey[*api.Report]{nodes: metav1.ListOptions{LabelSelector: p.selector}}
	nodes, _, err := p.readNodes(ctx, which)
	if err != nil {
		return err
	} else if !cli.IsTerminal(os.Stdout) {
		return cli.WritePage(cmd, render.Fleet(nodes, nil, false, time.Now(), render.AnyWidth))
	}
	which.isQuiet = true
	return render.LiveFleet(ctx, nodes, p.order, render.FleetSource{
		Rest: max(minRest, restPerNode*time.Duration(len(nodes))),
		Read: func() ([]fleet.Node, error) {
			nodes, _, err := p.readNodes(ctx, which)
			return nodes, err
		},
		Open: func(node string) (render.TopSource, func()) {
			// The screen must not wait for the API server, so the agent is looked for at the first question.
			agents := sync.OnceValues(func() (map[string]agentPod, error) { return p.findAgents(ctx, node) })
			client := api.NewRemoteClient(func(ctx context.Context) (net.Conn, error) {
				found, err := agents()
				if err != nil {
					return nil, err
				}
				return p.connectTo(ctx, found[node])
			}, maxSilence)
			return topSourceOf(ctx, client), client.Close
		},
	})
}

func topSourceOf(ctx context.Context, agent *api.Client) render.TopSource {
	return render.TopSource{Report: func() (*api.Report, error) { return reportOf(ctx, agent) }, Du: agent.Du, IO: agent.IO, Now: agent.Now}
}
