package volumes

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

type kind string

const (
	kindVolume     kind = "PersistentVolume"
	kindClaim      kind = "PersistentVolumeClaim"
	kindAttachment kind = "VolumeAttachment"
	kindDriver     kind = "CSIDriver"
	kindCSINode    kind = "CSINode"
	// kindAttachmentsOf is the one look-up that is a list. It is named by a PersistentVolume.
	kindAttachmentsOf kind = "the VolumeAttachments of"
)

// objectKey names one API object. A claim's name is "namespace/name".
type objectKey struct {
	kind kind
	name string
}

// object is what the tracker needs of an API object of any kind.
type object struct {
	// Before the API server's first reply, exists and absent are both false.
	exists, absent bool
	// err is from the latest request. The other fields are then from an earlier one.
	err error

	// pv is the name of the PersistentVolume that the object is, or refers to.
	pv, driver, handle string
	claim              corev1.ObjectReference
	// migrated is true for an in-tree PersistentVolume that a CSI driver may serve under a handle of its own.
	migrated bool
	// attachment is set for a VolumeAttachment, and noAttach for a CSIDriver whose volumes need none.
	attachment kube.Attachment
	noAttach   bool
	// block and shared are set for a PersistentVolume that is raw, and that several nodes may have. plugin is that of an in-tree one
	// that the kubelet mounts.
	block, shared bool
	plugin        string
	// growing is true for a claim that asks for more than it has.
	growing bool
	// slots has how many volumes of each driver a CSINode takes.
	slots map[string]int
	// attachments has the names that kindAttachmentsOf found.
	attachments []string
}

// answered reports whether the first request for the object has ended.
func (o object) answered() bool { return o.exists || o.absent || o.err != nil }

// isFinal reports whether asking again would tell no more. After any error but a refusal, it may.
func (o object) isFinal() bool { return o.exists || o.absent || apierrors.IsForbidden(o.err) }

// lookups fetches single API objects in the background, so that no node has to watch these kinds. Its three methods
// never wait: they return what is known so far. They differ in when the object is fetched again:
//
//	get     never, unless the request failed, or a pass went by without asking and so dropped the object from the cache
//	poll    every interval until it is absent, for an object that is expected to go
//	follow  every interval, for an object that may yet appear
type lookups struct {
	*lookup.Cache[objectKey, object]
	// noCluster is true when there is no API server to ask. Every object is then absent.
	noCluster bool
}

// newLookups returns lookups that call fetched after each request. A request that is refused, as by RBAC, is soon
// repeated only every few minutes.
func newLookups(client *apiclient.Client, fetched func()) lookups {
	return lookups{noCluster: client == nil, Cache: lookup.New(lookup.Options[objectKey, object]{
		Fetch:   func(ctx context.Context, key objectKey) (object, error) { return fetch(ctx, client, key) },
		Timeout: 10 * time.Second, FirstRetry: time.Second, LongestRetry: 5 * time.Minute, Fetched: fetched,
	})}
}

// get returns what is known of an object at once, and has it fetched if it never was.
func (l lookups) get(k kind, name string) object { return l.poll(k, name, lookup.Forever) }

// poll is like get, but has the object fetched again every interval until it is absent.
func (l lookups) poll(k kind, name string, interval time.Duration) object {
	if l.Peek(objectKey{k, name}).Value.absent {
		interval = lookup.Forever
	}
	return l.follow(k, name, interval)
}

// follow is like poll, but goes on while the object is absent.
func (l lookups) follow(k kind, name string, interval time.Duration) object {
	if l.noCluster {
		return object{absent: true}
	}
	result := l.Get(objectKey{k, name}, interval)
	result.Value.err = result.Err
	return result.Value
}

func fetch(ctx context.Context, client *apiclient.Client, key objectKey) (_ object, err error) {
	var reply runtime.Object
	switch key.kind {
	case kindVolume:
		reply, err = client.PersistentVolumes.Get(ctx, key.name, metav1.GetOptions{})
	case kindClaim:
		namespace, name, _ := strings.Cut(key.name, "/")
		reply, err = client.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	case kindAttachment:
		reply, err = client.VolumeAttachments.Get(ctx, key.name, metav1.GetOptions{})
	case kindDriver:
		reply, err = client.CSIDrivers.Get(ctx, key.name, metav1.GetOptions{})
	case kindCSINode:
		reply, err = client.CSINodes.Get(ctx, key.name, metav1.GetOptions{})
	case kindAttachmentsOf:
		// There is no selector for the volume. The version lets the API server answer from its cache.
		reply, err = client.VolumeAttachments.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	}
	switch {
	case apierrors.IsNotFound(err):
		return object{absent: true}, nil
	case err != nil:
		return object{}, fmt.Errorf("get %s %s: %w", key.kind, key.name, err)
	}
	return summarize(key, reply), nil
}

func summarize(key objectKey, reply runtime.Object) object {
	o := object{exists: true}
	switch reply := reply.(type) {
	case *corev1.PersistentVolume:
		spec := reply.Spec
		o.pv, o.claim = reply.Name, ptr.Deref(spec.ClaimRef, corev1.ObjectReference{})
		if spec.CSI != nil {
			o.driver, o.handle = spec.CSI.Driver, spec.CSI.VolumeHandle
		}
		o.migrated = spec.CSI == nil && spec.NFS == nil && spec.Local == nil && spec.HostPath == nil && spec.ISCSI == nil && spec.FC == nil
		o.block, o.shared = ptr.Deref(spec.VolumeMode, "") == corev1.PersistentVolumeBlock, kube.NewVolume(reply).Shared
		o.plugin = pluginOf(spec.NFS != nil, spec.ISCSI != nil, spec.FC != nil, spec.Local != nil)
	case *corev1.PersistentVolumeClaim:
		o.pv, o.claim.UID = reply.Spec.VolumeName, reply.UID
		o.growing = reply.Spec.Resources.Requests.Storage().Cmp(*reply.Status.Capacity.Storage()) > 0
	case *storagev1.CSINode:
		o.slots = map[string]int{}
		for _, driver := range reply.Spec.Drivers {
			o.slots[driver.Name] = int(ptr.Deref(ptr.Deref(driver.Allocatable, storagev1.VolumeNodeResources{}).Count, 0))
		}
	case *storagev1.VolumeAttachmentList:
		for _, a := range reply.Items {
			if ptr.Deref(a.Spec.Source.PersistentVolumeName, "") == key.name {
				o.attachments = append(o.attachments, a.Name)
			}
		}
	case *storagev1.VolumeAttachment:
		o.attachment = *kube.NewAttachment(reply)
		o.pv = o.attachment.Volume
	case *storagev1.CSIDriver:
		o.noAttach = !ptr.Deref(reply.Spec.AttachRequired, true)
	}
	return o
}
