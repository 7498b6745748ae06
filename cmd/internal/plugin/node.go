package plugin

import (
	"bytes"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

// This file has the commands that one node's agent answers.

// nodeAnd returns a check that the arguments are a node, followed by at most the given number of others.
func nodeAnd(more int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		args = joinKind(args)
		if len(args) == 0 || nodeName(args[0]) == "" {
			return errors.New("name a node; kubectl plimsoll nodes lists them, the worst first")
		}
		return cobra.MaximumNArgs(1+more)(cmd, args)
	}
}

func reportOf(ctx context.Context, agent *api.Client) (*api.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	return agent.Report(ctx)
}

// askNode puts a question that the agent answers at once to the node that the first argument names.
func (p *plugin) askNode(cmd *cobra.Command, use func(context.Context, *api.Client) error) error {
	return p.askAndPrint(cmd, question{node: nodeName(joinKind(cmd.Flags().Args())[0])}, func(agent *api.Client) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), maxSilence)
		defer cancel()
		return use(ctx, agent)
	})
}

func (p *plugin) newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status NODE", Short: "Show a node's report",
		Args: nodeAnd(0), ValidArgsFunction: p.completeNames(kindNode), PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.askNode(cmd, func(ctx context.Context, agent *api.Client) error {
				report, err := agent.Report(ctx)
				if err != nil {
					return err
				}
				return cli.WriteResult(cmd, p.output, report, render.Status(report, p.output == cli.Wide, agent.Now(), p.output.Width()))
			})
		},
	}
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	return cmd
}

func (p *plugin) newExplainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain NODE ID",
		Short: "Replay the eviction decisions of an incident, and show why each pod went or stayed",
		Long: "Replay the eviction decisions of an incident, and show why each pod went or stayed. In place of the ID it takes\n" +
			"one of the agent's own records. With one argument it replays a record's file on this machine; - is standard input.",
		Args: nodeAnd(1), ValidArgsFunction: p.completeNames(kindNode),
		RunE: func(cmd *cobra.Command, args []string) error {
			args = joinKind(args)
			if len(args) == 1 {
				return cli.ExplainFile(cmd, args[0])
			}
			if err := p.connect(cmd, args); err != nil {
				return err
			}
			return p.askNode(cmd, func(ctx context.Context, agent *api.Client) error {
				if cli.IsIncidentID(args[1]) {
					return cli.ExplainIncident(ctx, cmd, agent, args[1])
				}
				record, err := agent.Record(ctx, args[1])
				if err != nil {
					return err
				}
				return cli.ExplainRecord(cmd, args[1], bytes.NewReader(record))
			})
		},
	}
}
