// Package cri makes every call that the agent makes to the container runtime, on one connection.
// kubelet.Watcher owns that connection, because the kubelet's settings say where the socket is.
//
// # Assumptions
//
// containerd names a container's pod in its bundle, and keys its snapshot by the container's ID. That has run with
// containerd 1.6, 1.7 and 2.4.
//
// CRI-O names a container's pod in its store, and makes that store a private mount. That is from its
// server/naming.go and containers/storage. No test shows it, but the agent has found the layers of CRI-O 1.37.
package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// maxReplyBytes is the kubelet's own limit on a reply of the runtime.
	maxReplyBytes = 16 << 20
	// podLabel begins the labels in which the kubelet notes a container's pod.
	podLabel = "io.kubernetes.pod."
	exited   = runtimev1.ContainerState_CONTAINER_EXITED
)

// reconnect tries a stopped runtime every second. With gRPC's own back-off, calls would go on failing
// for up to two minutes after the runtime was back.
var reconnect = grpc.ConnectParams{
	Backoff: backoff.Config{BaseDelay: time.Second, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: 20 * time.Second,
}

// Client is the connection to a runtime. Any goroutine may use it. Its callers set the deadlines.
type Client struct {
	// socket is the host's path.
	socket  string
	conn    *grpc.ClientConn
	images  runtimev1.ImageServiceClient
	runtime runtimev1.RuntimeServiceClient
}

// New returns a Client that connects to the host's socket on its first call, and again after a restart.
func New(host stats.Host, socket string) (*Client, error) {
	conn, err := grpc.NewClient("unix://"+host.Path(socket), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(reconnect), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	if err != nil {
		return nil, err
	}
	return &Client{socket, conn, runtimev1.NewImageServiceClient(conn), runtimev1.NewRuntimeServiceClient(conn)}, nil
}

// Close ends the connection, after which every call fails. It does nothing to a nil Client.
func (c *Client) Close() {
	if c != nil {
		_ = c.conn.Close() // It fails only if the connection is closed already.
	}
}

// Folders asks where images and writable layers are kept.
func (c *Client) Folders(ctx context.Context) (images, containers string, err error) {
	info, err := c.images.ImageFsInfo(ctx, &runtimev1.ImageFsInfoRequest{})
	if err != nil {
		return "", "", err
	}
	if len(info.GetImageFilesystems()) == 0 {
		return "", "", errors.New("it names no image filesystem")
	}
	images = info.GetImageFilesystems()[0].GetFsId().GetMountpoint()
	if list := info.GetContainerFilesystems(); len(list) > 0 {
		return images, list[0].GetFsId().GetMountpoint(), nil
	}
	// The runtime keeps both in one place. containerd may have named only its default, so a real layer's folder
	// decides.
	root, err := c.snapshotterRoot(ctx)
	return cmp.Or(root, images), cmp.Or(root, images), err
}

// Container is one run of a pod's container.
type Container struct {
	ID, Name                      string
	PodUID, PodNamespace, PodName string
	Created                       time.Time
}

// Exited lists the containers that have exited.
func (c *Client) Exited(ctx context.Context) ([]Container, error) {
	filter := &runtimev1.ContainerFilter{State: &runtimev1.ContainerStateValue{State: exited}}
	list, err := c.runtime.ListContainers(ctx, &runtimev1.ListContainersRequest{Filter: filter})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	var found []Container
	for _, one := range list.GetContainers() {
		// Removing a container that runs would kill it, so the runtime's filter is not relied on.
		if labels := one.GetLabels(); one.GetState() == exited {
			found = append(found, Container{
				ID: one.GetId(), Name: one.GetMetadata().GetName(), Created: time.Unix(0, one.GetCreatedAt()),
				PodUID: labels[podLabel+"uid"], PodNamespace: labels[podLabel+"namespace"], PodName: labels[podLabel+"name"],
			})
		}
	}
	return found, nil
}

// Unanswered reports whether a call ended without the runtime's answer, so that asking again may help.
func Unanswered(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

// RemoveExited removes the exited containers of one pod, and returns how many it removed.
func (c *Client) RemoveExited(ctx context.Context, podUID string) (removed int, err error) {
	exited, err := c.Exited(ctx)
	for _, one := range exited {
		if one.PodUID != podUID {
			continue
		}
		if _, err := c.runtime.RemoveContainer(ctx, &runtimev1.RemoveContainerRequest{ContainerId: one.ID}); err != nil {
			return removed, fmt.Errorf("remove container %s: %w", one.ID, err)
		}
		removed++
	}
	return removed, err
}

// Stop ends the running containers of one pod. The runtime kills those that are still there after grace.
func (c *Client) Stop(ctx context.Context, podUID string, grace time.Duration) error {
	list, err := c.runtime.ListContainers(ctx, &runtimev1.ListContainersRequest{})
	if err != nil {
		return fmt.Errorf("list containers: %w", err)
	}
	var stopping errgroup.Group
	for _, one := range list.GetContainers() {
		if one.GetLabels()[podLabel+"uid"] == podUID && one.GetState() != exited {
			stopping.Go(func() error {
				_, err := c.runtime.StopContainer(ctx, &runtimev1.StopContainerRequest{ContainerId: one.GetId(), Timeout: int64(grace / time.Second)})
				return err
			})
		}
	}
	return stopping.Wait()
}
