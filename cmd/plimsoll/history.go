package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
)

func newHistoryCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [ID]",
		Short: "List the node's incidents, or show one",
		Long: "List the node's incidents: episodes of disk pressure, stuck volumes and faults. With an ID, show how one went.\n" +
			"\"last\" is the newest, and a kind the newest of that kind. It asks the running agent. Without one it reads --state-dir.",
		Example: "  plimsoll history\n  plimsoll history last",
		Args:    cobra.MaximumNArgs(1),
		PreRunE: o.prepareOnNode,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := context.WithTimeout(cmd.Context(), socketTimeout)
			defer stop()
			return cli.ShowHistory(ctx, cmd, o.output, agent.Historian{Config: o.config}, cmd.Flags().Arg(0))
		},
	}
	cli.AddOutputFlag(cmd.Flags(), &o.output)
	return cmd
}
