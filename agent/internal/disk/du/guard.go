package du

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file keeps a walk from getting in the way of an unmount. An open folder makes umount fail with EBUSY, so a tree
// (one folder to walk) is opened only through withOpen, which gives it up as soon as the kubelet is about to unmount
// it.

// guardInterval is how often an open tree is checked against the latest tick.
const guardInterval = 10 * time.Millisecond

var (
	errReleasing = errors.New("its release has begun, and a walk would keep it from being unmounted")
	errUnmounted = errors.New("it was unmounted, or mounted over, during the walk")
)

// withOpen calls read with the tree's folder. An open folder keeps its mount busy, so the context of read ends as soon
// as the mount is to go, and read must then return.
func (w *Walker) withOpen(ctx context.Context, t *tree, read func(context.Context, dirfd.Dir) error) error {
	first := w.node.Load()
	mount, _ := first.Mounts.Containing(t.path)
	if err := cmp.Or(ctx.Err(), first.objection(t.path, mount)); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for beat.Sleep(ctx, guardInterval) {
			if err := w.node.Load().objection(t.path, mount); err != nil {
				stop(err)
			}
		}
	}()
	root, err := dirfd.Open(w.host.Path("/"), t.path)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno // The tree's name says which path it was.
	} else if err != nil {
		return err
	}
	defer root.Close()
	err = read(ctx, root)
	return cmp.Or(context.Cause(ctx), err)
}

// objection says why a path on a mount may not be open now, if so.
func (n *node) objection(hostPath string, mount stats.Mount) error {
	now, _ := n.Mounts.Containing(hostPath)
	switch {
	case now.ID != mount.ID:
		return errUnmounted
	case n.Mounts.KindOnPath(hostPath) != stats.Local || mount.FSType == "autofs":
		return fmt.Errorf("it is on or below a network or FUSE mount (%s), where a walk could hang for good", mount.FSType)
	case slices.Contains(n.releasing, mount.Point) || n.ofEndingPod(mount):
		return errReleasing
	}
	return nil
}

// ofEndingPod reports whether a mount is in the folder of a pod that is being deleted or has finished. That covers the
// mounts that are no volumes of the report's, such as an emptyDir in memory.
func (n *node) ofEndingPod(mount stats.Mount) bool {
	rest, inPod := strings.CutPrefix(mount.Point, path.Join(n.Kubelet.Root, "pods")+"/")
	uid, _, _ := strings.Cut(rest, "/")
	pod := n.Cluster.Pods[types.UID(uid)]
	if !inPod || pod == nil {
		return false
	}
	return pod.DeletionTimestamp != nil || kube.Finished(pod)
}
