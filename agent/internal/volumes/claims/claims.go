// Package claims warns the owners of the claims that are in use on the node: of one that is filling up, and of one that is
// not where it seems to be or no longer works. warnings.go says what is wrong at one instant, streaks.go which of
// that has lasted long enough to be a warning, and this file posts the Events. folders.go sizes the claims that are
// folders on a node's disk.
package claims

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

const (
	judgeEvery = time.Second
	// repeatAfter is the least time between two Events of one reason on one claim. The API server keeps an Event that long.
	repeatAfter = time.Hour
	// rereadAfter is how often a claim that is short of space is read again, to see whether it has been expanded, or
	// the annotation fullByDesign has been added or removed.
	rereadAfter = time.Minute
	// rereadCapacityAfter is how often a claim that is a folder is read again for its capacity. It is long because that
	// goes on for as long as the claim is in use.
	rereadCapacityAfter = 10 * time.Minute
)

// fullByDesign is the annotation by which a claim's owner asks for no warning about its space.
const fullByDesign = "plimsoll.io/full-by-design"

// Watch judges the claims. Only the agent's loop may call Update.
type Watch struct {
	emit    func(kube.Event)
	details *lookup.Cache[kube.Claim, details]

	judgedAt time.Time
	claims   map[kube.Claim]*claim
}

// details is what only the API server knows of a claim.
type details struct {
	uid          types.UID
	fullByDesign bool
	capacity     *int64
	// expansion says in a sentence whether the claim can be made larger. It is empty if that is not known.
	expansion string
}

// New returns a Watch that posts its Events through emit. client is nil when there is no cluster.
func New(client *apiclient.Client, emit func(kube.Event)) *Watch {
	return &Watch{emit: emit, details: lookup.New(lookup.Options[kube.Claim, details]{
		Timeout: 5 * time.Second, FirstRetry: time.Minute, LongestRetry: repeatAfter,
		Fetch: func(ctx context.Context, name kube.Claim) (details, error) { return fetch(ctx, client, name) },
	})}
}

// Run makes the Watch's requests until ctx ends.
func (w *Watch) Run(ctx context.Context) { w.details.Run(ctx) }

func fetch(ctx context.Context, client *apiclient.Client, name kube.Claim) (details, error) {
	if client == nil {
		return details{}, kube.ErrNoCluster
	}
	object, err := client.PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return details{}, err
	}
	d, className := details{uid: object.UID, fullByDesign: kube.IsAnnotated(object, fullByDesign)}, ptr.Deref(object.Spec.StorageClassName, "")
	if size, known := object.Status.Capacity[corev1.ResourceStorage]; known {
		d.capacity = new(size.Value())
	}
	if className == "" {
		d.expansion = "It has no storage class, so it cannot be expanded."
		return d, nil
	}
	// The warning is worth posting without the class.
	if class, err := client.StorageClasses.Get(ctx, className, metav1.GetOptions{}); err == nil && ptr.Deref(class.AllowVolumeExpansion, false) {
		d.expansion = "Its class " + className + " can expand it: raise the claim's spec.resources.requests.storage."
	} else if err == nil {
		d.expansion = "Its class " + className + " cannot expand it."
	}
	return d, nil
}

// Update returns the report's volumes with their warnings, and with their sizes where they are folders. It does no I/O.
func (w *Watch) Update(node source.Facts, report *api.Report) []api.Volume {
	volumes := slices.Clone(report.Volumes)
	for i, v := range volumes {
		volumes[i].Folder = w.folderOf(v, report)
	}
	if node.Now.Sub(w.judgedAt) >= judgeEvery {
		w.judge(node, report)
	}
	for i, v := range volumes {
		if c := w.claims[nameOf(v)]; c != nil && !v.Pending() {
			volumes[i].Warnings = c.warnings
		}
	}
	return volumes
}

func nameOf(v api.Volume) kube.Claim { return kube.Claim{Namespace: v.Namespace, Name: v.Claim} }

// judge brings the warnings of each claim in use up to date, and posts their Events. It forgets the claims that have
// left.
func (w *Watch) judge(node source.Facts, report *api.Report) {
	before, judgedAt := w.claims, w.judgedAt
	w.claims, w.judgedAt = make(map[kube.Claim]*claim, len(before)), node.Now
	for _, v := range report.Volumes {
		if v.Claim == "" || v.Pending() || v.Block {
			continue
		}
		c := before[nameOf(v)]
		if c == nil {
			c = &claim{streaks: map[api.WarningReason]*streak{}}
		}
		pods := slices.DeleteFunc(podsOf(node.Cluster, v), func(pod *corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
		})
		fs, _ := report.FilesystemOf(v)
		space := spaceWarnings(fs)
		if len(space) > 0 && (isReadOnly(node, v) || w.mayBeFullByDesign(nameOf(v))) {
			space = nil
		}
		c.note(node.Now, judgedAt, slices.Concat(space, mountWarnings(node, v, fs, pods)))
		for _, warning := range c.warnings {
			w.post(node.Now, nameOf(v), pods, warning, c.streaks[warning.Reason])
		}
		w.claims[nameOf(v)] = c
	}
	// HostPathClaims asks for its claims after this, so they were last asked for in the tick before.
	_, _ = w.details.Prune(judgedAt) // An Event goes out without what could not be read.
}

// mayBeFullByDesign reports whether a claim has the annotation, or has yet to be asked about. One that cannot be read gets its warning.
func (w *Watch) mayBeFullByDesign(name kube.Claim) bool {
	known := w.details.Get(name, rereadAfter)
	return known.Value.fullByDesign || known.Tried.IsZero()
}

// podsOf returns the pods on this node that name a volume's claim, and have not finished.
func podsOf(view *kube.View, v api.Volume) (pods []*corev1.Pod) {
	for _, pod := range view.Pods {
		if pod.Namespace == v.Namespace && !kube.Finished(pod) && slices.Contains(kube.Claims(pod), v.Claim) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// post posts a warning on the claim and its pods, unless it has lately been.
func (w *Watch) post(now time.Time, name kube.Claim, pods []*corev1.Pod, warning api.Warning, s *streak) {
	if now.Sub(s.posted) < repeatAfter {
		return
	}
	known := w.details.Get(name, lookup.Forever)
	if known.Tried.IsZero() {
		// The Event needs the claim's UID, which has been asked for. The next judging, a second later, comes here again.
		return
	}
	s.posted = now
	event := kube.Event{
		Object: kube.ClaimReference(name.Namespace, name.Name, known.Value.uid), Warning: true,
		Reason: string(warning.Reason), Message: "The claim " + name.Name + " " + warning.Message,
	}
	if known.Value.expansion != "" && (warning.Reason == api.WarningFilling || warning.Reason == api.WarningFull) {
		event.Message += " " + known.Value.expansion
	}
	w.emit(event)
	for _, pod := range pods {
		event.Object = kube.PodReference(pod)
		w.emit(event)
	}
}
