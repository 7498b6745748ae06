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
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file is du for a workload. It collects the pods' usage and peaks from all nodes, has package fleet suggest a
// request and a limit, and writes the kubectl patch that sets them.

func (p *plugin) showWorkload(cmd *cobra.Command, w workload, heldFor time.Duration) (err error) {
	answer := fleet.Workload{Version: fleet.Version, Namespace: w.namespace, Name: w.name, Pods: []fleet.PodOnNode{}, Peaks: []fleet.PeakOnNode{}}
	if answer.Coverage, err = p.surveyUsage(cmd.Context(), api.UsageQuery{Namespace: w.namespace, Workload: w.name}, answer.Add); err != nil {
		return err
	}
	unseen, err := p.podsOnSilentNodes(cmd.Context(), w, answer.Unanswered)
	if err != nil {
		return fmt.Errorf("some nodes did not answer, and which pods they have cannot be told: %w", err)
	}
	var containers []string
	for _, c := range w.containers {
		containers = append(containers, c.Name)
	}
	answer.Suggest(containers, heldFor, unseen)
	answer.Command = patchCommand(w, answer.Suggestion)
	return cli.WriteResult(cmd, p.output, answer, render.Workload(answer, p.output == cli.Wide, time.Now(), p.output.Width()))
}

func (p *plugin) podsOnSilentNodes(ctx context.Context, w workload, silent fleet.Reasons) (names []string, _ error) {
	if len(silent) == 0 {
		return nil, nil
	}
	err := p.eachPod(ctx, w.namespace, func(pod *corev1.Pod) {
		if silent[pod.Spec.NodeName] != "" && cluster.WorkloadOf(pod) == w.name {
			names = append(names, pod.Name)
		}
	})
	return names, err
}

// patchCommand returns the command that gives a workload's containers their values, or "" if there is none.
func patchCommand(w workload, values []fleet.Values) string {
	kind, name := w.name.Split()
	template := workloadKinds[kind].template
	if len(values) == 0 || template == nil {
		return ""
	}
	var containers []string
	for _, v := range values {
		containers = append(containers, fmt.Sprintf(`{"name":%q,"resources":{"requests":{"ephemeral-storage":%q},"limits":{"ephemeral-storage":%q}}}`, v.Container, v.Request, v.Limit))
	}
	patch := `{"containers":[` + strings.Join(containers, ",") + `]}`
	// The patch is wrapped from the inside out. For a Deployment it becomes
	// {"spec":{"template":{"spec":{"containers":[...]}}}}.
	for _, field := range slices.Backward(slices.Concat([]string{"spec"}, template, []string{"spec"})) {
		patch = fmt.Sprintf(`{%q:%s}`, field, patch)
	}
	return text.Shell("kubectl", "patch", strings.ToLower(kind)+"/"+name, "-n", w.namespace, "-p", patch)
}
