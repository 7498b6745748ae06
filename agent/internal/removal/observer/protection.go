package observer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/formats"
)

const (
	// protectionAnnotation records which of a Node's labels and annotations are ours.
	protectionAnnotation = "plimsoll.io/protection"

	// Each Node is compared with its api.Action every protectInterval, or protectRetry after a failed write.
	protectInterval, protectRetry = 500 * time.Millisecond, 10 * time.Second
)

// Protection is the labels and annotations that keep other tools from replacing a node. A node gets them while its
// action is Protect: so many leases have expired at once that the network is suspected (package leases). The zero value
// adds none, and still removes an earlier observer's when protection ends.
type Protection struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// protectionRecord is the value of protectionAnnotation.
type protectionRecord struct {
	Version int `json:"version"`
	Protection
}

// ParseProtection reads a label and an annotation, each "" or "key=value" or a key, whose value is
// then "true".
func ParseProtection(label, annotation string) (Protection, error) {
	labels, labelErr := parsePair("--protect-label", label, validation.IsValidLabelValue)
	annotations, annotationErr := parsePair("--protect-annotation", annotation, func(string) []string { return nil })
	return Protection{labels, annotations}, errors.Join(labelErr, annotationErr)
}

func parsePair(flag, pair string, checkValue func(string) []string) (map[string]string, error) {
	if pair == "" {
		return map[string]string{}, nil
	}
	key, value, found := strings.Cut(pair, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if !found {
		value = "true"
	}
	problems := append(validation.IsQualifiedName(key), checkValue(value)...)
	if key == protectionAnnotation || key == kube.TerminatingAnnotation || key == kube.PausedAnnotation {
		problems = append(problems, "Plimsoll has another use for that key")
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s %q is not a valid KEY=VALUE: %s", flag, pair, problems[0])
	}
	return map[string]string{key: value}, nil
}

// patch returns the change that makes a node protected or not.
//
// The operator may use the same label or annotation by hand, and that must not be removed when protection ends. So the
// pairs that the observer has added are listed in protectionAnnotation, and the patch keeps that list up to date.
func (p Protection) patch(node *kube.Node, protect bool) (nodePatch, error) {
	change := newPatch(node.ResourceVersion)
	raw, recorded := node.Annotations[protectionAnnotation]
	oursBefore, err := formats.Decode[protectionRecord](formats.Protection, []byte(raw))
	if recorded && err != nil {
		return change, fmt.Errorf("the annotation %s on Node %s is damaged or from a newer Plimsoll: remove it, and what it lists, by hand",
			protectionAnnotation, node.Name)
	}
	if !protect {
		p = Protection{}
	}
	oursAfter := protectionRecord{formats.Protection.Version(), Protection{
		Labels:      reconcile(change.Labels, node.Labels, oursBefore.Labels, p.Labels),
		Annotations: reconcile(change.Annotations, node.Annotations, oursBefore.Annotations, p.Annotations),
	}}
	switch {
	case len(oursAfter.Labels)+len(oursAfter.Annotations) == 0:
		if recorded {
			change.Annotations[protectionAnnotation] = nil
		}
	case !maps.Equal(oursAfter.Labels, oursBefore.Labels) || !maps.Equal(oursAfter.Annotations, oursBefore.Annotations):
		change.Annotations[protectionAnnotation] = encode(oursAfter)
	}
	return change, nil
}

// reconcile adds to changes what it takes for a Node's labels, or its annotations, to have the pairs in want and no
// others of ours. onNode is what the Node has, and oursBefore what we are recorded to have written. It returns the
// pairs that will be ours. A key that someone else has set, or has changed since we set it, is never touched.
func reconcile(changes map[string]*string, onNode, oursBefore, want map[string]string) (oursAfter map[string]string) {
	isOurs := func(key string) bool {
		value, found := onNode[key]
		written, recorded := oursBefore[key]
		return found && recorded && value == written
	}
	for key := range oursBefore {
		if _, wanted := want[key]; !wanted && isOurs(key) {
			changes[key] = nil
		}
	}
	oursAfter = map[string]string{}
	for key, value := range want {
		current, found := onNode[key]
		if found && !isOurs(key) {
			continue
		}
		oursAfter[key] = value
		if !found || current != value {
			changes[key] = &value
		}
	}
	return oursAfter
}

// Keep makes the Nodes' labels and annotations follow their api.Action in the latest view, until ctx ends.
// A node's action is empty while its lease cannot be judged, and then the node is left as it is.
func (p Protection) Keep(ctx context.Context, nodes apiclient.Nodes, latest func() *View, log *slog.Logger) {
	for delay := time.Duration(0); beat.Sleep(ctx, delay); {
		delay = protectInterval
		if err := p.updateAll(ctx, nodes, latest, log); err != nil && ctx.Err() == nil {
			log.Warn("Cannot keep protection up to date", "error", err)
			delay = protectRetry
		}
	}
}

// updateAll patches each Node that needs it. It goes on past a failure, and returns the first.
func (p Protection) updateAll(ctx context.Context, nodes apiclient.Nodes, latest func() *View, log *slog.Logger) (first error) {
	for _, node := range latest().NodeObjects() {
		// Marking thousands of nodes takes minutes, in which an action can change.
		action := latest().node(node.Name).Action
		if action == "" || node.Paused || ctx.Err() != nil {
			continue
		}
		// An observer that was given nothing to add, as when someone tries one from a workstation, must not take off
		// what the cluster's own observer has added to a node that still needs it.
		if action == api.ActionProtect && len(p.Labels)+len(p.Annotations) == 0 {
			continue
		}
		change, err := p.patch(node, action == api.ActionProtect)
		if err == nil {
			err = change.apply(ctx, nodes, node.Name)
		}
		switch {
		case apierrors.IsConflict(err), apierrors.IsNotFound(err): // The next round has the newer Node, or none.
		case err != nil:
			first = cmp.Or(first, err)
		case change.size() > 0:
			log.Info("Changed a node's protection", "node", node.Name, "action", action)
		}
	}
	return first
}
