package plugin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

// claimsResult is the JSON of claims.
type claimsResult struct {
	Version int `json:"version"`
	fleet.Coverage
	Claims []fleet.Claim     `json:"claims"`
	Totals fleet.ClaimTotals `json:"totals"`
}

// The orders of claims.
const byTrouble, byWaste = "trouble", "waste"

func (p *plugin) newClaimsCommand() *cobra.Command {
	order := byTrouble
	cmd := &cobra.Command{
		Use:   "claims",
		Short: "List claims with their totals: which are in trouble or fill next, and which are unused or mostly empty",
		Long: "List the claims that are stuck, have a warning or are soon full, then the rest from the fullest to the mostly empty,\n" +
			"and last those that no pod uses. With --sort waste, the largest of the unused and the mostly empty come first.",
		Example: "  kubectl plimsoll claims -A\n  kubectl plimsoll claims -A --sort waste",
		Args:    cobra.NoArgs,
		PreRunE: p.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			claims, coverage, err := p.readClaims(cmd.Context())
			if err != nil {
				return err
			}
			if order == byWaste {
				slices.SortStableFunc(claims, func(a, b fleet.Claim) int { return cmp.Compare(b.WastedBytes(), a.WastedBytes()) })
			}
			result := claimsResult{fleet.Version, coverage, claims, fleet.TotalsOf(claims)}
			return cli.WriteResult(cmd, p.output, result, render.Claims(claims, coverage, p.namespace, time.Now(), p.output.Width()))
		},
	}
	p.addAllNamespacesFlag(cmd)
	p.addSelectorFlag(cmd)
	cli.AddOutputFlag(cmd.Flags(), &p.output)
	cmd.Flags().Var(cli.NewChoice(&order, byTrouble, byWaste), "sort", "the order of the rows")
	return cmd
}

// readClaims joins what the agents have measured with the claims that the API server has.
func (p *plugin) readClaims(ctx context.Context) ([]fleet.Claim, fleet.Coverage, error) {
	nodes, _, err := p.readNodes(ctx, survey[*api.Report]{})
	if err != nil {
		return nil, fleet.Coverage{}, err
	}
	listed, err := p.listClaims(ctx)
	// Only the API server knows a claim's labels, so -l cannot work without its list.
	if err != nil && p.selector != "" {
		return nil, fleet.Coverage{}, err
	} else if err != nil {
		p.notice("Claims that no agent has measured are left out: " + err.Error())
	}
	claims, coverage := fleet.Claims(nodes, listed, p.namespace), fleet.CoverageOf(nodes)
	if p.selector != "" {
		selected := map[fleet.ClaimKey]bool{}
		for _, c := range listed {
			selected[c.Key()] = true
		}
		claims = slices.DeleteFunc(claims, func(c fleet.Claim) bool { return !selected[c.Key()] })
	}
	p.explainUnseen(ctx, claims, coverage.Unanswered)
	// The order depends on Unused, which has only now been set.
	fleet.SortClaims(claims)
	return claims, coverage, nil
}

// listClaims returns the claims as the API server has them.
func (p *plugin) listClaims(ctx context.Context) (claims []fleet.Claim, _ error) {
	list, err := p.client.PersistentVolumeClaims(p.namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: p.selector})
	if err != nil {
		return nil, err
	}
	for _, object := range list.Items {
		claim := fleet.Claim{Namespace: object.Namespace, Name: object.Name, Unbound: object.Status.Phase != corev1.ClaimBound}
		if size, known := object.Status.Capacity[corev1.ResourceStorage]; known {
			claim.CapacityBytes = new(size.Value())
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// explainUnseen sets Unused and Unmeasured on each bound claim that no agent has reported. Each such claim starts as
// unused, and stops being so when a pod is found that names it and has not ended. If the pods cannot be listed, it is
// not called unused, since somebody might delete it for that. silent has the nodes that did not answer.
func (p *plugin) explainUnseen(ctx context.Context, claims []fleet.Claim, silent fleet.Reasons) {
	// unseen has those claims by namespace and then by name, so that each namespace's pods are listed once.
	unseen := map[string]map[string]*fleet.Claim{}
	for i, c := range claims {
		if c.Node != "" || c.Unbound {
			continue
		}
		if unseen[c.Namespace] == nil {
			unseen[c.Namespace] = map[string]*fleet.Claim{}
		}
		claims[i].Unused, claims[i].Unmeasured = true, "no pod names it"
		unseen[c.Namespace][c.Name] = &claims[i]
	}
	for _, namespace := range slices.Sorted(maps.Keys(unseen)) {
		err := p.eachPod(ctx, namespace, func(pod *corev1.Pod) {
			for _, name := range cluster.Claims(pod) {
				if claim := unseen[namespace][name]; claim != nil && claim.Unused {
					claim.Unused, claim.Unmeasured = cluster.Finished(pod), whyUnseen(pod, silent)
				}
			}
		})
		if err != nil {
			for _, claim := range unseen[namespace] {
				claim.Unused, claim.Unmeasured = false, "no agent has it, and its pods cannot be listed"
			}
		}
	}
}

// whyUnseen says why no agent has reported a claim, although a pod names it.
func whyUnseen(pod *corev1.Pod, silent fleet.Reasons) string {
	switch node := pod.Spec.NodeName; {
	case cluster.Finished(pod):
		return "only pods that have ended name it, such as " + pod.Name
	case node == "":
		return "its pod " + pod.Name + " has no node yet"
	case silent[node] != "":
		return "its node " + node + " did not answer"
	default:
		return "the agent on " + node + " sees no mount of it"
	}
}
