package observer

import (
	"context"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/formats"
)

// While the lifecycle hook (package awshook) holds a node's machine, an annotation on the Node says since when. A
// restarted observer reads it, so that the hook's deadline does not start again.

// terminatingRecord is the value of kube.TerminatingAnnotation.
type terminatingRecord struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
}

// TerminatingSince returns when a lifecycle hook began to hold the node's machine, or zero.
func TerminatingSince(node *kube.Node) time.Time {
	// An annotation that is missing or cannot be read gives the zero value.
	record, _ := formats.Decode[terminatingRecord](formats.Terminating, []byte(node.Annotations[kube.TerminatingAnnotation]))
	return record.Since
}

// SetTerminating records since on the node, or removes the record if since is zero. It leaves a node alone that has
// kube.PausedAnnotation, by which the operator has stopped Plimsoll's writes to it.
func SetTerminating(ctx context.Context, nodes apiclient.Nodes, node *kube.Node, since time.Time) error {
	if node.Paused {
		return nil
	}
	p := newPatch("")
	p.Annotations[kube.TerminatingAnnotation] = nil
	if !since.IsZero() {
		p.Annotations[kube.TerminatingAnnotation] = encode(terminatingRecord{formats.Terminating.Version(), since.UTC().Truncate(time.Second)})
	}
	return p.apply(ctx, nodes, node.Name)
}
