package agent

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/evictor"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/conditions"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Cleanup removes the conditions, the protection marks and the taint that Plimsoll wrote on the named Node, or on every
// Node if the name is empty. It goes on past a Node that fails, and returns the names of those that it changed. An
// agent that still runs writes its conditions again.
func Cleanup(ctx context.Context, kubeconfig, nodeName string) ([]string, error) {
	client, err := kube.Connect(kubeconfig)
	if err != nil {
		return nil, err
	}
	var options metav1.ListOptions
	if nodeName != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", nodeName).String()
	}
	nodes := client.Nodes
	list, err := nodes.List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	if nodeName != "" && len(list.Items) == 0 {
		return nil, fmt.Errorf("there is no Node named %q", nodeName)
	}
	var changed []string
	var failures error
	for _, node := range list.Items {
		removed, conditionsErr := conditions.Remove(ctx, nodes, &node)
		unmarked, marksErr := observer.RemoveMarks(ctx, nodes, kube.NewNode(&node, nil))
		var taintErr error
		if evictor.HasTaint(&node) {
			taintErr = evictor.SetTaint(ctx, nodes, node.Name, false)
		}
		nodeErr := errors.Join(conditionsErr, marksErr, taintErr)
		failures = errors.Join(failures, nodeErr)
		if nodeErr == nil && (removed+unmarked > 0 || evictor.HasTaint(&node)) {
			changed = append(changed, node.Name)
		}
	}
	return changed, failures
}
