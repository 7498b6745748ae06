package plugin

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
)

func (p *plugin) newWaitDetachedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait-detached NODE",
		Short: "Wait until no volume is in use or attached on a node",
		Long: "Wait until no volume is in use or attached on a node, but for those of DaemonSets and static pods, and none has its\n" +
			"only copy there. Exit 0 then, or exit 1 at the timeout and list what is left. It asks only the API server.",
		Example: "  kubectl drain n1 --ignore-daemonsets && kubectl plimsoll wait-detached n1",
		Args:    nodeAnd(0), ValidArgsFunction: p.completeNames(kindNode), PreRunE: p.connect,
	}
	flags := cli.AddWaitFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := flags.Options()
		if err != nil {
			return err
		}
		node := nodeName(joinKind(args)[0])
		// The wait gives no all-clear for a name that it cannot find, and goes on to its timeout. So a name that no node can have is refused first.
		if faults := validation.IsDNS1123Subdomain(node); len(faults) > 0 {
			return cli.UsageError(fmt.Errorf("that is not the name of a node: %s", faults[0]))
		}
		return cli.WaitDetached(cmd, node, options, func(options cluster.DetachOptions) (cluster.DetachStatus, error) {
			return cluster.WaitDetached(cmd.Context(), p.client, node, options)
		})
	}
	return cmd
}
