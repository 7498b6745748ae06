package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

func (p *plugin) newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NODE [ID] | NAME]",
		Short: "List the incidents of a node, a pod, a workload, a namespace or the cluster, or show one",
		Long: "With a node, list its incidents, or show one. With a pod, a workload, -n or -A, search the histories of all nodes\n" +
			"for the incidents that touched it, and say who was evicted and why. The pod or the workload may have gone.",
		Example: "  kubectl plimsoll history n1 last\n  kubectl plimsoll history pod/web-5d9c-x7k2p -n shop\n" +
			"  kubectl plimsoll history deploy/web -n shop\n  kubectl plimsoll history -A",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && args[0] == "" {
				return errors.New("the name is empty")
			}
			return cobra.MaximumNArgs(2)(cmd, joinKind(args))
		},
		ValidArgsFunction: p.completeNames(kindNode), PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, args []string) error { return p.history(cmd, joinKind(args)) },
	}
	p.addAllNamespacesFlag(cmd)
	p.addSinceFlag(cmd)
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	return cmd
}

func (p *plugin) addSinceFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&p.since, "since", 7*24*time.Hour, "how far back to search the histories of all nodes")
}

// history picks the answer by the form of the arguments. NODE and NODE ID are put to that node's agent. Anything else
// becomes a search of all nodes: POD, NAMESPACE/POD, pod/POD, pod/NAMESPACE/POD, ns/NAMESPACE or KIND/WORKLOAD.
func (p *plugin) history(cmd *cobra.Command, args []string) error {
	search := api.Search{Namespace: p.namespace, Since: p.since}
	if len(args) == 0 {
		return p.searchHistory(cmd, search, nil)
	}
	if len(args) == 2 || p.isNode(cmd.Context(), args[0]) {
		return p.askNode(cmd, func(ctx context.Context, agent *api.Client) error {
			return cli.ShowHistory(ctx, cmd, p.output, agent, strings.Join(args[1:], ""))
		})
	}
	// A mistyped name finds no incident, which must not look like a clean history. So where the name is only a guess,
	// checkGuess says why an empty result would prove nothing.
	var checkGuess func() error
	guessedPod := func(word, otherMeaning string) func() error {
		return func() error {
			if _, _, err := p.resolve(cmd.Context(), word); err != nil {
				return fmt.Errorf("%s, and no incident%s is known; -A looks in all namespaces", otherMeaning, subjectOf(search))
			}
			return nil
		}
	}
	first, name, hasSlash := strings.Cut(args[0], "/")
	switch kind := kindOf(first); {
	case !hasSlash:
		search.Pod, checkGuess = first, guessedPod("pod/"+first, fmt.Sprintf("there is no node named %q", first))
	case kind == kindPod:
		search.Pod = name
		if strings.Contains(name, "/") {
			search.Namespace, search.Pod, _ = strings.Cut(name, "/")
		}
	case kind == kindNamespace:
		search.Namespace = name
	case kind == kindClaim || kind == kindVolume:
		return cli.UsageError(errors.New("name a pod, a workload, a namespace or a node; the incidents of a claim are among those of its namespace"))
	default:
		// A workload that has been deleted is still in the histories, so one of a known kind is searched for even if it
		// is not found. If the first word is no known kind and no such workload exists, this is NAMESPACE/POD.
		if w, err := p.findWorkload(cmd.Context(), cmp.Or(kind, first), name); err == nil {
			search.Namespace, search.Workload = w.namespace, w.name
		} else if kind != "" {
			search.Workload = api.NewWorkload(kind, name)
			if kind == "Job" || kind == "ReplicaSet" {
				checkGuess = func() error {
					return fmt.Errorf("%w. No incident of it is known, but if it had a CronJob or a Deployment, ask for that", err)
				}
			}
		} else {
			search.Namespace, search.Pod = first, name
			checkGuess = guessedPod("pod/"+args[0], fmt.Sprintf("there is no workload %q", args[0]))
		}
	}
	return p.searchHistory(cmd, search, checkGuess)
}

// isNode takes a bare word for a node's name unless the API server says that there is none.
func (p *plugin) isNode(ctx context.Context, word string) bool {
	if kind, _, hasSlash := strings.Cut(word, "/"); hasSlash {
		return kindOf(kind) == kindNode
	}
	_, err := p.client.Nodes.Get(ctx, nodeName(word), metav1.GetOptions{})
	return !apierrors.IsNotFound(err)
}

// searchHistory asks every node. checkGuess, unless it is nil, is called if nothing is found, and its error is the answer.
func (p *plugin) searchHistory(cmd *cobra.Command, search api.Search, checkGuess func() error) (err error) {
	found := fleet.History{Version: fleet.Version, Incidents: []fleet.Incident{}}
	found.Coverage, err = survey[api.History]{
		ask:  func(ctx context.Context, agent *api.Client) (api.History, error) { return agent.Search(ctx, search) },
		take: func(r reply[api.History]) { found.Add(r.node.Name, r.answer) },
	}.runNeedingAnAnswer(cmd.Context(), p)
	if err != nil {
		return err
	}
	if len(found.Incidents) == 0 && checkGuess != nil {
		if err := checkGuess(); err != nil {
			return err
		}
	}
	found.Sort()
	return cli.WriteResult(cmd, p.output, found, render.FleetHistory(found, subjectOf(search), search.Since, p.output == cli.Wide, time.Now(), p.output.Width()))
}

// subjectOf describes a search in words that follow "incident", such as " of the pod db-0 in the namespace shop".
func subjectOf(s api.Search) (words string) {
	if kind, name := s.Workload.Split(); name != "" {
		words = " of the " + kind + " " + name
	} else if s.Pod != "" {
		words = " of the pod " + s.Pod
	}
	if s.Namespace != "" {
		words += " in the namespace " + s.Namespace
	}
	return words
}
