package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
)

const (
	// maxAsked is how many agents are asked at one time.
	maxAsked = 64
	// summaryTimeout is how long one may take. The API server would wait far longer for a node that has gone.
	summaryTimeout = 4 * time.Second
)

// readNodes reads every node's state, the worst first. It calls progress, from one goroutine at a time, after each node.
func (p *plugin) readNodes(ctx context.Context, progress func(done, all int)) ([]fleet.Node, error) {
	list, err := p.client.Nodes.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	agents, noAgents := p.findAgents(ctx, "")
	nodes := make([]fleet.Node, len(list.Items))
	var asking errgroup.Group
	asking.SetLimit(maxAsked)
	var counting sync.Mutex
	done := 0
	for i := range list.Items {
		asking.Go(func() error {
			node := &list.Items[i]
			state, err := fleet.State{}, noAgents
			if err == nil {
				state, err = p.summarize(ctx, node, agents[node.Name])
			}
			if err != nil {
				state.Unanswered = err.Error()
			}
			state.Conditions = raisedConditions(node, state)
			nodes[i] = fleet.Node{Name: node.Name, State: state}
			counting.Lock()
			defer counting.Unlock()
			done++
			progress(done, len(nodes))
			return nil
		})
	}
	_ = asking.Wait()
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	fleet.WorstFirst(nodes)
	return nodes, nil
}

// summarize asks one agent for its summary. Where it can, its error has the same words for every node with the same trouble.
func (p *plugin) summarize(ctx context.Context, node *corev1.Node, agent agentPod) (fleet.State, error) {
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	}) {
		return fleet.State{}, errors.New("the kubelet has stopped reporting, and the way to the agent leads through it")
	}
	ctx, cancel := context.WithTimeout(ctx, summaryTimeout)
	defer cancel()
	client := p.clientOf(agent)
	defer client.Close()
	summary, err := client.Summary(ctx)
	switch {
	case err == nil:
		return fleet.StateOf(node.Name, summary), nil
	case ctx.Err() != nil:
		return fleet.State{}, fmt.Errorf("the agent did not answer in %s", summaryTimeout)
	}
	return fleet.State{}, errors.New(reasonOf(err))
}

// raisedConditions joins the kubelet's conditions with the agent's. For an agent that did not answer, the Node's copies stand in.
func raisedConditions(node *corev1.Node, state fleet.State) []api.Condition {
	raised := state.Conditions
	for _, c := range node.Status.Conditions {
		condition := conditionOf(c)
		i := slices.IndexFunc(raised, func(known api.Condition) bool { return known.Type == condition.Type })
		switch {
		case c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue:
			condition.Type, condition.Status = "NotReady", api.StatusTrue
			raised = append(raised, condition)
		case c.Type == corev1.NodeReady || c.Status != corev1.ConditionTrue || !bearsOnStorage(c):
		case i >= 0:
			raised[i] = condition
		case c.Type == corev1.NodeDiskPressure || state.Unanswered != "":
			raised = append(raised, condition)
		}
	}
	return raised
}
