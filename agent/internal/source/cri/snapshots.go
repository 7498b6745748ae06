package cri

import (
	"context"
	"fmt"
	"path"
	"strings"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	snapshots "github.com/containerd/containerd/api/services/snapshots/v1"
	"google.golang.org/grpc/metadata"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The CRI does not say where a container's layers are, so this file uses containerd's own calls on the same socket.

// inNamespace directs containerd's calls to one of its namespaces.
func inNamespace(ctx context.Context, name string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", name)
}

// kubernetesNamespace is the namespace of containerd in which the kubelet's containers and images are.
const kubernetesNamespace = "k8s.io"

// UpperDir returns the folder of a container's writable layer. It is "" if the container has no overlay, or if the runtime is
// not containerd. It fails only where asking again may help.
func (c *Client) UpperDir(ctx context.Context, containerID string) (string, error) {
	ctx = inNamespace(ctx, kubernetesNamespace)
	record, err := containers.NewContainersClient(c.conn).Get(ctx, &containers.GetContainerRequest{ID: containerID})
	var reply *snapshots.MountsResponse
	if err == nil {
		// This call describes the mounts, and mounts nothing.
		reply, err = snapshots.NewSnapshotsClient(c.conn).Mounts(ctx, &snapshots.MountsRequest{
			Snapshotter: record.GetContainer().GetSnapshotter(), Key: record.GetContainer().GetSnapshotKey(),
		})
	}
	if Unanswered(err) {
		return "", fmt.Errorf("find a container's snapshot: %w", err)
	}
	for _, mount := range reply.GetMounts() {
		for _, option := range mount.GetOptions() {
			if dir, isUpper := strings.CutPrefix(option, "upperdir="); isUpper {
				return dir, nil
			}
		}
	}
	return "", nil
}

// snapshotterRoot returns the folder in which containerd really keeps the layers of its containers, or "" if no container
// shows that. ImageFsInfo gives a default path, even when root_path or a snapshotter such as SOCI has them elsewhere.
func (c *Client) snapshotterRoot(ctx context.Context) (string, error) {
	const maxAsked = 3 // A container may have no overlay, or be removed meanwhile.
	list, err := c.runtime.ListContainers(ctx, &runtimev1.ListContainersRequest{})
	all := list.GetContainers()
	for _, one := range all[:min(len(all), maxAsked)] {
		upper, err := c.UpperDir(ctx, one.GetId())
		// A layer is at ROOT/snapshots/NUMBER/fs.
		if folder := path.Dir(path.Dir(upper)); err != nil || path.Base(folder) == "snapshots" {
			return path.Dir(folder), err
		}
	}
	return "", err
}
