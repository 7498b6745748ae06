package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
)

func newUnusedCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unused FOLDER...",
		Short: "Exit 0 only if nothing on this machine uses some folders now",
		Long: "Exit 0 only if no namespace mounts the folders, no process holds anything in them, no device is backed by them,\n" +
			"and they are not changing. Otherwise say what uses them, and exit 1. It changes nothing, and does not ask Kubernetes.\n" +
			"The commands that du prints begin with it, so that they refuse to delete what has come into use since.",
		Args:    cobra.MinimumNArgs(1),
		PreRunE: o.prepareOnNode,
	}
	hidden := cmd.Flags().Bool("hidden", false, "check what the mounts at these paths hide")
	lastChange := cmd.Flags().Time("last-change", time.Time{}, []string{time.RFC3339}, "also refuse if anything has changed after this `time`, as in 2026-03-14T03:15:02Z")
	cmd.RunE = func(cmd *cobra.Command, folders []string) error {
		return agent.Unused(cmd.Context(), o.config, folders, *hidden, *lastChange)
	}
	return cmd
}
