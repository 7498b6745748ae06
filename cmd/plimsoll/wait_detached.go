package main

import (
	"errors"
	"fmt"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
)

func newWaitDetachedCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait-detached [-- COMMAND...]",
		Short: "Wait until no volume is mounted, staged or attached on a node",
		Long: "Wait until no volume is mounted, staged or attached on a node, but for those of\n" +
			"DaemonSets and static pods, and none has its only copy there. Exit 0 then, or\n" +
			"exit 1 at the timeout and list what is left. Run it on the node, or anywhere else\n" +
			"with --node-name. A COMMAND is run afterwards, however the wait ends, so that a\n" +
			"preStop hook can keep a driver's own.",
		Example: "  kubectl drain n1 --ignore-daemonsets && plimsoll wait-detached --node-name n1",
		Args: func(cmd *cobra.Command, args []string) error {
			// Arguments are allowed only after --, where they are the COMMAND.
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		PreRunE: o.prepare,
	}
	flags, waitFlags := cmd.Flags(), cli.AddWaitFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, next []string) error {
		wait, err := waitFlags.Options()
		if err != nil {
			return err
		}
		// With --node-name=$UNSET the command would otherwise wait on this machine, or the one in NODE_NAME.
		if err := o.refuseEmptyNodeName(cmd); err != nil {
			return err
		}
		// A node that is named is taken to be another machine, unless flags also say where its folders are.
		wait.OnNode = !flags.Changed("node-name") || flags.Changed("host-root") || flags.Changed("kubelet-root")
		err = cli.WaitDetached(cmd, o.config.NodeName, wait, func(wait cluster.DetachOptions) (cluster.DetachStatus, error) {
			return agent.WaitDetached(cmd.Context(), o.config, wait)
		})
		if len(next) > 0 {
			err = errors.Join(err, runNext(cmd, next))
		}
		return err
	}
	return cmd
}

// runNext runs the command that follows the wait.
func runNext(cmd *cobra.Command, argv []string) error {
	next := exec.CommandContext(cmd.Context(), argv[0], argv[1:]...) //nolint:gosec // The caller names it.
	next.Stdout, next.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
	if err := next.Run(); err != nil {
		return fmt.Errorf("run %s: %w", argv[0], err)
	}
	return nil
}
