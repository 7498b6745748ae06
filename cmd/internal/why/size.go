package why

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// resizing looks at a bound claim that asks for more than it has. Its summary begins with a comma, since the caller
// appends it to its own. The finding is zero for a claim that is not being resized.
func (q *Inquiry) resizing(claim *corev1.PersistentVolumeClaim) finding {
	has, wanted := claim.Status.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	if has.Cmp(*wanted) >= 0 {
		return finding{}
	}
	f := finding{summary: fmt.Sprintf(", and is to grow from %s to %s", has, wanted), isWaiting: true}
	list := q.eventsOf("PersistentVolumeClaim", claim.ObjectMeta)
	complaint, progress := list.latestOf("VolumeResizeFailed", "FileSystemResizeFailed"), list.latestOf("ExternalExpanding", "Resizing", "FileSystemResizeRequired")
	p := Problem{
		Step: Resize, Since: cmp.Or(progress.FirstTimestamp.Time, sizeRequestedAt(claim)), Realm: Storage, Quote: cmp.Or(quoteEvent(complaint), quoteEvent(progress)),
		Evidence: []string{fmt.Sprintf("The %s asks for %s, and has %s.", claimName(claim), wanted, has)},
		Remedy:   []Act{do("Check that the driver can expand volumes and that its resizer runs, and read that log.", "")},
	}
	hasFailed := complaint.Message != ""
	for _, c := range claim.Status.Conditions {
		p.Since = c.LastTransitionTime.Time
		switch c.Type {
		case corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError:
			p.Quote, hasFailed = quoteFrom("Its condition "+string(c.Type), c.Message), true
			p.Remedy = []Act{do("Mend what these words name. The log of the driver has more, and Kubernetes keeps trying.", "")}
		case corev1.PersistentVolumeClaimFileSystemResizePending:
			p.Evidence = append(p.Evidence, "The disk has grown, and the kubelet has yet to grow its filesystem.")
			p.Remedy = []Act{do("Read the log of the driver's node plugin. If the driver cannot grow a volume that is in use, replace the pod.", "")}
			if !slices.ContainsFunc(q.usersOf(claim), func(pod *corev1.Pod) bool { return !cluster.Finished(pod) }) {
				p.Remedy, hasFailed = []Act{do("Start a pod that mounts the claim. Only then is its filesystem grown.", "")}, true
			}
		default:
		}
	}
	if hasFailed || q.isOverdue(p.Since) {
		f.problems = []Problem{p}
	}
	return f
}

// sizeRequestedAt returns when the claim was last written by whoever set its requested size, or the zero time. The API
// server keeps that for each writer, beside a list of its fields in which the size is "f:storage". Writers of
// the status subresource list the capacity under that name too.
func sizeRequestedAt(claim *corev1.PersistentVolumeClaim) time.Time {
	for _, writer := range claim.ManagedFields {
		if writer.Time != nil && writer.FieldsV1 != nil && bytes.Contains(writer.FieldsV1.Raw, []byte(`"f:storage"`)) && writer.Subresource == "" {
			return writer.Time.Time
		}
	}
	return time.Time{}
}

func room(fs api.Filesystem) string {
	words := text.Bytes(*fs.AvailableBytes) + " of " + text.Bytes(*fs.CapacityBytes)
	if fs.InodesFree != nil {
		words += " and " + text.Count(*fs.InodesFree) + " inodes"
	}
	return words + " free"
}

// A claim cannot shrink again, so the size that is suggested for it is bounded. It should last for growthFor at the
// present growth, and is between leastGrowth and mostGrowth times the present size. A claim of 10Gi that gains 1Gi a
// day is grown to 17Gi.
const growthFor, leastGrowth, mostGrowth = 7 * 24 * time.Hour, 1.5, 4

const riskOfDeletingFiles = "A file that is deleted is lost. A growing queue or write-ahead log is data that has yet to be sent: mend what holds that up instead."

// moreRoom returns the remedy for a claim that is full, or soon will be.
func (q *Inquiry) moreRoom(claim *corev1.PersistentVolumeClaim, fs api.Filesystem) (_ []Act, risk string) {
	acts := []Act{do("See what takes the space, and delete what is not needed.", text.Shell("kubectl", "plimsoll", "du", "pvc/"+claim.Name, "-n", claim.Namespace))}
	className := classOf(claim)
	// Growing the claim again does not help while an earlier resize is unfinished, or while its filesystem has under
	// half of the size that the claim already has.
	isGrowing := claim.Status.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0
	filesystemLags := fs.CapacityBytes != nil && *fs.CapacityBytes < claim.Status.Capacity.Storage().Value()/2
	if isGrowing || filesystemLags {
		return acts, riskOfDeletingFiles
	} else if className == "" {
		return append(acts, do("Or copy the data to a larger claim, since one with no class cannot be expanded.", "")), riskOfDeletingFiles
	}
	class, isAbsent := get(q, q.client.StorageClasses, className, "storage class "+className)
	forbidsExpansion := class != nil && !ptr.Deref(class.AllowVolumeExpansion, false)
	if isAbsent || forbidsExpansion {
		return append(acts, do("Or copy the data to a larger claim, since the class "+className+" does not allow expansion.", "")), riskOfDeletingFiles
	}
	return append(acts, growClaim(claim, fs)), riskOfDeletingFiles + " A claim cannot be made smaller again."
}

// growClaim returns the act that expands a claim, to a size that is rounded up to whole Gi, or Mi for a claim under 1Gi.
func growClaim(claim *corev1.PersistentVolumeClaim, fs api.Filesystem) Act {
	size := float64(claim.Status.Capacity.Storage().Value())
	// The growth is a share of the claim each second, in bytes or in inodes, whichever is faster.
	bytesShare := ptr.Deref(fs.SustainedBytesPerSecond, 0) / size
	inodesShare := ptr.Deref(fs.SustainedInodesPerSecond, 0) / float64(ptr.Deref(fs.Inodes, 1))
	sharePerSecond := max(bytesShare, inodesShare)
	factor := min(max(1+sharePerSecond*growthFor.Seconds(), leastGrowth), mostGrowth)
	unit := int64(1 << 30)
	if size < float64(unit) {
		unit = 1 << 20
	}
	wanted := resource.NewQuantity((int64(size*factor)+unit-1)/unit*unit, resource.BinarySI)
	words := fmt.Sprintf("Or grow the claim to %s, which adds inodes too.", wanted)
	if sharePerSecond > 0 {
		words += " At its present growth that lasts " + text.Duration(time.Duration((factor-1)/sharePerSecond)*time.Second) + " more."
	}
	patch := fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":"%s"}}}}`, wanted)
	return do(words, kubectl("patch", "pvc", claim.Namespace, claim.Name, "-p", patch))
}
