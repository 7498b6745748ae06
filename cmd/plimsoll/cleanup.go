package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
)

func newCleanupCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "cleanup",
		Short: "Remove every condition, annotation and taint that Plimsoll wrote",
		Long: "Remove every condition, annotation and taint that Plimsoll wrote: from the node that\n" +
			"--node-name or NODE_NAME gives, or else from all nodes. Stop the agents and the\n" +
			"observer first, or they write them again.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// With --node-name=$UNSET the command would otherwise clean every node.
			if err := o.refuseEmptyNodeName(cmd); err != nil {
				return err
			}
			changed, err := agent.Cleanup(cmd.Context(), o.config.Kubeconfig, o.namedNode())
			for _, name := range changed {
				fmt.Fprintf(cmd.OutOrStdout(), "node/%s cleaned\n", name)
			}
			if err == nil && len(changed) == 0 {
				cmd.PrintErrln("Nothing to remove.")
			}
			return err
		},
	}
}
