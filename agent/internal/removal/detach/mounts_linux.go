package detach

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Target is the node to wait for.
type Target struct {
	Node   string
	Host   stats.Host
	Kernel linux.Kernel
	// KubeletRoot is found from the running kubelet when it is empty.
	KubeletRoot string
}

// Wait returns nil once the node has no volume left, or is staying. It always returns the last status.
func Wait(ctx context.Context, client *apiclient.Client, target Target, o Options) (Status, error) {
	return wait(ctx, client, target.Node, (&mountReader{Target: target, onNode: o.OnNode}).read, o)
}

// mountReader reads what this machine has mounted beneath the kubelet's root, if it is the target node.
type mountReader struct {
	Target
	// onNode is true once this machine is taken to be the node.
	onNode bool
	// resolved is true once KubeletRoot has been found and is free of links.
	resolved bool
}

// read returns the node's mounts, and whether they are complete.
//
// The command may run on the node or on any other machine, whose mounts say nothing of the node's. Unless the caller
// vouches for it (Options.OnNode), this machine counts as the node only if it has the Node's boot ID and the kubelet's
// folder of one of its pods. Until then read returns no mounts and no error. Where the kubelet's root is not on a local
// filesystem, the boot ID alone decides.
func (r *mountReader) read(ctx context.Context, node Node) (mounts []Mount, complete bool, err error) {
	if !r.onNode && !r.sameBoot(node.Object) {
		return nil, false, nil
	}
	if !r.resolved {
		r.KubeletRoot, r.resolved = kubelet.Find(ctx, r.Host, r.KubeletRoot).Root, true
	}
	table, err := stats.ReadTable(r.Host)
	if err != nil {
		return nil, false, err
	}
	// The folders are checked only on a local filesystem, since a stat could hang on a network one.
	if table.KindOnPath(r.KubeletRoot) == stats.Local {
		// Nodes that are containers, as in kind, share one boot ID with each other and with their host.
		hasFolderHere := func(pod *kube.Pod) bool { return r.statPods(pod.DiskUID) == nil }
		if !r.onNode && !slices.ContainsFunc(node.Pods, hasFolderHere) {
			return nil, false, nil
		}
		// An empty answer from the wrong folder would look like a node with no volumes.
		if err := r.statPods(""); err != nil {
			return nil, false, fmt.Errorf("cannot see the kubelet's folders (%w): on the node, run as root and check "+
				"--host-root and --kubelet-root; elsewhere, pass --node-name and neither of those", err)
		}
	}
	r.onNode = true
	found, err := kubelet.ReadVolumes(r.Host, r.KubeletRoot, table)
	for _, v := range found {
		if v.Mounted() {
			mounts = append(mounts, newMount(v, node))
		}
	}
	return mounts, err == nil, err
}

// statPods looks for the kubelet's folder of one pod, or with no UID for the folder of all pods.
func (r *mountReader) statPods(uid string) error {
	_, err := os.Stat(r.Host.Path(path.Join(r.KubeletRoot, "pods", uid)))
	return err
}

// sameBoot reports whether the Node's boot ID is this machine's.
func (r *mountReader) sameBoot(node *kube.Node) bool {
	id, err := os.ReadFile(r.Kernel.Proc("sys/kernel/random/boot_id"))
	return err == nil && node != nil && strings.TrimSpace(string(id)) == node.BootID
}

// newMount describes a mounted volume, under the best name that is known for it.
func newMount(v kubelet.Volume, node Node) Mount {
	attachment := cmp.Or(node.attachment(kube.UniqueName(v.Driver, v.Handle)), &kube.Attachment{})
	m := Mount{Volume: cmp.Or(v.PV, attachment.Volume, v.Handle, v.Mountpoints()[0]), Staged: len(v.Staging.Mounts) > 0}
	for _, p := range v.Publications {
		// A pod that a drain leaves in place, such as a DaemonSet's, is listed even before its own mount is made.
		// Otherwise the wait would be for a staged volume that will never leave.
		pod := node.pod(p.PodUID)
		podStays := pod != nil && pod.Stays()
		if len(p.AllMounts()) > 0 || podStays {
			m.PodUIDs = append(m.PodUIDs, p.PodUID)
		}
	}
	return m
}
