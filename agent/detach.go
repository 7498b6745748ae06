package agent

import (
	"context"

	"github.com/plimsoll-io/plimsoll/agent/internal/removal/detach"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// WaitDetached returns nil once no volume is mounted, staged or attached on a node, but for those of
// the pods that a drain leaves in place. While it cannot tell, it waits.
func WaitDetached(ctx context.Context, c Config, o detach.Options) (detach.Status, error) {
	client, err := kube.Connect(c.Kubeconfig)
	if err != nil {
		return detach.Status{}, err
	}
	return detach.Wait(ctx, client, detach.Target{Node: c.NodeName, Host: c.host(), KubeletRoot: c.KubeletRoot}, o)
}
