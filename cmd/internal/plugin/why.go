package plugin

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/cmd/internal/why"
)

const nameForms = "A NAME is written as for kubectl, with -n or -A and perhaps its kind before it, or as NAMESPACE/NAME."

func (p *plugin) newWhyCommand() *cobra.Command {
	var details bool
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Say what keeps a pod, a claim, a volume or a workload stuck, or a node from being removed, and what to do",
		Long: "Say whether anything is wrong with an object, follow what it waits on to the first thing that is stuck, and ask that\n" +
			"node's agent for the rest. It answers without agents too. It prints the remedy and never runs it.\n\n" + nameForms +
			"\nA workload or a node is written as deploy/NAME, sts/NAME, ds/NAME, rs/NAME, job/NAME or node/NAME.",
		Example:           "  kubectl plimsoll why db-0 -n shop\n  kubectl plimsoll why pvc/data-db-0 -A\n  kubectl plimsoll why node/n1\n  kubectl plimsoll why /mnt/backup --node n1",
		Args:              oneName,
		ValidArgsFunction: p.completeNames(kindPod, kindClaim, kindVolume, kindNode),
		PreRunE:           p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			asked := &whyRun{plugin: p, ctx: cmd.Context(), details: details}
			answer, err := asked.answer(joinKind(args)[0])
			if err != nil || cmd.Context().Err() != nil {
				return errors.Join(err, cmd.Context().Err())
			}
			return cli.WriteResult(cmd, p.output, asked.result(answer), asked.page(answer))
		},
	}
	p.addNameFlags(cmd)
	cli.AddDetailsFlag(cmd.Flags(), &details)
	return cmd
}

// result returns the JSON of why. The first agent that was asked is at the top, beside the answer, and any others are
// under Elsewhere.
func (a *whyRun) result(answer *why.Answer) (result whyResult) {
	if len(a.results) > 0 {
		result = a.results[0]
		result.Elsewhere = a.results[1:]
	}
	result.Answer = answer
	return result
}

// page returns the text of why. Each agent's own page follows the answer with --details. Those pages are all there is
// if answer is nil, as it is for a name that only agents know.
func (a *whyRun) page(answer *why.Answer) string {
	page := ""
	if answer != nil {
		page = render.Diagnosis(*answer, time.Now(), a.output.Width())
	}
	if answer == nil || a.details {
		page = strings.Join(slices.Insert(a.pages, 0, page), "\n")
	}
	return strings.TrimPrefix(page, "\n")
}

func oneName(_ *cobra.Command, args []string) error {
	args = joinKind(args)
	if len(args) != 1 || args[0] == "" {
		return errors.New("give one name, such as db-0, pvc/data or shop/db-0")
	}
	return nil
}

func (p *plugin) addNameFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.node, "node", "", "ask this node's agent, which also knows paths and deleted objects")
	_ = cmd.RegisterFlagCompletionFunc("node", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return p.completeNames(kindNode)(cmd, nil, typed)
	})
	p.addAllNamespacesFlag(cmd)
	cli.AddOutputFlag(cmd.Flags(), &p.output)
}
