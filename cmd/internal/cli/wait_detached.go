package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// WaitFlags are those of wait-detached.
type WaitFlags struct {
	options                       cluster.DetachOptions
	allowLocalData, holdLocalData bool
}

// AddWaitFlags adds the flags of wait-detached, and returns where their values will be.
func AddWaitFlags(flags *pflag.FlagSet) *WaitFlags {
	f := &WaitFlags{}
	flags.DurationVar(&f.options.Timeout, "timeout", 5*time.Minute, "how long to wait; 0 is to look once")
	flags.DurationVar(&f.options.Pause, "pause", 0, "how much longer to wait after the last volume has gone")
	flags.BoolVar(&f.options.OnlyIfLeaving, "only-if-leaving", false, "do not wait unless the node is cordoned, tainted for removal or being deleted")
	flags.BoolVar(&f.allowLocalData, "allow-local-data", false, "do not wait for a volume whose only copy is on the node; --only-if-leaving implies it")
	flags.BoolVar(&f.holdLocalData, "hold-local-data", false, "wait for a volume whose only copy is on the node, even with --only-if-leaving")
	return f
}

// Options returns what the flags ask for.
func (f *WaitFlags) Options() (cluster.DetachOptions, error) {
	o := f.options
	if o.Timeout < 0 || o.Pause < 0 {
		return o, UsageError(errors.New("--timeout and --pause must not be negative"))
	}
	if f.allowLocalData && f.holdLocalData {
		return o, UsageError(errors.New("--allow-local-data and --hold-local-data contradict each other"))
	}
	// A volume whose only copy is on the node is waited for by default. The exception is --only-if-leaving, which is
	// meant for preStop hooks and systemd units: the node is already shutting down then, and waiting would not move the
	// data.
	o.HoldLocalData = f.holdLocalData || (!f.allowLocalData && !o.OnlyIfLeaving)
	return o, nil
}

// WaitDetached calls run, which waits until a node has no volume left. It prints the progress on standard error, and
// turns the outcome into a message or an error.
func WaitDetached(cmd *cobra.Command, nodeName string, wait cluster.DetachOptions, run func(cluster.DetachOptions) (cluster.DetachStatus, error)) error {
	started, node := time.Now(), text.Clean(nodeName)
	wait.Progress = func(status cluster.DetachStatus) {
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
	status, err := run(wait)
	switch {
	case errors.Is(err, cluster.ErrDetachTimeout):
		listLeft(cmd.OutOrStdout(), status)
		if len(status.Left) == 0 {
			return fmt.Errorf("%w: cannot tell whether node %s has volumes", err, node)
		}
		// Local data is not stuck, so `why` would have nothing to say of it.
		stuck := slices.IndexFunc(status.Left, func(v cluster.DetachVolume) bool { return !slices.Contains(status.LocalData, v) })
		if stuck < 0 {
			return fmt.Errorf("%w: node %s has the only copy of some volumes; move their data and delete their claims, "+
				"or pass --allow-local-data if it may be lost", err, node)
		}
		return fmt.Errorf("%w: node %s still has volumes; for the cause, run %s",
			err, node, text.FromDesk("why", status.Left[stuck].Name, node))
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
func listLeft(out io.Writer, status cluster.DetachStatus) {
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
