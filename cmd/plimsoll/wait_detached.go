package main

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

func newWaitDetachedCommand(o *options) *cobra.Command {
	wait := agent.DetachOptions{Timeout: 5 * time.Minute}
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
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		PreRunE: o.prepare,
	}
	flags := cmd.Flags()
	flags.DurationVar(&wait.Timeout, "timeout", wait.Timeout, "how long to wait; 0 is to look once")
	flags.DurationVar(&wait.Pause, "pause", 0, "how much longer to wait after the last volume has gone")
	flags.BoolVar(&wait.OnlyIfLeaving, "only-if-leaving", false, "do not wait unless the node is cordoned, tainted for removal or being deleted")
	allow := flags.Bool("allow-local-data", false, "do not wait for a volume whose only copy is on the node; --only-if-leaving implies it")
	hold := flags.Bool("hold-local-data", false, "wait for a volume whose only copy is on the node, even with --only-if-leaving")
	cmd.RunE = func(cmd *cobra.Command, next []string) error {
		if wait.Timeout < 0 || wait.Pause < 0 {
			return cli.UsageError(errors.New("--timeout and --pause must not be negative"))
		}
		if *allow && *hold {
			return cli.UsageError(errors.New("--allow-local-data and --hold-local-data contradict each other"))
		}
		// --only-if-leaving is for hooks and units, and no wait in a shutdown would move the data.
		wait.HoldLocalData = *hold || !*allow && !wait.OnlyIfLeaving
		// With --node-name=$UNSET the command would otherwise wait on this machine, or the one in NODE_NAME.
		if flags.Changed("node-name") && o.nodeFlag == "" {
			return cli.UsageError(errors.New("--node-name is empty"))
		}
		// A node that is named is taken to be another machine, unless flags also say where its folders are.
		wait.OnNode = !flags.Changed("node-name") || flags.Changed("host-root") || flags.Changed("kubelet-root")
		err := waitDetached(cmd, o.config, wait)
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

// waitDetached waits, with its progress on standard error, and turns the outcome into words.
func waitDetached(cmd *cobra.Command, config agent.Config, wait agent.DetachOptions) error {
	started, node := time.Now(), text.Clean(config.NodeName)
	wait.Progress = func(status agent.DetachStatus) {
		elapsed := text.Duration(time.Since(started))
		for _, v := range status.Left {
			cmd.PrintErrf("%6s  waiting for %s: %s\n", elapsed, v.Name, v.Why)
		}
		for _, doubt := range status.Doubts {
			cmd.PrintErrf("%6s  cannot tell: %s\n", elapsed, doubt)
		}
		if status.Clear() && wait.Pause > 0 {
			cmd.PrintErrf("%6s  no volume is left; pausing for %s\n", elapsed, wait.Pause)
		}
	}
	status, err := agent.WaitDetached(cmd.Context(), config, wait)
	switch {
	case errors.Is(err, agent.ErrDetachTimeout):
		listLeft(cmd.OutOrStdout(), status)
		if len(status.Left) == 0 {
			return fmt.Errorf("%w: cannot tell whether node %s has volumes", err, node)
		}
		if slices.Equal(status.Left, status.LocalData) {
			return fmt.Errorf("%w: node %s has the only copy of some volumes; move their data and delete their claims, "+
				"or pass --allow-local-data if it may be lost", err, node)
		}
		return fmt.Errorf("%w: node %s still has volumes; for the cause, run %s",
			err, node, text.FromDesk("why", status.Left[0].Name, node))
	case err != nil:
		return err
	case status.Staying:
		cmd.PrintErrf("Node %s shows no sign of leaving, so there is nothing to wait for.\n", node)
	case status.MountsRead:
		cmd.PrintErrf("Node %s has no volume left, by its mount table and the API server.\n", node)
	default:
		cmd.PrintErrf("Node %s has no volume left, by the API server. Its mount table is out of reach from here.\n", node)
	}
	for _, v := range status.LocalData {
		cmd.PrintErrf("Warning: %s (%s) has its only copy on this node, and is lost with its machine.\n", v.Name, v.Claim)
	}
	if status.LocalDataDoubt != "" {
		cmd.PrintErrf("Warning: local data was not looked for: %s\n", status.LocalDataDoubt)
	}
	return nil
}

// listLeft writes a line for each volume that is left, and for each thing that could not be checked.
func listLeft(out io.Writer, status agent.DetachStatus) {
	for _, v := range status.Left {
		if v.Claim != "" {
			v.Name += " (" + v.Claim + ")"
		}
		fmt.Fprintln(out, text.Line(v.Name+": "+v.Why))
	}
	for _, doubt := range status.Doubts {
		fmt.Fprintln(out, "cannot tell:", text.Line(doubt))
	}
}
