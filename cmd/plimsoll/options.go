package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/logging"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// options has the values of the flags that several commands share.
type options struct {
	config   agent.Config
	observer agent.ObserverConfig
	// nodeFlag is --node-name as it was typed.
	nodeFlag string
	// output is the format of a command's result, and logFormat that of the agent's or the observer's log.
	output, logFormat cli.Format
}

func newOptions() *options {
	o := &options{config: agent.DefaultConfig(), observer: agent.DefaultObserverConfig(), output: cli.Text, logFormat: cli.Text}
	o.config.Version = cli.Version(version)
	o.config.ProbeHelper = []string{linux.OwnProgram, probeHelperCommand}
	return o
}

// namedNode returns the node that --node-name or NODE_NAME names, or "" if neither does.
func (o *options) namedNode() string {
	// Node names are lower case, and the kubelet lowers the host name in the same way.
	return strings.ToLower(strings.TrimSpace(cmp.Or(o.nodeFlag, os.Getenv("NODE_NAME"))))
}

// prepare completes o.config and checks the flags. It is the PreRunE of each command that uses o.config.
// Nothing is logged, by client-go either, until startLog is called.
func (o *options) prepare(*cobra.Command, []string) error {
	klog.SetSlogLogger(o.config.Log)
	hostname, _ := os.Hostname()
	o.config.NodeName = cmp.Or(o.namedNode(), strings.ToLower(hostname))
	if err := cmp.Or(o.observer.Validate(), o.config.Validate()); err != nil {
		return cli.UsageError(err)
	}
	return nil
}

// prepareOnNode is prepare for a command that shows this machine. Somebody who passes --node-name on a workstation
// expects to see that node, and would get the workstation's disks under its name. So that is refused, unless there is a
// sign that this machine is the node.
func (o *options) prepareOnNode(cmd *cobra.Command, args []string) error {
	if err := o.prepare(cmd, args); err != nil || o.nodeFlag == "" {
		return err
	}
	// Whoever says where the node's folders are is taken to be on the node, as in wait-detached.
	if cmd.Flags().Changed("host-root") || cmd.Flags().Changed("kubelet-root") || agent.IsThisNode(cmd.Context(), o.config) {
		return nil
	}
	err := fmt.Errorf("this machine is not known to be the node %s. If it is, set NODE_NAME to that name", text.ShellWord(o.config.NodeName))
	if hasNoTwinInPlugin := cmd.Name() == "unused" || cmd.Name() == "runtime-rm"; hasNoTwinInPlugin {
		return err
	}
	return fmt.Errorf("%w.\nTo ask that node's agent, run: %s", err, text.FromDesk(cmd.Name(), cmd.Flags().Arg(0), o.config.NodeName))
}

// refuseEmptyNodeName catches --node-name=$UNSET, for the commands on which leaving the flag out means something else.
func (o *options) refuseEmptyNodeName(cmd *cobra.Command) error {
	if cmd.Flags().Changed("node-name") && o.nodeFlag == "" {
		return cli.UsageError(errors.New("--node-name is empty"))
	}
	return nil
}

// startLog sends the log, client-go's included, to out. Call flush before exiting.
func (o *options) startLog(out io.Writer) (flush func()) {
	o.config.Log, flush = logging.New(out, o.logFormat == cli.JSON)
	klog.SetSlogLogger(o.config.Log)
	return flush
}
