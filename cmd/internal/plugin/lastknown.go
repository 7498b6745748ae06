package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
)

// This file puts a question to the agent of one node. When the agent cannot be reached, the user gets what the API
// server last heard instead: the node's conditions and the latest Events.

// maxEvents is how many Events stand in for an agent's answer.
const maxEvents = 15

// question is what to ask the agent of one node about.
type question struct {
	node string
	// name is how the agent knows the subject. It is empty for the node itself.
	name string
	// about is the object whose Events matter if the agent cannot be asked.
	about corev1.ObjectReference
}

// ask calls use with a client of a node's agent. It has three outcomes:
//
//   - The agent answered: both results are nil.
//   - The agent could not be reached: the first result is what the API server last knew of the node.
//   - Anything else went wrong, such as a lack of rights or a refusal by the agent: there is an error.
func (p *plugin) ask(ctx context.Context, q question, use func(*api.Client) error) (*fleet.LastKnown, error) {
	agents, err := p.findAgents(ctx, q.node)
	if err != nil {
		return nil, err
	}
	client := p.clientOf(agents[q.node])
	defer client.Close()
	err = use(client)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, errors.New("interrupted")
	case errors.Is(err, errNoRight):
		return nil, errors.New("to ask an agent " + reasonOf(err))
	// This includes success. ErrBrokeOff wraps ErrNoAgent, but means that the agent was reached and stopped in the
	// middle of a walk.
	case !errors.Is(err, api.ErrNoAgent), errors.Is(err, api.ErrBrokeOff):
		return nil, err
	}
	known, err := p.lastKnown(ctx, q, errors.New(reasonOf(err)))
	if err != nil {
		return nil, err
	}
	return &known, nil
}

// askAndPrint is ask for a use that prints its own result. If the agent cannot be reached, it prints what the API
// server last knew.
func (p *plugin) askAndPrint(cmd *cobra.Command, q question, use func(*api.Client) error) error {
	known, err := p.ask(cmd.Context(), q, use)
	if known == nil {
		return err
	}
	return cli.WriteResult(cmd, p.output, known, render.LastKnown(*known, time.Now(), p.output.Width()))
}

// reasonOf says why an agent could not be asked.
func reasonOf(err error) string {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return "no answer came in time, from the kubelet or from the agent"
	}
	return strings.TrimPrefix(err.Error(), api.ErrNoAgent.Error()+": ")
}

// lastKnown reads the conditions and the Events of a node whose agent could not be asked, for the reason why.
func (p *plugin) lastKnown(ctx context.Context, q question, why error) (fleet.LastKnown, error) {
	known := fleet.LastKnown{Version: fleet.Version, Node: q.node, Missing: []api.Missing{{Source: "agent", Reason: why.Error()}}}
	node, err := p.client.Nodes.Get(ctx, q.node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return known, fmt.Errorf("there is no node named %q", q.node)
	} else if err != nil {
		return known, fmt.Errorf("the agent on node %s cannot be asked: %w; nor can the Node be read: %w", q.node, why, err)
	}
	for _, c := range node.Status.Conditions {
		if bearsOnStorage(c) {
			known.Conditions = append(known.Conditions, fleet.HeardCondition{Condition: conditionOf(c), Heard: c.LastHeartbeatTime.Time})
		}
	}
	for _, object := range []corev1.ObjectReference{{Kind: "Node", Name: q.node}, q.about} {
		events, err := p.eventsOf(ctx, object)
		if err != nil {
			known.Missing = append(known.Missing, api.Missing{Source: "events", Reason: err.Error()})
		}
		known.Events = append(known.Events, events...)
	}
	slices.SortStableFunc(known.Events, func(a, b fleet.Event) int { return a.Time.Compare(b.Time) })
	known.Events = known.Events[max(len(known.Events)-maxEvents, 0):]
	return known, nil
}

func bearsOnStorage(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady || c.Type == corev1.NodeDiskPressure || slices.Contains(api.ConditionTypes(), api.ConditionType(c.Type))
}

func conditionOf(c corev1.NodeCondition) api.Condition {
	return api.Condition{Type: api.ConditionType(c.Type), Status: api.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.Time}
}

// eventsOf returns an object's warnings, and all that Plimsoll has said of it.
func (p *plugin) eventsOf(ctx context.Context, object corev1.ObjectReference) (events []fleet.Event, _ error) {
	if object.Name == "" {
		return nil, nil
	}
	selector := fields.SelectorFromSet(fields.Set{"involvedObject.kind": object.Kind, "involvedObject.name": object.Name})
	// A Node or a PersistentVolume has no namespace, and its Events are kept in the namespace default.
	list, err := p.client.Events(cmp.Or(object.Namespace, metav1.NamespaceDefault)).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	for _, e := range list.Items {
		if e.Type == corev1.EventTypeWarning || e.Source.Component == "plimsoll" {
			at := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
			events = append(events, fleet.Event{Time: at, Object: object.Kind + " " + object.Name, Reason: e.Reason, Message: e.Message})
		}
	}
	return events, nil
}
