package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/cmd/internal/why"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file joins the why command (why.go) to package why. That package reasons from the API server's objects, and
// calls back here when it needs a node's agent: replyOf asks about a volume, and historyOf about an eviction.

// whyTimeout allows for the agent's look at every process of a large node.
const whyTimeout = 45 * time.Second

// whyResult is the JSON of what one node said: Volume if its agent answered, and otherwise LastKnown. Only the
// outermost one has Answer, and the other nodes' results in Elsewhere.
type whyResult struct {
	Answer *why.Answer `json:"answer,omitempty"`
	*api.Volume
	*fleet.LastKnown
	Node      string      `json:"node"`
	Elsewhere []whyResult `json:"elsewhere,omitempty"`
}

// whyRun is one run of the why command. It keeps what each agent has said, for the JSON in results and for the text in
// pages.
type whyRun struct {
	*plugin
	ctx     context.Context
	details bool
	results []whyResult
	pages   []string
}

// answer finds what a word stands for, and has package why answer for it. It returns nil for a name that only agents know,
// such as a path. What they said is then in results and pages.
func (a *whyRun) answer(word string) (*why.Answer, error) {
	inquiry := why.New(a.ctx, a.client, a.replyOf)
	inquiry.AlsoOn, inquiry.History = nodeName(a.node), a.historyOf
	var workloadErr error
	if kind, name, found := strings.Cut(word, "/"); found && slices.Contains(why.WorkloadKinds, kindOf(kind)) {
		workload, err := a.getWorkload(kindOf(kind), name)
		if err == nil {
			return new(inquiry.Workload(workload)), nil
		}
		workloadErr = err
	}
	// "job/x" that is no Job may still be the pod or claim x in a namespace named job.
	n, o, err := a.resolve(a.ctx, word)
	if err != nil && workloadErr != nil {
		return nil, workloadErr
	}
	switch {
	case err == nil && o.Kind == kindPod:
		return new(inquiry.Pod(o.pod)), nil
	case err == nil && o.Kind == kindClaim:
		return new(inquiry.Claim(o.claim)), nil
	case err == nil && o.Kind == kindVolume:
		return new(inquiry.Volume(o.volume)), nil
	case err == nil:
		return new(inquiry.Node(o.node)), nil
	case a.node != "" && errors.Is(err, errNoObject):
		return a.askOnlyTheNode(inquiry, a.deletedName(word, n), inquiry.AlsoOn)
	case a.node != "":
		// The agent knows paths and handles. It also tells apart names that the API server has twice, or will not look up.
		return a.askOnlyTheNode(inquiry, word, inquiry.AlsoOn)
	case !errors.Is(err, errNoObject):
		return nil, err
	}
	// No such object exists, but a deleted claim or volume may still be stuck on a node, whose condition then names it.
	for _, known := range []string{n.namespace + "/" + n.name, n.name} {
		if nodes, _ := inquiry.NodesStuckOn(known); len(nodes) > 0 {
			return a.askOnlyTheNode(inquiry, known, nodes[0])
		}
	}
	return nil, fmt.Errorf("%w\nAn agent still knows a deleted volume that is stuck; to ask one, add --node", err)
}

// getWorkload reads a workload of the namespace or, with -A, of the one namespace that has it.
func (a *whyRun) getWorkload(kind, name string) (why.Workload, error) {
	namespace := a.namespace
	if namespace == "" {
		found, err := a.findWorkload(a.ctx, kind, name)
		if err != nil {
			return why.Workload{}, err
		}
		namespace = found.namespace
	}
	workload, err := why.GetWorkload(a.ctx, a.client, kind, namespace, name)
	if err != nil {
		return why.Workload{}, fmt.Errorf("in the namespace %s: %w", namespace, err)
	}
	return workload, nil
}

// askOnlyTheNode asks one agent about a path, a handle or an object that has gone.
func (a *whyRun) askOnlyTheNode(inquiry *why.Inquiry, name, node string) (*why.Answer, error) {
	if answer, isSilent := inquiry.OnASilentNode(name, node); isSilent {
		return &answer, nil
	}
	_, _, err := a.askAndKeep(node, name)
	return nil, err
}

// replyOf is a why.AskAgent. Its error means that the agent could not be reached.
func (a *whyRun) replyOf(node, name string) (why.Reply, error) {
	result, report, err := a.askAndKeep(node, name)
	switch {
	case result.LastKnown != nil, apierrors.IsForbidden(err), report == nil:
		return why.Reply{}, whyNotAsked(result.LastKnown, err)
	case err != nil:
		// The agent gave its report, but no answer on this name. The report is evidence all the same.
		return why.Reply{Report: report, Volume: api.Volume{Unchecked: []string{"On " + node + ": " + err.Error() + "."}}}, nil
	}
	return why.Reply{Report: report, Volume: *result.Volume}, nil
}

// historyOf is a why.AskHistory. A search returns incidents in brief, so the latest one that lost the pod is then
// fetched whole.
func (a *whyRun) historyOf(pod *corev1.Pod) (incident api.Incident, _ error) {
	lastKnown, err := a.ask(a.ctx, question{node: pod.Spec.NodeName}, func(agent *api.Client) error {
		// The search goes back to the pod's creation, and an hour further in case the clocks differ.
		found, err := agent.Search(a.ctx, api.Search{Namespace: pod.Namespace, Pod: pod.Name, Since: time.Since(pod.CreationTimestamp.Time) + time.Hour})
		losses := slices.DeleteFunc(found.Incidents, func(i api.Incident) bool { return len(i.Details.Lost) == 0 })
		if len(losses) > 0 {
			incident, err = agent.Incident(a.ctx, losses[len(losses)-1].ID)
		}
		return err
	})
	return incident, whyNotAsked(lastKnown, err)
}

// whyNotAsked puts the outcome of ask in the few words that package why wants. It is nil if the agent answered.
func whyNotAsked(lastKnown *fleet.LastKnown, err error) error {
	switch {
	case lastKnown != nil:
		return errors.New(lastKnown.Missing[0].Reason)
	case apierrors.IsForbidden(err):
		return errors.New("you may not look for its agent")
	}
	return err
}

// askAndKeep asks one node's agent about a name, and keeps its answer. There are four outcomes:
//
//   - It answered: result has a Volume, and there is a report.
//   - It gave its report and then failed: there is a report and an error.
//   - It is absent or silent: result has LastKnown, which is what the API server knows of the node.
//   - It could not be looked for: there is only an error.
func (a *whyRun) askAndKeep(node, name string) (result whyResult, report *api.Report, err error) {
	var page string
	result.Node = node
	result.LastKnown, err = a.ask(a.ctx, question{node: node}, func(agent *api.Client) (err error) {
		// The report adds the sizes. It comes first because it comes at once, so an agent that is frozen is soon given up on.
		if report, err = reportOf(a.ctx, agent); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(a.ctx, whyTimeout)
		defer cancel()
		volume, err := agent.Why(ctx, name)
		if err == nil {
			result.Volume, page = &volume, render.Answer(name, volume, report, a.details, agent.Now(), a.output.Width())
		}
		return err
	})
	if result.LastKnown != nil {
		page = render.LastKnown(*result.LastKnown, time.Now(), a.output.Width())
	}
	if err == nil {
		a.results, a.pages = append(a.results, result), append(a.pages, "On node "+text.Clean(node)+":\n"+page)
	}
	return result, report, err
}
