package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

// ioTimeout allows for an agent that has to watch a slow disk for some seconds before it has a verdict.
const ioTimeout = 12 * time.Second

func (p *plugin) newIOCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "io NAME",
		Short: "Say why the disks of a node, a pod, a workload or a claim are slow: who is using them, and who is waiting",
		Long: "Show what each disk reads and writes, for whom, and who waits for it. If one is slow, say why and what to do.\n\n" + nameForms +
			"\nA workload or a node is written as deploy/NAME, sts/NAME or node/NAME.",
		Example:           "  kubectl plimsoll io node/n1\n  kubectl plimsoll io db-0 -n shop\n  kubectl plimsoll io sts/db -n shop",
		Args:              oneName,
		ValidArgsFunction: p.completeNames(kindPod, kindClaim, kindNode),
		PreRunE:           p.connect,
		RunE: func(cmd *cobra.Command, args []string) error {
			word := joinKind(args)[0]
			if kind, name, _ := strings.Cut(word, "/"); isBuiltInWorkload(kindOf(kind)) && name != "" {
				return p.ioOfWorkload(cmd, kindOf(kind), name)
			}
			q, err := p.locate(cmd.Context(), word)
			if err != nil {
				return err
			}
			return p.askAndPrint(cmd, q, func(agent *api.Client) error {
				ctx, stop := context.WithTimeout(cmd.Context(), ioTimeout)
				defer stop()
				io, err := agent.IO(ctx, q.name)
				if err != nil {
					return err
				}
				return cli.WriteResult(cmd, p.output, io, render.IO(io, p.output == cli.Wide, agent.Now(), p.output.Width()))
			})
		},
	}
	p.addNameFlags(cmd)
	return cmd
}

func (p *plugin) ioOfWorkload(cmd *cobra.Command, kind, name string) error {
	w, err := p.findWorkload(cmd.Context(), kind, name)
	if err != nil {
		return err
	}
	var nodes []string
	err = p.eachPod(cmd.Context(), w.namespace, func(pod *corev1.Pod) {
		if cluster.WorkloadOf(pod) == w.name && pod.Status.Phase == corev1.PodRunning && !slices.Contains(nodes, pod.Spec.NodeName) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	})
	if err != nil {
		return err
	} else if len(nodes) == 0 {
		return fmt.Errorf("no pod of %s is running; for the reason, run: kubectl plimsoll why %s/%s -n %s", w.name, strings.ToLower(kind), name, w.namespace)
	}
	answer := fleet.IO{Version: fleet.Version}
	answer.Coverage, err = survey[api.IO]{
		only: nodes, timeout: ioTimeout,
		ask: func(ctx context.Context, agent *api.Client) (api.IO, error) {
			return agent.IO(ctx, w.namespace+"/"+string(w.name))
		},
		take: func(r reply[api.IO]) { answer.Add(r.answer) },
	}.runNeedingAnAnswer(cmd.Context(), p)
	if err != nil {
		return err
	}
	return cli.WriteResult(cmd, p.output, answer, render.WorkloadIO(answer, p.output == cli.Wide, p.output.Width()))
}
