// Package plugin is kubectl plimsoll. It reaches the agents through the API server, with the user's own rights.
//
// There is one way in: a port-forward to the loopback of an agent's pod (tunnel.go). A question about one node is put to that node's
// agent, and if that fails, what the API server last knew stands in (lastknown.go). A question about all nodes is put to each
// agent (survey.go), and package fleet adds the answers up.
//
// A question about all nodes skips those whose condition Ready is Unknown, and allows each answer 4 MiB. For a node that gives no
// numbers, the answer has the reason and the conditions that the API server holds.
package plugin

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// plugin has the flags that several commands share and, once connect has run, the connection.
type plugin struct {
	loading        *clientcmd.ClientConfigLoadingRules
	overrides      clientcmd.ConfigOverrides
	agentNamespace string
	allNamespaces  bool
	// node is --node, selector -l, and since --since.
	node, selector string
	since          time.Duration
	output         cli.Format
	order          render.Order
	rules          cluster.Settings

	config    *rest.Config
	tunnelTLS func() (*tls.Config, error)
	client    *apiclient.Client
	// namespace is that of names which have none. It is empty with --all-namespaces.
	namespace string
	notices   io.Writer
}

// NewCommand returns the plugin's root command.
func NewCommand(version string) *cobra.Command {
	p := &plugin{loading: clientcmd.NewDefaultClientConfigLoadingRules(), output: cli.Text, order: render.BySize, rules: cluster.DefaultSettings()}
	root := &cobra.Command{
		Use:         "kubectl-plimsoll",
		Short:       "Ask Plimsoll's agents how full each disk is, who filled it, and why a volume is stuck",
		Version:     version,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl plimsoll"},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&p.loading.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&p.agentNamespace, "agent-namespace", "", "the agents' namespace (default: plimsoll, or else whichever has them)")
	clientcmd.BindOverrideFlags(&p.overrides, flags, clientcmd.RecommendedConfigOverrideFlags(""))
	// As in kubectl's own help, the flags that few people need stay out of the way.
	for _, name := range []string{
		"as-group", "as-uid", "certificate-authority", "client-certificate", "client-key", "cluster", "disable-compression",
		"insecure-skip-tls-verify", "password", "proxy-url", "request-timeout", "server", "tls-server-name", "token", "user", "username",
	} {
		_ = flags.MarkHidden(name)
	}
	root.AddCommand(
		p.newWhyCommand(), p.newDuCommand(), p.newIOCommand(), p.newStatusCommand(), p.newTopCommand(), p.newHistoryCommand(), p.newExplainCommand(),
		p.newNodesCommand(), p.newClaimsCommand(), p.newWaitDetachedCommand(), p.newDoctorCommand(), p.newVersionCommand(),
	)
	p.completeFlags(root)
	return root
}

// connect makes the client as kubectl would. It sends no request.
func (p *plugin) connect(cmd *cobra.Command, _ []string) error {
	if _, err := labels.Parse(p.selector); err != nil {
		return cli.UsageError(fmt.Errorf("-l: %w", err))
	}
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(p.loading, &p.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured: pass --kubeconfig or set KUBECONFIG")
	}
	if err == nil && !p.allNamespaces {
		p.namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent = "kubectl-plimsoll"
	config.QPS = -1 // No rate limit is needed: a survey asks at most maxAsked agents at a time.
	p.config, p.notices = config, cmd.ErrOrStderr()
	p.tunnelTLS = sync.OnceValues(func() (*tls.Config, error) { return newTunnelTLS(config) })
	p.client, err = apiclient.New(*config)
	return err
}

func (p *plugin) addAllNamespacesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&p.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
}

func (p *plugin) addSelectorFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&p.selector, "selector", "l", "", "only those with these labels, as for kubectl")
}

// notice tells the user something beside the result.
func (p *plugin) notice(sentence string) { fmt.Fprintln(p.notices, text.Line(sentence)) }
