package observer

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// writeTimeout keeps a write to one Node that hangs from stopping those to the others.
const writeTimeout = 10 * time.Second

// nodePatch is a merge patch of a Node's metadata. A nil value deletes its key.
type nodePatch struct {
	// ResourceVersion makes the patch fail if the Node has changed since it was judged.
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

func newPatch(resourceVersion string) nodePatch {
	return nodePatch{resourceVersion, map[string]*string{}, map[string]*string{}}
}

func (p nodePatch) size() int { return len(p.Labels) + len(p.Annotations) }

func (p nodePatch) apply(ctx context.Context, nodes apiclient.Nodes, name string) error {
	if p.size() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	body := encode(map[string]nodePatch{"metadata": p})
	if _, err := nodes.Patch(ctx, name, types.MergePatchType, []byte(*body), metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("patch Node %s: %w", name, err)
	}
	return nil
}

// encode returns the JSON of an annotation's value or of a patch. Marshal cannot fail on these types.
func encode[T protectionRecord | terminatingRecord | map[string]nodePatch](record T) *string {
	raw, _ := json.Marshal(record)
	return new(string(raw))
}

// RemoveMarks takes all of the observer's labels and annotations off a Node, and returns how many it had.
func RemoveMarks(ctx context.Context, nodes apiclient.Nodes, node *kube.Node) (int, error) {
	// The patch that ends a node's protection removes whatever any observer has added for it (protection.go).
	p, err := Protection{}.patch(node, false)
	if err != nil {
		return 0, err
	}
	// The caller has just taken the conditions off this Node, which gave it a newer version than the one in node. A patch
	// that names the older one would be refused as a conflict.
	p.ResourceVersion = ""
	if _, found := node.Annotations[kube.TerminatingAnnotation]; found {
		p.Annotations[kube.TerminatingAnnotation] = nil
	}
	if err := p.apply(ctx, nodes, node.Name); err != nil {
		return 0, err
	}
	return p.size(), nil
}
