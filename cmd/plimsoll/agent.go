package main

import (
	"os"
	"runtime/debug"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats" //nolint:depguard // The command does nothing but serve package stats.
)

// agentGCPercent trades CPU time for memory. Most of the agent's heap is long-lived, and Go's default of 100 lets the
// heap grow to twice that. Much lower costs too much: at 25, collections take a third of the agent's CPU time.
const agentGCPercent = 75

func newAgentCommand(o *options) *cobra.Command {
	writer := "agent"
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Watch this node, and publish its report, metrics and conditions",
		Long:    "Watch this node, and publish its report, metrics and conditions.\nWith no cluster it still samples and serves.",
		Args:    cobra.NoArgs,
		PreRunE: o.prepare,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flush := o.startLog(cmd.ErrOrStderr())
			defer flush()
			o.config.WriteConditions = writer == "agent"
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(agentGCPercent)
			}
			// The program's pages are locked in memory, so that it keeps running when the disk that it was loaded from
			// stalls. A user other than root is expected to lack the right.
			if err := linux.LockProgram(); err != nil && os.Geteuid() == 0 {
				o.config.Log.Warn("The agent may hang if the disk of its program stalls", "error", err)
			}
			return agent.Run(cmd.Context(), o.config)
		},
	}
	flags, c := cmd.Flags(), &o.config
	o.addMeasureFlags(flags)
	o.addServerFlags(flags)
	flags.Var(cli.NewChoice(&c.Eviction, api.EvictionOff, api.EvictionObserve, api.EvictionEnforce), "eviction", "whether to plan evictions, and whether to carry them out")
	flags.DurationVar(&c.EvictionMaxGrace, "eviction-max-grace", c.EvictionMaxGrace, "the longest grace period that an evicted pod gets")
	flags.IntVar(&c.EvictionLimit, "eviction-limit", c.EvictionLimit, "the most evictions on this node in ten minutes")
	flags.StringSliceVar(&c.EvictionNamespaces, "eviction-namespaces", nil, "the only namespaces whose pods may be evicted or capped (default: all)")
	flags.BoolVar(&c.Reclaim, "reclaim", false, "under pressure, remove unused images and dead containers before any pod")
	flags.BoolVar(&c.CapWrites, "cap-writes", false, "under pressure, have the kernel refuse the writes of a pod that cannot be evicted in time")
	flags.BoolVar(&c.ServeReaders, "serve-readers", false, "answer the plugin on the loopback of the agent's pod, which only a port-forward can reach")
	flags.Var(cli.NewChoice(&writer, "agent", "detector"), "conditions", "who writes the node conditions: this agent, or node-problem-detector")
	return cmd
}

const probeHelperCommand = "probe-helper"

// newProbeHelperCommand is what the agent starts as a child process to call statfs on network and FUSE
// mounts. Such a call can hang for good, and then it is the child that hangs and not the agent.
func newProbeHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    probeHelperCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return stats.ServeProbes(cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
