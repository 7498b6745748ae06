package detach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// lookupTimeout bounds the reading of one PersistentVolume, and the delay before a retry.
const lookupTimeout = 5 * time.Second

// sources is all that Wait reads.
type sources struct {
	nodeName    string
	node        *kube.Feed[kube.Node]
	pods        *kube.Feed[kube.Pod]
	attachments *kube.Feed[kube.Attachment]
	// pinned has the PersistentVolumes that only some nodes can reach.
	pinned *kube.Feed[kube.Volume]
	// lookups reads the PersistentVolume of each of the node's attachments, one by one.
	lookups *lookup.Cache[string, *kube.Volume]
	mounts  readMounts
	// changed rings after any news from the API server.
	changed beat.Alarm

	// volumes keeps each PersistentVolume that has been read, since a mount can outlast its attachment.
	volumes map[string]*kube.Volume
	// nameSeen is true once any object has had the node's name.
	nameSeen bool
}

func newSources(client *apiclient.Client, node string, mounts readMounts) *sources {
	s := &sources{
		nodeName: node, mounts: mounts,
		changed: make(beat.Alarm, 1), volumes: map[string]*kube.Volume{},
	}
	options := kube.FeedOptions{Changed: s.changed.Ring}
	s.node = kube.NewFeed("the Node", client.Nodes, kube.NewNode, options.Where("metadata.name", node))
	s.pods = kube.NewFeed("pods", client.Pods(""), kube.Stateless(kube.NewPod), options.Where("spec.nodeName", node))
	// VolumeAttachments have no field selector for the node.
	s.attachments = kube.NewFeed("VolumeAttachments", client.VolumeAttachments,
		kube.Stateless(func(va *storagev1.VolumeAttachment) *kube.Attachment {
			if va.Spec.NodeName != node {
				return nil
			}
			return kube.NewAttachment(va)
		}), options)
	s.pinned = kube.NewFeed("PersistentVolumes", client.PersistentVolumes, kube.Stateless(func(pv *corev1.PersistentVolume) *kube.Volume {
		if v := kube.NewVolume(pv); len(v.PinnedTo) > 0 {
			return v
		}
		return nil
	}), options)
	s.lookups = lookup.New(lookup.Options[string, *kube.Volume]{
		Timeout: lookupTimeout, FirstRetry: time.Second, LongestRetry: lookupTimeout, Fetched: options.Changed,
		Fetch: func(ctx context.Context, name string) (*kube.Volume, error) {
			pv, err := client.PersistentVolumes.Get(ctx, name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return &kube.Volume{Name: name}, nil
			} else if err != nil {
				return nil, err
			}
			return kube.NewVolume(pv), nil
		},
	})
	return s
}

// status joins the sources. starting is true while a first answer from the API server is on its way.
func (s *sources) status(ctx context.Context) (status Status, starting bool) {
	node := Node{Name: s.nodeName}
	var nodeErr, podsErr, attachmentsErr, mountsErr, nameErr error
	node.Object, nodeErr = s.node.Only()
	node.Pods, podsErr = s.pods.Items()
	node.Attachments, attachmentsErr = s.attachments.Items()
	apiErr := cmp.Or(nodeErr, podsErr, attachmentsErr)
	lookupErr := s.lookUp(node.Attachments)
	node.Mounts, node.MountsRead, mountsErr = s.mounts(ctx, node)

	// A mistyped name must not pass for a node with no volumes.
	s.nameSeen = s.nameSeen || node.Object != nil || len(node.Pods) > 0 || len(node.Attachments) > 0
	if !s.nameSeen && apiErr == nil {
		nameErr = fmt.Errorf("there is no Node named %q: check its name", s.nodeName)
	}
	status = Status{Left: node.Remaining(NewVolumes(slices.Collect(maps.Values(s.volumes)))), MountsRead: node.MountsRead}
	for _, err := range []error{apiErr, nameErr, lookupErr, mountsErr} {
		if err != nil {
			status.Doubts = append(status.Doubts, text.Line(err.Error()))
		}
	}
	return status, errors.Is(cmp.Or(apiErr, lookupErr), kube.ErrNoAnswerYet)
}

// addLocalData lists in status the volumes whose data would be lost with the node's machine, and returns the error of
// their feed. They are only a warning unless hold is set (Options.HoldLocalData). Then they count as volumes that are
// left, and a failure to list them as a doubt, so that the wait goes on.
func (s *sources) addLocalData(status *Status, hold bool) error {
	pinned, err := s.pinned.Items()
	node, _ := s.node.Only() // The status has that error already.
	for _, v := range NewVolumes(pinned).LocalTo(cmp.Or(node, &kube.Node{Name: s.nodeName})) {
		status.LocalData = append(status.LocalData, Volume{
			Name: text.Clean(v.Name), Claim: text.Clean(v.Claim.String()), Why: string(api.BlockerLocalData) + ": its data is on this node alone",
		})
	}
	if err != nil {
		status.LocalDataDoubt = text.Line(err.Error())
	}
	if hold {
		status.Left = append(status.Left, status.LocalData...)
	}
	if hold && err != nil {
		status.Doubts = append(status.Doubts, status.LocalDataDoubt)
	}
	return err
}

// lookUp asks for the attachments' PersistentVolumes, whose claims tell which pods use them, and keeps those that have
// arrived in s.volumes. It returns an error for the first one, by name, that has not. They are sorted so that the error
// is the same from one check to the next.
func (s *sources) lookUp(attachments []*kube.Attachment) (first error) {
	slices.SortFunc(attachments, func(a, b *kube.Attachment) int { return cmp.Compare(a.Volume, b.Volume) })
	for _, a := range attachments {
		if a.Volume == "" {
			continue // An inline volume has no PersistentVolume.
		}
		if result := s.lookups.Get(a.Volume, lookup.Forever); result.Value != nil {
			s.volumes[a.Volume] = result.Value
		} else if first == nil {
			first = fmt.Errorf("cannot tell whether a DaemonSet uses %s: %w", a.Volume, cmp.Or(result.Err, kube.ErrNoAnswerYet))
		}
	}
	return first
}
