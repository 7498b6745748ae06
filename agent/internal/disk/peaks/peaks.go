// Package peaks remembers the most that each workload's pods have used on this node, as the kubelet counts it against a limit.
//
// A peak outlives its pod. It is saved to a file, so it also outlives the agent. Each workload has one peak for the present week and
// one for the week before, so a peak is forgotten after one to two weeks. These are not calendar weeks: a workload's first week
// begins when its first pod is seen.
package peaks

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

const (
	week = 7 * 24 * time.Hour
	// maxWorkloads bounds the memory and the file on a node that runs many short pods.
	maxWorkloads = 1000
	// maxGap is the most that the time between two reports counts as watched. In a longer gap the agent was not
	// looking.
	maxGap = 10 * time.Second
	// Sizes within 1/nearFraction of each other count as the same peak.
	nearFraction = 10
)

// Keeper follows the peaks. Any goroutine may call its methods.
type Keeper struct {
	mu        sync.Mutex
	workloads map[key]*workload
	updated   time.Time
	// hasRisen is true if some peak has risen since the last save.
	hasRisen bool
}

type key struct {
	namespace string
	workload  api.Workload
}

// workload is what is kept of one workload, such as a Deployment. It is saved as JSON.
type workload struct {
	ThisWeek api.Peak  `json:"thisWeek"`
	LastWeek *api.Peak `json:"lastWeek,omitempty"`
	// ThisWeek.HeldSeconds tells a reader for how long the peak has stayed about level, and so whether to trust it.
	// HeldFrom is the size at which that count began. With a HeldFrom of 100 MiB, a sample of 105 MiB raises the peak
	// and lets the count run on, and one of 111 MiB starts it again.
	HeldFrom int64 `json:"heldFrom"`
	// Running has the peak of each pod that has not ended, by its UID.
	Running map[string]int64 `json:"running,omitempty"`
}

// New returns a Keeper that knows of no peak until it runs.
func New() *Keeper { return &Keeper{workloads: map[key]*workload{}} }

