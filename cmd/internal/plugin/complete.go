package plugin

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 3 * time.Second

// completeNames completes a command's first argument with the names of objects of some kinds.
func (p *plugin) completeNames(usualKinds ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 || p.connect(cmd, nil) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// What comes before a slash is a kind or a namespace.
		kinds, namespace, prefix := usualKinds, p.namespace, ""
		if first, _, found := strings.Cut(typed, "/"); found && kindOf(first) != "" {
			kinds, prefix = []string{kindOf(first)}, first+"/"
		} else if found {
			kinds, namespace, prefix = []string{kindPod, kindClaim}, first, first+"/"
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		for _, kind := range kinds {
			for _, name := range p.namesOf(ctx, kind, namespace) {
				if strings.HasPrefix(prefix+name, typed) {
					names = append(names, prefix+name)
				}
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(names))), cobra.ShellCompDirectiveNoFileComp
	}
}

func (p *plugin) namesOf(ctx context.Context, kind, namespace string) (names []string) {
	client, err := metadata.NewForConfig(p.config)
	if err != nil {
		return nil
	}
	if kind == kindNode || kind == kindVolume || kind == kindNamespace {
		namespace = ""
	}
	resource := schema.GroupVersionResource{Version: "v1", Resource: strings.ToLower(kind) + "s"}
	// A workload's API group is read from its path: /apis/apps/v1 gives "apps". The other kinds are in the core group.
	if group, isGrouped := strings.CutPrefix(workloadKinds[kind].path, "/apis/"); isGrouped {
		resource.Group = strings.TrimSuffix(group, "/v1")
	}
	list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func (p *plugin) completeFlags(root *cobra.Command) {
	for _, flag := range []string{"namespace", "agent-namespace"} {
		_ = root.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return p.completeNames(kindNamespace)(cmd, nil, typed)
		})
	}
	_ = root.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, err := p.loading.Load()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
}

// Arguments returns the arguments for the root command. To complete a plugin's arguments, kubectl runs a program named
// kubectl_complete-plimsoll, which is a link to this one. Such a call becomes cobra's hidden command for completion.
func Arguments(argv []string) []string {
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl_complete-") {
		return append([]string{cobra.ShellCompRequestCmd}, argv[1:]...)
	}
	return argv[1:]
}
