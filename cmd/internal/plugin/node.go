package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file has the commands that one node's agent answers.

func (p *plugin) newDuCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "du NAME",
		Short: "Show who owns a node's disks, or the largest files of a pod, a claim or a path",
		Long: "With a node, show who owns the space of its disks, and how to free it. With a pod, a claim, a volume, or a path\n" +
			"and --node, show its largest files and folders, and which of them are growing. It changes nothing.\n\n" + nameForms,
		Example:           "  kubectl plimsoll du node/n1\n  kubectl plimsoll du shop/db-0\n  kubectl plimsoll du /var/log --node n1",
		ValidArgsFunction: p.completeNames(kindPod, kindClaim, kindNode),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && p.node != "" {
				return nil
			}
			return oneName(cmd, args)
		},
		PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			q := question{node: nodeName(p.node)}
			if len(args) > 0 {
				var err error
				if q, err = p.locate(cmd.Context(), args[0]); err != nil {
					return err
				}
			}
			return p.answer(cmd, q, func(agent *api.Client) error {
				if q.name != "" {
					return cli.ShowContents(cmd, p.output, p.order, agent.Du, q.name)
				}
				report, err := reportOf(cmd.Context(), agent)
				if err != nil {
					return err
				} else if len(report.Disks) == 0 {
					return fmt.Errorf("the agent has no ledger yet; for what it lacks, run %s", text.FromDesk("status", "", q.node))
				}
				return cli.ShowLedger(cmd, p.output, p.order, report, agent.Now())
			})
		},
	}
	p.addNameFlags(cmd)
	cli.AddSortFlag(cmd.Flags(), &p.order)
	return cmd
}

// nodeAnd accepts a node and up to more further arguments.
func nodeAnd(more int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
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
	return p.answer(cmd, question{node: nodeName(cmd.Flags().Arg(0))}, func(agent *api.Client) error {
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
				return cli.WriteResult(cmd, p.output, report, render.Status(report, agent.Now(), render.TerminalWidth()))
			})
		},
	}
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	return cmd
}

func (p *plugin) newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history NODE [ID]", Short: "List a node's incidents, or show one",
		Example: "  kubectl plimsoll history n1\n  kubectl plimsoll history n1 last",
		Args:    nodeAnd(1), ValidArgsFunction: p.completeNames(kindNode), PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.askNode(cmd, func(ctx context.Context, agent *api.Client) error {
				return cli.ShowHistory(ctx, cmd, p.output, agent, cmd.Flags().Arg(1))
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

func (p *plugin) newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [NODE]",
		Short: "Show a node's report live, or with no node the disks of all",
		Long:  "Show a node's report live, or with no node the disks of all nodes, the worst first.\nIn a pipe it prints one screen and exits.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return nodeAnd(0)(cmd, args)
		},
		ValidArgsFunction: p.completeNames(kindNode),
		PreRunE:           p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return p.topOfAll(cmd)
			}
			return p.answer(cmd, question{node: nodeName(args[0])}, func(agent *api.Client) error { return p.topOf(cmd, agent) })
		},
	}
	cli.AddSortFlag(cmd.Flags(), &p.order)
	return cmd
}

func (p *plugin) topOf(cmd *cobra.Command, agent *api.Client) error {
	read := func() (*api.Report, error) { return reportOf(cmd.Context(), agent) }
	report, err := read()
	if err != nil {
		return err
	} else if !cli.IsTerminal(os.Stdout) {
		return cli.WritePage(cmd, render.Top(report, p.order, agent.Now()))
	}
	return render.LiveTop(cmd.Context(), p.order, render.TopSource{Report: read, Du: agent.Du, Now: agent.Now})
}