// Update takes a report's pods. It does no I/O.
func (k *Keeper) Update(node source.Facts, pods []api.Pod) {
	if !node.Cluster.Synced {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	watched := min(node.Now.Sub(k.updated), maxGap)
	k.updated = node.Now
	for i := range pods {
		pod, object := &pods[i], node.Cluster.Pods[types.UID(pods[i].UID)]
		if object == nil || pod.Workload == "" || pod.LimitUsedBytes == nil {
			continue
		}
		// A pod that waits to start, or has ended long ago, is no evidence that its workload needs little.
		w := k.workloads[key{pod.Namespace, pod.Workload}]
		if object.Status.Phase != corev1.PodRunning && (w == nil || !w.isRunning(pod.UID)) {
			continue
		}
		if w == nil {
			w = k.add(pod, node.Now)
		}
		w.advance(node.Now, watched)
		k.hasRisen = w.observe(pod, node.Now) || k.hasRisen
	}
	for _, w := range k.workloads {
		w.dropEnded(node.Cluster)
	}
}

func (k *Keeper) add(pod *api.Pod, now time.Time) *workload {
	w := &workload{ThisWeek: api.Peak{Namespace: pod.Namespace, Workload: pod.Workload, From: now, Until: now}}
	if len(k.workloads) >= maxWorkloads {
		delete(k.workloads, slices.MinFunc(slices.Collect(maps.Keys(k.workloads)), func(a, b key) int { return k.workloads[a].compareWorth(k.workloads[b]) }))
	}
	k.workloads[key{pod.Namespace, pod.Workload}] = w
	return w
}

// compareWorth puts first the workload that would be missed least: a lone pod or a Job that has ended, and then the one longest unseen.
func (w *workload) compareWorth(other *workload) int {
	mayComeBack := func(w *workload) int {
		if kind, _ := w.ThisWeek.Workload.Split(); len(w.Running) == 0 && (kind == "Pod" || kind == "Job") {
			return 0
		}
		return 1
	}
	return cmp.Or(mayComeBack(w)-mayComeBack(other), w.ThisWeek.Until.Compare(other.ThisWeek.Until))
}

func (w *workload) isRunning(uid string) bool {
	_, found := w.Running[uid]
	return found
}

// advance begins a new week if one is due, and adds the time since the last report to the week's counts. It is called
// for each of the workload's pods, and only the first call of a report adds the time.
func (w *workload) advance(now time.Time, watched time.Duration) {
	p := &w.ThisWeek
	if now.Sub(p.From) > week {
		w.LastWeek, w.HeldFrom = new(*p), 0
		*p = api.Peak{Namespace: p.Namespace, Workload: p.Workload, From: now, Until: now}
	}
	if !p.Until.Equal(now) {
		p.Until, p.WatchedSeconds, p.HeldSeconds = now, p.WatchedSeconds+watched.Seconds(), p.HeldSeconds+watched.Seconds()
	}
}

// observe takes one pod's sample. It reports whether the sample is more than a tenth above HeldFrom. That counts as a new peak, and
// HeldSeconds then starts again from zero.
func (w *workload) observe(pod *api.Pod, now time.Time) (hasRisen bool) {
	p, used := &w.ThisWeek, *pod.LimitUsedBytes
	if w.Running == nil {
		w.Running = map[string]int64{}
	}
	if !w.isRunning(pod.UID) {
		p.Pods++
	}
	w.Running[pod.UID] = max(w.Running[pod.UID], used)
	if used > p.Bytes {
		p.Bytes, p.Time = used, now
	}
	// A peak that was cut off by a limit understates what the workload needs, so a sample near the peak notes whether
	// it was.
	if used >= p.Bytes-p.Bytes/nearFraction {
		p.AtLimit = isOverALimit(pod)
	}
	if p.Containers == nil {
		p.Containers = map[string]int64{}
	}
	for _, part := range pod.Parts {
		// A container has one part for its logs, under its own name, so these parts serve as the list of the pod's containers.
		if part.Kind == api.PartLogs {
			p.Containers[part.Name] = max(p.Containers[part.Name], ownBytes(pod, part.Name))
		}
	}
	hasRisen = used > w.HeldFrom+w.HeldFrom/nearFraction
	if hasRisen {
		w.HeldFrom, p.HeldSeconds = used, 0
	}
	return hasRisen
}

// ownBytes returns the size of one container's logs and of its layer. The layers of its exited runs are left out.
func ownBytes(pod *api.Pod, container string) (size int64) {
	for _, part := range pod.Parts {
		isLiveLayer := part.Kind == api.PartLayer && !part.Exited
		if part.Name == container && (part.Kind == api.PartLogs || isLiveLayer) {
			size += ptr.Deref(part.UsedBytes, 0)
		}
	}
	return size
}

func isOverALimit(pod *api.Pod) bool {
	isOver := func(used, limit *int64) bool { return used != nil && limit != nil && *used > *limit }
	return isOver(pod.LimitUsedBytes, pod.LimitBytes) || slices.ContainsFunc(pod.Parts, func(p api.Part) bool { return isOver(p.LimitUsedBytes, p.LimitBytes) })
}

func (w *workload) dropEnded(view *kube.View) {
	for uid := range w.Running {
		pod := view.Pods[types.UID(uid)]
		if pod != nil && pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil {
			w.ThisWeek.Completed++
		}
		if pod == nil || kube.Finished(pod) {
			delete(w.Running, uid)
		}
	}
}

// Of returns a workload's peaks, and that of each of its running pods by UID.
func (k *Keeper) Of(namespace string, name api.Workload, now time.Time) (peaks []api.Peak, running map[string]int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.forgetOld(now)
	for key, w := range k.workloads {
		if key.namespace != namespace || !key.workload.Is(name) {
			continue
		}
		copied := w.clone()
		peaks, running = append(peaks, copied.ThisWeek), copied.Running
		if w.LastWeek != nil {
			peaks = append(peaks, *w.LastWeek)
		}
	}
	return peaks, running
}

func (k *Keeper) forgetOld(now time.Time) {
	for key, w := range k.workloads {
		if w.LastWeek != nil && now.Sub(w.LastWeek.From) > 2*week {
			w.LastWeek = nil
		}
		if now.Sub(w.ThisWeek.From) > 2*week {
			delete(k.workloads, key)
		}
	}
}

// clone shares only LastWeek, which never changes.
func (w *workload) clone() workload {
	copied := *w
	copied.ThisWeek.Containers, copied.Running = maps.Clone(w.ThisWeek.Containers), maps.Clone(w.Running)
	return copied
}
