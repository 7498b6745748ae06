package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
)

func newExplainCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "explain ID|FILE",
		Short: "Replay recorded eviction decisions, and show why each pod went or stayed",
		Long: "Replay the eviction decisions of an incident that \"plimsoll history\" lists, and show why each pod went or stayed.\n" +
			"In place of the ID it takes one record from the folder \"decisions\" of --run-dir. A FILE of - is standard input.",
		Example: "  plimsoll explain last",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// The argument is a file unless it looks like an incident's ID and no file has that name.
			if _, err := os.Stat(args[0]); err == nil || !cli.IsIncidentID(args[0]) {
				return cli.ExplainFile(cmd, args[0])
			}
			if err := o.prepareOnNode(cmd, args); err != nil {
				return err
			}
			ctx, stop := context.WithTimeout(cmd.Context(), socketTimeout)
			defer stop()
			return cli.ExplainIncident(ctx, cmd, agent.Historian{Config: o.config}, args[0])
		},
	}
}
