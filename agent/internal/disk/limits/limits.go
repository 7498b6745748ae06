// Package limits warns a pod's owners before the pod reaches a storage limit of its own.
package limits

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// A limit is near when this share of it is used, whatever the growth.
	nearShare = 0.85
	// It is also near when it is forecast to be reached within nearHorizon.
	nearHorizon = 30 * time.Minute
	// imminent is the forecast at which a warning is given a second time.
	imminent = 30 * time.Second
	// clearAfter is how long a limit counts as near after it last was, so that a writer's pause does not end the warning.
	clearAfter = 30 * time.Second
	// repeatAfter is the least time between two like Events on one pod. The API server keeps an Event that long.
	repeatAfter = time.Hour
)

// Watch follows every storage limit of the node's pods. Update must be called from one goroutine.
type Watch struct {
	emit    func(kube.Event)
	checked time.Time
	pods    map[string]*watched // by UID
	near    []api.NearLimit
}

// watched is one pod with limits.
type watched struct {
	trends map[string]*stats.Series // by limit.of
	// soonest is the first of the limits' forecasts.
	soonest *float64
	// nearAt is when each limit was last near.
	nearAt map[string]time.Time
	// warnedAt is when the pod last got any Event, and warnedImminentAt when it last got one for a limit that was
	// imminent.
	warnedAt, warnedImminentAt time.Time
}

// New returns a Watch that posts its Events with emit.
func New(emit func(kube.Event)) *Watch { return &Watch{emit: emit} }

// Update gives the pods their forecasts, and returns the limits that are near. It looks once a second, and does no I/O.
func (w *Watch) Update(node source.Facts, pods []api.Pod) []api.NearLimit {
	if node.Now.Sub(w.checked) >= time.Second {
		w.look(node, pods)
	}
	for i, pod := range pods {
		if p := w.pods[pod.UID]; p != nil {
			pods[i].SecondsToLimit = p.soonest
		}
	}
	return w.near
}

func (w *Watch) look(node source.Facts, pods []api.Pod) {
	before := w.pods
	w.checked, w.pods, w.near = node.Now, map[string]*watched{}, nil
	for _, pod := range pods {
		object := node.Cluster.Pods[types.UID(pod.UID)]
		limits := limitsOf(pod)
		if len(limits) == 0 || object == nil || object.DeletionTimestamp != nil || kube.Finished(object) {
			continue
		}
		p := before[pod.UID]
		if p == nil {
			p = &watched{trends: map[string]*stats.Series{}, nearAt: map[string]time.Time{}}
		}
		w.pods[pod.UID] = p
		if first, isNear := p.nearest(limits, node.Now); isNear {
			w.near = append(w.near, api.NearLimit{
				Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, Of: first.of, UsedBytes: first.used, LimitBytes: first.size,
				MostIn: first.mostIn(), ForecastSeconds: first.forecast,
			})
			w.warn(p, object, first, node.Now)
		}
	}
}

// nearest adds a sample to the trend of each limit (see limit.go), and updates p.soonest. It returns, of the limits
// that are near, the one that will be reached first, or the fullest if none is growing.
func (p *watched) nearest(limits []limit, now time.Time) (limit, bool) {
	var near []limit
	p.soonest = nil
	for _, l := range limits {
		trend := cmp.Or(p.trends[l.of], &stats.Series{})
		p.trends[l.of] = trend
		trend.Observe(l.sampled, l.used)
		l.forecast = trend.Forecast(l.size - l.used).Seconds
		p.soonest = stats.Sooner(p.soonest, l.forecast)
		if l.isNear() {
			p.nearAt[l.of] = now
		}
		if now.Sub(p.nearAt[l.of]) <= clearAfter {
			near = append(near, l)
		}
	}
	if len(near) == 0 {
		return limit{}, false
	}
	return slices.MinFunc(near, func(a, b limit) int {
		return cmp.Or(cmp.Compare(a.seconds(), b.seconds()), cmp.Compare(b.share(), a.share()))
	}), true
}

func (l limit) share() float64   { return float64(l.used) / float64(l.size) }
func (l limit) seconds() float64 { return ptr.Deref(l.forecast, math.Inf(1)) }
func (l limit) isNear() bool     { return l.share() >= nearShare || l.seconds() < nearHorizon.Seconds() }

// warn posts an Event when a limit has come near, and one more when it is about to be reached.
func (w *Watch) warn(p *watched, pod *corev1.Pod, l limit, now time.Time) {
	switch {
	case l.seconds() < imminent.Seconds() && now.Sub(p.warnedImminentAt) >= repeatAfter:
		p.warnedAt, p.warnedImminentAt = now, now
	case now.Sub(p.warnedAt) >= repeatAfter:
		p.warnedAt = now
	default:
		return
	}
	w.emit(kube.Event{Object: kube.PodReference(pod), Warning: true, Reason: "NearStorageLimit", Message: l.message()})
}
