package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
)

const (
	// maxAsked is how many agents are asked at one time.
	maxAsked = 64
	// answerTimeout is how long one agent may take. An agent waits at most 2 s for a fresh report before it answers.
	// Without a timeout, the API server would wait far longer for a node that has gone.
	answerTimeout = 3 * time.Second
)

// reply is one node's answer to a question that was put to all, or why there is none.
type reply[T any] struct {
	node       *corev1.Node
	agent      agentPod
	answer     T
	unanswered string
}

// survey is a question to many nodes.
type survey[T any] struct {
	// nodes selects them. Its zero value selects all.
	nodes metav1.ListOptions
	// only, unless it is empty, has their names.
	only []string
	ask  func(context.Context, *api.Client) (T, error)
	// take is given each reply as it comes, from one goroutine at a time.
	take func(reply[T])
	// timeout, unless it is zero, replaces answerTimeout.
	timeout time.Duration
	// isQuiet turns the line of progress off.
	isQuiet bool
}

// run puts the question, and returns which nodes did not answer it.
func (s survey[T]) run(ctx context.Context, p *plugin) (coverage fleet.Coverage, _ error) {
	var agents map[string]agentPod
	var findErr error
	var finding sync.WaitGroup
	finding.Go(func() { agents, findErr = p.findAgents(ctx, "") })
	nodes, err := s.listNodes(ctx, p)
	finding.Wait()
	if err != nil {
		return coverage, err
	}
	progress := cli.NewProgressLine(p.notices)
	defer progress.Erase()
	var asking errgroup.Group
	asking.SetLimit(maxAsked)
	var taking sync.Mutex
	for i := range nodes {
		asking.Go(func() error {
			// If the agents could not be listed, that is every node's reason for not answering.
			r, err := reply[T]{node: &nodes[i], agent: agents[nodes[i].Name]}, findErr
			if err == nil {
				r.answer, err = s.askOne(ctx, p, r.node, r.agent)
			}
			if err != nil {
				r.unanswered = err.Error()
			}
			taking.Lock()
			defer taking.Unlock()
			coverage.Unanswered.Note(r.node.Name, r.unanswered)
			s.take(r)
			coverage.NodeCount++
			if !s.isQuiet {
				progress.Show(fmt.Sprintf("Asked %d of %d nodes", coverage.NodeCount, len(nodes)))
			}
			return nil
		})
	}
	_ = asking.Wait()
	if ctx.Err() != nil {
		return coverage, errors.New("interrupted")
	}
	return coverage, nil
}

func (s survey[T]) listNodes(ctx context.Context, p *plugin) ([]corev1.Node, error) {
	s.nodes.ResourceVersion = "0"
	list, err := p.client.Nodes.List(ctx, s.nodes)
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	for _, name := range s.only {
		if !slices.ContainsFunc(list.Items, func(n corev1.Node) bool { return n.Name == name }) {
			return nil, fmt.Errorf("there is no node named %q", name)
		}
	}
	return slices.DeleteFunc(list.Items, func(n corev1.Node) bool { return len(s.only) > 0 && !slices.Contains(s.only, n.Name) }), nil
}

// askOne asks one agent. Where it can, its error has the same words for every node with the same trouble.
func (s survey[T]) askOne(ctx context.Context, p *plugin, node *corev1.Node, agent agentPod) (answer T, err error) {
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	}) {
		return answer, errors.New("the kubelet has stopped reporting, and the way to the agent leads through it")
	}
	timeout := cmp.Or(s.timeout, answerTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client := p.clientOf(agent)
	defer client.Close()
	answer, err = s.ask(ctx, client)
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return answer, fmt.Errorf("the agent did not answer in %s", timeout)
	}
	return answer, errors.New(reasonOf(err))
}

// runNeedingAnAnswer is run, and also fails if no node at all answered. It is for the commands that add the answers up,
// which would otherwise print a false "0 B" or "no incidents".
func (s survey[T]) runNeedingAnAnswer(ctx context.Context, p *plugin) (fleet.Coverage, error) {
	coverage, err := s.run(ctx, p)
	if err == nil && coverage.NodeCount > 0 && len(coverage.Unanswered) == coverage.NodeCount {
		first := slices.Min(slices.Collect(maps.Keys(coverage.Unanswered)))
		err = fmt.Errorf("no node answered. On %s: %s\nFor more: kubectl plimsoll doctor", first, coverage.Unanswered[first])
	}
	return coverage, err
}
