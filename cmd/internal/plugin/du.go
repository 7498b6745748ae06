package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// duFlags are those that only du has.
type duFlags struct {
	byLabel string
	heldFor time.Duration
}

func (p *plugin) newDuCommand() *cobra.Command {
	var flags duFlags
	cmd := &cobra.Command{
		Use:   "du [NAME]",
		Short: "Show who uses the disks: by namespace, workload, node, pod or file",
		Long: `With no name, show what can safely be freed on all nodes. With -A, -n, -l or --by, show who uses the most.
With a workload, show its pods and its peak, and suggest a request and a limit.
With a node, show who owns the space of its disks, and how to free it.
With a pod, a claim, a volume, or a path and --node, show its largest files and folders, and which of them are growing.
It changes nothing.

` + nameForms,
		Example: `  kubectl plimsoll du -A --by team
  kubectl plimsoll du deploy/web -n shop
  kubectl plimsoll du node/n1
  kubectl plimsoll du shop/db-0
  kubectl plimsoll du /var/log --node n1`,
		ValidArgsFunction: p.completeNames(kindPod, kindClaim, kindNode),
		Args: func(cmd *cobra.Command, args []string) error {
			if faults := validation.IsQualifiedName(flags.byLabel); flags.byLabel != "" && len(faults) > 0 {
				return fmt.Errorf("--by takes the key of a label: %s", faults[0])
			}
			isOfOneThing := p.node != "" || len(args) > 0 && namespaceName(joinKind(args)[0]) == ""
			if isOfOneThing && (p.selector != "" || flags.byLabel != "") {
				return errors.New("-l and --by choose among many pods, and so go with no name")
			} else if len(args) == 0 {
				return nil
			}
			return oneName(cmd, args)
		},
		PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return p.duWithNoName(cmd, flags)
			}
			return p.duOf(cmd, joinKind(args)[0], flags)
		},
	}
	p.addNameFlags(cmd)
	p.addSelectorFlag(cmd)
	cli.AddSortFlag(cmd.Flags(), &p.order)
	cmd.Flags().StringVar(&flags.byLabel, "by", "", "group pods by this label, such as a team's, and not by namespace")
	cmd.Flags().DurationVar(&flags.heldFor, "held-for", time.Hour, "how long a workload's peak must have held for a limit to be suggested")
	return cmd
}

func (p *plugin) duWithNoName(cmd *cobra.Command, flags duFlags) error {
	choosesPods := p.allNamespaces || cmd.Flags().Changed("namespace") || p.selector != "" || flags.byLabel != ""
	switch {
	case p.node != "":
		return p.duOnNode(cmd, question{node: nodeName(p.node)})
	case choosesPods:
		return p.showUsage(cmd, api.UsageQuery{Namespace: p.namespace, Selector: p.selector, Label: flags.byLabel})
	}
	return p.showSpare(cmd)
}

// duOf answers du for one word. It first tries the word as something on one node: a pod, a claim, a volume, the node or
// a path. If that fails, it tries it as ns/NAME, and then as KIND/NAME of a workload. The order matters where a word is
// ambiguous: deploy/web is the pod web if a namespace named deploy has such a pod.
func (p *plugin) duOf(cmd *cobra.Command, word string, flags duFlags) error {
	q, locateErr := p.locate(cmd.Context(), word)
	if locateErr == nil {
		return p.duOnNode(cmd, q)
	}
	first, name, hasSlash := strings.Cut(word, "/")
	if !hasSlash || p.node != "" {
		return locateErr
	}
	if namespaceName(word) != "" {
		return p.showUsage(cmd, api.UsageQuery{Namespace: name, Selector: p.selector, Label: flags.byLabel})
	}
	kind := kindOf(first)
	if kind != "" && !isBuiltInWorkload(kind) {
		return locateErr
	}
	// A kind that is not built in may be a custom workload's.
	w, err := p.findWorkload(cmd.Context(), cmp.Or(kind, first), name)
	switch {
	case err == nil:
		return p.showWorkload(cmd, w, flags.heldFor)
	case kind == "":
		return locateErr // The word was more likely a namespace and a pod.
	}
	return err
}

func (p *plugin) duOnNode(cmd *cobra.Command, q question) error {
	return p.askAndPrint(cmd, q, func(agent *api.Client) error {
		if q.name != "" {
			return cli.ShowContents(cmd, p.output, p.order, agent.Du, q.name)
		}
		report, err := reportOf(cmd.Context(), agent)
		if err != nil {
			return err
		} else if len(report.Disks) == 0 {
			return fmt.Errorf("the agent has no ledger yet; for what it lacks, run %s", text.FromDesk("status", "", q.node))
		}
		return cli.ShowLedger(cmd, p.output, p.order, report, agent.Now())
	})
}

// surveyUsage puts a query to every node.
func (p *plugin) surveyUsage(ctx context.Context, q api.UsageQuery, take func(node string, usage api.NodeUsage)) (fleet.Coverage, error) {
	return survey[api.NodeUsage]{
		ask:  func(ctx context.Context, agent *api.Client) (api.NodeUsage, error) { return agent.Usage(ctx, q) },
		take: func(r reply[api.NodeUsage]) { take(r.node.Name, r.answer) },
	}.runNeedingAnAnswer(ctx, p)
}

func (p *plugin) showUsage(cmd *cobra.Command, q api.UsageQuery) error {
	tally := fleet.NewTally(q.Label)
	coverage, err := p.surveyUsage(cmd.Context(), q, func(_ string, usage api.NodeUsage) { tally.Add(usage.Pods) })
	if err != nil {
		return err
	}
	usage := tally.Usage(coverage)
	return cli.WriteResult(cmd, p.output, usage, render.Usage(usage, q.Namespace, p.order, p.output == cli.Wide, p.output.Width()))
}

func (p *plugin) showSpare(cmd *cobra.Command) error {
	spare := fleet.Spare{Version: fleet.Version, Kinds: []api.Spare{}, Nodes: []fleet.NodeSpare{}}
	coverage, err := p.surveyUsage(cmd.Context(), api.UsageQuery{}, func(node string, usage api.NodeUsage) {
		spare.Add(node, usage.Spare)
		spare.Gaps.Note(node, usage.SpareGap)
	})
	if err != nil {
		return err
	}
	spare.Coverage = coverage
	spare.Sort()
	return cli.WriteResult(cmd, p.output, spare, render.Spare(spare, p.output == cli.Wide, p.output.Width()))
}
