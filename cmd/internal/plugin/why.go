package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const nameForms = "A NAME is written as for kubectl, with -n or -A and perhaps pod/, pvc/ or pv/ before it, or as NAMESPACE/NAME."

func (p *plugin) newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Say why the volume of a pod or a claim will not arrive or let go, and what to do",
		Long: "Say why a pod's, a claim's or any other volume will not arrive or let go. It finds the node and asks its agent.\n" +
			"Where the volume waits on another node it asks both. It prints the remedy and never runs it.\n\n" + nameForms,
		Example:           "  kubectl plimsoll why db-0 -n shop\n  kubectl plimsoll why pvc/data-db-0 -A\n  kubectl plimsoll why /mnt/backup --node n1",
		Args:              oneName,
		ValidArgsFunction: p.completeNames(kindPod, kindClaim, kindVolume),
		PreRunE:           p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			questions, err := p.locate(cmd.Context(), args[0], true)
			if err != nil {
				return err
			}
			if questions[0].name == "" {
				return fmt.Errorf("%[1]s is a node; to see its volumes, run: kubectl plimsoll status %[1]s", questions[0].node)
			}
			return p.why(cmd, questions)
		},
	}
	p.addNameFlags(cmd)
	return cmd
}

func oneName(_ *cobra.Command, args []string) error {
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

// whyTimeout allows for the agent's look at every process of a large node.
const whyTimeout = 45 * time.Second

// whyResult is the JSON of one node's answer: a volume, or else what the API server last knew. The first has those of the other nodes.
type whyResult struct {
	*api.Volume
	*fleet.LastKnown
	Node      string      `json:"node"`
	Elsewhere []whyResult `json:"elsewhere,omitempty"`
}

// why asks each node in turn. It fails only if none answers.
func (p *plugin) why(cmd *cobra.Command, questions []question) (failure error) {
	var results []whyResult
	for _, q := range questions {
		result, page, err := p.whyOn(cmd.Context(), q)
		switch {
		case err != nil && len(questions) > 1:
			p.notice("On node " + q.node + ": " + err.Error())
			failure = cli.ExitError{Code: cli.ExitFailure}
			continue
		case err != nil:
			return err
		case p.output == cli.Text:
			if len(results) > 0 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			fmt.Fprintf(cmd.OutOrStdout(), "On node %s:\n%s", text.Clean(q.node), page)
		}
		results = append(results, result)
	}
	if len(results) == 0 {
		return failure
	}
	results[0].Elsewhere = results[1:]
	return cli.WriteResult(cmd, p.output, results[0], "")
}

// whyOn returns one node's answer, and its text form.
func (p *plugin) whyOn(ctx context.Context, q question) (result whyResult, page string, err error) {
	result.Node = q.node
	result.LastKnown, err = p.ask(ctx, q, func(agent *api.Client) error {
		// The report adds the sizes. It comes first because it comes at once, so an agent that is frozen is soon given up on.
		report, err := reportOf(ctx, agent)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, whyTimeout)
		defer cancel()
		volume, err := agent.Why(ctx, q.name)
		if err == nil {
			result.Volume, page = &volume, render.Answer(q.name, volume, report, agent.Now(), render.TerminalWidth())
		}
		return err
	})
	if result.LastKnown != nil {
		page = render.LastKnown(*result.LastKnown, time.Now(), render.TerminalWidth())
	}
	return result, page, err
}
